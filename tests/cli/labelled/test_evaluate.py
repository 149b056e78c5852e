import csv
import shutil

import pytest
from PIL import Image


def read(path):
    with path.open() as file:
        return list(csv.DictReader(line for line in file if not line.startswith("#")))


def figures(path):
    """The figures that belong to a whole model, by model and measure."""
    whole = [row for row in read(path) if not (row["class"] or row["k"])]
    return {(row["model"], row["measure"]): float(row["value"] or "nan") for row in whole}


def test_two_models_as_tables_and_plots(labelled, paper_model, cli, tmp_path):
    outputs = ["-o", tmp_path / "f.csv", "-o", tmp_path / "p.PNG", "--leaks", tmp_path / "l.csv"]
    models = ["--model", paper_model, "--model", "default"]
    result = cli("evaluate", "--catalogue", labelled, *models, "-k", 5, *outputs)
    assert "10 test queries against 20 training sources" in result.stdout
    assert "Wilcoxon" in result.stdout
    found = figures(tmp_path / "f.csv")
    for model in ("paper", "default"):
        assert found[model, "mAP@5 over hits"] >= found[model, "mAP@5"] > 80
        # The top 20 is every reference, and half of them are of the query's class.
        assert (found[model, "Precision@20"], found[model, "Recall@20"]) == (50, 100)
    assert found["paper", "Distinct codes"] < found["default", "Distinct codes"]
    assert 0 <= found["paper", "Wilcoxon P of mAP@5"] <= 1
    assert [(row["id"], row["twin_id"]) for row in read(tmp_path / "l.csv")] == [
        ("test-Compact-0", "train-Compact-0"),
        ("test-FRII-0", "train-FRII-0"),
    ]
    with Image.open(tmp_path / "p.PNG") as picture:
        assert len(picture.convert("RGB").getcolors(1 << 24)) > 100


def test_a_database_scores_as_its_inputs_do(labelled, cli, tmp_path):
    cli("ingest", tmp_path / "default.db", "--catalogue", labelled, "--workers", 1)
    cli("evaluate", tmp_path / "default.db", "--split", "valid", "-o", tmp_path / "stored.csv")
    result = cli("evaluate", "--catalogue", labelled, "--split", "valid", "-o", tmp_path / "in.csv")
    assert "6 validation queries" in result.stdout
    assert read(tmp_path / "stored.csv") == read(tmp_path / "in.csv")
    refused = cli("evaluate", tmp_path / "default.db", "--label-column", "kind")
    assert refused.exit_code == 1
    assert "no column 'kind'" in refused.stderr


def test_class_names_stay_text(labelled, cli, tmp_path):
    names = ["[red]$\\frac$", "\x1b[2Jwiped"]
    for name, kind in zip(names, ["Compact", "FRII"], strict=True):
        shutil.copytree(labelled.with_name("images") / "test" / kind, tmp_path / "classes" / name)
    result = cli("evaluate", tmp_path / "classes", "-o", tmp_path / "p.svg", color=True)
    assert result.exit_code == 0
    assert "10 queries, each against the other 9" in result.stdout
    assert names[0] in result.stdout
    assert "\x1b[2J" not in result.output


@pytest.mark.parametrize(
    ("folder", "options", "message"),
    [
        ("test/FRII", [], "needs labels of 2 to 500 classes, and found 0"),
        ("test", ["--split", "test"], "No labelled source is in the test split"),
        ("test", ["--model", "missing.model"], "Cannot read the model"),
        ("test", ["-o", "figures.docx"], "figures.docx"),
        ("nowhere", [], "nowhere"),
    ],
)
def test_bad_input(labelled, cli, folder, options, message):
    result = cli("evaluate", labelled.with_name("images") / folder, *options)
    assert result.exit_code == 1
    assert message in result.stderr.splitlines()[-1]
    assert not result.stderr.startswith("\n")
