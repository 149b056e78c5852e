import runpy
from pathlib import Path

from fastapi.testclient import TestClient

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_embedding(db, name):
    client = TestClient(runpy.run_path(EXAMPLES / "embedding.py")["build"](db.path))
    expected = db.search(id=name, k=5)["id"].tolist()
    assert [hit["name"] for hit in client.get(f"/look-alikes/{name}").json()] == expected
    assert client.get("/look-alikes/nobody").status_code == 404
    mounted = client.post("/radio/v1/search", json={"id": name, "k": 5})
    assert [hit["id"] for hit in mounted.json()["hits"]] == expected
    assert client.get("/radio/openapi.json").json()["servers"] == [{"url": "/radio"}]
    assert client.get("/radio/docs").url.path == "/radio/"
