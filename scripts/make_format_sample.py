"""Write a tiny database of the present format, with its answers, as tests/storage/format-N.tar.xz.

    python -m scripts.make_format_sample

Run it once for each new format. An archive that has been released is never made again: it stands
for the databases that users already have.
"""

import json
import tarfile
import tempfile
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import pyarrow as pa
from astropy.table import MaskedColumn

import cosfiredb
from cosfiredb.storage.records.manifest import FORMAT
from cosfiredb.storage.segments import building, columns

LAYOUT: dict[str, Any] = {
    "bits": 256,
    "class_bits": 64,
    "vector_bytes": 8,
    "class_dims": 2,
    "shape_unit": 8,
}
SEARCHES: list[dict[str, Any]] = [
    {"id": "lotss:1", "k": 30},
    {"id": "emu:1", "k": 20, "offset": 10, "rerank": False},
    {"code": "00" * 32, "where": "flux_mjy > 2 and S_Code in ('M', 'C')"},
    {"id": "lotss:2", "where": "resolved and components is not null or field = 7"},
    {"id": "lotss:4", "cone": [0, 0, 2], "survey": "lotss"},
    {"id": "lotss:5", "max_distance": 12},
    {"id": "lotss:6", "approximate": True, "nprobe": 1},
]


def add(db: cosfiredb.Database, survey: str, first: int, count: int, **extra: Any) -> None:
    rng = np.random.default_rng([first, len(survey)])
    centres = np.random.default_rng(0).random((4, 256)) < 0.5
    flipped = rng.random((count, 256)) < rng.choice([0, 0.02, 0.1], (count, 1))
    numbers = np.arange(first, first + count)
    table = {
        "id": numbers,
        "ra": np.where(numbers % 29, rng.integers(-40, 40, count) / 8 % 360, np.nan),
        "dec": rng.integers(-40, 40, count) / 8,
        "flux_mjy": np.where(numbers % 11, rng.integers(1, 40, count) / 4, np.nan),
        "rms": MaskedColumn(rng.integers(1, 9, count) / 16, dtype="f4", unit="mJy / beam"),
        "S_Code": rng.choice(["S", "M", "C"], count),
        "resolved": pa.array(rng.random(count) < 0.5, mask=numbers % 7 == 0),
        "components": pa.array(rng.integers(1, 5, count), mask=numbers % 5 == 0),
        "host": [None if number % 3 else f"α {number}" for number in numbers],
    }
    db.add(
        table | {name: [value] * count for name, value in extra.items()},
        codes=np.packbits(centres[rng.integers(4, size=count)] ^ flipped, axis=1),
        vectors=rng.integers(-4, 5, (count, 8), dtype=np.int8),
        thumbnails=[None if number % 4 else f"{survey} {number}".encode() for number in numbers],
        survey=survey,
    )


def fill(db: cosfiredb.Database) -> None:
    """Use every kind of record and array."""
    add(db, "lotss", 1, 70, field=7, gaia=2**60 + 1)
    db.reindex("ivf", lists=4)
    add(db, "emu", 1, 30, field="SB9351")
    db.store_scores()
    add(db, "lotss", 71, 6)
    db.remove(["3", "8", "72"], survey="lotss")
    db.update({"id": ["emu:4"], "host": ["NGC 1265"]})
    db.label({"lotss:1": 5, "emu:2": 1})
    db.put_state("sample/progress", {"files": ["a.fits"], "done": True})
    db.put_blob("sample/notes", b"\0\xff")


def as_lists(table: Any) -> dict[str, list[Any]]:
    return {name: table[name].tolist() for name in table.colnames}


def answers(db: cosfiredb.Database, searches: list[dict[str, Any]]) -> dict[str, Any]:
    """Return, in JSON values, everything that a database holds and what some searches find."""
    records = db.select()
    keys = {"ids": records["id"], "survey": records["survey"]}
    return {
        "version": db.version,
        "surveys": db.surveys,
        "records": as_lists(records),
        "units": {name: str(one.unit) for name, one in records.columns.items() if one.unit},
        "codes": [one.tobytes().hex() for one in db.codes(**keys)],
        "thumbnails": [one and one.decode() for one in db.thumbnails(**keys)],
        "state": db.state("sample/"),
        "blob": list(db.blob("sample/notes") or b""),
        "labels": as_lists(db.labels()["survey", "id", "score"]),
        "searches": searches,
        "hits": [as_lists(db.search(**one)["survey", "id", "distance"]) for one in searches],
    }


def anonymous(member: tarfile.TarInfo) -> tarfile.TarInfo | None:
    member.mtime, member.uid, member.gid, member.uname, member.gname = 0, 0, 0, "", ""
    return None if "lock" in Path(member.name).name else member


def main() -> None:
    target = Path(__file__).parent.parent / "tests" / "storage" / f"format-{FORMAT}.tar.xz"
    if target.exists():
        raise SystemExit(f"{target} exists. Raise FORMAT, or delete it if it was never released.")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        # Give even these few rows the arrays of a large segment.
        with (
            patch.object(building, "LARGE_ROWS", 30),
            patch.object(columns, "SKETCH_ROWS", 30),
            cosfiredb.create(folder / "sample.db", **LAYOUT) as db,
        ):
            fill(db)
            (folder / "answers.json").write_text(json.dumps(answers(db, SEARCHES)))
        with tarfile.open(target, "w:xz") as archive:
            for part in ("sample.db", "answers.json"):
                archive.add(folder / part, part, filter=anonymous)
    print(f"Wrote {target}: {target.stat().st_size:,} bytes.")


if __name__ == "__main__":
    main()
