import json

import numpy as np
import pytest
from astropy.table import Table
from fastapi.testclient import TestClient
from scipy.stats import binomtest

import cosfiredb
from cosfiredb.discovery.samples import surveying
from cosfiredb.errors import NotFoundError, QueryError
from cosfiredb_indexer.service import create_app


@pytest.fixture
def kind(db, sky):
    """The ids of a kind that overlaps the other sources a little. Five of them are labelled."""
    sky.add(db, sky.vectors(900), flux_mjy=np.arange(900))
    vectors = (6 * sky.rng.standard_normal((100, 16))).astype(np.int8)
    vectors[:, 0] += 25
    ids = sky.add(db, vectors, "m", flux_mjy=9 * np.arange(100))
    db.label(dict.fromkeys(ids[:5], 4))
    return ids


def judge(db, table):
    db.label({id_: 5 if id_[0] == "m" else 3 for id_ in table["id"]})


def purity_of(table):
    return np.mean([id_[0] == "m" for id_ in table["id"]])


def test_labels_calibrate_a_sample_and_then_stop_helping(db, kind):
    first = db.sample(top=30)
    assert purity_of(first) > 0.8 and not first.meta["calibrated"] and not first.meta["settled"]
    for _ in range(10):
        proposed = db.sample_next()
        assert proposed["given"].count() == 0 and len(set(proposed["id"])) == 10
        judge(db, proposed)
    whole, listed = db.sample(), db.sample(purity=0.9)
    assert len(whole) == 1000 and (np.diff(whole["probability"]) <= 0).all()
    assert whole["probability"].sum() == pytest.approx(100, abs=20) and whole.meta["settled"]
    assert listed["id"].tolist() == whole["id"][: len(listed)].tolist()
    assert listed["probability"].mean() >= 0.9 > whole["probability"][: len(listed) + 1].mean()
    assert purity_of(listed) == pytest.approx(0.9, abs=0.05)
    bright = db.sample(where="flux_mjy > 450")
    assert bright["probability"].tolist() == pytest.approx(
        whole["probability"][whole["flux_mjy"] > 450].tolist(), rel=1e-3
    )


def test_an_audit_is_kept_apart_and_a_snapshot_reproduces_it(db, kind, tmp_path):
    before, drawn = db.sample(top=100), db.audit(count=120, top=100)
    assert len(set(drawn["id"]) - set(kind[:5])) == 120
    assert (1 / drawn["inclusion_probability"]).sum() == pytest.approx(995)
    assert not set(drawn["id"]) & set(db.sample_next(top=500)["id"])
    judge(db, drawn[:50])
    assert db.sample(top=100).meta["audit"] == "waiting"
    judge(db, drawn[50:])
    after = db.sample(top=100)
    assert after["probability"].tolist() == before["probability"].tolist()
    for name in ("purity", "completeness"):
        assert after.meta[f"{name}_low"] <= purity_of(after) <= after.meta[f"{name}_high"]
    assert after.meta["purity_high"] - after.meta["purity_low"] < 0.3
    assert db.audit(count=120, top=100).meta["purity"] == after.meta["purity"]

    db.snapshot(tmp_path / "copy.db")
    assert db.sample(top=100, where="flux_mjy > 5").meta["audit"] == "outdated"
    judge(db, db.sample_next())
    later = db.sample(top=100).meta
    assert (later["audit"], later["labels"]) == ("outdated", 15) and "purity" not in later
    with cosfiredb.open(tmp_path / "copy.db") as copy:
        again = copy.sample(top=100)
    assert again["id"].tolist() == after["id"].tolist() and again.meta == after.meta


@pytest.mark.parametrize(("size", "hidden"), [(200, 0), (200, 0.01), (150, 0.002), (400, 0)])
def test_intervals_hold_when_the_probabilities_are_wrong(size, hidden):
    rng = np.random.default_rng(0)
    probabilities = np.r_[np.ones(20), np.geomspace(0.99, 1e-9, 20_000), np.zeros(30)]
    truth = rng.random(len(probabilities)) < np.maximum(probabilities**30, hidden)
    truth[-30:] = False
    right, covered = (truth[:size].mean(), truth[:size].sum() / truth.sum()), []
    for _ in range(60):
        edges, places = surveying.draw(probabilities, 200, 60, rng.random(len(truth)))
        found = surveying.estimate(edges, places, truth[places], size)
        covered.append(
            [low <= own <= high for own, (_, low, high) in zip(right, found, strict=True)]
        )
    assert (np.mean(covered, axis=0) >= 0.9).all()


def test_one_stratum_gives_the_exact_binomial_interval_and_a_census_the_truth():
    places = np.arange(40)
    purity, _ = surveying.estimate(np.array([0, 10**6]), places, places < 30, 10**6)
    assert purity == pytest.approx((0.75, *binomtest(30, 40).proportion_ci()), abs=0.01)
    found = surveying.estimate(np.array([0, 20, 40]), places, places < 30, 20)
    assert np.allclose(found, [[1] * 3, [2 / 3] * 3])


def test_what_cannot_be_sampled_is_refused(db, kind):
    db.label({"s1": 2}, project="dull")
    with pytest.raises(NotFoundError, match="no labels"):
        db.sample("nobody")
    with pytest.raises(QueryError, match="no member"):
        db.sample("dull")
    for cut in ({"top": 5, "purity": 0.5}, {"purity": 90}, {"top": 0}):
        with pytest.raises(QueryError):
            db.sample(**cut)
    assert not len(db.sample(where="flux_mjy < 0")) and not len(
        db.sample_next(where="flux_mjy < 0")
    )


def test_the_command_and_the_service_give_the_library_s_sample(db, kind, cli, tmp_path):
    db.close()
    where = ("--where", " and ".join(["flux_mjy >= 0"] * 8))
    audit, result = tmp_path / "audit.csv", tmp_path / "sample.fits"
    assert "waits" in cli("sample", db.path, "--top", 80, "--audit", 40, "-o", audit).stderr
    table = Table.read(audit)
    table["given"] = [5 if id_[0] == "m" else 1 for id_ in table["id"]]
    table.write(audit, overwrite=True)
    assert cli("label", db.path, "--import", audit).exit_code == 0
    assert "95% intervals" in cli("sample", db.path, "--top", 80, *where, "-o", result).stderr
    written = {name.lower(): value for name, value in Table.read(result).meta.items()}
    assert (written["cut"], written["labels"], json.loads(written["filters"])) == (
        "top 80",
        5,
        {"where": where[1]},
    )

    token = "0123456789abcdef" * 2
    client = TestClient(create_app(db.path, token=token, writable=True))
    client.headers["Authorization"] = f"Bearer {token}"
    page = client.get("/v1/sample?top=80&offset=70&limit=5").json()
    assert [row["id"] for row in page["sample"]] == Table.read(result)["id"][70:75].tolist()
    assert page["meta"]["purity"] == pytest.approx(written["purity"])
    assert len(client.get("/v1/sample/next?top=3").json()["sample"]) == 3
    drawn = client.post("/v1/sample/audit", json={"count": 40, "top": 80}).json()["sample"]
    assert [row["id"] for row in drawn] == table["id"].tolist()
    assert (
        client.post("/v1/sample/audit", json={}, headers={"Authorization": ""}).status_code == 401
    )
