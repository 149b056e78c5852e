import numpy as np
import pytest

import cosfiredb


@pytest.fixture
def vectors(sky):
    return np.vstack([sky.odd(1), sky.odd(1, 1), sky.vectors(300)])


def add_galaxies(db, vectors, counts):
    """Galaxy n has the rows gn, gn.1, gn.2 and so on. Galaxies lie 4 arcseconds apart."""
    galaxy = np.arange(len(vectors)).repeat(counts)
    part = np.arange(len(galaxy)) - galaxy.searchsorted(galaxy)
    table = {
        "id": np.array([f"g{n}.{m}".removesuffix(".0") for n, m in zip(galaxy, part, strict=True)]),
        "object_id": np.array([f"g{n}" for n in galaxy]),
        "n_components": np.bincount(galaxy)[galaxy],
        "part": part,
        "ra": galaxy / 900,
        "dec": np.zeros(len(galaxy)),
    }
    for rows in np.array_split(np.random.default_rng(0).permutation(len(galaxy)), 2):
        own = vectors[galaxy[rows]]
        codes = np.packbits(np.hstack([own > 3, own > 50]), axis=1)
        db.add({name: cells[rows] for name, cells in table.items()}, codes=codes, vectors=own)


@pytest.fixture
def grouped(db, vectors):
    add_galaxies(db, vectors, [40, 3, *[1, 2] * 150])
    return db


@pytest.mark.parametrize("options", [{}, {"k": 3}, {"method": "lof"}])
def test_extra_rows_change_no_rank_score_or_percentile(grouped, vectors, tmp_path, options):
    with cosfiredb.create(tmp_path / "single.db", bits=32, vector_bytes=16) as single:
        add_galaxies(single, vectors, 1)
        wanted, found = (db.anomalies(top=1000, **options) for db in (single, grouped))
    assert len(found) == len(vectors)
    for name in ("id", "score", "percentile"):
        assert found[name].tolist() == wanted[name].tolist()


def test_another_row_stands_in_for_a_main_row_that_fails_or_is_gone(grouped):
    assert len(grouped.anomalies(top=1000, components=True)) == len(grouped)
    parts = grouped.anomalies(top=1000, where="part > 0")
    assert len(parts) == len(set(parts["object_id"])) == 152
    grouped.remove("g0")
    assert sorted(grouped.anomalies(top=2)["object_id"]) == ["g0", "g1"]


def test_neighbours_are_other_galaxies(grouped):
    near = grouped.ordinary_neighbours(["g3.1", "g0.5"], k=50)
    assert near["rank"].tolist() == 2 * list(range(1, 51)) and not near["part"].any()
    assert "g3" not in near["id"][:50]
    rows = grouped.ordinary_neighbours("g3.1", k=50, components=True)
    assert len(rows) == 50 and rows["part"].any() and "g3" not in rows["object_id"]
    for components in (False, True):
        found = grouped.anomaly(id="g0.7", k=30, components=components).neighbours
        assert "g0" not in found["object_id"] and found["part"].any() == components


def test_a_label_counts_for_its_galaxy(grouped):
    grouped.label({"g1.2": 5, "g5": 1})
    assert "g1" not in grouped.suggest(top=1000, components=True)["object_id"]
    ranked = grouped.anomalies(project="default", top=1000, components=True)
    assert set(ranked["id"][ranked["given"].filled(0) == 5]) == {"g1", "g1.1", "g1.2"}
    assert grouped.labels(ids="g1")["id"].tolist() == ["g1.2"]
    assert grouped.labels(components=True)["score"].tolist() == [5, 5, 5, 1, 1]
    grouped.label({"g1.1": 2})
    assert list(grouped.labels().iterrows("id", "score")) == [("g1.1", 2), ("g5", 1)]
    assert grouped.unlabel("default:g1") == 1 and grouped.projects() == {"default": 1}


def test_labels_that_grouping_brings_together_are_all_kept(grouped):
    grouped.label({"g2": 1, "g4": 3, "g6": 5})
    grouped.update({"id": ["g2", "g4", "g6"], "object_id": ["g2"] * 3, "n_components": [3] * 3})
    assert grouped.labels(ids="g6")["score"].tolist() == [1] and len(grouped.labels()) == 3
    assert grouped.suggest().meta["labels"] == 1
    grouped.update({"id": ["g2"], "n_components": [1]})
    grouped.update({"id": ["g4", "g6"], "object_id": ["g0"] * 2})
    assert grouped.labels(ids="g0")["score"].tolist() == [5]
    assert grouped.unlabel("g0") == 2
