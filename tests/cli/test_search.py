import json
import os
import pty
import subprocess
import sys
from types import SimpleNamespace

import astropy.units as u
import numpy as np
import pytest
from astropy.io import fits
from astropy.table import Table

import cosfiredb
from cosfiredb.results.writers import json_rows
from cosfiredb_indexer.ingest import ingest
from cosfiredb_indexer.simulation import draw_source, write_field


@pytest.fixture(scope="module")
def field(tmp_path_factory):
    folder = tmp_path_factory.mktemp("field")
    mix = {"Compact": 1, "FRI": 1, "FRII": 1, "Bent": 1}
    mosaic, catalogue = write_field(folder, 60, mix=mix, centre_deg=(10, -0.5), faintest_snr=20)
    ingest(folder / "f.db", [mosaic], catalogue=catalogue, workers=1)
    with cosfiredb.open(folder / "f.db") as db:
        sources = db.select()
        yield SimpleNamespace(db=db, sources=sources, ids=sources["id"].tolist())


@pytest.fixture
def hits(cli, field):
    def search(*words):
        result = cli("search", field.db.path, *words, "--format", "json")
        assert result.exit_code == 0, result.stderr
        return json.loads(result.stdout)["hits"]

    return search


@pytest.fixture
def cutouts(tmp_path):
    (tmp_path / "cutouts").mkdir()
    for kind in ("FRII", "Bent"):
        image = draw_source(kind, np.random.default_rng(0))
        fits.writeto(tmp_path / "cutouts" / f"{kind}.fits", image)
    return tmp_path / "cutouts"


@pytest.mark.parametrize(
    ("words", "arguments"),
    [
        ("", {}),
        ("-k 3 --offset 4 --no-rerank", {"k": 3, "offset": 4, "rerank": False}),
        ("--max-distance 140", {"k": None, "max_distance": 140}),
        ("--distinct 3arcmin", {"distinct_arcsec": 180}),
        ("--where flux_mjy>5 --where ra>10", {"where": "flux_mjy > 5 and ra > 10"}),
        ("--cone 10 -0.5 5arcmin", {"cone": (10, -0.5, 5 / 60)}),
        ("--cone 00:40:00 -00:30:00 0.1", {"cone": (10, -0.5, 0.1)}),
        ("--box 359 10 -0.5 -0.1", {"box": (359, 10, -0.5, -0.1)}),
        ("--min-galactic-latitude 63.25", {"galactic_latitude": 63.25}),
        ("--max-galactic-latitude 63.25", {"galactic_latitude": (0, 63.25)}),
        ("--survey default --columns label,snr", {"columns": ["label", "snr"]}),
    ],
)
def test_options_mean_what_they_do_in_python(hits, field, words, arguments):
    expected = json_rows(field.db.search(id=field.ids[0], **arguments))
    assert expected and hits("--id", field.ids[0], *words.split()) == expected
    assert not words or expected != json_rows(field.db.search(id=field.ids[0]))


def test_a_position_may_be_unquoted_or_sexagesimal(hits, field):
    from astropy.coordinates import SkyCoord

    ra, dec = field.sources["ra"][7], field.sources["dec"][7]
    spaced = SkyCoord(ra, dec, unit="deg").to_string("hmsdms", sep=" ")
    for words in ([f"{ra} {dec}"], [ra, dec], [spaced], spaced.split(), [field.ids[7]]):
        assert hits("--position", *words) == hits("--id", field.ids[7])


def test_a_code_or_a_moc(hits, field, tmp_path):
    from mocpy import MOC

    assert hits("--code", field.db.codes(field.ids[0])[0].tobytes().hex())[0]["distance"] == 0
    moc = MOC.from_cone(10 * u.deg, -0.5 * u.deg, radius=0.08 * u.deg, max_depth=14)
    moc.save(tmp_path / "moc.fits")
    inside = field.sources[moc.contains_lonlat(field.sources["ra"], field.sources["dec"])]
    found = hits("--id", field.ids[0], "--moc", tmp_path / "moc.fits", "-k", 99, "--components")
    others = inside[inside["object_id"] != field.sources["object_id"][0]]
    assert {hit["id"] for hit in found} == set(others["id"]) != set()
    found = hits("--id", field.ids[0], "--moc", tmp_path / "moc.fits", "-k", 99)
    assert sorted(hit["object_id"] for hit in found) == sorted(set(others["object_id"]))


def test_examples_may_be_ids_or_images(hits, field, cutouts):
    like, unlike = [field.ids[1], cutouts / "Bent.fits"], field.ids[2]
    expected = json_rows(field.db.search(like=like, unlike=[unlike]))
    assert hits("--like", like[0], "--like", like[1], "--unlike", unlike) == expected


def test_known_objects_are_excluded_by_id_or_position(hits, field, tmp_path):
    first, second, third, *rest = hits("--id", field.ids[0], "-k", 6)
    (tmp_path / "ids.csv").write_text(f"Name\n{first['id']}\nNGC 1265\n")
    (tmp_path / "more.txt").write_text(f"id\n{third['id']}\n")
    (tmp_path / "places.csv").write_text(f"RAJ2000;DEJ2000\n{second['ra']};{second['dec'] + 0.004}")
    files = [word for path in tmp_path.iterdir() for word in ("--exclude", path)]
    found = hits("--id", field.ids[0], "-k", 3, *files, "--exclude-radius", "15arcsec")
    assert [hit["id"] for hit in found] == [hit["id"] for hit in rest]


def test_an_approximate_search_says_what_it_was(cli, tmp_path):
    with cosfiredb.create(tmp_path / "own.db", bits=64) as db:
        codes = np.random.default_rng(0).integers(0, 256, (5000, 8), np.uint8)
        db.add({"id": np.arange(5000)}, codes=codes)
        words = ("search", db.path, "--id", 5, "--approximate", "--nprobe", 1)
        assert "are exact" in cli(*words).stderr
        db.reindex("ivf", lists=16)
        assert "approximate, with a measured recall of 0." in cli(*words).stderr


def test_one_bad_image_does_not_stop_the_others(cli, field, cutouts, tmp_path):
    (cutouts / "broken.fits").write_text("not FITS")
    result = cli("search", field.db.path, "--image", cutouts, "-o", tmp_path / "hits.csv")
    assert result.exit_code == 1 and not result.stdout
    assert "broken.fits" in result.stderr and "Skipped 1 image, and answered 2." in result.stderr
    assert Table.read(tmp_path / "hits.csv")["query"].tolist() == ["Bent"] * 10 + ["FRII"] * 10
    cli("search", field.db.path, "--image", cutouts, "-o", tmp_path / "hits.html")
    page = (tmp_path / "hits.html").read_text()
    assert page.count("<img") == 22 and "could not be searched for: broken" in page


@pytest.mark.parametrize(
    ("words", "status", "cause"),
    [
        ("", 2, "Give one of"),
        ("--id a --position 1,2", 2, "Give one of"),
        ("--id a -o hits.xlsx", 2, "End it in .csv"),
        ("--id a --cone 1 2 3 --cone 4 5 6", 2, "once"),
        ("--id a --distinct wide", 2, "not an angle"),
        ("--id a --distinct 30", 2, "Write 30arcsec"),
        ("--id a --nprobe 2", 2, "--approximate"),
        ("--id a -o missing/hits.csv", 1, "no folder"),
        ("--id nobody", 1, "No source has the id 'nobody'"),
        ("--position 200,10", 1, "No source lies within 30 arcsec"),
        ("--like missing.fits", 1, "missing.fits"),
        ("--id a --where flux>1", 1, "Did you mean 'flux_mjy'"),
        ("--id a --exclude missing.csv", 1, "missing.csv"),
    ],
)
def test_mistakes_get_one_line(cli, field, words, status, cause):
    result = cli("search", field.db.path, *words.split())
    assert result.exit_code == status and not result.stdout
    assert cause in result.stderr.splitlines()[-1]
    assert status == 2 or len(result.stderr.splitlines()) == 1


def test_output_never_replaces_an_input(cli, field, cutouts):
    image = cutouts / "Bent.fits"
    before = image.read_bytes()
    for query, target in ((image, image), (cutouts, image), (image, field.db.path / "x.json")):
        assert cli("search", field.db.path, "--image", query, "-o", target).exit_code == 2
    assert image.read_bytes() == before


def test_a_search_by_id_fits_a_terminal_and_loads_no_encoder(field):
    script = (
        "import sys; from cosfiredb_indexer.cli import main; main(standalone_mode=False);"
        "heavy = 'numba scipy matplotlib sklearn PIL torch astropy.coordinates astropy.wcs';"
        "sys.exit(' '.join(set(heavy.split()) & set(sys.modules)) or 0)"
    )
    screen, terminal = pty.openpty()
    command = [sys.executable, "-c", script, "search", field.db.path, "--id", field.ids[0]]
    run = subprocess.run(
        command, stdout=terminal, stderr=subprocess.PIPE, env=os.environ | {"COLUMNS": "80"}
    )
    os.close(terminal)
    lines = os.read(screen, 1 << 16).decode().splitlines()
    os.close(screen)
    assert run.returncode == 0, run.stderr
    assert len(lines) == 12 and max(map(len, lines)) <= 80 and b"more columns" in run.stderr
