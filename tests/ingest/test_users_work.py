"""Labels, users' values and removals stay with their place on the sky."""

import numpy as np
import pytest

import cosfiredb
from cosfiredb_indexer.ingest import Summary, ingest
from cosfiredb_indexer.ingest.inputs import sources
from cosfiredb_indexer.ingest.plan import recorder


class Team:
    """A database of one field, in which every third source has a label and a redshift."""

    def __init__(self, sky, folder):
        self.sky, self.db, self.folder = sky, folder / "db", folder
        self.mosaic = sky.mosaic(folder / "m.fits")
        self.run(Source_Name=np.arange(60))
        marked = range(0, 60, 3)
        with cosfiredb.open(self.db, "w") as db:
            db.label({str(row): row % 5 + 1 for row in marked})
            db.update({"id": [*map(str, marked)], "redshift": [row / 10 for row in marked]})
        self.expected = {row: (row % 5 + 1, row / 10) for row in marked}

    def run(self, name="c.fits", which=slice(None), options=None, **columns):
        catalogue = self.sky.catalogue(self.folder / name, which, **columns)
        return ingest(self.db, self.mosaic, catalogue=catalogue, **options or {})

    def rows(self):
        """The id of the record at each row's place."""
        with cosfiredb.open(self.db) as db:
            table = db.select(columns=["id", "ra"], survey="default")
        rows = np.abs(np.subtract.outer(table["ra"].data, self.sky.rows["RA"].data)).argmin(axis=1)
        assert len(set(rows)) == len(rows)
        return dict(zip(rows.tolist(), table["id"], strict=True))

    def work(self):
        """The label and the redshift at each row's place that has either."""
        rows = self.rows()
        with cosfiredb.open(self.db) as db:
            labels = {label["id"]: label["score"] for label in db.labels() if label["present"]}
            values = db.lookup([*rows.values()], survey="default", columns=["redshift"])
        found = zip(rows.items(), values["redshift"].to_pylist(), strict=True)
        both = {row: (labels.get(name), redshift) for (row, name), redshift in found}
        return {row: pair for row, pair in both.items() if pair != (None, None)}

    def without(self, rows):
        return {row: pair for row, pair in self.expected.items() if row not in rows}


@pytest.fixture
def team(sky, tmp_path):
    return Team(sky, tmp_path)


def second_release(sky):
    return {"DEC": sky.rows["DEC"] + 0.3 / 3600, "Source_Name": [f"DR2-{n}" for n in range(60)]}


def test_a_users_column_outlasts_every_kind_of_update(team, sky):
    ids = np.arange(60)
    assert team.run(Source_Name=ids, more=1).replaced == 60
    assert team.run(Source_Name=ids, more=1, options={"replace": True}).replaced == 60
    team.mosaic = sky.mosaic(team.folder / "next.fits", slice(200, None), pixels=sky.noisier())
    assert team.run(Source_Name=ids, more=1).replaced
    assert team.work() == team.expected


def test_a_users_value_beats_a_catalogues_and_the_summary_says_so(team):
    summary = team.run(Source_Name=np.arange(60), redshift=9.0)
    assert "20 values that you set in 'redshift'" in "".join(summary.notes)
    assert team.work() == dict.fromkeys(range(60), (None, 9.0)) | team.expected


def test_writing_a_whole_table_back_claims_only_what_changed(team, sky):
    with cosfiredb.open(team.db, "w") as db:
        table = db.select(columns=["id", "flux_mjy", "Total_flux"])
        table["flux_mjy"][table["id"] == "1"] = -1
        db.update(table)
    team.run(Source_Name=np.arange(60), Total_flux=sky.rows["Total_flux"].quantity * 2)
    with cosfiredb.open(team.db) as db:
        fluxes = db.get(["1", "2"])["flux_mjy"]
    assert list(fluxes) == pytest.approx([-1, 2 * sky.rows["Total_flux"][2]])


def test_values_keep_their_size_where_surveys_differ_in_unit(team, sky):
    in_jy = {"Total_flux": sky.rows["Total_flux"].quantity.to("Jy"), "options": {"survey": "jy"}}
    team.run("jy.fits", **in_jy)
    fewer = sky.rows["Source_Name", "RA", "DEC"]
    assert ingest(team.db, team.mosaic, catalogue=fewer, survey="jy").replaced == 60
    with cosfiredb.open(team.db) as db:
        stored = db.get(sky.ids, survey="jy")
    for name in ("Total_flux", "flux_mjy"):
        assert stored[name].quantity.to_value("mJy") == pytest.approx(sky.rows["Total_flux"].data)


@pytest.mark.parametrize("block", [7, 10_000])
@pytest.mark.parametrize("shift", [1, 7, -20])
def test_labels_stay_when_a_source_finder_numbers_its_sources_anew(team, shift, block, monkeypatch):
    monkeypatch.setattr(sources, "BLOCK_ROWS", block)
    monkeypatch.setattr(recorder, "COMMIT_ROWS", block)
    ids = np.roll(np.arange(60), shift)
    assert team.run(Source_Name=ids).renamed == 60
    assert team.rows() == dict(enumerate(map(str, ids)))
    assert team.work() == team.expected


def test_a_second_release_at_the_same_path_takes_over(team, sky):
    assert team.run(**second_release(sky)) == Summary(replaced=60)
    assert (team.rows()[3], team.work()) == ("DR2-3", team.expected)
    with cosfiredb.open(team.db) as db:
        assert db.select(where="_former_id = '3'")["id"].tolist() == ["DR2-3"]


def test_a_second_release_in_a_new_file_is_reported_until_a_sync(team, sky):
    summary = team.run("dr2.fits", slice(5, None), **second_release(sky))
    assert (summary.ingested, summary.present) == (0, 55) and "--sync" in "".join(summary.notes)
    assert (team.rows()[6], team.work()) == ("6", team.expected)

    for dry_run in (True, False):
        options = {"sync": True, "dry_run": dry_run}
        summary = team.run("dr2.fits", slice(5, None), options, **second_release(sky))
        assert summary == Summary(replaced=55, removed=5)
    assert (team.rows()[6], team.work()) == ("DR2-6", team.without(range(5)))

    assert team.run("dr2.fits", **second_release(sky)).ingested == 5
    assert team.work() == team.expected


@pytest.mark.parametrize("has_new_ids", [True, False])
def test_a_takeover_that_was_stopped_is_finished_by_a_second_run(
    team, sky, has_new_ids, monkeypatch
):
    monkeypatch.setattr(sources, "BLOCK_ROWS", 7)
    columns = second_release(sky) if has_new_ids else {"Source_Name": np.arange(60)}
    finish = recorder.Recorder.finish

    def interrupted(self):
        finish(self)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(recorder.Recorder, "finish", interrupted)
        team.run("dr2.fits", slice(5, None), {"sync": True}, **columns)
    assert team.run("dr2.fits", slice(5, None), {"sync": True}, **columns).removed == 5
    assert team.work() == team.without(range(5))


def test_a_removed_source_stays_removed_until_it_is_restored(team, sky):
    with cosfiredb.open(team.db, "w") as db:
        db.remove([*map(str, range(36))])
    assert team.run(Source_Name=np.arange(60)) == Summary(present=24, barred=36)
    assert team.run(**second_release(sky), options={"sync": True, "replace": True}).barred == 36
    assert team.work() == team.without(range(36))
    assert team.run(**second_release(sky), options={"restore": True}).ingested == 36
    assert team.work() == team.expected
    # Once it is back, nothing is left that would bar it again.
    assert team.run("c.fits", slice(9, None), {"sync": True}, **second_release(sky)).removed == 9
    assert team.run(**second_release(sky)).ingested == 9


def test_another_source_that_takes_a_removed_ones_id_does_not_get_its_label(team, other_sky):
    with cosfiredb.open(team.db, "w") as db:
        db.remove(["0", "3"])
    catalogue = other_sky.catalogue(team.folder / "far.fits", Source_Name=np.arange(40))
    ingest(team.db, other_sky.mosaic(team.folder / "far-map.fits"), catalogue=catalogue)
    with cosfiredb.open(team.db, "w") as db:
        assert db.lookup(["3"], columns=["dec"])["dec"][0].as_py() < 0
        assert not len(db.labels(ids=["0", "3"]))
    team.run(Source_Name=np.arange(60), options={"restore": True})
    with cosfiredb.open(team.db, "w") as db:
        db.remove(where="dec < 0")
    assert team.work() == team.expected


def test_a_source_that_another_catalogue_lists_outlasts_a_sync(team):
    ids, sync = np.arange(60), {"sync": True}
    team.run("b.fits", slice(0, 20), Source_Name=ids, mine=1)
    assert team.run("c.fits", slice(10, 50), sync, Source_Name=ids).removed == 10
    assert set(team.rows()) == set(range(50))
    assert team.run("b.fits", slice(5, 15), sync, Source_Name=ids, mine=1).removed == 5
    assert team.work() == team.without([*range(5), *range(50, 60)])


def test_neighbours_that_a_catalogue_tells_apart_stay_apart(team, sky, monkeypatch):
    monkeypatch.setattr(sources, "BLOCK_ROWS", 1)
    rows = sky.rows[[0, 0]]
    rows["Source_Name"], rows["DEC"][0] = ["twin", "0"], rows["DEC"][0] - 1 / 3600
    rows.write(team.folder / "c.fits", overwrite=True)
    assert ingest(team.db, team.mosaic, catalogue=team.folder / "c.fits").ingested == 1
    with cosfiredb.open(team.db) as db:
        assert db.labels(ids=["0", "twin"])["id"].tolist() == ["0"]


def test_a_dry_run_writes_nothing(team, cli, sky):
    before = (team.db / "data.mdb").read_bytes()
    flux = sky.rows["Total_flux"].quantity * np.where(np.arange(60) < 20, 2, 1)
    catalogue = sky.catalogue(
        team.folder / "c.fits", slice(4, None), Source_Name=np.arange(60), Total_flux=flux
    )
    result = cli("ingest", team.db, team.mosaic, "--catalogue", catalogue, "--sync", "--dry-run")
    assert "0 to add, 16 to update, 40 to keep, 4 to remove" in result.stdout
    assert (team.db / "data.mdb").read_bytes() == before


def test_codes_need_the_fingerprint_of_the_databases_model(team):
    with cosfiredb.open(team.db, "w") as db:
        codes, vectors = db.codes(["1"])
        for call, name in ((db.add, "new"), (db.update, "2")):
            with pytest.raises(cosfiredb.ModelError, match="fingerprint="):
                call({"id": [name]}, codes=codes, vectors=vectors)
            assert call({"id": [name]}, codes=codes, vectors=vectors, fingerprint=db.fingerprint)


def test_a_value_set_to_null_is_the_catalogues_again(team):
    with cosfiredb.open(team.db, "w") as db:
        db.update({"id": ["3"], "redshift": [None]})
    for redshift in (8.0, 9.0):
        team.run(Source_Name=np.arange(60), redshift=redshift)
        assert team.work()[3] == (4, redshift)


def test_two_removed_sources_that_had_one_id_get_their_own_labels_back(team, other_sky):
    far = other_sky.catalogue(team.folder / "far.fits", Source_Name=np.arange(40))
    with cosfiredb.open(team.db, "w") as db:
        db.remove(["3"])
    ingest(team.db, other_sky.mosaic(team.folder / "far-map.fits"), catalogue=far)
    with cosfiredb.open(team.db, "w") as db:
        db.label({"3": 1})
        db.remove(where="dec < 0")
    team.run(Source_Name=np.arange(60), options={"restore": True})
    assert team.work() == team.expected


def test_a_read_stores_no_scores(team, cli):
    with cosfiredb.open(team.db, "w") as db:
        codes, vectors = (np.repeat(part, 200, 0) for part in db.codes(["1"]))
        db.add(
            {"id": np.arange(100, 300)}, codes=codes, vectors=vectors, fingerprint=db.fingerprint
        )
        assert db.scores_are_due()
    before = (team.db / "data.mdb").read_bytes()
    assert cli("anomalies", team.db).exit_code == 0
    assert (team.db / "data.mdb").read_bytes() == before


def test_labels_made_at_two_positions_wait_and_come_back_together(tmp_path, sky, other_sky):
    db, mosaic = tmp_path / "db", sky.mosaic(tmp_path / "mosaic.fits")
    catalogue = sky.catalogue(tmp_path / "a.fits", slice(1), Source_Name="7")
    ingest(db, mosaic, catalogue=catalogue)
    with cosfiredb.open(db, "w") as writer:
        writer.label({"7": 5}, project="first")
        writer.update({"id": ["7"], "dec": [sky.rows["DEC"][0] + 0.0002]})
        writer.label({"7": 1}, project="second")
        writer.remove("7")
    other = other_sky.catalogue(tmp_path / "b.fits", slice(1), Source_Name="7")
    ingest(db, other_sky.mosaic(tmp_path / "other.fits"), catalogue=other)
    ingest(db, mosaic, catalogue=catalogue, restore=True)
    with cosfiredb.open(db) as opened:
        first, second = (opened.labels(project)[0] for project in ("first", "second"))
    assert first["present"] and second["present"]
    assert first["id"] == second["id"] != "7"
