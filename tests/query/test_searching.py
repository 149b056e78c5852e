import subprocess
import sys

import astropy.units as u
import numpy as np
import pytest
from astropy.table import Table, vstack
from mocpy import MOC

import cosfiredb
from cosfiredb.errors import CosfireError, ModelError, NotFoundError, QueryError
from cosfiredb.sky import separation_deg
from cosfiredb_indexer.simulation import KINDS, beam_noise, draw_source
from tests.storage.helpers import LAYOUT, add, brute_force, clumped_codes, sources


@pytest.fixture
def data(db, small_thresholds):
    parts = [add(db, count, first=first) for first, count in ((0, 1400), (1400, 570), (1970, 30))]
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def test_result_table(db, data):
    hits = db.search(id="s5", k=300)
    assert hits.colnames[:7] == ["query", "rank", "id", "ra", "dec", "distance", "dissimilarity"]
    assert hits.colnames[7:] == ["survey", "flux_mjy", "peak_mjy", "size_arcsec", "kind"]
    order, distances = brute_force(
        data, data["codes"][5], vector=data["vectors"][5], passing=data["id"] != "s5"
    )
    order = order[:300]
    assert list(hits["id"]) == list(data["id"][order])
    assert list(hits["distance"]) == list(distances[order])
    assert list(hits["rank"]) == list(range(1, 301))
    assert np.array_equal(hits["flux_mjy"].mask, np.isnan(data["flux_mjy"][order]))
    assert (hits["ra"].unit, hits["flux_mjy"].unit) == (u.deg, u.mJy)
    assert {"database_version": 3, "exact": True, "recall": 1.0}.items() <= hits.meta.items()


def test_results_are_ordinary_tables(db, data):
    hits = db.search(id="s5")
    hits["dec"].meta["changed"] = True
    hits.add_index("dec")
    again = db.search(id="s5")["dec"]
    assert (again.meta, again.indices) == ({}, [])
    hits.remove_indices("dec")
    hits.rename_column("kind", "code")
    hits["ra"].name = "RA"
    hits.sort("RA")
    hits["flux_mjy"][0] = 1
    hits.add_row(hits[0])
    assert len(vstack([hits, hits[:2]])["RA", "code"].group_by("code")) == 13


def test_every_plan_agrees_with_brute_force(db, data):
    apart = separation_deg(data["ra"], data["dec"], 359, 1)
    moc = MOC.from_cone(5 * u.deg, 5 * u.deg, radius=3 * u.deg, max_depth=9)
    cases = [
        ({}, True, "scan"),
        ({"where": "flux_mjy > 0.5"}, data["flux_mjy"] > 0.5, "scan"),
        ({"where": "flux_mjy > 80"}, data["flux_mjy"] > 80, "gather"),
        ({"where": "flux_mjy * 2 > 160"}, data["flux_mjy"] > 80, "gather"),
        ({"cone": (359, 1, 2)}, apart <= 2, "gather"),
        ({"cone": (359, 1, 18)}, apart <= 18, "scan"),
        (
            {"cone": (359, 1, 18), "where": "kind = 'C'"},
            (apart <= 18) & (data["kind"] == "C"),
            "gather",
        ),
        ({"moc": moc}, moc.contains_lonlat(data["ra"] * u.deg, data["dec"] * u.deg), "gather"),
    ]
    for index in (None, "ivf", "flat"):
        if index:
            db.reindex(index)
        for filters, passing, plan in cases:
            codes = np.vstack([data["codes"][:5], clumped_codes(np.random.default_rng(5), 3)])
            together = db.search(code=codes, k=12, **filters)
            wanted = [data["id"][brute_force(data, one, passing=passing)[0][:12]] for one in codes]
            assert list(together["id"]) == list(np.concatenate(wanted))
            assert together.meta["plan"] == plan
            for code, ids in zip(codes, wanted, strict=True):
                assert list(db.search(code=code, k=12, **filters)["id"]) == list(ids)


@pytest.mark.parametrize("bits", [8, 72, 160, 192, 200, 512, 1032])
def test_codes_of_any_length(tmp_path, small_thresholds, bits):
    table, arrays = sources(600, bits=bits)
    with cosfiredb.create(tmp_path / "db", bits=bits) as db:
        db.add(table, codes=arrays["codes"])
        for code in arrays["codes"][:8]:
            order, _ = brute_force(table | arrays, code)
            assert list(db.search(code=code.tobytes().hex())["id"]) == list(table["id"][order[:10]])
        assert np.array_equal(db.codes(table["id"])[0], arrays["codes"])
        assert db.check().ok


def test_a_million_rows_of_which_seven_pass(tmp_path):
    """Also, 90% of them share 20 codes. This one runs with the real thresholds."""
    rng, count = np.random.default_rng(0), 1_000_000
    codes = rng.integers(0, 256, (count, 32), dtype=np.uint8)
    codes[count // 10 :] = codes[rng.integers(0, 20, count - count // 10)]
    flux, rare = rng.random(count), rng.choice(count, 7, replace=False)
    flux[rare] = 5
    with cosfiredb.create(tmp_path / "db", bits=256, class_bits=64) as db:
        db.add({"id": np.arange(count), "flux_mjy": flux}, codes=codes)
        for approximate in (False, True):
            if approximate:
                db.reindex("ivf", lists=32)
            hits = db.search(code=codes[0], where="flux_mjy > 2", approximate=approximate)
            assert sorted(map(int, hits["id"])) == sorted(rare)
            for row in (3, 5000):
                distances = np.bitwise_count(codes.view("u8") ^ codes[row].view("u8")).sum(axis=1)
                wanted = np.sort(np.partition(distances, 50)[:50])
                assert list(db.search(code=codes[row], k=50)["distance"]) == list(wanted)


def test_ties_keep_one_order(tmp_path, small_thresholds, monkeypatch):
    table, arrays = sources(1000)
    arrays["codes"][:] = arrays["codes"][0]
    arrays["vectors"][:] = arrays["vectors"][:2].repeat(500, axis=0)
    orders = []
    for threads, pieces in ((1, [np.arange(1000)]), (3, np.split(np.arange(1000)[::-1], 10))):
        monkeypatch.setenv("COSFIREDB_THREADS", str(threads))
        with cosfiredb.create(tmp_path / str(threads), **LAYOUT) as db:
            for rows in pieces:
                db.add({"id": table["id"][rows]}, **{n: one[rows] for n, one in arrays.items()})
            pages = [db.search(id="s0", k=70, offset=start) for start in range(0, 1050, 70)]
            assert list(vstack(pages)["rank"]) == list(range(1, 1000))
            orders.append(list(vstack(pages)["id"]))
            db.reindex("ivf")
        with cosfiredb.open(tmp_path / str(threads)) as db:
            orders.append(list(db.search(id="s0", k=10**9)["id"]))
    assert len(set(orders[0])) == 999
    assert all(order == orders[0] for order in orders)


def test_radius_search_includes_its_radius(db, data):
    order, distances = brute_force(data, data["codes"][3])
    for radius in (0, int(distances[order[700]])):
        hits = db.search(code=data["codes"][3], max_distance=radius)
        assert list(hits["id"]) == list(data["id"][order[distances[order] <= radius]])
    assert len(db.search(code=data["codes"][3], k=4, max_distance=256)) == 4


def test_distinct_drops_hits_near_a_better_one(db, data):
    ranked, kept = db.search(id="s1", k=2000), []
    ra, dec = np.array(ranked["ra"]), np.array(ranked["dec"])
    for row in range(len(ranked)):
        if not (separation_deg(ra[kept], dec[kept], ra[row], dec[row]) <= 1.5).any():
            kept.append(row)
    for offset, k in ((0, 300), (290, 2000)):
        hits = db.search(id="s1", k=k, offset=offset, distinct_arcsec=5400)
        assert list(hits["id"]) == list(ranked["id"][kept][offset : offset + k])


def test_position_means_the_nearest_source(db, data):
    ra, dec = data["ra"][7], data["dec"][7]
    wanted = db.search(id="s7")
    for position in ((ra, dec + 0.002), f"{ra} {dec}", [(ra, dec)], [f"{ra} {dec}"]):
        hits = db.search(position=position)
        assert (list(hits["id"]), hits["query"][0]) == (list(wanted["id"]), "s7")
    assert len(db.search(position=[f"{ra} {dec}"] * 2)) == 20
    with pytest.raises(NotFoundError, match="within 30 arcsec"):
        db.search(position=(180, 0))


def test_exclude_by_id_and_by_position(db, data):
    ranked = db.search(id="s1", k=8, rerank=False)
    moved = Table({"RA": ranked["ra"][:3], "Dec": ranked["dec"][:3] + 5 / 3600})
    for known in (list(ranked["id"][:3]), ranked[:3], ranked["id",][:3], moved):
        assert list(db.search(id="s1", k=5, rerank=False, exclude=known)["id"]) == list(
            ranked["id"][3:]
        )
    namesake = {"id": ranked["id"][:1], "ra": [180.0], "dec": [0.0]}
    for options in (
        {"exclude": moved, "exclude_radius_arcsec": 4},
        {"exclude": namesake},
        {"exclude": []},
    ):
        assert db.search(id="s1", rerank=False, **options)["id"][0] == ranked["id"][0]


def test_like_and_unlike(db, data):
    liked, unliked = [2, 9, 30], [4]
    apart = np.array([brute_force(data, data["codes"][row])[1] for row in liked + unliked], int)
    nearest = apart[:3].min(axis=0)
    scores = (3 * nearest + apart[:3].sum(axis=0)) // 6 + 257 * (apart[3] < nearest)
    order = [row for row in np.lexsort((data["hashes"], scores)) if row not in liked + unliked]
    for k in (15, 2000):
        hits = db.search(like=["s2", "s9", "s30"], unlike="s4", k=k, rerank=False)
        assert list(hits["id"]) == list(data["id"][order[:k]])
        assert list(hits["distance"]) == list(nearest[order[:k]])
    mixed = db.search(id="s2", like=["s9", "s30"], unlike=["s4"], k=256, rerank=False)
    assert list(mixed["id"]) == list(data["id"][order[:256]])
    assert list(mixed["dissimilarity"]) == list(scores[order[:256]])
    assert list(db.search(like="s2")["id"]) == list(db.search(id="s2")["id"])


def test_approximate_search_says_so_and_reports_its_recall(tmp_path):
    rng = np.random.default_rng(0)
    points = rng.normal(size=(12_100, 6))
    codes = np.packbits(points @ rng.normal(size=(6, 128)) > 0, axis=1)
    with cosfiredb.create(tmp_path / "db", bits=128) as db:
        db.add({"id": np.arange(12_000), "n": np.arange(12_000) % 2}, codes=codes[100:])
        assert db.search(code=codes[0], approximate=True).meta["exact"]
        db.reindex("ivf")
        for where, nprobe in ((None, None), (None, 2), ("n = 1", None)):
            exact = db.search(code=codes[:100], k=100, where=where)
            rough = db.search(code=codes[:100], k=100, where=where, approximate=True, nprobe=nprobe)
            assert (exact.meta["exact"], rough.meta["exact"], rough.meta["plan"]) == (
                True,
                False,
                "ivf",
            )
            recall = np.mean(rough["distance"] <= exact["distance"][99::100].repeat(100))
            assert recall == pytest.approx(rough.meta["recall"], abs=0.04)
            assert recall < 0.9 if nprobe else recall > 0.95
        db.add({"id": ["new"]}, codes=codes[:1])
        assert db.search(code=codes[0], approximate=True)["id"][0] == "new"


@pytest.mark.parametrize(
    "arguments",
    [
        {},
        {"id": "s1", "code": bytes(32)},
        {"unlike": "s1"},
        {"id": "nobody"},
        {"id": ""},
        {"id": "s1", "k": 0},
        {"id": "s1", "k": 2.5},
        {"id": "s1", "offset": -1},
        {"id": "s1", "nprobe": 3},
        {"id": "s1", "survey": "other"},
        {"id": "s1", "columns": ["nope"]},
        {"id": "s1", "exclude": {"name": ["a"]}},
        {"id": "s1", "moc": "no-such-file"},
        {"id": "s1", "box": (1, 2, 5, 4)},
        {"id": "s1", "distinct_arcsec": "far"},
        {"id": "\ud800"},
        {"code": bytes(16)},
        {"code": "xyz"},
        {"code": 5},
        {"code": np.full(32, 0.5)},
        {"code": bytes(32), "vector": [1, 2]},
        {"position": 5},
        {"position": (1, 2, 3)},
        {"image": np.ones((9, 9))},
    ],
    ids=ascii,
)
def test_bad_queries_raise_our_errors(db, arguments):
    add(db, 5)
    with pytest.raises(CosfireError):
        db.search(**arguments)


def test_surveys_share_a_database(db):
    lotss, emu = add(db, 20, survey="lotss"), add(db, 10, seed=7, survey="emu")
    assert db.surveys == {"lotss": 20, "emu": 10}
    with pytest.raises(QueryError, match="more than one survey"):
        db.search(id="s1")
    assert db.get(["emu:s1", "s15"])["ra"].tolist() == [emu["ra"][1], lotss["ra"][15]]
    hits = db.search(id="s1", id_survey="lotss", survey="emu", k=50)
    assert (set(hits["survey"]), len(hits)) == ({"emu"}, 10)


def test_search_by_image(tmp_path):
    from astropy.io import fits

    rng, folder = np.random.default_rng(0), tmp_path / "cutouts"
    folder.mkdir()
    for kind in KINDS:
        pixels = 80 * draw_source(kind, rng) + beam_noise((150, 150), 3, rng)
        fits.writeto(folder / f"{kind}.fits", pixels)
    fits.writeto(folder / "blank.fits", np.zeros((150, 150), np.float32))
    fits.writeto(folder / "table.fits", np.zeros(3, [("ra", float)]))
    with cosfiredb.create(tmp_path / "db") as db:
        names, encoded = db.encode(folder)
        arrays = {"codes": encoded.codes, "vectors": encoded.vectors}
        with pytest.raises(ModelError, match="come from model"):
            db.add({"id": names}, **arrays, fingerprint="another")
        db.add({"id": names}, **arrays, fingerprint=db.fingerprint)
    with cosfiredb.open(tmp_path / "db") as db:
        hits = db.search(image=folder, k=1)
        assert list(hits["id"]) == list(hits["query"]) == sorted(KINDS)
        assert (list(hits.meta["skipped"]), hits.meta["model"]) == (["blank"], db.model.fingerprint)
        path = folder / "FRII.fits"
        for image in (str(path), path.read_bytes(), fits.getdata(path), [path]):
            assert db.search(image=image)["id", "distance"][0][:] == ("FRII", 0)
        assert db.search(like=[path], unlike=["Compact"])["id"][0] == "FRII"
        with pytest.raises(NotFoundError):
            db.search(like=[str(path)])
        with pytest.raises(CosfireError, match=r"blank\.fits"):
            db.search(image=folder / "blank.fits")
        assert list(db.search(image=[path, folder / "table.fits"]).meta["skipped"]) == ["table"]

    script = (
        "import sys, cosfiredb;"
        "cosfiredb.open(sys.argv[1]).search(id='FRII', cone=(1, 2, 3), where='flux_mjy > 1');"
        "print(*{'numba', 'scipy', 'cosfiredb.encoders'} & {*sys.modules})"
    )
    loaded = subprocess.check_output([sys.executable, "-c", script, tmp_path / "db"], text=True)
    assert loaded.split() == []
