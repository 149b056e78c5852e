"""Random shards that disagree in every way that a merge settles, and queries to put to them."""

import numpy as np
from astropy.table import Table

import cosfiredb
from cosfiredb.notices import catching_warnings
from cosfiredb_indexer.ingest import merge

LAYOUT = {"bits": 32, "vector_bytes": 4}
FILTERS = [
    {},
    {"where": "flux_mjy > 1"},
    {"where": "speed > 3 or own1 < 0"},
    {"where": "own0 is null and tag != '2'"},
    {"where": "anomaly_score > 3"},
    {"survey": "north"},
    {"cone": (0.2, 0, 0.7)},
    {"box": (359.5, 0.5, -1, 0.3), "where": "speed < 5"},
]


def make_shards(folder, seed, count=4, size=90):
    """Return the paths of the shards, and that of their merge.

    They hold galaxies of one or two rows, on a grid of places across RA 0. Some places are in
    several shards, some ids are used for several places, and some galaxies span two shards.
    """
    random, paths = np.random.default_rng(seed), [folder / f"s{n}.db" for n in range(count)]
    total = count * size
    ra, dec = (np.indices((20, total // 20)).reshape(2, -1) - 9) * 0.1
    for number, path in enumerate(paths):
        with cosfiredb.create(path, **LAYOUT) as db:
            own = np.arange(number, total, count)
            repeats = random.choice(np.setdiff1d(np.arange(0, total, 3), own), 15, replace=False)
            for part, places in enumerate(np.array_split(np.r_[own, repeats], 3)):
                survey, rows = ["north", "north", f"only{number % 3}"][part], len(places)
                survey = "north" if part == 2 and number % 2 else survey
                ids = np.char.add("p", places.astype(str)).astype(object)
                ids[places % 3 == 1] = [f"n{at // count}" for at in places[places % 3 == 1]]
                is_pair = np.isin(places % 6, [0, 5]) & (places > 0) & (places < total - 1)
                table = Table({"id": ids.astype(str), "ra": ra[places] % 360})
                table["dec"] = dec[places] + random.uniform(0, 3e-4, rows)
                table["flux_mjy"] = np.random.default_rng(seed).lognormal(size=total)[places]
                table["object_id"] = np.where(
                    is_pair, [f"p{(at + 1) // 6 * 6}" for at in places], ""
                )
                table["n_components"] = 1 + is_pair
                name, unit, scale = (
                    ("Speed", "m / s", 1000) if number % 2 else ("speed", "km / s", 1)
                )
                table[name] = places % 7 * scale
                table[name].unit = unit
                table["tag"] = (places % 4).astype(str) if number == 1 else places % 4
                table[f"own{number}"] = random.normal(size=rows)
                codes = random.integers(0, 4, (rows, 4), np.uint8)  # few values, so many ties
                vectors = random.integers(-3, 4, (rows, 4), np.int8) * 10
                jpegs = [f"{number} {name}".encode() for name in ids]
                db.add(table, codes=codes, vectors=vectors, thumbnails=jpegs, survey=survey)
            db.remove(f"p{own[own % 3 == 2][0]}")
            db.store_scores()
    merge(folder / "merged.db", paths)
    return paths, folder / "merged.db"


def random_search(random, keys):
    def some(count):
        return [keys[at] for at in random.choice(len(keys), count, replace=False)]

    def pick(*choices):
        return choices[random.integers(len(choices))]

    query = pick(
        {"id": some(1)[0]},
        {"id": some(4)},
        {"like": some(3), "unlike": some(1)},
        {"position": (0.1, 0.2), "match_radius_arcsec": 600},
        {"code": bytes(random.integers(0, 4, 4, np.uint8))},
    )
    page = pick({}, {"k": 1}, {"k": 30, "offset": 17}, {"k": 1000}, {"max_distance": 2})
    way = pick({}, {}, {"rerank": False}, {"components": True}, {"distinct_arcsec": 400})
    known = pick({}, {}, {"exclude": some(60)}, {"exclude": {"ra": [0, 0.3], "dec": [0, 0.1]}})
    return query | page | way | known | pick(*FILTERS)


def keys_of(db):
    return sorted(f"{row['survey']}:{row['id']}" for row in db.select(columns=["survey", "id"]))


def assert_same(found, expected):
    assert sorted(found.colnames) == sorted(expected.colnames)
    for name in expected.colnames:
        ours, theirs = found[name], expected[name]
        assert (ours.tolist(), ours.unit) == (theirs.tolist(), theirs.unit), name
        assert ours.dtype.kind == theirs.dtype.kind, name


def assert_same_records(db, merged):
    assert (len(db), db.surveys, keys_of(db)) == (len(merged), merged.surveys, keys_of(merged))
    keys = keys_of(merged)
    with catching_warnings():
        assert_same(db.get(keys), merged.get(keys))
    assert db.thumbnails([*keys, "nobody"]) == merged.thumbnails([*keys, "nobody"])
    for ours, theirs in zip(db.codes(keys), merged.codes(keys), strict=True):
        assert (ours == theirs).all()


def assert_same_searches(db, merged, seed, count):
    random, keys = np.random.default_rng(seed), keys_of(merged)
    for _ in range(count):
        search = random_search(random, keys)
        with catching_warnings():
            found, expected = db.search(**search), merged.search(**search)
        assert found["id"].tolist() == expected["id"].tolist(), search
        assert_same(found, expected)
        assert found.meta["queries"] == expected.meta["queries"]
