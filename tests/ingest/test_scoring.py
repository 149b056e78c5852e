import numpy as np

import cosfiredb
from cosfiredb.discovery.elsewhere import AnomalyScorer
from cosfiredb.discovery.scores import REFERENCE_BLOB, score_arrivals
from cosfiredb_indexer.ingest import ingest


def test_workers_give_the_scores_that_the_coordinator_would(tmp_path, big_sky, monkeypatch):
    mosaic, path = big_sky.mosaic(tmp_path / "m.fits"), tmp_path / "db"
    first = big_sky.catalogue(tmp_path / "first.fits", slice(0, 1700))
    rest = big_sky.catalogue(tmp_path / "rest.fits", slice(1700, None))
    here, score = [], AnomalyScorer.__call__  # A forked worker fills its own copy of the list.
    monkeypatch.setattr(AnomalyScorer, "__call__", lambda *given: here.append(1) or score(*given))

    ingest(path, mosaic, catalogue=first, workers=2, group=False)
    with cosfiredb.open(path) as db:
        reference = db.blob(REFERENCE_BLOB)
    ingest(path, mosaic, catalogue=rest, workers=2, group=False)
    assert here == []

    with cosfiredb.open(path, "w") as db, db.batch() as batch:
        assert db.blob(REFERENCE_BLOB) == reference
        (table,) = db.scan()
        wanted = score_arrivals(batch, *db.codes(table["id"]), table)["anomaly_score"]
    assert len(table) == len(big_sky.ids)
    np.testing.assert_allclose(table["anomaly_score"], wanted, rtol=1e-5)
