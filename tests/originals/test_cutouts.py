"""Cutouts hold the original pixels, wherever the images have got to."""

import os
import shutil

import numpy as np
import pytest
from astropy.coordinates import SkyCoord
from astropy.io import fits
from astropy.table import Table
from astropy.wcs import WCS
from PIL import Image

import cosfiredb
from cosfiredb.errors import InputError, LimitError, NotFoundError, QueryError
from cosfiredb.originals import finding
from cosfiredb.originals.cutouts import INDEX_NAME, file_names
from cosfiredb_indexer.ingest import ingest, split

pytestmark = pytest.mark.filterwarnings("ignore::astropy.wcs.FITSFixedWarning")


def assert_same_sky(hdu, path, extension=0):
    """By astropy alone: each pixel of the cutout is the mosaic's at the same position."""
    mosaic, header = fits.getdata(path, extension, header=True)
    y, x = np.nonzero(np.isfinite(hdu.data))
    assert hdu.header["NAXIS"] == WCS(hdu.header).naxis == 2 and len(x) > 400
    there = WCS(header, naxis=2).world_to_pixel(WCS(hdu.header).pixel_to_world(x, y))
    np.testing.assert_allclose(there, np.rint(there), atol=1e-3)
    column, row = np.rint(there).astype(int)
    np.testing.assert_array_equal(hdu.data[y, x], mosaic.squeeze()[row, column])


def test_cutouts_hold_the_mosaic_and_find_their_own_galaxy(db, folder, field):
    table = db.select()
    paths = db.cutouts(table).save(folder / "out")
    assert [path.stem for path in paths] == list(table["id"])
    for path, row in zip(paths, table, strict=True):
        with fits.open(path) as (hdu,):
            hdu.verify("exception")
            assert_same_sky(hdu, folder / "in" / "mosaic.fits")
            for key in ("BMAJ", "BMIN", "BPA", "BUNIT"):
                assert hdu.header[key] == pytest.approx(field.header[key])
            assert 1.5 * len(hdu.data) > 2 * row["object_size_arcsec"]
        assert b"secret" not in path.read_bytes()
        best = db.search(image=path)[0]
        assert best["object_id"] == row["object_id"] and best["distance"] <= 2


def test_a_cutout_finds_the_galaxy_as_its_user_has_split_it(db, folder):
    split(db.path, ["b3"])
    for name in ("b1", "b3"):
        (hdu,) = db.cutouts(name)
        assert db.search(image=hdu)[0]["id"] == name
    hdu.header.update(GALRA="nowhere", MDEC1=1e300, MSIZE1=-1)
    assert len(db.search(image=hdu))


def test_a_galaxy_has_one_cutout_and_a_size_can_be_asked_for(db):
    first, last, _ = db.cutouts(["b1", "b3", "c"])[:]
    np.testing.assert_array_equal(first.data, last.data)
    assert db.cutouts("c", size_arcsec=60)[0].data.shape == (40, 40)
    padded = db.cutouts("f", size_arcsec=600)[0].data
    assert np.isnan(padded[:70]).all() and np.isfinite(padded[90:]).all()
    with pytest.raises(LimitError):
        db.cutouts("c", size_arcsec=1e6)[0]
    with pytest.raises(QueryError):
        db.cutouts("c", size_arcsec=0)
    with pytest.raises(NotFoundError):
        db.cutouts("nobody")


@pytest.mark.parametrize("kind", ["four axes", "galactic", "turned", "sip", "b1950", "gz", "hdu"])
def test_the_wcs_is_true_however_the_mosaic_is_stored(kind, field, tmp_path):
    header, pixels = field.header.copy(), field.pixels[150:350, 600:800].astype(float) / 3
    header["CRPIX1"], header["CRPIX2"] = -50.0, 60.0
    if kind == "four axes":
        header.update(WCSAXES=4, CTYPE3="FREQ", CRVAL3=1.4e8, CTYPE4="STOKES", CRVAL4=1.0)
        pixels = pixels[None, None]
    elif kind == "galactic":
        header.update(CTYPE1="GLON-CAR", CTYPE2="GLAT-CAR", CRVAL2=0.0, LONPOLE=0.0, LATPOLE=90.0)
        del header["RADESYS"]
    elif kind == "turned":
        header.update(PC1_1=0.8, PC1_2=0.6, PC2_1=-0.6, PC2_2=0.8)
    elif kind == "sip":
        header.update(CTYPE1="RA---TAN-SIP", CTYPE2="DEC--TAN-SIP", A_ORDER=2, B_ORDER=2)
        header.update(A_2_0=2e-5, B_1_1=1e-5)
    elif kind == "b1950":
        header.update(RADESYS="FK4", EQUINOX=1950.0)
    path = tmp_path / ("m.fits.gz" if kind == "gz" else "m.fits")
    hdus = [fits.PrimaryHDU(pixels, header)]
    if kind == "hdu":
        hdus = [fits.PrimaryHDU(pixels[::-1], field.header), fits.ImageHDU(pixels, header)]
    fits.HDUList(hdus).writeto(path)
    at = WCS(header, naxis=2).pixel_to_world(100, 100).icrs
    rows = Table({"id": ["c"], "ra": [at.ra.deg], "dec": [at.dec.deg]})
    ingest(tmp_path / "db", path, catalogue=rows, workers=1)
    with cosfiredb.open(tmp_path / "db") as db:
        (saved,) = db.cutouts("c").save(tmp_path / "out")
        db.cutouts("c").save_sheet(tmp_path / "sheet.png")
    with fits.open(saved) as (hdu,):
        assert_same_sky(hdu, path, len(hdus) - 1)
        middle = WCS(hdu.header).pixel_to_world(*[len(hdu.data) // 2] * 2)
        assert middle.separation(SkyCoord(at)).arcsec < 1.5


def test_moved_images_are_named_and_then_found_by_their_content(db, folder, field):
    before, path = db.cutouts("c")[0].data, folder / "in" / "mosaic.fits"
    os.utime(path)
    np.testing.assert_array_equal(db.cutouts("c")[0].data, before)
    (folder / "new" / "deep").mkdir(parents=True)
    shutil.move(path, folder / "new" / "deep" / "renamed.fits")
    with pytest.raises(InputError, match=r"mosaic.fits has moved or gone \(2 sources\)"):
        db.cutouts(["c", "d"])
    for impostor in (path, folder / "new" / "mosaic.fits"):
        fits.writeto(impostor, 2 * field.pixels, field.header)
    with pytest.raises(InputError, match="has changed"):
        db.cutouts("c")
    np.testing.assert_array_equal(db.cutouts("c", images=folder / "new")[0].data, before)
    with pytest.raises(InputError, match="no folder"):
        db.cutouts("c", images=folder / "nowhere")


def test_the_ledger_and_each_moved_file_are_read_once(db, folder, monkeypatch):
    ids = ["a1", "b1", "c", "d", "e"]
    db.cutouts(ids).save(folder / "cuts")
    ingest(folder / "cuts.db", folder / "cuts", workers=1)
    for number, name in enumerate(ids):
        shutil.move(folder / "cuts" / f"{name}.fits", folder / "in" / f"{9 - number}.fits")
    hashed, scans, hash_file = [], [], finding.hash_file
    monkeypatch.setattr(finding, "hash_file", lambda *a: hashed.append(a) or hash_file(*a))
    with cosfiredb.open(folder / "cuts.db") as own:
        state = own.state
        monkeypatch.setattr(own, "state", lambda prefix: scans.append(prefix) or state(prefix))
        for name in ids:
            (again,) = own.cutouts(name, images=folder / "in")
            np.testing.assert_array_equal(again.data, db.cutouts(name)[0].data)
    assert len(scans) == 1 and len(hashed) == len(ids)


def test_file_names_are_safe_and_distinct():
    ids = ["../../etc/x", "a/b", "a_b", "A_B", "", ".", "-rf", "NUL", "é" * 300, "a_b~2", "a_b"]
    names = file_names(ids)
    assert len({name.lower() for name in names}) == len(ids)
    for name in names:
        assert name.isascii() and "/" not in name and name[0] not in ".-" and len(name) < 140
    assert file_names(["ILTJ1340.7+5454", "NUL"]) == ["ILTJ1340.7+5454.fits", "_NUL.fits"]


def test_only_earlier_cutouts_are_replaced(db, folder, field):
    for _ in range(2):
        db.cutouts("c").save(folder / "out")
    mine = field.mosaic(folder / "out" / "d.fits").read_bytes()
    with pytest.raises(InputError, match="would replace"):
        db.cutouts(["e", "d"]).save(folder / "out")
    assert (folder / "out" / "d.fits").read_bytes() == mine
    assert not (folder / "out" / "e.fits").exists()


@pytest.mark.parametrize("name", ["h.csv", "h.fits", "h.vot", "h.ecsv", "h.parquet", "h.json"])
def test_the_command_takes_any_table_of_hits(name, db, folder, cli):
    hits = db.search(id="c", k=3)
    hits.save(folder / name)
    assert cli("cutouts", db.path, folder / name, "-o", folder / "o", "--no-sheet").exit_code == 0
    assert {path.stem for path in (folder / "o").glob("*.fits")} == set(hits["id"])


def test_the_command_draws_a_sheet_and_says_what_is_missing(db, folder, cli):
    (folder / "ids.txt").write_text("b1\r\n\r\nc\r\n")
    command = ("cutouts", db.path, folder / "ids.txt", "-o", folder / "out")
    assert cli(*command, "--size", "1.5arcmin").exit_code == 0
    assert fits.getdata(folder / "out" / "c.fits").shape == (60, 60)
    assert (folder / "out" / "cutouts-sheet.pdf").read_bytes().startswith(b"%PDF")
    shutil.move(folder / "in", folder / "moved")
    result = cli(*command)
    assert result.exit_code == 1 and "mosaic.fits has moved" in result.stderr
    assert "has moved" in Table.read(folder / "out" / INDEX_NAME)["problem"][0]
    assert cli(*command, "--images", folder / "moved", "--sheet", folder / "s.png").exit_code == 0
    assert Image.open(folder / "s.png").width == 2 * Image.open(folder / "s.png").height + 1
    assert cli(*command, "--size", "wide").exit_code == 2
