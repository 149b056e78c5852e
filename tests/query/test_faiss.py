"""FAISS's own indexes answer some plans, and the others agree with them."""

import faiss
import numpy as np
import pytest

import cosfiredb
from cosfiredb.query import planning
from tests.storage.helpers import add, brute_force, clumped_codes, sources


@pytest.fixture
def data(db, small_thresholds):
    parts = [add(db, count, first=first) for first, count in ((0, 1400), (1400, 570), (1970, 30))]
    db.remove([f"s{number}" for number in range(0, 2000, 9)])
    joined = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    return {name: np.delete(values, slice(0, None, 9), axis=0) for name, values in joined.items()}


def test_the_flat_index_answers_with_ties_in_our_order(db, data, monkeypatch):
    monkeypatch.setattr(planning, "FLAT_ROWS", 10_000)
    scanned, scan = [], planning.Plan.candidates
    monkeypatch.setattr(planning.Plan, "candidates", lambda *own: scanned.append(1) or scan(*own))
    codes = data["codes"][:40]
    for k in (1, 25, 900):
        wanted = np.concatenate([brute_force(data, code)[0][:k] for code in codes])
        assert list(db.search(code=codes, k=k)["id"]) == list(data["id"][wanted])
    assert 0 < len(scanned) < 60  # only where there were too many ties


@pytest.mark.parametrize("where", [None, "flux_mjy > 0.5", "flux_mjy > 40"])
def test_scans_agree_with_the_flat_index(db, data, where):
    index, ids = db.to_faiss(where=where)
    assert isinstance(index, faiss.IndexBinaryFlat)
    assert list(ids) == list(db.select(where=where)["id"])
    for code in clumped_codes(np.random.default_rng(0), 10):
        distances, labels = index.search(code[None], 30)
        hits = db.search(code=code, k=30, where=where)
        assert list(hits["distance"]) == list(distances[0])
        nearer = distances[0] < distances[0, -1]
        assert set(hits["id"][nearer]) == set(ids[labels[0, nearer]])


def test_probes_agree_with_the_ivf_index(db, data):
    db.reindex("ivf", lists=12)
    index, _ = db.to_faiss()
    assert (type(index), index.ntotal) == (faiss.IndexBinaryIVF, len(db))
    index.nprobe, codes = 2, clumped_codes(np.random.default_rng(0), 60)
    to_lists = index.quantizer.search(codes, 3)[0]
    codes = codes[to_lists[:, 1] < to_lists[:, 2]]  # so that no tie chooses a list
    asked = {"k": 5, "approximate": True, "nprobe": 2}
    together = db.search(code=codes, **asked)
    assert (together.meta["plan"], len(codes) > 10) == ("ivf", True)
    assert list(together["distance"]) == list(index.search(codes, 5)[0].ravel())
    alone = [id_ for code in codes for id_ in db.search(code=code, **asked)["id"]]
    assert alone == list(together["id"])


@pytest.mark.parametrize("kind", ["flat", "ivf"])
def test_an_exported_index_takes_the_database_s_codes_and_gives_usable_ids(tmp_path, kind):
    with cosfiredb.create(tmp_path / "db", bits=72) as db:
        assert db.to_faiss().index.ntotal == 0
        for survey, first in (("a", 0), ("b", 40)):
            table, arrays = sources(50, first=first, seed=first, bits=72)
            db.add(table, codes=arrays["codes"], survey=survey)
        db.reindex(kind)
        index, ids = db.to_faiss()
        assert list(ids[[0, 40, 50, 99]]) == ["s0", "a:s40", "b:s40", "s89"]
        codes = db.codes(ids)[0]
    labels = faiss.deserialize_index_binary(faiss.serialize_index_binary(index)).search(codes, 1)[1]
    assert np.array_equal(codes[labels[:, 0]], codes)
