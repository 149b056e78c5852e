import numpy as np
import pytest
from astropy.table import Table

import cosfiredb
from cosfiredb.discovery import feedback
from cosfiredb.errors import InputError, NotFoundError, QueryError, StorageError


def given(db, project="default"):
    return {row["id"]: row["score"] for row in db.labels(project)}


def test_labels_outlive_their_sources(db, sky, tmp_path):
    vectors = sky.vectors(50)
    sky.add(db, vectors)
    db.label({"s1": 5, "s2": 1})
    db.label(Table({"id": ["s1"], "score": [2.0]}), project="other")
    db.remove("s1")
    db.reindex()
    assert db.labels()["present"].tolist() == [False, True] and db.suggest().meta["labels"] == 1
    db.add({"id": ["s1"]}, codes=np.zeros((1, 4), "u1"), vectors=vectors[1:2])
    db.snapshot(tmp_path / "copy.db")
    with cosfiredb.open(tmp_path / "copy.db") as copy:
        assert given(copy) == {"s1": 5, "s2": 1} and copy.suggest().meta["labels"] == 2
        assert copy.projects() == {"default": 2, "other": 1}
        with pytest.raises(StorageError, match="read-only"):
            copy.label({"s3": 3})
    assert db.unlabel(["s1", "s9"]) == 1 and given(db, "other") == {"s1": 2}


def test_one_id_in_two_surveys(db, sky):
    for survey in "ab":
        db.add({"id": ["id"]}, codes=[[0] * 4], vectors=sky.vectors(1), survey=survey)
    with pytest.raises(QueryError, match="more than one survey"):
        db.label({"id": 3})
    db.label({"a:id": 3, "b:id": 4})
    with pytest.raises(QueryError, match="more than one survey"):
        db.unlabel("id")
    assert db.unlabel("id", survey="a") == 1 and db.labels(ids="b:id")["score"].tolist() == [4]


@pytest.mark.parametrize("score", [0, 6, 2.5, "high", None, True, float("nan")])
def test_a_wrong_score_stores_nothing(db, sky, score):
    sky.add(db, sky.vectors(5))
    with pytest.raises(InputError, match="from 1"):
        db.label({"s0": 3, "s1": score})
    assert db.projects() == {}


def test_wrong_names(db, sky):
    sky.add(db, sky.vectors(5))
    with pytest.raises(NotFoundError):
        db.label({"nobody": 3})
    with pytest.raises(QueryError, match="project's name"):
        db.label({"s0": 3}, project="a/b")
    db.label({"s0": 3}, project="rings")
    with pytest.raises(NotFoundError, match="Choose from: 'rings'"):
        db.anomalies(project="ring")


@pytest.mark.parametrize("pool", [feedback.POOL_ROWS, 100])
def test_the_ranking_learns_which_kind_is_wanted(db, sky, monkeypatch, pool):
    monkeypatch.setattr(feedback, "POOL_ROWS", pool)
    sky.add(db, sky.vectors(3000))
    dull = [one for axis in range(1, 16) for one in sky.add(db, sky.odd(10, axis), "dull")]
    wanted = sky.add(db, sky.odd(40), "wanted")
    assert db.suggest()["id"].tolist() == db.anomalies(top=10)["id"].tolist()
    assert not set(wanted) & set(db.anomalies(top=100)["id"])

    db.label({wanted[0]: 5, dull[0]: 1, dull[10]: 1})
    for _ in range(3):
        shown = db.suggest()["id"].tolist()
        assert set(shown) <= set(wanted) - set(given(db)) and len(shown) == 10
        db.label(dict.fromkeys(shown, 5))
    ranked = db.anomalies(project="default", top=40)
    assert set(ranked["id"]) == set(wanted) and ranked["given"].count() == 31
    assert 4 < ranked["score"].min() <= ranked["score"].max() <= 5
    assert all(one.startswith("s") for one in db.suggest(where="id < 't' and id > 'e'")["id"])


def test_a_labelled_object_is_not_proposed_again_under_another_id(db, sky):
    sky.add(db, sky.vectors(200), ra=np.arange(200), dec=np.zeros(200))
    parts = sky.add(db, sky.odd(2), ra=[300, 300.001], dec=[0, 0])
    db.label({parts[0]: 5})
    assert parts[1] not in db.suggest(distinct_arcsec=60)["id"]
    assert db.suggest()["id"][0] == parts[1]
