"""Default searches give what brute force by dissimilarity gives, however the rows are stored."""

import numpy as np
import pytest

import cosfiredb
from cosfiredb.query import planning, vector_scanning
from cosfiredb.sky import separation_deg
from cosfiredb.storage.segments import building, leaves
from tests.storage.helpers import key_hash, sources

LAYOUTS = {
    "plain": {"vector_bytes": 64},
    "first model": {"vector_bytes": 64, "class_dims": 4, "shape_unit": 72, "class_bits": 64},
    "short": {"vector_bytes": 5, "class_dims": 2, "shape_unit": 9},
}


def crowded(count, width, seed):
    """Most vectors crowd together and tie, and a few reach the corners of their range."""
    rng, axes = np.random.default_rng(seed), np.random.default_rng(0).normal(size=(3, width))
    spread = rng.choice([0.2, 1, 20, 300], (count, 1), p=[0.3, 0.5, 0.17, 0.03])
    points = spread * (rng.normal(size=(count, 3)) @ axes + rng.normal(0, 0.2, (count, width)))
    vectors = points.round().clip(-128, 127).astype(np.int8)
    planes = np.random.default_rng(1).normal(size=(width + 1, 256))
    return {"vectors": vectors, "codes": np.packbits(vectors @ planes[1:] > 9 * planes[0], axis=1)}


def fill(db, sizes=(1400, 570, 30)):
    parts = []
    for number, count in enumerate(sizes):
        table = sources(count, seed=number, first=sum(sizes[:number]))[0]
        arrays = crowded(count, db.layout.vector_bytes, number)
        table["reach"] = np.abs(arrays["vectors"].astype(int)).max(axis=1)
        db.add(table, **arrays)
        parts.append(table | arrays)
    data = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    db.remove(data["id"][5::17])
    data = {name: np.delete(values, slice(5, None, 17), axis=0) for name, values in data.items()}
    return data | {"hashes": np.array([key_hash("default", id_) for id_ in data["id"]], np.uint64)}


def dissimilarities(data, layout, liked, unliked):
    """The rule of docs/searching.md, written plainly."""
    squares = (data["vectors"].astype(int) - data["vectors"][liked + unliked, None]) ** 2
    of_class, of_shape = (part.sum(axis=2) for part in np.split(squares, [layout.class_dims], 2))
    apart = np.sqrt(of_shape + of_class * (of_shape / (layout.shape_unit or 1) ** 2) ** 3)
    nearest = apart[: len(liked)].min(axis=0)
    is_demoted = (apart[len(liked) :] < nearest).any(axis=0)
    return (nearest + sum(apart[: len(liked)]) / len(liked)) / 2 + 1e6 * is_demoted


def filters_of(data):
    apart = separation_deg(data["ra"], data["dec"], 359, 1)
    return [
        ({}, True),
        ({"where": "flux_mjy > 0.5"}, data["flux_mjy"] > 0.5),
        ({"where": "flux_mjy > 80"}, data["flux_mjy"] > 80),
        ({"where": "reach > 12"}, data["reach"] > 12),
        ({"cone": (359, 1, 3)}, apart <= 3),
        ({"cone": (359, 1, 18), "where": "reach > 12"}, (apart <= 18) & (data["reach"] > 12)),
        ({"exclude": list(data["id"][::2])}, np.arange(len(apart)) % 2 == 1),
    ]


def assert_exact(db, data, seed, searches=40):
    rng, filters = np.random.default_rng(seed), filters_of(data)
    for _ in range(searches):
        options, passing = filters[rng.integers(len(filters))]
        rows = rng.choice(len(data["id"]), rng.choice([1, 1, 1, 2, 5]), replace=False).tolist()
        liked, unliked = rows[:3], rows[3:]
        k, offset = rng.choice([1, 7, 40, 300]), rng.choice([0, 0, 3, 270])
        limit = rng.choice([None, None, None, 4, 40])
        bits = np.bitwise_count(data["codes"] ^ data["codes"][liked, None]).sum(axis=2).min(axis=0)
        passing = passing & (bits <= (limit or 256)) & ~np.isin(np.arange(len(bits)), rows)
        scores = dissimilarities(data, db.layout, liked, unliked)
        order = np.lexsort((data["hashes"], scores))
        page = order[passing[order]][offset : offset + k]
        examples = {"like": list(data["id"][liked]), "unlike": list(data["id"][unliked])}
        hits = db.search(**examples, k=k, offset=offset, max_distance=limit, **options)
        assert list(hits["id"]) == list(data["id"][page])
        assert list(hits["distance"]) == list(bits[page])
        np.testing.assert_allclose(hits["dissimilarity"], scores[page], rtol=1e-12)
        assert hits.meta["exact"]


@pytest.fixture(params=[False, True], ids=["NumPy", "compiled"])
def kernels(request, monkeypatch, small_thresholds):
    for name in ("LOADING_ROWS", "WARM_ROWS"):
        monkeypatch.setattr(vector_scanning, name, 0 if request.param else 10**18)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_search_agrees_with_brute_force(tmp_path, kernels, layout):
    with cosfiredb.create(tmp_path / "db", bits=256, **LAYOUTS[layout]) as db:
        data = fill(db)
        assert_exact(db, data, 0)
        db.reindex("ivf")
        assert_exact(db, data, 1)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_batch_gives_what_its_queries_give_alone(tmp_path, small_thresholds, monkeypatch, layout):
    monkeypatch.setattr(vector_scanning, "WARM_ROWS", 0)
    monkeypatch.setattr(leaves, "LEAF_ROWS", 150 if layout == "plain" else 8)
    with cosfiredb.create(tmp_path / "db", bits=256, **LAYOUTS[layout]) as db:
        data = fill(db)
        rows = range(0, len(data["id"]), 31)
        scores = [dissimilarities(data, db.layout, [row], []) for row in rows]
        orders = [np.lexsort((data["hashes"], own)) for own in scores]
        monkeypatch.setattr(planning.Plan, "candidates", None)  # so the scans must be shared
        for (options, passing), k in zip(filters_of(data), (1, 9, 60, 30, 99, 5, 300), strict=True):
            passing = np.broadcast_to(passing, len(data["id"]))
            pages = [
                order[passing[order] & (order != row)][2 : 2 + k]
                for row, order in zip(rows, orders, strict=True)
            ]
            hits = db.search(id=data["id"][rows], k=k, offset=2, **options)
            assert list(hits["id"]) == list(data["id"][np.concatenate(pages)])
            wanted = np.concatenate([own[page] for own, page in zip(scores, pages, strict=True)])
            np.testing.assert_allclose(hits["dissimilarity"], wanted, rtol=1e-12)


def test_segments_without_leaves_are_exact(tmp_path, kernels, monkeypatch):
    with cosfiredb.create(tmp_path / "db", bits=256, **LAYOUTS["first model"]) as db:
        with monkeypatch.context() as patch:
            patch.setattr(building, "needs_leaves", lambda *_: False)
            data = fill(db)
        assert not any(segment.leaves for segment in db._current().segments)
        assert_exact(db, data, 2)


def test_most_vectors_are_never_read(tmp_path):
    arrays = crowded(60_000, 64, 0)
    with cosfiredb.create(tmp_path / "db", bits=256, vector_bytes=64) as db:
        db.add({"id": np.arange(60_000)}, **arrays)
        before = vector_scanning.VectorScanner.rows_scanned
        for row in range(20):
            db.search(id=row)
    assert 0 < vector_scanning.VectorScanner.rows_scanned - before < 0.3 * 20 * 60_000


def test_recall_is_measured_in_the_order_of_the_hits(tmp_path):
    rng = np.random.default_rng(0)
    vectors = rng.normal(0, 25, (6000, 8)).astype(np.int8)
    codes = np.packbits(vectors[:, :4] @ rng.normal(size=(4, 64)) > 0, axis=1)
    with cosfiredb.create(tmp_path / "db", bits=64, vector_bytes=8) as db:
        db.add({"id": np.arange(6000)}, codes=codes, vectors=vectors)
        db.reindex("ivf", lists=20)
        recalls = []
        for rerank, nprobe in ((False, 2), (True, 2), (True, None)):
            asked = {"id": list(range(100)), "k": 100, "rerank": rerank}
            last = db.search(**asked)["dissimilarity"][99::100].repeat(100)
            rough = db.search(**asked, approximate=True, nprobe=nprobe)
            recalls.append(np.mean(rough["dissimilarity"] <= last))
            assert recalls[-1] == pytest.approx(rough.meta["recall"], abs=0.04)
        assert recalls[1] + 0.1 < recalls[0] and recalls[2] > 0.95
        assert db.info()["ivf"]["recall"] == rough.meta["recall"]


def test_a_poor_best_match_is_noted(tmp_path):
    with cosfiredb.create(tmp_path / "db") as db:
        vectors = np.zeros((3, db.layout.vector_bytes), np.int8)
        vectors[1, 0], vectors[2] = 3, 100
        arrays = {"codes": np.zeros((3, db.layout.bits // 8), np.uint8), "vectors": vectors}
        db.add({"id": ["a", "b", "odd"]}, **arrays, fingerprint=db.fingerprint)
    with cosfiredb.open(tmp_path / "db") as db:
        (note,) = db.search(id=["a", "odd"]).meta["notes"]
        assert "like odd: even the best hit is a poor match" in note
        for options in ({"id": "a"}, {"id": "a", "offset": 1}, {"id": "odd", "rerank": False}):
            assert "notes" not in db.search(**options).meta
