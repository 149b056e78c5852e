import numpy as np
import pytest
from astropy.table import Table

import cosfiredb
from cosfiredb.query import galaxies
from tests.storage.helpers import LAYOUT, brute_force, sources


@pytest.fixture
def data(db, small_thresholds):
    """Two surveys with the same ids. Galaxies span segments, and some have lost their main row."""
    parts = []
    for seed, survey in enumerate("ab"):
        rng, (table, arrays) = np.random.default_rng(seed), sources(600, seed=seed)
        main = np.arange(600)
        main[200:] = rng.choice(150, 400, p=np.r_[0.1, np.full(149, 0.9 / 149)])
        arrays = {name: values[main] for name, values in arrays.items()}
        arrays["vectors"] //= 100  # so that different galaxies tie
        object_ids = table["id"][main].astype(object)
        object_ids[170:200] = None
        table |= {"object_id": object_ids, "n_components": np.bincount(main)[main]}
        for rows in np.split(rng.permutation(600), [450, 570]):
            given = {name: values[rows] for name, values in arrays.items()}
            columns = {name: values[rows].tolist() for name, values in table.items()}
            db.add(columns, **given, survey=survey)
        db.remove(table["id"][3:150:10], survey=survey)
        part = table | arrays | {"survey": np.full(600, survey), "galaxy": main + 1000 * seed}
        part["is_main"] = main == np.arange(600)
        parts.append({name: np.delete(part[name], slice(3, 150, 10), axis=0) for name in part})
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def keys(table, rows=slice(None)):
    return list(zip(table["survey"][rows], table["id"][rows], strict=True))


def listed(data, order):
    """Keep each galaxy's main row if it is there, and otherwise its first."""
    seen, kept = set(data["galaxy"][order][data["is_main"][order]]), []
    for row in order:
        if data["is_main"][row] or data["galaxy"][row] not in seen:
            kept.append(row)
            seen.add(data["galaxy"][row])
    return np.array(kept)


@pytest.mark.parametrize("rerank", [True, False])
def test_each_galaxy_is_listed_once_and_the_query_s_own_never(db, data, rerank):
    rng = np.random.default_rng(0)
    for row in [0, *rng.choice(len(data["id"]), 20)]:
        least = rng.choice([0, 1, 20])
        passing = (data["flux_mjy"] > least) & (data["galaxy"] != data["galaxy"][row])
        vector = data["vectors"][row] if rerank else None
        order = brute_force(data, data["codes"][row], vector=vector, passing=passing)[0]
        k, offset = rng.choice([1, 5, 60, 2000]), rng.choice([0, 4])
        asked = {"id": ":".join(keys(data)[row]), "where": f"flux_mjy > {least}", "rerank": rerank}
        for components, wanted in ((False, listed(data, order)), (True, order)):
            hits = db.search(**asked, k=k, offset=offset, components=components)
            assert keys(hits) == keys(data, wanted[offset : offset + k])


def test_every_example_s_galaxy_is_left_out(db, data):
    hits = db.search(like=["a:s0", "b:s300"], unlike="a:s400", k=2000, components=True)
    examples = [keys(data).index(key) for key in (("a", "s0"), ("b", "s300"), ("a", "s400"))]
    assert set(keys(hits)) == set(keys(data, ~np.isin(data["galaxy"], data["galaxy"][examples])))


def test_excluding_a_row_excludes_its_galaxy(db, data):
    rows = np.arange(160, 1000, 37)
    others = set(keys(data, ~np.isin(data["galaxy"], data["galaxy"][rows])))
    for names in (("survey", "id"), ("ra", "dec")):
        known = Table({name: data[name][rows] for name in names})
        hits = db.search(code=data["codes"][0], k=2000, exclude=known, components=True)
        assert set(keys(hits)) == others == set(keys(db.select(exclude=known)))


def test_a_galaxy_s_rows_are_found(db, data):
    view = db._current()
    addresses = view.locate(data["id"], data["survey"])
    which, found = galaxies.members(view.split(addresses[::7]))
    for number, galaxy in enumerate(data["galaxy"][::7]):
        assert sorted(found[which == number]) == sorted(addresses[data["galaxy"] == galaxy])
    mains = dict(zip(data["galaxy"][data["is_main"]], addresses[data["is_main"]], strict=True))
    wanted = [mains.get(galaxy, galaxies.MISSING) for galaxy in data["galaxy"]]
    assert galaxies.main_addresses(view.split(addresses)).tolist() == wanted


def test_a_catalogue_s_own_object_id_groups_nothing(tmp_path):
    table, arrays = sources(20)
    with cosfiredb.create(tmp_path / "db", **LAYOUT) as db:
        db.add(table | {"object_id": ["unknown"] * 20}, **arrays)
        assert len(db.search(id="s0", k=30)) == 19
