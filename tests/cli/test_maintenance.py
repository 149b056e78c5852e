import pytest

import cosfiredb
from tests.storage.helpers import LAYOUT, add


@pytest.fixture
def path(tmp_path):
    with cosfiredb.create(tmp_path / "db", **LAYOUT) as db:
        add(db, 100)
    return db.path


def test_remove(cli, path):
    assert (
        "Would remove 100 of 100" in cli("remove", path, "--survey", "default", "--dry-run").stdout
    )
    assert "Removed 2 of 100" in cli("remove", path, "--id", "s1", "--id", "s2").stdout
    assert "Removed 11 of 98" in cli("remove", path, "--where", "id like 's3%'").stdout
    assert cli("remove", path).exit_code == 2
    for options in (("--id", "s4", "--id", "s1"), ("--where", "nope > 1"), ("--where", "")):
        result = cli("remove", path, *options)
        assert (result.exit_code, len(result.stderr.splitlines())) == (1, 1)
    assert "Removed 87 of 87" in cli("remove", path, "--cone", "00:00:00", "-00:30:00", "40").stdout


def test_remove_obeys_every_repeat_of_an_option(cli, path):
    cone = ("--cone", "0", "0", "40")
    assert cli("remove", path, "--cone", "90", "0", "1", *cone).exit_code == 2
    assert cli("remove", path, "--id", "s1", "--survey", "a", "--survey", "default").exit_code == 2
    assert "Removed 1 of 100" in cli("remove", path, "--id", "s1", "--survey", "default").stdout
    both = ("--where", "id = 's30'", "--where", "id like 's3%'")
    assert "Removed 1 of 99" in cli("remove", path, *both).stdout


def test_reindex_purges_an_emptied_ivf_database(cli, path):
    cli("reindex", path, "--index", "ivf")
    cli("remove", path, "--survey", "default")
    assert "0 sources; index: flat" in cli("reindex", path).stdout


def test_check_and_repair(cli, path):
    assert "100 sources" in cli("check", path).stdout
    next((path / "segments").glob("*")).write_bytes(b"")
    result = cli("check", path)
    assert result.exit_code == 1
    assert "--repair" in result.stderr.splitlines()[-1]
    assert "Rebuilt" in cli("check", path, "--repair").stdout
    assert cli("check", path).exit_code == 0


def test_snapshot_keeps_its_rankings_and_overwrites_nothing(cli, path, tmp_path):
    with cosfiredb.open(path, "w") as db:
        before = db.search(id="s1")
        assert "version 1" in cli("snapshot", path, tmp_path / "paper").stdout
        db.remove(before["id"])
        assert cli("snapshot", path, tmp_path / "paper").exit_code == 1
    with cosfiredb.open(tmp_path / "paper") as copy:
        after = copy.search(id="s1")
    assert (after.as_array().tolist(), after.meta) == (before.as_array().tolist(), before.meta)


def test_reindex(cli, path):
    assert "measured recall" in cli("reindex", path, "--index", "IVF").stdout
    assert "index: ivf" in cli("reindex", path).stdout
    assert "index: flat" in cli("reindex", path, "--index", "flat").stdout
    with cosfiredb.open(path, "w"):
        result = cli("reindex", path, "--wait", 0.05)
    assert (result.exit_code, "Another writer" in result.stderr) == (1, True)
