"""The verbs ingest, watch and info: what they print, and their exit status."""

import csv
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from astropy.io import fits

import cosfiredb


def test_the_lotss_sources(cli, data, tmp_path):
    mosaics = sorted((data / "lotss").glob("*mosaic.fits"))
    catalogue = data / "lotss" / "catalog_shimwell_reduced.srl.fits"
    arguments = ("ingest", tmp_path / "db", *mosaics, "--catalogue", catalogue)
    dry = cli(*arguments, "--dry-run")
    assert f"27 rows on {mosaics[0].resolve()}" in dry.stdout and "Source_Name" in dry.stdout
    assert not (tmp_path / "db").exists()
    for counts in ("34 ingested, 0 already present", "0 ingested, 34 already present"):
        result = cli(*arguments, "--survey", "dr1")
        assert result.exit_code == 0
        assert f"{counts}, 12,059 outside the images, 0 rejected" in result.stdout

    text, info = cli("info", tmp_path / "db").stdout, cli("info", tmp_path / "db", "--json").stdout
    info = json.loads(info)
    assert (info["sources"], info["surveys"], info["daemon"]) == (34, {"dr1": 34}, None)
    assert all(part in text for part in ("dr1: 34", "flux_mjy[mJy]", info["model"], "flat"))
    assert "_image" not in text


@pytest.mark.parametrize(
    ("image", "catalogue", "count"),
    [
        ("pybdsf/*ch0_I.fits", "pybdsf/*.srl.FITS", 43),
        ("pybdsf/*ch0_I.fits", "pybdsf/*.srl", 43),
        ("racs/image*.fits", "racs/*.txt", 5),
        ("aegean/1904-66_SIN.fits", "aegean/1904_comp.fits", 51),
    ],
)
def test_other_source_finders(cli, data, tmp_path, image, catalogue, count):
    (image,), (catalogue,) = ((data / "formats").glob(one) for one in (image, catalogue))
    result = cli("ingest", tmp_path / "db", image, "--catalogue", catalogue)
    assert result.exit_code == 0 and f"{count} ingested" in result.stdout


@pytest.fixture
def files(sky, other_sky, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    whole = sky.mosaic(tmp_path / "m.fits").read_bytes()
    sky.cutout(tmp_path / "cutout.fits")
    rows = sky.catalogue(tmp_path / "c.fits").read_bytes()
    other_sky.catalogue(tmp_path / "far.fits")
    (tmp_path / "short.fits").write_bytes(whole[:50_000])
    (tmp_path / "short-rows.fits").write_bytes(rows[:-4000])
    (tmp_path / "text.fits").write_text("not an image")
    (tmp_path / "colours.csv").write_text("name,colour\na,red\n")
    (tmp_path / "swapped.csv").write_text("id,ra,dec\na,45,180\n")
    (tmp_path / "nothing").mkdir()
    fits.writeto(tmp_path / "blank.fits", np.full((64, 64), np.nan, np.float32))
    return tmp_path


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("absent.fits", "no such file"),
        ("text.fits", "not a FITS"),
        ("nothing", "no FITS"),
        ("c.fits", "--catalogue"),
        ("colours.csv", "--catalogue"),
        ("m.fits --catalogue swapped.csv", "swapped.csv, row 1: bad position: 45, 180"),
        ("m.fits c.fits cutout.fits", "m.fits looks like a mosaic"),
        ("cutout.fits --beam 0.0017", "in arcseconds"),
        ("blank.fits", "Every source was rejected"),
        ("short.fits --catalogue c.fits", "truncated"),
        ("blank.fits --catalogue c.fits", "no celestial WCS"),
        ("m.fits --catalogue absent.csv", "no such file"),
        ("m.fits --catalogue short-rows.fits", "truncated"),
        ("m.fits --catalogue colours.csv", "position"),
        ("m.fits --catalogue far.fits", "No row lies on the images"),
        ("--catalogue c.fits", "no path column"),
        ("cutout.fits --model text.fits", "not a whole cosfiredb model"),
        ("m.fits --catalogue c.fits --rejected rows.unknown", ".csv"),
    ],
)
def test_bad_input_gets_one_line_and_changes_nothing(cli, files, records, arguments, cause):
    cli("ingest", "old", "cutout.fits")
    before = (files / "old" / "data.mdb").read_bytes()
    for db in ("old", "new"):
        result = cli("ingest", db, *arguments.split())
        assert result.exit_code == 1
        assert cause in result.stderr and result.stderr.count("\n") == 1
    assert (files / "old" / "data.mdb").read_bytes() == before
    assert not (files / "new").exists()


def test_the_other_files_go_in_when_one_cannot_be_read(cli, files):
    result = cli("ingest", "db", "short.fits", "m.fits", "c.fits", "--catalogue", "c.fits")
    assert result.exit_code == 1 and "60 ingested" in result.stdout
    assert "short.fits" in result.stderr and result.stderr.count("\n") == 1


def test_every_catalogue_named_is_taken_past_a_bad_one(cli, files, other_sky, records):
    other_sky.mosaic(files / "n.fits")
    named = [f"--catalogue={name}" for name in ("c.fits", "colours.csv", "far.fits")]
    result = cli("ingest", "db", "m.fits", "n.fits", *named)
    assert (result.exit_code, len(records("db"))) == (1, 100)
    assert result.stderr.startswith("Error: colours.csv") and result.stderr.count("\n") == 1


def test_a_pattern_may_take_in_the_catalogues(cli, files, other_sky):
    other_sky.mosaic(files / "n.fits")
    pattern = ("c.fits", "far.fits", "m.fits", "n.fits")
    result = cli("ingest", "db", *pattern, "--catalogue=c.fits", "--catalogue=far.fits")
    assert (result.exit_code, result.stderr) == (0, "")


def test_a_beam_may_have_a_unit(cli, files, records):
    for db, beam in (("a", "12"), ("b", "0.2arcmin")):
        assert cli("ingest", db, "cutout.fits", "--beam", beam).exit_code == 0
    assert records("a")["cutout"]["code"] == records("b")["cutout"]["code"]


def test_a_path_may_be_typed_on_windows(cli, files, sky, records):
    sky.cutout(files / "cut outs" / "a.fits")
    (files / "list.csv").write_bytes(b"ID,Path\r\n1,.\\cut outs\\a.fits\r\n")
    assert cli("ingest", "db", "--catalogue", "list.csv").exit_code == 0
    assert [*records("db")] == ["1"]


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_a_full_disk_behind_stdout_gets_one_line(cli, files):
    cli("ingest", "db", "cutout.fits")
    command = [sys.executable, "-m", "cosfiredb_indexer", "export", "db", "--format", "csv"]
    with Path("/dev/full").open("wb") as full:
        result = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, check=False)
    assert result.returncode == 1 and result.stderr.count(b"\n") == 1
    assert b"No space" in result.stderr


def test_help_loads_no_numerical_library():
    script = (
        "import sys; from cosfiredb_indexer.cli.commands import ingest, watch;"
        "sys.exit(bool({'numpy', 'pyarrow'} & sys.modules.keys()))"
    )
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0


def test_an_empty_catalogue_is_no_error(cli, files):
    (files / "empty.csv").write_text("id,ra,dec\n")
    result = cli("ingest", "db", "m.fits", "--catalogue", "empty.csv")
    assert result.exit_code == 0 and "empty" in result.stderr


def test_rejected_rows_are_written_with_their_reasons(cli, files, sky):
    ra, dec = sky.rows["RA"][0], sky.rows["DEC"][0]
    (files / "rows.csv").write_text(f"id,ra,dec\ngood,{ra},{dec}\nnone,,\npole,10,91\n")
    result = cli("ingest", "db", "m.fits", "--catalogue", "rows.csv", "--rejected", "bad.csv")
    assert result.exit_code == 0 and "1 ingested" in result.stdout
    rows = list(csv.DictReader((files / "bad.csv").read_text().splitlines()))
    assert [(row["row"], row["id"]) for row in rows] == [("2", "none"), ("3", "pole")]
    assert all(row["reason"].split(":")[0] in result.stdout for row in rows)


def test_odd_file_names_stay_text(cli, files):
    for name in ("\x1b[31mred.fits", "caf\udce9.fits"):
        (files / "nothing" / name).write_bytes((files / "cutout.fits").read_bytes())
    (files / "nothing" / "\x1b]0;bad\x07.fits").write_text("not an image")
    result = cli("ingest", "db", "nothing", color=True)
    assert "2 ingested" in result.stdout and "\x1b" not in result.output
    with cosfiredb.open("db") as db:
        assert "caf\\xe9" in db.select()["id"]


@pytest.mark.parametrize(
    "arguments",
    [
        "ingest db",
        "ingest db m.fits --workers 0",
        "ingest db m.fits --workers 2 --scheduler tcp://127.0.0.1:8786",
        "ingest db m.fits --catalogue colours.csv --rejected ./colours.csv",
        "ingest db m.fits --catalogue c.fits --rejected m.fits",
        "ingest db . --catalogue c.fits --rejected m.fits",
        "ingest nothing m.fits --catalogue c.fits --rejected nothing/rows.csv",
        "ingest db m.fits --beam 6furlongs",
        "ingest db m.fits --beam 0",
        "watch db",
    ],
)
def test_usage(cli, files, arguments):
    assert cli(*arguments.split()).exit_code == 2


@pytest.mark.parametrize(
    ("text", "cause"),
    [("worker = 2", "unknown"), ("workers = ", "Cannot read"), ("cutouts = true", "not a folder")],
)
def test_a_daemon_that_cannot_start_says_why(cli, files, text, cause):
    (files / "watch.toml").write_text(f"db = 'db'\ninbox = 'absent'\n{text}\n")
    result = cli("watch", "--config", "watch.toml")
    assert result.exit_code == 1 and cause in result.stderr
    assert not (files / "db").exists()
