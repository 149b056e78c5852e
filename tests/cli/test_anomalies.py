import json
import shutil
import subprocess
import sys
import time

import numpy as np
import pytest
from astropy.io import fits

import cosfiredb
from cosfiredb_indexer.ingest import ingest
from cosfiredb_indexer.simulation import beam_noise, draw_source, write_field


@pytest.fixture(scope="module")
def ingested(tmp_path_factory):
    folder = tmp_path_factory.mktemp("anomalies")
    mix = {"Compact": 100, "FRII": 18, "Ring": 2}
    field = write_field(folder, 120, mix=mix, faintest_snr=20, density_per_deg2=300)
    ingest(folder / "f.db", [field[0]], catalogue=field[1], workers=1)
    return folder / "f.db"


@pytest.fixture
def path(ingested, tmp_path):
    return shutil.copytree(ingested, tmp_path / "f.db")


@pytest.fixture
def rows(cli, path):
    def run(verb, *words):
        result = cli(verb, path, *words, "--format", "json")
        assert result.exit_code == 0, result.stderr
        answer = json.loads(result.stdout)
        return answer.get("hits", answer.get("rows"))

    return run


def test_rings_rank_high_and_scores_can_be_filtered_on(rows, cli, path, tmp_path):
    top = rows("anomalies", "--top", 10)
    assert list(top[0])[:6] == ["rank", "id", "ra", "dec", "score", "percentile"]
    assert [row["label"] for row in top].count("Ring") == 2
    between = (top[0]["score"] + top[1]["score"]) / 2
    assert [row["id"] for row in rows("export", "--where", f"anomaly_score > {between}")] == [
        top[0]["id"]
    ]
    assert {row["label"] for row in rows("anomalies", "--where", "label = 'FRII'")} == {"FRII"}
    assert cli("anomalies", path, "--top", 3, "-o", tmp_path / "odd.html").exit_code == 0
    page = (tmp_path / "odd.html").read_text()
    assert page.count("<img") == 18 and page.count(top[0]["id"]) == 2


def test_a_ranking_stores_its_scores_only_when_asked(cli, tmp_path):
    codes = np.random.default_rng(0).integers(0, 256, (30, 8), np.uint8)
    with cosfiredb.create(tmp_path / "own.db", bits=64) as db:
        db.add({"id": range(30)}, codes=codes)
    before = (db.path / "data.mdb").read_bytes()
    ranked = cli("anomalies", db.path, "--columns", "id")
    for words in (("anomalies", "--id", "3"), ("label", "--next"), ("info",), ("check",)):
        assert cli(words[0], db.path, *words[1:]).exit_code == 0
    assert (db.path / "data.mdb").read_bytes() == before
    assert cli("anomalies", db.path, "--columns", "id", "--store").stdout == ranked.stdout != ""
    with cosfiredb.open(db.path) as db:
        assert db.count(where="anomaly_score > 0") == 30


def test_lookups(rows, cli, path, tmp_path):
    first = rows("anomalies")[0]
    own, *near = rows("anomalies", "--id", first["id"], "-k", 3)
    assert own["rank"] == 0 and all(own[one] == first[one] for one in ("id", "score", "percentile"))
    assert [one["id"] for one in near] == [
        one["id"] for one in rows("search", "--id", first["id"], "-k", 3)
    ]
    rng, folder = np.random.default_rng(0), tmp_path / "cutouts"
    folder.mkdir()
    fits.writeto(folder / "x.fits", draw_source("X", rng))
    fits.writeto(folder / "noise.fits", beam_noise((150, 150), 3.0, rng))
    found = {row["id"]: row for row in rows("anomalies", "--image", folder) if not row["rank"]}
    assert found["x"]["percentile"] > 85 and found["noise"]["percentile"] < 52
    assert "does not reach 5σ" in cli("anomalies", path, "--image", folder / "noise.fits").stderr

    (folder / "broken.fits").write_text("not an image")
    result = cli("anomalies", path, "--image", folder, "-o", tmp_path / "lookup.html")
    assert result.exit_code == 1 and "broken.fits" in result.stderr
    assert (tmp_path / "lookup.html").read_text().count("<img") == 22


def test_a_lookup_of_several_says_which_scores_are_lowered(rows, cli, path, tmp_path):
    fits.writeto(tmp_path / "noise.fits", beam_noise((99, 99), 3, np.random.default_rng(0)))
    words = ["--id", rows("anomalies")[0]["id"], "--image", tmp_path / "noise.fits", "-k", 1]
    assert [row["flag"] for row in rows("anomalies", *words) if not row["rank"]] == [None, "noise"]
    assert "flag" in cli("anomalies", path, *words).stdout


def test_a_source_at_a_blank_edge_is_no_anomaly(path):
    image = draw_source("FRI", np.random.default_rng(1))
    image[:, : image.shape[1] // 2 - 8] = np.nan
    with cosfiredb.open(path) as db:
        found = db.anomaly(image=image)
    assert found.flag == "edge" and found.percentile < 52


@pytest.mark.parametrize(
    "words",
    [
        ["anomalies", "--exact"],
        ["anomalies", "--id", "a", "--top", 3],
        ["anomalies", "--id", "a", "--where", "ra > 1"],
        ["anomalies", "--plane", 1],
        ["label", "a"],
        ["label", "--where", "ra > 1"],
    ],
)
def test_wrong_usage(cli, ingested, words):
    assert cli(words[0], ingested, *words[1:]).exit_code == 2


def test_a_round_of_labelling(rows, cli, path, tmp_path):
    a, b, c = (row["id"] for row in rows("label", "--next", 3))
    proposed = rows("label", f"{a}=5", b, 1, f"{c}=2", "--project", "mine", "--next")
    assert len(proposed) == 10 and not {a, b, c} & {row["id"] for row in proposed}
    assert rows("anomalies", "--project", "mine")[0]["given"] == 5
    assert "Removed 1 label" in cli("label", path, "--project", "mine", "--remove", c).stderr
    assert rows("label", "--projects") == [{"project": "mine", "labels": 2}]
    assert "Choose from: 'mine'" in cli("label", path).stderr
    assert cli("label", path, f"{a}=4", f"{b}=9", "--project", "mine").exit_code == 1
    assert {row["id"]: row["score"] for row in rows("label", "--project", "mine")} == {a: 5, b: 1}
    assert cli("label", path, "--project", "mine", "-o", tmp_path / "mine.png").exit_code == 0


@pytest.mark.parametrize("suffix", ["csv", "ecsv", "fits", "vot", "parquet"])
def test_exported_labels_import_even_for_sources_that_have_left(rows, cli, path, tmp_path, suffix):
    a, b = (row["id"] for row in rows("anomalies", "--top", 2))
    cli("label", path, f"{a}=5", f"{b}=1")
    with cosfiredb.open(path, "w") as db:
        db.remove(b)
    assert cli("label", path, "-o", tmp_path / f"labels.{suffix}").exit_code == 0
    copied = rows("label", "--project", "copy", "--import", tmp_path / f"labels.{suffix}")
    assert {row["id"]: row["score"] for row in copied} == {a: 5, b: 1}


def test_importing_a_persons_table(rows, cli, path, tmp_path):
    a, b, c = rows("anomalies", "--top", 3)
    table = tmp_path / "scores.csv"
    lines = ["Name;RA;DEC;Rating", f"{a['id']};{a['ra']};{a['dec']};5"]
    lines += [f"mine;{b['ra']};{b['dec']};3", f"{c['id']};{c['ra']};{c['dec']};", "far;1.5;1.5;2"]
    table.write_text("\n".join(lines) + "\n")
    assert (
        "no source for 1 row, the first being row 4" in cli("label", path, "--import", table).stderr
    )
    assert {row["id"]: row["score"] for row in rows("label")} == {a["id"]: 5, b["id"]: 3}
    for text, message in [
        (f"id,score\n{a['id']},7\n", "row 1 of"),
        (f"id,score\n{a['id']},1\n{a['id']},2\n", "rows 1 and 2"),
        (f"id,mark\n{a['id']},1\n", "--score-column"),
        ("id,score\nnobody,1\n", "no row names a source"),
        (f"id,score,rating\n{a['id']},1,2\n", "in 'score' and 'rating'"),
        (f"id,score,label\n{a['id']},7,2\n", "column 'score'"),
    ]:
        table.write_text(text)
        result = cli("label", path, "--import", table)
        assert result.exit_code == 1 and message in result.stderr
    assert len(rows("label")) == 2


@pytest.mark.parametrize(
    "text",
    [
        "id,score,Rating\n{a},13.6,5\n{b},2,1\n{c},1.5,\n",
        ",score,human_label\n{a},1,5\n{b},4,0\n{c},2,-1\n",
        "score,filename\n5,cutouts/{a}.fits.gz\n1,{b}.png\n",
    ],
    ids=["a ranking with a column added", "from Astronomaly", "by file"],
)
def test_the_persons_scores_are_found(rows, path, tmp_path, text):
    with cosfiredb.open(path) as db:
        a, b, c = db.select(limit=3)["id"]
    (tmp_path / "scores.csv").write_text(text.format(a=a, b=b, c=c))
    labels = rows("label", "--import", tmp_path / "scores.csv")
    assert {row["id"]: row["score"] for row in labels} == {a: 5, b: 1}


def test_every_table_is_imported_and_changes_are_counted(cli, path, tmp_path):
    with cosfiredb.open(path) as db:
        a, b = db.select(limit=2)["id"]
    assert "The new project 'default' now has 1" in cli("label", path, f"{a}=1").stderr
    for name in (a, b):
        (tmp_path / f"{name}.csv").write_text(f"id,score\n{name},4\n")
    result = cli(
        "label", path, "--import", tmp_path / f"{a}.csv", "--import", tmp_path / f"{b}.csv"
    )
    assert "Stored 2 labels. That changed 1 earlier score. 'default' now has 2" in result.stderr
    assert (
        cli("label", path, "--import", tmp_path / f"{a}.csv", "-o", tmp_path / f"{a}.csv").exit_code
        == 2
    )


def test_labelling_and_ranking_while_the_daemon_runs(rows, cli, path, tmp_path):
    inbox = tmp_path / "inbox"
    inbox.mkdir()
    fits.writeto(inbox / "late.fits", draw_source("X", np.random.default_rng(0)))
    words = [sys.executable, "-m", "cosfiredb_indexer", "watch", path, inbox, "--cutouts"]
    with subprocess.Popen(
        [*words, "--workers", "1", "--settle", "0", "--poll", "0.1"], stderr=subprocess.DEVNULL
    ) as daemon:
        try:
            deadline = time.monotonic() + 90
            with cosfiredb.open(path) as db:
                while not db.count(where="id = 'late' and anomaly_score > 0"):
                    assert time.monotonic() < deadline and daemon.poll() is None
                    time.sleep(0.05)
            assert cli("label", path, "late=5").exit_code == 0
            assert "late" in [row["id"] for row in rows("anomalies", "--project", "default")]
        finally:
            daemon.terminate()
