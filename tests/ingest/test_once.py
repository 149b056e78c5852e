"""The three shapes of input, and what makes two sources one."""

import itertools
import shutil
from dataclasses import replace

import numpy as np
import pytest
from astropy.io import fits
from PIL import Image

import cosfiredb
from cosfiredb.encoders.model import load_model
from cosfiredb.errors import InputError, LockedError, ModelError
from cosfiredb_indexer.ingest import Summary, dry_run, ingest, read_sources


def test_every_row_goes_in_once_wherever_the_files_are(sky, tmp_path, records, monkeypatch):
    db, folder = tmp_path / "db", tmp_path / "a"
    mosaic, catalogue = sky.mosaic(folder / "m.fits"), sky.catalogue(folder / "c.fits")
    assert ingest(db, [mosaic], catalogue=catalogue).ingested == 60
    first = records(db)
    assert sorted(first) == sorted(sky.ids)
    assert [first[name]["ra"] for name in sky.ids] == list(sky.rows["RA"])
    assert all(record["thumbnail"] for record in first.values())

    with cosfiredb.open(db) as database:
        version = database.version
    monkeypatch.chdir(folder)
    assert ingest(db, ".", catalogue="c.fits") == Summary(present=60)
    shutil.copytree(folder, tmp_path / "copy")
    folder.rename(tmp_path / "moved")
    for name in ("copy", "moved"):
        again = ingest(db, tmp_path / name, catalogue=tmp_path / name / "c.fits")
        assert again == Summary(present=60)
    assert records(db) == first
    with cosfiredb.open(db) as database:
        assert database.version == version


@pytest.mark.parametrize("survey", [None, "one"])
def test_two_catalogues_numbered_from_zero_are_both_kept(sky, other_sky, tmp_path, records, survey):
    runs = [
        (
            one.mosaic(tmp_path / f"m{n}.fits"),
            one.catalogue(tmp_path / f"c{n}.fits", Source_Name=ids),
        )
        for n, (one, ids) in enumerate([(sky, np.arange(60)), (other_sky, np.arange(40))])
    ]
    db = tmp_path / "db"
    counts = [ingest(db, m, catalogue=c, survey=survey).ingested for m, c in runs * 2]
    assert counts == [60, 40, 0, 0]
    found = sorted(record["ra"] for record in records(db).values())
    assert found == sorted([*sky.rows["RA"], *other_sky.rows["RA"]])

    # With the plain ids free again, the second field's sources must still be found where they are.
    with cosfiredb.open(db, "w") as database:
        database.remove(where="dec > 0")
    assert ingest(db, runs[1][0], catalogue=runs[1][1], survey=survey).present == 40


def test_one_id_at_many_nearby_places_is_as_many_sources(sky, tmp_path, records):
    mosaic, db = sky.mosaic(tmp_path / "m.fits"), tmp_path / "db"
    files = [sky.catalogue(tmp_path / f"{n}.fits", [n], Source_Name=0) for n in range(8)]
    assert [ingest(db, mosaic, catalogue=one).ingested for one in files * 2] == [1] * 8 + [0] * 8
    assert len(records(db)) == 8


def test_surveys_keep_their_own_ids(sky, tmp_path, records):
    mosaic, catalogue = sky.mosaic(tmp_path / "m.fits"), sky.catalogue(tmp_path / "c.fits")
    for survey in ("a", "b"):
        ingest(tmp_path / "db", mosaic, catalogue=catalogue, survey=survey)
    assert {*records(tmp_path / "db")} == {*itertools.product("ab", sky.ids)}


def test_a_source_in_two_catalogues_is_one_record_with_the_later_row(sky, tmp_path, records):
    mosaic = sky.mosaic(tmp_path / "m.fits")
    nudged = {"DEC": sky.rows["DEC"] + 1e-8, "Total_flux": 2 * sky.rows["Total_flux"].quantity}
    files = [
        sky.catalogue(tmp_path / "a.fits", slice(0, 40)),
        sky.catalogue(tmp_path / "b.fits", slice(20, 60), **nudged),
    ]
    for name, order in (("ab", files), ("ba", files[::-1])):
        for catalogue in order:
            ingest(tmp_path / name, mosaic, catalogue=catalogue)
    assert sorted(records(tmp_path / "ab")) == sorted(sky.ids)
    fluxes = {name: records(tmp_path / name)[sky.ids[30]]["flux_mjy"] for name in ("ab", "ba")}
    assert fluxes["ab"] == pytest.approx(2 * fluxes["ba"])


@pytest.mark.parametrize("blank", [np.nan, 0])
def test_overlapping_mosaics_give_one_record_in_any_order(sky, tmp_path, records, blank):
    half_blank = sky.field.image.copy()
    half_blank[:, sky.side // 2 :] = blank
    mosaics = [
        sky.mosaic(tmp_path / "half.fits", pixels=half_blank),
        sky.mosaic(tmp_path / "east.fits", slice(100, None), pixels=sky.noisier()),
        sky.mosaic(tmp_path / "north.fits", rows=slice(150, None), pixels=sky.noisier()),
    ]
    catalogue = sky.catalogue(tmp_path / "c.fits")
    assert ingest(tmp_path / "all", mosaics, catalogue=catalogue).ingested == 60
    together = records(tmp_path / "all")
    for number, order in enumerate(itertools.permutations(mosaics)):
        for mosaic in order:
            ingest(tmp_path / f"db{number}", mosaic, catalogue=catalogue)
        assert records(tmp_path / f"db{number}") == together
    well_covered = [sky.ids[row] for row in sky.inner() if sky.x[row] > 180]
    assert well_covered
    assert all(together[name]["blank_fraction"] == 0 for name in well_covered)


@pytest.mark.parametrize("together", [True, False])
def test_the_maps_beside_an_image_are_never_cut(sky, tmp_path, records, together):
    names = ("m.rms.fits", "m-residual.fits", "noiseMap.m.fits", "m.pybdsf.rmsd_I.fits")
    maps = [sky.mosaic(tmp_path / n, pixels=np.roll(sky.noisier(), len(n) + 40)) for n in names]
    image, catalogue = sky.mosaic(tmp_path / "arms.fits"), sky.catalogue(tmp_path / "c.fits")
    ingest(tmp_path / "alone", image, catalogue=catalogue)
    if not together:
        assert ingest(tmp_path / "db", maps, catalogue=catalogue).failed.keys() == {*map(str, maps)}
    assert ingest(tmp_path / "db", [*maps, image], catalogue=catalogue).ok
    assert records(tmp_path / "db") == records(tmp_path / "alone")


def test_a_rejected_cut_falls_to_the_next_mosaic(sky, tmp_path):
    pixels = sky.field.image.copy()
    pixels[: sky.side // 2] = 1e-5
    flat = sky.mosaic(tmp_path / "flat.fits", pixels=pixels)
    piece = sky.mosaic(tmp_path / "piece.fits", slice(0, sky.side // 2))
    catalogue = sky.catalogue(tmp_path / "c.fits")
    summary = ingest(tmp_path / "db", [flat, piece], catalogue=catalogue)
    rejected = summary.rejected_rows().to_pylist()
    assert summary.ingested + len(rejected) == 60 and rejected
    assert all(sky.x[row["row"] - 1] > sky.side // 2 - 0.5 for row in rejected)
    assert all(sky.ids[row["row"] - 1] == row["id"] and row["reason"] for row in rejected)


def test_the_far_side_is_outside_and_a_huge_size_is_capped(sky, tmp_path, records):
    rows = sky.rows.copy()
    rows["RA"][0], rows["DEC"][0] = (rows["RA"][0] + 180) % 360, -rows["DEC"][0]
    rows["Maj"][1] = 13 * 3600
    rows.write(tmp_path / "c.fits")
    summary = ingest(
        tmp_path / "db", sky.mosaic(tmp_path / "m.fits"), catalogue=tmp_path / "c.fits"
    )
    assert (summary.ingested, summary.outside, summary.ok) == (59, 1, True)
    assert records(tmp_path / "db")[sky.ids[1]]["size_arcsec"] == 13 * 3600


def test_a_cutout_and_its_source_on_the_mosaic_find_each_other_first(sky, tmp_path):
    db = tmp_path / "db"
    ingest(
        db,
        sky.mosaic(tmp_path / "m.fits"),
        catalogue=sky.catalogue(tmp_path / "c.fits"),
        group=False,
    )
    # A cutout has no catalogue size, so a close neighbour may pass for its other lobe.
    apart = np.hypot(sky.x - np.c_[sky.x], sky.y - np.c_[sky.y])
    is_alone = np.sort(apart)[:, 1] > 20
    brightest = np.argsort(-(np.asarray(sky.rows["Peak_flux"]) * is_alone)[sky.inner()])[:5]
    pairs = {sky.ids[sky.inner()[n]]: sky.cutout(tmp_path / f"cut{n}.fits", n) for n in brightest}
    with cosfiredb.open(db) as database:
        assert [database.search(image=file, k=1)["id"][0] for file in pairs.values()] == [*pairs]
    ingest(db, pairs.values())
    with cosfiredb.open(db) as database:
        found = [database.search(id=name, k=1)["id"][0] for name in pairs]
    assert found == [file.stem for file in pairs.values()]


def test_cutouts_of_one_name_in_several_folders_are_all_kept(sky, tmp_path, records):
    for number, folder in enumerate("abc"):
        sky.cutout(tmp_path / "in" / folder / "source.fits", number)
    assert ingest(tmp_path / "db", tmp_path / "in").ingested == 3
    found = records(tmp_path / "db")
    assert sorted(record["file"] for record in found.values()) == [
        f"{f}/source.fits" for f in "abc"
    ]
    assert found["source"]["dec"] == pytest.approx(sky.rows["DEC"][sky.inner()[0]], abs=1e-3)
    (tmp_path / "in").rename(tmp_path / "moved")
    assert ingest(tmp_path / "db", [tmp_path / "moved" / f for f in "cb"]) == Summary(present=2)


def test_pictures_take_a_position_from_their_name_or_do_without(tmp_path, records):
    y, x = np.mgrid[-50:51, -50:51]
    for name, width in (("J123000.0-003000", 20), ("nameless", 50)):
        Image.fromarray((255 * np.exp(-(x * x + y * y) / width)).astype("u1")).save(
            tmp_path / f"{name}.png"
        )
    ingest(tmp_path / "db", tmp_path, thumbnails=False)
    found = {
        name: (r["ra"], r["dec"], r["thumbnail"]) for name, r in records(tmp_path / "db").items()
    }
    assert found == {"J123000.0-003000": (187.5, -0.5, None), "nameless": (None, None, None)}


def test_a_path_is_relative_to_its_catalogue(sky, tmp_path, records, monkeypatch):
    right = [sky.cutout(tmp_path / "data" / "cut" / f"{n}.fits", n) for n in range(2)]
    for number in range(3):
        sky.cutout(tmp_path / "cut" / f"{number}.fits", number + 5)
    monkeypatch.chdir(tmp_path)
    catalogue = tmp_path / "data" / "rows.csv"
    catalogue.write_text("id,path,label\nb,cut/1.fits,x\na,cut/0.fits,y\nc,cut/2.fits,z\n")
    summary = ingest("db", catalogue="data/rows.csv")
    assert (summary.ingested, summary.unread, summary.ok) == (2, 1, False)
    assert [*summary.failed] == [str(tmp_path / "data" / "cut" / "2.fits")]
    ingest("bare", right)
    listed, bare = records("db"), records("bare")
    for name, stem, label in (("a", "0", "y"), ("b", "1", "x")):
        assert (listed[name]["code"], listed[name]["ra"]) == (bare[stem]["code"], bare[stem]["ra"])
        assert listed[name]["label"] == label

    only_one = ingest("some", right[:1], catalogue=catalogue)
    assert (only_one.ingested, only_one.outside, only_one.ok) == (1, 2, True)


def test_a_path_may_name_the_mosaic_that_holds_the_row(sky, tmp_path, records):
    mosaic = sky.mosaic(tmp_path / "m.fits")
    off_centre = np.hypot(sky.x - sky.side / 2, sky.y - sky.side / 2) > 10
    ingest(tmp_path / "a", catalogue=sky.catalogue(tmp_path / "a.fits", off_centre, path="m.fits"))
    ingest(tmp_path / "b", mosaic, catalogue=sky.catalogue(tmp_path / "b.fits", off_centre))
    a, b = ({k: v["code"] for k, v in records(tmp_path / name).items()} for name in "ab")
    assert a == b


def test_a_catalogue_may_have_columns_named_like_the_models(sky, tmp_path, records):
    catalogue = sky.catalogue(tmp_path / "c.fits", SNR=-1.0, survey="theirs")
    mosaic = sky.mosaic(tmp_path / "m.fits")
    ingest(tmp_path / "db", mosaic, catalogue=catalogue)
    record = records(tmp_path / "db")[sky.ids[0]]
    assert record["SNR_cat"] == -1 and record["snr"] > 0
    assert record["survey_cat"] == "theirs"


def test_a_database_keeps_its_model_and_refuses_another(sky, tmp_path):
    default = load_model()
    settings, arrays = default.hasher.to_parts()
    name = max(arrays, key=lambda name: arrays[name].size)
    hasher = type(default.hasher).from_parts(settings, arrays | {name: -arrays[name]})
    own, db = replace(default, hasher=hasher), tmp_path / "db"
    ingest(db, sky.cutout(tmp_path / "a.fits"), model=own)
    ingest(db, sky.cutout(tmp_path / "b.fits", 1))
    with pytest.raises(ModelError, match="new database"):
        ingest(db, sky.cutout(tmp_path / "c.fits", 2), model=default)
    with cosfiredb.open(db) as database:
        assert (len(database), database.fingerprint) == (2, own.fingerprint)
        assert database.search(image=tmp_path / "b.fits", k=1)["distance"][0] == 0


def test_another_writer_is_reported(sky, tmp_path):
    with cosfiredb.create(tmp_path / "db"), pytest.raises(LockedError):
        ingest(tmp_path / "db", sky.cutout(tmp_path / "a.fits"), wait_s=0)


def test_a_mosaic_without_its_catalogue_is_not_taken_for_a_source(tmp_path):
    fits.writeto(tmp_path / "m.fits", np.zeros((3001, 3001), np.uint8))
    assert "catalogue" in "".join(ingest(tmp_path / "db", tmp_path / "m.fits").failed.values())


def test_sources_read_without_a_database_are_those_that_ingest_encodes(sky, tmp_path, records):
    mosaics = [
        sky.mosaic(tmp_path / "west.fits", slice(0, 300)),
        sky.mosaic(tmp_path / "east.fits", slice(200, 400), pixels=sky.noisier()),
    ]
    catalogue, tally = sky.catalogue(tmp_path / "c.fits"), Summary()
    summary = ingest(tmp_path / "db", mosaics, catalogue=catalogue, group=False)
    rows, cutouts = zip(*read_sources(mosaics, catalogue=catalogue, summary=tally), strict=True)
    codes = load_model().encode(cutouts).codes
    stored = {name: (r["code"], r["label"]) for name, r in records(tmp_path / "db").items()}
    assert {r["id"]: (c.tobytes(), r["label"]) for r, c in zip(rows, codes, strict=True)} == stored
    assert tally.outside == summary.outside > 0

    found = dry_run(mosaics, catalogue=catalogue)
    assert (found.summary.ingested, found.summary.outside) == (summary.ingested, summary.outside)
    assert found.rows_by_mosaic[str(mosaics[0])] == np.sum(sky.x < 299.5)
    with pytest.raises(InputError, match="no such file"):
        list(read_sources([tmp_path / "absent.fits"]))
