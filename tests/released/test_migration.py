"""A database of release 0.1.0 gives cutouts and galleries, and migrates to the shipped model."""

from pathlib import Path

import cosfiredb
from cosfiredb.results.pictures import pictures_of
from tests.released.test_survey import assert_nothing_is_lost, recorded  # noqa: F401


def test_it_migrates_whole(recorded, cli):  # noqa: F811
    old = Path("survey.db").rename("old.db")
    assert cli("migrate", old, "survey.db").exit_code == 1
    result = cli("migrate", old, "survey.db", "--images", ".")
    assert result.exit_code == 0 and "33 migrated" in result.stdout
    assert_nothing_is_lost(recorded)
    with cosfiredb.open("survey.db") as db:
        assert db.fingerprint == cosfiredb.load_model().fingerprint
        assert db.search(image="listed/b.fits")["id"][0] == "first-b"
        assert db.count(where="n_components >= 1") == 33
    for arguments in recorded["ingests"]:
        assert cli("ingest", "survey.db", *arguments).exit_code == 0
    assert_nothing_is_lost(recorded)


def test_its_cutouts_are_found_and_its_pictures_claim_no_position(recorded):  # noqa: F811
    with cosfiredb.open("survey.db") as db:
        assert len(db.cutouts(db.select(), images=".")[:]) == 33
        (picture,) = pictures_of(db, ["1"], survey="lotss")
    assert picture.position is None and picture.bar.label == "≈10 beams" and picture.links
