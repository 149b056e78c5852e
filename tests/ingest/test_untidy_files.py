"""Reused names, broken downloads and later versions cost no source."""

import mmap
import os
import shutil

import numpy as np
import pytest
from astropy.io import fits
from astropy.nddata import Cutout2D, NDData
from astropy.table import Table
from astropy.wcs import WCS

import cosfiredb
from cosfiredb_indexer.ingest import Summary, ingest


def csv_text(sky, rows=slice(None)):
    lines = (f"{r['Source_Name']},{r['RA']:.6f},{r['DEC']:.6f}\n" for r in sky.rows[rows])
    return "id,ra,dec\n" + "".join(lines)


def test_the_readmes_command_field_after_field(cli, data, tmp_path, records, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = Table.read(data / "lotss" / "catalog_shimwell_reduced.srl.fits")
    (tmp_path / "mosaics").mkdir()
    for mosaic in sorted((data / "lotss").glob("*mosaic.fits")):
        shutil.copy(mosaic, "mosaics")
        rows[rows["Mosaic_ID"] == mosaic.name[:7]].write("sources.fits", overwrite=True)
        assert cli("ingest", "db", "mosaics/", "--catalogue", "sources.fits").exit_code == 0
    assert len(records("db")) == 34


def test_another_selection_under_the_same_name_adds(sky, tmp_path, records):
    mosaic = sky.mosaic(tmp_path / "m.fits")
    for rows in (slice(0, 30), slice(30, 60)):
        selection = sky.catalogue(tmp_path / "selection.csv", rows)
        assert ingest(tmp_path / "db", mosaic, catalogue=selection).ingested == 30
    assert sorted(records(tmp_path / "db")) == sorted(sky.ids)


@pytest.mark.parametrize("listed", [False, True])
def test_batches_staged_under_the_same_names_add(sky, tmp_path, records, listed):
    stage = tmp_path / "stage"
    for batch in range(3):
        for number in range(4):
            sky.cutout(stage / f"cutout_{number}.fits", 4 * batch + number)
        lines = "".join(f"s{batch}{n},cutout_{n}.fits\n" for n in range(4))
        (stage / "list.csv").write_text(f"id,path\n{lines}")
        given = {"catalogue": stage / "list.csv"} if listed else {"images": stage}
        assert ingest(tmp_path / "db", **given).ingested == 4
    assert len(records(tmp_path / "db")) == 12


@pytest.mark.parametrize("sync", [False, True])
@pytest.mark.parametrize("short_by", [2, 4, 7, 12, 30])
def test_a_broken_download_changes_nothing(sky, tmp_path, records, short_by, sync):
    db, mosaic, catalogue = tmp_path / "db", sky.mosaic(tmp_path / "m.fits"), tmp_path / "c.csv"
    catalogue.write_text(csv_text(sky))
    ingest(db, mosaic, catalogue=catalogue)
    before = records(db)
    catalogue.write_text(csv_text(sky, slice(0, 5))[:-short_by])
    ingest(db, mosaic, catalogue=catalogue, sync=sync)
    assert records(db) == before


@pytest.mark.parametrize("blank", [np.nan, 0])
@pytest.mark.parametrize("share", [1, 0.5])
def test_a_blank_mosaic_replaces_nothing(sky, tmp_path, records, blank, share):
    db, mosaic = tmp_path / "db", sky.mosaic(tmp_path / "m.fits")
    ingest(db, mosaic, catalogue=sky.catalogue(tmp_path / "c.fits"))
    before, pixels = records(db), sky.field.image.copy()
    pixels[: int(share * sky.side)] = blank
    summary = ingest(
        db, sky.mosaic(mosaic, pixels=pixels), catalogue=tmp_path / "c.fits", sync=True
    )
    assert summary.failed or "kept the pixels" in "".join(summary.notes)
    assert records(db) == before


def test_a_half_written_cutout_replaces_nothing(sky, tmp_path, records):
    ingest(tmp_path / "db", cutout := sky.cutout(tmp_path / "a.fits"))
    before = records(tmp_path / "db")
    with fits.open(cutout, "update") as hdus:
        hdus[0].data[80:] = 0
    assert ingest(tmp_path / "db", cutout).present == 1
    assert records(tmp_path / "db") == before


def test_a_file_that_is_filled_under_an_unchanged_stamp_is_read_again(
    sky, tmp_path, records, monkeypatch
):
    whole = sky.mosaic(tmp_path / "whole.fits")
    mosaic, catalogue, content = (
        tmp_path / "m.fits",
        sky.catalogue(tmp_path / "c.fits"),
        whole.read_bytes(),
    )
    mosaic.write_bytes(content[: len(content) // 2].ljust(len(content), b"\0"))
    ingest(tmp_path / "db", mosaic, catalogue=catalogue)
    stamp, stat = os.stat(mosaic), os.stat  # noqa: PTH116
    with mosaic.open("r+b") as file, mmap.mmap(file.fileno(), 0) as mapped:
        mapped[:] = content
    # Writing through a map changes a file's times only now and then.
    monkeypatch.setattr(os, "stat", lambda p, **k: stamp if str(p) == str(mosaic) else stat(p, **k))
    ingest(tmp_path / "db", mosaic, catalogue=catalogue)
    ingest(tmp_path / "fresh", whole, catalogue=catalogue)
    assert records(tmp_path / "db") == records(tmp_path / "fresh")


def test_the_later_catalogue_wins(sky, tmp_path, records):
    mosaic = sky.mosaic(tmp_path / "m.fits")
    for version in (1, 2, 3, 4, 1):
        flux = sky.rows["Total_flux"].quantity * (1 + version / 10)
        catalogue = sky.catalogue(tmp_path / f"v{version}.fits", Total_flux=flux)
        ingest(tmp_path / "db", mosaic, catalogue=catalogue)
        stored = records(tmp_path / "db")
        assert [stored[name]["flux_mjy"] for name in sky.ids] == pytest.approx(flux.value)


def test_the_later_mosaic_wins_wherever_it_lies(sky, tmp_path, records):
    db, catalogue, random = (
        tmp_path / "db",
        sky.catalogue(tmp_path / "c.fits"),
        np.random.default_rng(0),
    )
    for version in range(4):
        pixels = sky.field.image + random.normal(0, 2e-5, sky.field.image.shape).astype("f4")
        folder = (
            tmp_path / f"maps{version // 2}"
        )  # The second of each folder lies beside the first.
        mosaic = sky.mosaic(folder / f"m{version % 2}.fits", pixels=pixels)
        for _ in range(2):
            assert ingest(db, folder, catalogue=catalogue).ok
        ingest(tmp_path / f"fresh{version}", mosaic, catalogue=catalogue)
        assert records(db) == records(tmp_path / f"fresh{version}")
    ingest(db, tmp_path / "maps0" / "m0.fits", catalogue=catalogue)
    assert records(db) == records(tmp_path / "fresh0")


def test_a_new_version_of_a_cutout_replaces_it_and_another_epoch_does_not(sky, tmp_path, records):
    db, first = tmp_path / "db", sky.cutout(tmp_path / "epoch1" / "s.fits")
    ingest(db, first)
    pixels, header = fits.getdata(first, header=True)
    noise = np.random.default_rng(0).normal(0, 1e-4, pixels.shape).astype("f4")
    fits.writeto(first, pixels + noise, header, overwrite=True)
    assert ingest(db, first) == Summary(replaced=1)
    (tmp_path / "epoch2").mkdir()
    fits.writeto(tmp_path / "epoch2" / "s.fits", pixels - noise, header)
    assert ingest(db, tmp_path / "epoch2") == Summary(ingested=1)
    first.rename(first.with_name("renamed.fits"))
    assert ingest(db, first.parent).present == 1
    assert ingest(db, first.parent, sync=True).renamed == 1
    assert len(records(db)) == 2 and "renamed" in records(db)


def test_a_sync_of_a_folder_removes_the_cutouts_that_have_left_it(sky, tmp_path, records):
    cutouts = [
        sky.cutout(tmp_path / folder / f"{folder}{n}.fits", n) for n, folder in enumerate("aab")
    ]
    ingest(tmp_path / "db", cutouts)
    for cutout in cutouts[1:]:
        cutout.unlink()
    assert ingest(tmp_path / "db", tmp_path / "a") == Summary(present=1)
    assert ingest(tmp_path / "db", tmp_path / "a", sync=True) == Summary(present=1, removed=1)
    assert sorted(records(tmp_path / "db")) == ["a0", "b2"]


@pytest.mark.parametrize(("beam", "apart", "count"), [(6, 0.3, 1), (6, 10, 2), (45, 10, 1)])
def test_the_same_source_is_judged_in_beams(sky, tmp_path, records, beam, apart, count):
    mosaic, row = sky.mosaic(tmp_path / "m.fits"), sky.rows[sky.inner()[0]]
    lines = [f"X,{row['RA']},{row['DEC'] + shift / 3600}\n" for shift in (0, apart)]
    for name, texts in (("together", ["".join(lines)]), ("apart", lines)):
        for number, text in enumerate(texts):
            (catalogue := tmp_path / f"{name}{number}.csv").write_text(f"id,ra,dec\n{text}")
            ingest(tmp_path / name, mosaic, catalogue=catalogue, beam_arcsec=beam)
        stored = records(tmp_path / name)
        assert len(stored) == count
        assert stored["X"]["dec"] == row["DEC"] + (count == 1) * apart / 3600


def test_what_a_notebook_holds_gives_the_records_of_its_files(sky, tmp_path, records):
    ingest(
        tmp_path / "files",
        sky.mosaic(tmp_path / "m.fits"),
        catalogue=sky.catalogue(tmp_path / "c.fits"),
    )
    expected = {name: record["code"] for name, record in records(tmp_path / "files").items()}
    pixels, header = sky.field.image, sky.field.header
    held = [
        (fits.PrimaryHDU(pixels, header), sky.rows),
        ((pixels, header), fits.table_to_hdu(sky.rows)),
        (NDData(pixels, wcs=WCS(header), meta=header), sky.rows),
    ]
    for number, (image, table) in enumerate(held):
        assert ingest(tmp_path / f"db{number}", image, catalogue=table) == Summary(ingested=60)
        assert ingest(tmp_path / f"db{number}", image, catalogue=table) == Summary(present=60)
        assert {n: r["code"] for n, r in records(tmp_path / f"db{number}").items()} == expected

    row = sky.inner()[0]
    cutout = Cutout2D(pixels, (sky.x[row], sky.y[row]), 151, wcs=WCS(header))
    assert ingest(tmp_path / "cut", [cutout, cutout.data[::-1]]).ingested == 2
    with pytest.raises(cosfiredb.InputError, match="catalogue="):
        ingest(tmp_path / "cut", sky.rows)


def test_a_whole_last_row_without_a_line_end_is_not_taken_back(sky, tmp_path, records):
    db, mosaic, catalogue = tmp_path / "db", sky.mosaic(tmp_path / "m.fits"), tmp_path / "c.csv"
    for text in (
        csv_text(sky, slice(0, 20)).rstrip(),
        csv_text(sky, slice(0, 40)),
        csv_text(sky, slice(40, 60)),
    ):
        catalogue.write_text(text)
        ingest(db, mosaic, catalogue=catalogue)
    assert sorted(records(db)) == sorted(sky.ids)
