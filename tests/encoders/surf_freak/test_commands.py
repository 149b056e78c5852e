import csv

import pytest

import cosfiredb
from cosfiredb.encoders.model import load_model


def test_train_ingest_search_and_annotate(cli, album, tmp_path):
    model, db, hits = (tmp_path / name for name in ("album.model", "album.db", "hits.csv"))
    options = ["--encoder", "surf-freak", "--words", 20, "--feature-percent", 75, "--no-upright"]
    assert cli("train", "--catalogue", album, *options, "-o", model).exit_code == 0
    encoder = load_model(model).encoder
    assert [len(one.words) for one in encoder.dictionaries] == [20, 20]
    assert encoder.feature_percent == 75

    ingested = cli("ingest", db, "--catalogue", album, "--model", model, "--workers", 1)
    assert ingested.exit_code == 0 and "have one value" in ingested.output
    where = ["--where", "keypoints > 0"]
    assert (
        cli("search", db, "--image", tmp_path / "9.png", *where, "-k", 4, "-o", hits).exit_code == 0
    )
    rows = list(csv.DictReader(hits.read_text().splitlines()))
    assert (rows[0]["id"], rows[0]["distance"]) == ("9", "0")
    assert {row["label"] for row in rows} == {"streaks"}
    assert all(row["top_labels"].startswith("streaks, ") for row in rows)
    with cosfiredb.open(db) as database:
        assert len(database) == 16
        assert database.thumbnails(["9"])[0].startswith(b"\xff\xd8")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--words", 1], "from 2 to 4,096"),
        (["--feature-percent", 0.5], "from 1 to 100"),
        (["--surf-weight", 0.3], "needs the variant weighted-fusion"),
        (["--variant", "weighted-fusion", "--surf-weight", 30], "from 0 to 1"),
    ],
)
def test_a_wrong_option_is_a_usage_error(cli, album, tmp_path, options, message):
    result = cli(
        "train", "--catalogue", album, "--encoder", "surf-freak", *options, "-o", tmp_path / "m"
    )
    assert result.exit_code == 2 and message in result.stderr
