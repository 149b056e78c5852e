"""An archive's own FastAPI service, with cosfiredb inside it.

    python examples/embedding.py cosfiredb-demo/demo.db

Then open http://127.0.0.1:8000/radio/ or http://127.0.0.1:8000/look-alikes/SIMJ115834.72+444815.6
"""

import sys
from typing import Any

import uvicorn
from fastapi import FastAPI, HTTPException

import cosfiredb
from cosfiredb_indexer.service import Limits, create_app


def build(path: str) -> FastAPI:
    archive = FastAPI(title="My archive")
    db = cosfiredb.open(path)  # Threads share it, and each call sees the latest commit.

    # Call the library from a route of your own. Text in `id` is never taken for a path.
    @archive.get("/look-alikes/{name:path}")
    def look_alikes(name: str) -> list[dict[str, Any]]:
        try:
            hits = db.search(id=name, k=5)
        except cosfiredb.CosfireError:  # Its message is for you, and may name your files.
            raise HTTPException(404, "There is no such source.") from None
        return [{"name": str(hit["id"]), "distance": int(hit["distance"])} for hit in hits]

    # Or mount the whole service: the API, the cone search and the web page.
    archive.mount("/radio", create_app(db, limits=Limits(k=500)))
    return archive


if __name__ == "__main__":
    uvicorn.run(build(sys.argv[1]))
