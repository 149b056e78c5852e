import io
import json

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.neighbors import LocalOutlierFactor, NearestNeighbors

import cosfiredb
from cosfiredb.discovery import reference, sample
from cosfiredb.discovery.remoteness import mean_distances
from cosfiredb.discovery.scores import REFERENCE_BLOB
from cosfiredb.errors import ModelError, QueryError


def by_id(table, column="score"):
    return dict(zip(table["id"].tolist(), table[column].tolist(), strict=True))


def everything(db, **options):
    return db.anomalies(top=len(db), **options)


def test_each_method_follows_its_definition(db, sky):
    vectors = sky.rng.integers(-100, 100, (300, 16)).astype(np.int8)
    ids = sky.add(db, vectors)
    apart = cdist(vectors, vectors)
    near = apart.argsort(axis=1)[:, 1 : sample.FEWEST_NEIGHBOURS + 1]
    knn = np.take_along_axis(apart, near, 1).mean(axis=1)
    expected = {
        "knn": knn,
        "balanced": knn / np.sqrt(np.sort(knn[near])[:, 15] + np.percentile(knn, 99) / 2),
        "lof": -LocalOutlierFactor(sample.FEWEST_NEIGHBOURS).fit(vectors).negative_outlier_factor_,
    }
    for method, values in expected.items():
        found = by_id(everything(db, method=method))
        assert [found[one] for one in ids] == pytest.approx(values, rel=5e-3), method


@pytest.mark.parametrize("seed", range(4))
def test_mean_distances_match_a_sort_under_weights_and_ties(seed):
    rng = np.random.default_rng(seed)
    points = rng.integers(-(2 + 40 * seed), 2 + 40 * seed, (150, 5)).astype(np.int8)
    queries, weights = np.vstack([points[:70], -points[:70]]), rng.integers(1, 9, 150)
    expected = []
    for apart in cdist(queries, points):
        repeats = weights * ((np.arange(150) != apart.argmin()) | (apart.min() > 0))
        expected.append(np.sort(apart.repeat(repeats))[:40].mean())
    found = mean_distances(queries, points, np.float32(weights), 40)
    assert found == pytest.approx(expected, rel=1e-5)


def test_a_released_reference_goes_on_scoring_by_its_own_method(db, sky):
    sky.add(db, vectors := sky.vectors(1200))
    drawn = reference.Reference.draw(db._current())
    notes, old = json.dumps({"surveys": drawn.surveys, "next_row": drawn.next_row}), io.BytesIO()
    arrays = {"points": drawn.sample.points, "weights": drawn.sample.weights, "flags": drawn.flags}
    np.savez(old, **arrays, notes=notes)
    db.store_scores()
    with db.batch() as batch:
        batch.put_blob(REFERENCE_BLOB, old.getvalue())
    (copy,) = sky.add(db, vectors[:1], "copy")
    assert db.get(copy)["anomaly_score"][0] == drawn.scores(vectors[:1], None, "balanced")[0]


def test_odd_for_its_size_passes_over_what_is_merely_large(db, sky):
    sky.add(db, sky.vectors(600), extent_beams=sky.rng.uniform(2, 6, 600))
    varied = sky.rng.integers(-90, 90, (100, 16)).astype(np.int8)
    large = sky.add(db, varied, "large", extent_beams=sky.rng.uniform(20, 40, 100))
    (small,) = sky.add(db, sky.odd(1), "small", extent_beams=[3.0])
    assert set(db.anomalies(top=50)["id"]) <= set(large)
    assert db.anomalies(top=1, for_size=True)["id"][0] == small
    assert db.anomalies(for_size=True, where="extent_beams > 10")["score"].max() < 100


def test_odd_for_its_size_needs_sizes(db, sky):
    sky.add(db, sky.vectors(50))
    with pytest.raises(QueryError, match="extent_beams"):
        db.anomalies(for_size=True)


def test_a_sampled_database_finds_a_rare_group_and_measures_candidates_exactly(db, sky):
    vectors = np.vstack([sky.vectors(4600), sky.odd(8)])
    ids = np.array(sky.add(db, vectors))
    top = db.anomalies(top=8)
    assert set(top["id"]) == set(ids[-8:]) and top["rank"].tolist() == list(range(1, 9))
    apart = NearestNeighbors(n_neighbors=len(ids) // 128).fit(vectors.astype(float)).kneighbors()[0]
    sampled = by_id(everything(db, method="knn"))
    assert [sampled[one] for one in ids] == pytest.approx(apart.mean(axis=1), rel=0.1)
    exact = apart[:, :5].mean(axis=1)
    assert db.anomalies(top=50, k=5)["score"].tolist() == pytest.approx(np.sort(exact)[:-51:-1])
    found = by_id(db.anomalies(top=7000, k=5, exact=True, where="id < 's2'"))
    assert found == pytest.approx({a: b for a, b in zip(ids, exact, strict=True) if a < "s2"})


def test_scores_are_stored_and_arrivals_get_comparable_ones(db, sky):
    vectors = np.vstack([sky.vectors(1500), sky.odd(1)])
    sky.add(db, vectors)
    assert db.store_scores() and not db.store_scores()
    before = by_id(db.select(), "anomaly_score")
    copies = sky.add(db, vectors[-3:], "copy")
    assert not db.scores_are_due()
    assert db.get(copies)["anomaly_score"].tolist() == list(before.values())[-3:]
    high = sorted(before.values())[-2]
    assert db.select(where=f"anomaly_score > {high + 0.01}")["id"].tolist() == ["s1500", copies[-1]]
    db.reindex()
    assert by_id(everything(db)) == by_id(db.select(), "anomaly_score")


@pytest.mark.parametrize("change", ["growth", "removal", "survey"])
def test_a_changed_database_is_scored_anew(db, sky, change):
    ids = sky.add(db, sky.vectors(1200))
    db.store_scores()
    if change == "removal":
        db.remove(ids[:700])
    else:
        sky.add(db, sky.odd(700 if change == "growth" else 100), survey=change)
    with cosfiredb.open(db.path) as reader:
        unstored = by_id(everything(reader))
        assert reader.scores_are_due() and db.store_scores()
    assert unstored == by_id(db.select(), "anomaly_score")


def test_scores_do_not_depend_on_order_batches_or_threads(tmp_path, sky, monkeypatch):
    vectors, found = sky.vectors(5000), []
    for step, order in ((5000, np.arange(5000)), (1300, sky.rng.permutation(5000))):
        monkeypatch.setenv("COSFIREDB_THREADS", "1" if found else "3")
        with cosfiredb.create(tmp_path / f"{step}.db", bits=8, vector_bytes=16) as db:
            for rows in np.split(order, range(step, 5000, step)):
                db.add({"id": rows}, codes=np.zeros((len(rows), 1), "u1"), vectors=vectors[rows])
            found.append(list(by_id(everything(db)).items()))
    assert found[0] == found[1]


@pytest.mark.parametrize("method", reference.METHODS)
def test_codes_alone_with_many_duplicates(tmp_path, sky, method):
    codes = sky.rng.integers(0, 256, (1000, 9), np.uint8)
    codes[:900] = codes[np.arange(900) % 20]
    with cosfiredb.create(tmp_path / "codes.db", bits=72) as db:
        db.add({"id": range(1000)}, codes=codes)
        ranked = everything(db, method=method)
        assert np.isfinite(ranked["score"]).all() and len(ranked) == 1000
        assert min(map(int, ranked["id"][:100])) == 900
        assert len(db.anomalies(distinct_arcsec=60, top=1000, method=method)) == 120
        assert db.anomaly(code=codes[0]).score == db.anomaly(id="0").score == 0


@pytest.mark.parametrize("count", [0, 1, 2, 5])
def test_tiny_databases(db, sky, count):
    ids = sky.add(db, np.vstack([sky.odd(1), sky.vectors(4)])[:count])
    for options in ({}, {"method": "lof"}, {"k": 3}):
        ranked = db.anomalies(**options)
        assert len(ranked) == count and np.isfinite(ranked["score"]).all()
    assert len(ranked.gallery().rows) == len(db.suggest()) == count
    if count:
        assert (db.anomaly(id=ids[0]).score is None) == (count == 1)
        db.label({ids[0]: 5})
        assert len(db.suggest()) == count - 1
    if count == 5:
        assert db.anomalies()["id"][0] == ids[0]


def test_class_bits_alone_get_a_message(tmp_path):
    with cosfiredb.create(tmp_path / "classes.db", bits=8, class_bits=8) as db:
        db.add({"id": ["a"]}, codes=[[1]])
        assert not db.store_scores()
        with pytest.raises(ModelError, match="only class bits"):
            db.anomalies()


def test_noise_and_cut_sources_score_under_the_median(db, sky):
    sky.add(db, sky.vectors(1100), snr=[20.0] * 1100)
    measures = {
        "snr": [3.0, 50, 50, np.nan, 50],
        "blank_fraction": [0, 0.4, 0.1, 0, 0.1],
        "extent_beams": [9, 3, 30, 9, 9],
    }
    early = sky.add(db, sky.odd(5), **measures)
    db.store_scores()
    late = sky.add(db, sky.odd(5), **measures)
    ranked = everything(db)
    assert set(ranked["id"][:4]) == set(db.anomalies(top=4, k=20)["id"]) == {*early[3:], *late[3:]}
    for ids in (early, late):
        assert [by_id(ranked, "flag")[one] for one in ids] == ["noise", "edge", "edge", None, None]
        assert all(db.anomaly(id=one).percentile < 51 for one in ids[:3])
    assert set(db.anomalies(top=10, keep_flagged=True)["id"]) == {*early, *late}
    near = db.ordinary_neighbours(early[3], k=50)
    assert len(near) == 50 and not {*early, *late} & set(near["id"])
    assert len({"s0", *db.ordinary_neighbours("s0", k=50)["id"]}) == 51


def test_repeats_are_listed_once_and_pages_join(db, sky):
    sky.add(db, sky.vectors(900), ra=np.arange(900) / 10, dec=np.zeros(900))
    sky.add(db, sky.odd(8), "part", ra=100 + np.arange(8) / 1000, dec=np.zeros(8))
    sky.add(db, sky.odd(2, 1), "giant", ra=[110, 110.05], dec=[0, 0], size_arcsec=[300, 300])
    sky.add(db, sky.odd(1, 2).repeat(8, axis=0), "copy")
    top = db.anomalies(top=10, distinct_arcsec=60)
    assert sorted(one[:4] for one in top["id"][:3]) == ["copy", "gian", "part"]
    assert top["id"][3][0] == "s" and top.meta["repeats"] == 15
    second = db.anomalies(top=8, offset=2, distinct_arcsec=60)
    assert by_id(second, "rank") == by_id(top[2:], "rank")


def test_filters_choose_rows_and_leave_scores_and_percentiles_alone(db, sky):
    sky.add(db, sky.vectors(400), survey="a", flux_mjy=np.arange(400), Flag=np.arange(400))
    sky.add(db, sky.vectors(100), survey="b")
    whole, part = everything(db), db.anomalies(where="flux_mjy < 7")
    assert len(part) == 7 and part["Flag_cat"].tolist() == part["flux_mjy"].tolist()
    for column in ("score", "percentile"):
        assert by_id(part, column).items() <= by_id(whole, column).items()
    assert whole[whole["survey"] == "b"]["percentile"][:2].tolist() == [99.5, 98.5]


@pytest.mark.parametrize(
    "options",
    [{"top": 0}, {"method": "x"}, {"exact": True}, {"k": 0}, {"k": 3, "method": "lof"}],
)
def test_wrong_arguments(db, options):
    with pytest.raises(QueryError):
        db.anomalies(**options)
