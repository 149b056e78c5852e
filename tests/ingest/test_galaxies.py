"""Components become galaxies, in whatever order and from whatever files they come."""

import itertools

import numpy as np
import pytest
from astropy.io import fits
from astropy.table import Table
from astropy.wcs import WCS

import cosfiredb
from cosfiredb_indexer.ingest import Summary, ingest, join, merge, reset_groups, split
from cosfiredb_indexer.ingest import job as once
from cosfiredb_indexer.simulation import beam_noise

SIDE, BEAM_PX, PIXEL_ARCSEC, NOISE_MJY = 900, 4.0, 1.5, 0.1
# x, y, peak in mJy and length in pixels. The triple lies across the middle of the map.
ROWS = {
    "a1": (180, 200, 9, 10), "a2": (204, 200, 8, 10),
    "b1": (425, 600, 10, 11), "b2": (450, 600, 3, 4), "b3": (475, 600, 9, 11),
    "c": (700, 250, 6, 4), "d": (740, 700, 4, 4), "e": (150, 750, 5, 4), "f": (450, 120, 7, 4),
}  # fmt: skip
GALAXIES = [["a1", "a2"], ["b1", "b2", "b3"], ["c"], ["d"], ["e"], ["f"]]


class Field:
    def __init__(self):
        wcs = WCS(naxis=2)
        wcs.wcs.ctype, wcs.wcs.crval, wcs.wcs.crpix = ["RA---SIN", "DEC--SIN"], [150, 2], [450, 450]
        wcs.wcs.cdelt = [-PIXEL_ARCSEC / 3600, PIXEL_ARCSEC / 3600]
        self.header, beam = wcs.to_header(), BEAM_PX * PIXEL_ARCSEC / 3600
        self.header.update(BMAJ=beam, BMIN=beam, BPA=0, BUNIT="mJy/beam")
        self.pixels = NOISE_MJY * beam_noise((SIDE, SIDE), BEAM_PX, np.random.default_rng(0))
        grid_y, grid_x = np.mgrid[:SIDE, :SIDE]
        x, y, peak, length = np.array([*ROWS.values()], float).T
        width = np.minimum(length, 6)
        for at in range(len(x)):
            squared = ((grid_x - x[at]) / length[at]) ** 2 + ((grid_y - y[at]) / width[at]) ** 2
            self.pixels += peak[at] * 2 ** (-4 * squared)
        ra, dec = wcs.all_pix2world(x, y, 0)
        self.rows = Table(
            {
                "id": [*ROWS], "ra": ra, "dec": dec, "flux_mjy": peak * length * width / BEAM_PX**2,
                "size_arcsec": PIXEL_ARCSEC * length, "minor_arcsec": PIXEL_ARCSEC * width,
                "angle_deg": np.full(len(x), 90.0),
            }
        )  # fmt: skip

    def mosaic(self, path, start=0, stop=SIDE):
        header = self.header.copy()
        header["CRPIX1"] -= start
        fits.writeto(path, self.pixels[:, start:stop].astype("f4"), header)
        return path

    def catalogue(self, path, which=slice(None), **columns):
        rows = self.rows.copy()
        for name, values in columns.items():
            rows[name] = values
        rows[which].write(path, overwrite=True)
        return path


@pytest.fixture(scope="module")
def field():
    return Field()


@pytest.fixture
def made(field, tmp_path):
    mosaic, catalogue = field.mosaic(tmp_path / "m.fits"), field.catalogue(tmp_path / "c.fits")
    assert ingest(tmp_path / "db", mosaic, catalogue=catalogue).ingested == len(ROWS)
    return tmp_path / "db", mosaic, catalogue


@pytest.fixture
def groups(records):
    def read(db):
        """Each galaxy's ids, once its rows have been seen to agree on all that they share."""
        found = {}
        for name, record in sorted(records(db).items()):
            found.setdefault(record["object_id"], {})[name] = record
        for object_id, rows in found.items():
            assert max(rows, key=lambda name: rows[name]["flux_mjy"]) == object_id
            for row in rows.values():
                assert row["n_components"] == len(rows)
                assert row["object_flux_mjy"] == pytest.approx(
                    sum(r["flux_mjy"] for r in rows.values())
                )
                for name in ("code", "vector", "thumbnail", "object_size_arcsec", "extent_beams"):
                    assert row[name] == rows[object_id][name]
        return sorted(map(list, found.values()))

    return read


def test_every_row_carries_its_whole_galaxy(field, made, groups, records):
    db, mosaic, catalogue = made
    assert groups(db) == GALAXIES
    triple = records(db)["b2"]
    assert triple["object_size_arcsec"] == pytest.approx(61 * PIXEL_ARCSEC, rel=0.01)
    assert triple["extent_beams"] > 50 / BEAM_PX
    with cosfiredb.open(db) as database:
        version = database.version
        for name, (x, y) in {"a1": (192, 200), "b1": (450, 600), "c": (700, 250)}.items():
            cutout = field.pixels[y - 75 : y + 76, x - 75 : x + 76]
            assert database.search(image=cutout, beam_px=BEAM_PX, k=1)["object_id"][0] == name
        assert ingest(db, mosaic, catalogue=catalogue) == Summary(present=len(ROWS))
        assert database.version == version


def test_pieces_and_catalogues_in_any_order_give_the_same_galaxies(
    field, tmp_path, records, groups
):
    mosaics = [field.mosaic(tmp_path / "w.fits", 0, 465), field.mosaic(tmp_path / "e.fits", 435)]
    halves = [field.catalogue(tmp_path / f"{n}.fits", slice(n, None, 2)) for n in range(2)]
    ingest(tmp_path / "all", mosaics, catalogue=field.catalogue(tmp_path / "c.fits"))
    assert groups(tmp_path / "all") == GALAXIES
    runs = list(itertools.product(mosaics, halves))
    for number, order in enumerate((runs, runs[::-1])):
        for mosaic, catalogue in order:
            ingest(tmp_path / f"db{number}", mosaic, catalogue=catalogue)
        assert records(tmp_path / f"db{number}") == records(tmp_path / "all")

    for number, mosaic in enumerate(mosaics):
        ingest(tmp_path / f"job{number}", mosaic, catalogue=tmp_path / "c.fits")
    merge(tmp_path / "merged", [tmp_path / "job0", tmp_path / "job1"])
    assert records(tmp_path / "merged") == records(tmp_path / "all")


def test_grouping_that_was_interrupted_is_done_by_the_next_run(
    field, tmp_path, groups, monkeypatch
):
    given = {
        "images": field.mosaic(tmp_path / "m.fits"),
        "catalogue": field.catalogue(tmp_path / "c.fits"),
    }
    with monkeypatch.context() as stopped:
        stopped.setattr(once, "regroup", lambda _: None)
        ingest(tmp_path / "db", **given)
    assert len(groups(tmp_path / "db")) == len(ROWS)
    ingest(tmp_path / "db", **given)
    assert groups(tmp_path / "db") == GALAXIES


def test_galaxies_follow_new_ids_and_removals(field, made, groups, records, tmp_path):
    db, mosaic, catalogue = made
    names = [name.upper() for name in ROWS]
    ingest(db, mosaic, catalogue=field.catalogue(catalogue, id=names))
    assert groups(db) == [[name.upper() for name in own] for own in GALAXIES]
    with cosfiredb.open(db, "w") as database:
        database.remove(["B1"])
    assert ["B2", "B3"] in groups(db)
    kept = [1, *range(2, len(ROWS))]
    ingest(
        db, mosaic, catalogue=field.catalogue(catalogue, kept, id=names), sync=True, restore=True
    )
    ingest(tmp_path / "fresh", mosaic, catalogue=catalogue)
    assert records(db) == records(tmp_path / "fresh")


def test_whole_galaxies_and_no_group_are_left_as_they_are(field, made, groups, tmp_path, cli):
    db, mosaic, catalogue = made
    alone = [[name] for name in ROWS]
    ingest(tmp_path / "las", mosaic, catalogue=field.catalogue(tmp_path / "las.fits", LGZ_Assoc=1))
    assert groups(tmp_path / "las") == alone
    assert cli("ingest", db, mosaic, "--catalogue", catalogue, "--no-group").exit_code == 0
    assert groups(db) == alone


def test_a_teams_own_groups(field, made, groups, cli):
    db, mosaic, catalogue = made
    field.catalogue(catalogue, Parent=["p", "q", "r", "r", "", "s", "s", "", "t"])
    arguments = ("ingest", db, mosaic, "--catalogue", catalogue, "--object-column")
    assert "no column 'mother'" in cli(*arguments, "mother").stderr
    assert cli(*arguments, "parent").exit_code == 0
    assert groups(db) == [["a1"], ["a2"], ["b1", "b2"], ["b3"], ["c", "d"], ["e"], ["f"]]


def test_a_correction_outlasts_ingesting_again(field, made, groups, records, cli):
    db, mosaic, catalogue = made
    before = records(db)
    assert split(db, ["b2"]).galaxies == {"b2": ["b2"], "b1": ["b1", "b3"]}
    assert "Galaxy a1: " in cli("join", db, "a2", "f").stdout
    corrected = [["a1", "a2", "f"], ["b1", "b3"], ["b2"], ["c"], ["d"], ["e"]]
    assert groups(db) == corrected
    assert len({records(db)[name]["code"] for name in ("b1", "b2")}) == 2
    field.catalogue(catalogue, dec=field.rows["dec"] + 1e-4)
    ingest(db, mosaic, catalogue=catalogue, replace=True, sync=True)
    assert groups(db) == corrected
    assert cli("split", db, "a1", "--apart").stdout.count("Galaxy") == 3
    reset_groups(db, list(ROWS))
    ingest(db, mosaic, catalogue=field.catalogue(catalogue))
    assert records(db) == before


def test_a_correction_needs_no_mosaic(made, groups):
    db, mosaic, _ = made
    mosaic.unlink()
    assert "could not be cut" in "".join(join(db, ["c", "d"]).notes)
    assert groups(db) == [*GALAXIES[:2], ["c", "d"], ["e"], ["f"]]


def test_a_field_is_never_one_source(field, tmp_path, groups, records, cli):
    mosaic, db = field.mosaic(tmp_path / "m.fits"), tmp_path / "db"
    refused = cli("ingest", db, mosaic)
    assert refused.exit_code == 1 and "--find-sources" in refused.stderr and not db.exists()

    noise = tmp_path / "m.rms.fits"
    fits.writeto(noise, np.full((SIDE, SIDE), NOISE_MJY, "f4"), field.header)
    for counts in ("9 ingested, 0 already", "0 ingested, 9 already"):
        result = cli("ingest", db, mosaic, noise, "--find-sources")
        assert result.exit_code == 0 and counts in result.stdout
    assert sorted(map(len, groups(db))) == sorted(map(len, GALAXIES))
    found = sorted(records(db).values(), key=lambda record: (round(record["dec"], 2), record["ra"]))
    listed = sorted(field.rows, key=lambda row: (round(row["dec"], 2), row["ra"]))
    for record, row in zip(found, listed, strict=True):
        assert record["id"].startswith("J") and abs(record["ra"] - row["ra"]) < 1 / 3600
        assert record["flux_mjy"] == pytest.approx(row["flux_mjy"], rel=0.15)


def test_sources_found_in_overlapping_mosaics_are_stored_once(field, tmp_path, records):
    mosaics = [field.mosaic(tmp_path / "w.fits", 0, 600), field.mosaic(tmp_path / "e.fits", 350)]
    for name, order in (("we", mosaics), ("ew", mosaics[::-1])):
        for mosaic in order:
            ingest(tmp_path / name, mosaic, find_sources=True)
    assert len(records(tmp_path / "we")) == len(ROWS)
    assert records(tmp_path / "we") == records(tmp_path / "ew")
