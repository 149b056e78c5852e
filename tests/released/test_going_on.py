"""The labels and the user's column in a database of release 0.1.0 outlast later work."""

import numpy as np
import pytest
from astropy.table import Table

import cosfiredb


def work(path="survey.db"):
    """The note and the labels at each place that has any."""
    with cosfiredb.open(path) as db:
        assert db.check().ok
        table = db.select(columns=["id", "survey", "ra", "my_note"])
        places = {(row["survey"], row["id"]): (row["survey"], float(row["ra"])) for row in table}
        notes = zip(places.values(), table["my_note"].tolist(), strict=True)
        found = {(*place, "my_note"): note for place, note in notes if note}
        for project in ("default", "rings"):
            for label in db.labels(project):
                if label["present"]:
                    found[*places[label["survey"], label["id"]], project] = label["score"]
        assert len(set(places.values())) == len(table)
        return found


@pytest.fixture
def before(unpack, monkeypatch):
    monkeypatch.chdir(unpack("survey"))
    return work()


@pytest.fixture
def north(before, cli):
    """Ingest the northern field again, but for the source that the release removed."""

    def run(*options, name="north-catalogue.fits", rows=slice(None), db="survey.db", **columns):
        changed = catalogue.copy()
        changed.update(columns)
        changed[rows].write(name, overwrite=True)
        arguments = ("north-mosaic.fits", "--catalogue", name, "--survey", "lotss", *options)
        assert cli("ingest", db, *arguments).exit_code == 0

    catalogue = run.catalogue = Table.read("north-catalogue.fits")[np.arange(10) != 7]
    return run


def stored(column, north):
    with cosfiredb.open("survey.db") as db:
        table = db.select(survey="lotss")
    return [table[column][table["ra"] == ra][0] for ra in north.catalogue["RA"]]


@pytest.mark.parametrize("options", [(), ("--replace",), ("--sync",)])
def test_through_shifted_ids_and_corrected_fluxes(before, north, options):
    north(more=np.zeros(9))  # The folder has moved, so this is another catalogue at first.
    ids = np.roll(north.catalogue["Source_Name"], 2)
    fluxes = north.catalogue["Total_flux"].quantity * 2
    north(*options, Source_Name=ids, Total_flux=fluxes, more=np.arange(9))
    assert stored("id", north) == ids.tolist()
    assert stored("flux_mjy", north) == pytest.approx(fluxes.to_value("mJy"))
    assert work() == before


def test_through_a_second_release_that_drops_sources_and_lists_them_again(before, north):
    names = [f"DR2-{number}" for number in range(9)]
    north("--sync", name="dr2.fits", rows=slice(2, None), Source_Name=names)
    assert work().items() < before.items()
    north(name="dr2.fits", Source_Name=names)
    assert (stored("id", north), work()) == (names, before)


def test_through_removal_and_restoring(before, north, cli):
    assert cli("remove", "survey.db", "--id", "lotss:0", "--id", "lotss:1").exit_code == 0
    left, ids = work(), np.roll(north.catalogue["Source_Name"], 1)
    north("--replace", Source_Name=ids)
    assert work() == left != before
    north("--restore", Source_Name=ids)
    assert work() == before


def test_through_a_merge_either_way(before, north, cli):
    assert cli("merge", "copy.db", "survey.db").exit_code == 0
    assert work("copy.db") == before
    north("--replace", db="copy.db", Source_Name=[f"DR2-{number}" for number in range(9)])
    for target, other in (("survey.db", "copy.db"), ("copy.db", "survey.db")):
        assert "0 added" in cli("merge", target, other).stdout
        assert work(target) == before
