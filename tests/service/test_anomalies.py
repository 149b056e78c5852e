import pytest
from fastapi.testclient import TestClient

import cosfiredb
from cosfiredb_indexer.service import create_app
from cosfiredb_indexer.service.routes import anomalies
from tests.service.constants import BEARER, ODD_IDS, TOKEN


@pytest.fixture
def writer(own_path):
    return TestClient(create_app(own_path, token=TOKEN, writable=True), headers=BEARER)


def ids(response, key="anomalies"):
    assert response.status_code == 200, response.text
    return [row["id"] for row in response.json()[key]]


def test_the_library_gives_the_answers(client, db, name, cutout):
    query = {"top": 7, "offset": 2, "where": "flux_mjy > 3"}
    assert ids(client.get("/v1/anomalies", params=query)) == db.anomalies(**query)["id"].tolist()
    assert ids(client.get("/v1/anomalies/next?top=7")) == db.suggest(top=7)["id"].tolist()
    ordinary = client.get("/v1/anomalies/ordinary", params={"id": name})
    assert ids(ordinary, "hits") == db.ordinary_neighbours([name])["id"].tolist()
    judged = client.post("/v1/anomalies/score", files={"image": cutout}).json()
    assert judged["score"] == pytest.approx(db.anomaly(image=cutout).score)


def test_labels_are_stored_learnt_from_and_taken_back(writer, own_path):
    labels = [{"id": one, "score": 1 + row % 5} for row, one in enumerate(ODD_IDS)]
    stored = writer.post("/v1/labels", json={"labels": labels, "project": "rings"})
    assert stored.json() == {"labelled": len(labels)}
    assert writer.get("/v1/projects").json() == {"projects": {"rings": len(labels)}}
    with cosfiredb.open(own_path, "w") as db:  # The lock has been given back.
        assert dict(db.labels("rings").iterrows("id", "score"))["a/b/c"] == 1
        learnt = db.anomalies(project="rings")["id"].tolist()
    assert (
        ids(writer.get("/v1/anomalies?project=rings")) == learnt != ids(writer.get("/v1/anomalies"))
    )

    assert writer.delete("/v1/labels?project=rings&id=a/b/c").json() == {"removed": 1}
    assert set(ids(writer.get("/v1/labels?project=rings"), "labels")) == set(ODD_IDS[1:])


def test_one_bad_label_stores_none(writer):
    for bad, status in (({"id": "nobody", "score": 3}, 404), ({"id": "007", "score": 6}, 422)):
        labels = [{"id": "a/b/c", "score": 2}, bad]
        assert writer.post("/v1/labels", json={"labels": labels}).status_code == status
    assert writer.get("/v1/projects").json() == {"projects": {}}


def test_labelling_under_a_stubborn_writer_is_busy(writer, own_path, monkeypatch):
    monkeypatch.setattr(anomalies, "WRITER_WAIT_S", 0.05)
    with cosfiredb.open(own_path, "w"):
        response = writer.post("/v1/labels", json={"labels": {"id": "007", "score": 3}})
    assert response.status_code == 503 and own_path.name not in response.text
