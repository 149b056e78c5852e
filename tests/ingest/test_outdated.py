"""A changed file updates its sources, and only a sync removes any."""

import numpy as np
import pytest
from astropy.table import vstack

import cosfiredb
from cosfiredb_indexer.ingest import Summary, ingest
from cosfiredb_indexer.ingest.plan import recorder as recording


@pytest.fixture
def made(sky, tmp_path):
    mosaic, catalogue = sky.mosaic(tmp_path / "m.fits"), sky.catalogue(tmp_path / "c.fits")
    ingest(tmp_path / "db", mosaic, catalogue=catalogue)
    return tmp_path / "db", mosaic, catalogue


def test_a_changed_catalogue_ends_as_if_it_were_the_first(sky, made, tmp_path, records):
    db, mosaic, catalogue = made
    catalogue = catalogue.rename(tmp_path / "moved.fits")
    ingest(db, mosaic, catalogue=catalogue)
    flux, names = sky.rows["Total_flux"].copy(), [*sky.ids[:-3], "new1", "new2", "new3"]
    flux[10:15] *= 2
    sky.catalogue(catalogue, slice(59, 3, -1), Total_flux=flux, Source_Name=names)
    summary = ingest(db, mosaic, catalogue=catalogue)
    assert (summary, summary.renamed, len(records(db))) == (Summary(replaced=8, present=48), 3, 60)
    assert ingest(db, mosaic, catalogue=catalogue, sync=True) == Summary(removed=4, present=56)
    ingest(tmp_path / "fresh", mosaic, catalogue=catalogue)
    assert records(db) == records(tmp_path / "fresh")


def test_a_renumbered_catalogue_keeps_its_plain_ids(sky, tmp_path, records):
    mosaic = sky.mosaic(tmp_path / "m.fits")
    for ids in (np.arange(60), np.roll(np.arange(60), 7)):
        ingest(
            tmp_path / "db", mosaic, catalogue=sky.catalogue(tmp_path / "c.fits", Source_Name=ids)
        )
    found = {name: record["ra"] for name, record in records(tmp_path / "db").items()}
    assert found == dict(zip(map(str, ids), sky.rows["RA"], strict=True))


def test_a_cropped_mosaic_gives_new_pixels_where_it_covers_as_well(sky, made, tmp_path, records):
    db, mosaic, catalogue = made
    before = records(db)
    sky.mosaic(mosaic, slice(0, sky.side - 90), pixels=sky.noisier())
    assert not ingest(db, mosaic, catalogue=catalogue, sync=True).removed
    ingest(tmp_path / "fresh", mosaic, catalogue=catalogue)
    after, fresh = records(db), records(tmp_path / "fresh")
    for name, x in zip(sky.ids, sky.x, strict=True):
        if not sky.side - 250 < x < sky.side - 90:
            assert after[name] == (fresh if x < sky.side - 90 else before)[name]


def test_an_interrupted_sync_is_finished_by_the_next(big_sky, tmp_path, records, monkeypatch):
    monkeypatch.setattr(recording, "COMMIT_ROWS", 1)
    db, mosaic = tmp_path / "db", big_sky.mosaic(tmp_path / "m.fits")
    names = np.arange(2500)
    catalogue = big_sky.catalogue(tmp_path / "c.fits", slice(0, 400), Source_Name=names)
    ingest(db, mosaic, catalogue=catalogue)
    big_sky.catalogue(catalogue, slice(10, 700), Source_Name=names[::-1] % 700, edition=2)

    def interrupt(stage, done, total):
        if done > 300:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        ingest(db, mosaic, catalogue=catalogue, workers=1, sync=True, report=interrupt)
    places = [(record["ra"], record["dec"]) for record in records(db).values()]
    assert 400 <= len(places) == len(set(places)) < 700
    assert ingest(db, mosaic, catalogue=catalogue, sync=True).removed == 10
    ingest(tmp_path / "fresh", mosaic, catalogue=catalogue)
    assert records(db) == records(tmp_path / "fresh")


def test_records_on_mosaics_not_given_wait_for_them(sky, other_sky, tmp_path, records):
    mosaics = [sky.mosaic(tmp_path / "a.fits"), other_sky.mosaic(tmp_path / "b.fits")]
    db, catalogue = tmp_path / "db", tmp_path / "c.fits"
    vstack([sky.rows, other_sky.rows], metadata_conflicts="silent").write(catalogue)
    ingest(db, mosaics, catalogue=catalogue)
    fewer = vstack([sky.rows[1:], other_sky.rows[2:]], metadata_conflicts="silent")
    fewer.write(catalogue, overwrite=True)
    assert [ingest(db, m, catalogue=catalogue, sync=True).removed for m in mosaics] == [1, 2]
    assert {*records(db)} == {*fewer["Source_Name"]}


def test_another_field_under_the_same_names_takes_nothing_away(other_sky, made, records):
    db, mosaic, catalogue = made
    summary = ingest(
        db, other_sky.mosaic(mosaic), catalogue=other_sky.catalogue(catalogue), sync=True
    )
    assert summary == Summary(ingested=40)
    assert len(records(db)) == 100


def test_an_emptied_catalogue_or_a_truncated_mosaic_takes_nothing_away(sky, made, records):
    db, mosaic, catalogue = made
    before = records(db)
    summary = ingest(db, mosaic, catalogue=sky.catalogue(catalogue, slice(0, 0)), sync=True)
    assert summary.ok and "empty" in "".join(summary.notes)
    mosaic.write_bytes(mosaic.read_bytes()[:100_000])
    assert not ingest(db, mosaic, catalogue=sky.catalogue(catalogue, slice(0, 5)), sync=True).ok
    assert records(db) == before


def test_a_sync_replaces_a_cutout_of_another_source(sky, tmp_path, records):
    db = tmp_path / "db"
    files = [sky.cutout(tmp_path / folder / "s.fits", n) for n, folder in enumerate("ab")]
    ingest(db, files)
    for number, file in enumerate(files, 2):
        ingest(db, sky.cutout(file, number), sync=True)
    ingest(tmp_path / "fresh", files)
    after, fresh = ({own["code"] for own in records(p).values()} for p in (db, tmp_path / "fresh"))
    assert after == fresh and len(records(db)) == 2


def test_a_changed_list_of_cutouts(sky, tmp_path, records):
    db, catalogue = tmp_path / "db", tmp_path / "rows.csv"
    files = [sky.cutout(tmp_path / f"{n}.fits", n) for n in range(6)]

    def run(*rows, sync=False):
        catalogue.write_text("id,path\n" + "".join(f"{name},{n}.fits\n" for name, n in rows))
        return ingest(db, catalogue=catalogue, sync=sync)

    run(("a", 0), ("b", 1), ("c", 2), ("d", 3))
    before = records(db)
    files[3].unlink()
    sky.cutout(files[0], 7)
    summary = run(("a", 0), ("b", 2), ("d", 3), sync=True)
    assert (summary.ingested, summary.renamed, summary.removed, summary.unread) == (1, 1, 2, 1)
    after = records(db)
    assert after["a"]["code"] != before["a"]["code"]
    assert (after["b"]["code"], after["d"]) == (before["c"]["code"], before["d"])

    assert run(("a", 4), ("e", 5)).ingested == 2
    assert len(records(db)) == 5


def test_replace_lets_a_second_catalogue_correct_the_first(sky, made, tmp_path, records):
    db, mosaic, _ = made
    second = sky.catalogue(tmp_path / "v2.fits", edition=2)
    assert ingest(db, mosaic, catalogue=second, replace=True) == Summary(replaced=60)
    assert {record["edition"] for record in records(db).values()} == {2}


def test_records_added_from_python_are_left_alone(sky, tmp_path, records):
    row = {"id": sky.ids[:1], "ra": sky.rows["RA"][:1], "dec": sky.rows["DEC"][:1]}
    with cosfiredb.create(tmp_path / "db") as db:
        layout = db.layout
        codes, vectors = (
            np.zeros((1, layout.bits // 8), "u1"),
            np.zeros((1, layout.vector_bytes), "i1"),
        )
        db.add(row, codes=codes, vectors=vectors, fingerprint=db.fingerprint)
    mosaic, catalogue = sky.mosaic(tmp_path / "m.fits"), sky.catalogue(tmp_path / "c.fits")
    assert ingest(tmp_path / "db", mosaic, catalogue=catalogue) == Summary(ingested=59, present=1)
    assert not any(records(tmp_path / "db")[sky.ids[0]]["code"])
