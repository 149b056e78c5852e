import csv
import json
import shutil

import pytest

import cosfiredb
from cosfiredb.encoders.model import load_model
from cosfiredb_indexer.simulation import write_field

QUICK = ["--preset", "paper", "--bits", 16, "--set", "steps=60"]


@pytest.mark.parametrize("labels_kept", [10, 2, 0], ids=["labels", "a few labels", "no labels"])
def test_the_default_recipe_finds_like_sources(labelled, cli, tmp_path, labels_kept):
    rows = list(csv.DictReader(labelled.read_text().splitlines()))
    lines = ["id,label,split,path"]
    for row in rows:
        kept = row["split"] != "train" or int(row["id"].rpartition("-")[2]) < labels_kept
        label, path = row["label"] if kept else "", labelled.parent / row["path"]
        lines.append(f"{row['id']},{label},{row['split']},{path}")
    catalogue, path, db = (tmp_path / name for name in ("own.csv", "own.model", "own.db"))
    catalogue.write_text("\n".join(lines))

    trained = cli("train", "--catalogue", catalogue, "--effort", 0.02, "-o", path)
    assert trained.exit_code == 0, trained.output
    model = load_model(path)
    assert model.about["sources"] == 20
    assert model.classes == (("Compact", "FRII") if labels_kept else ())
    assert (model.layout.bits, model.layout.class_bits) == (256, 0)
    assert ("Accuracy on the validation split" in trained.stderr) == bool(labels_kept)

    cli("ingest", db, "--catalogue", labelled, "--model", path, "--workers", 1)
    unseen = {row["id"]: row["label"] for row in rows if row["split"] == "test"}
    with cosfiredb.open(db) as database:
        hits = database.search(id=list(unseen), k=3, where="split = 'train'")
    assert len(hits) == 30
    assert sum(hit["label"] == unseen[hit["query"]] for hit in hits) >= 27


def test_the_paper_preset_trains_on_the_training_split_alone(paper_model):
    model = load_model(paper_model)
    assert (model.layout.bits, model.layout.class_bits) == (16, 16)
    assert model.classes == ("Compact", "FRII")
    assert model.about["sources"] == model.about["filters"] == 20
    assert model.about["validation_map_at_100"] > 90


def test_the_seed_decides_the_model_and_test_sources_do_not(labelled, paper_model, cli, tmp_path):
    shutil.copytree(labelled.with_name("images"), tmp_path / "images")
    lines = [line for line in labelled.read_text().splitlines() if ",test," not in line]
    catalogue = tmp_path / "no-test.csv"
    catalogue.write_text("\n".join(lines))
    for seed in (0, 1):
        cli("train", "--catalogue", catalogue, *QUICK, "--seed", seed, "-o", tmp_path / f"{seed}")
    assert (tmp_path / "0").read_bytes() == paper_model.read_bytes()
    assert load_model(tmp_path / "1").fingerprint != load_model(paper_model).fingerprint


def test_a_folder_for_each_split_and_class(labelled, cli, tmp_path):
    result = cli("train", labelled.with_name("images"), *QUICK, "-o", tmp_path / "m")
    assert "10 Compact, 10 FRII" in result.stderr
    assert "6 validation and 10 test" in result.stderr
    assert load_model(tmp_path / "m").classes == ("Compact", "FRII")


def test_mosaics_with_a_catalogue(cli, tmp_path):
    mosaic, catalogue = write_field(tmp_path, 16, mix={"Compact": 1, "FRII": 1})
    result = cli("train", mosaic, "--catalogue", catalogue, *QUICK, "-o", tmp_path / "m")
    assert "Training on 16 sources" in result.stderr
    assert load_model(tmp_path / "m").classes == ("Compact", "FRII")


def test_surf_freak_without_labels(labelled, cli, tmp_path):
    options = ["--encoder", "surf-freak", "--words", 8, "--no-labels", "--max-sources", 12]
    result = cli("train", "--catalogue", labelled, *options, "-o", tmp_path / "m")
    assert "12 sources, a sample of 20" in result.stderr
    model = load_model(tmp_path / "m")
    assert (model.encoder.kind, model.classes) == ("surf-freak", ())


def test_a_search_keeps_its_best_and_resumes(labelled, cli, tmp_path):
    journal = tmp_path / "search.jsonl"
    fixed = ["batch_size=32", "l1=0", "l2=0", "margin=24", "alpha=0", "learning_rate=0.1,0.01"]
    options = [*QUICK, "--grid-search", journal, "--repeats", 1, *(f"--set={s}" for s in fixed)]
    first = cli("train", "--catalogue", labelled, *options, "-o", tmp_path / "m")
    trials = [json.loads(line) for line in journal.read_text().splitlines()]
    best = max(trials, key=lambda trial: trial["score"])
    assert len(trials) == 2
    assert load_model(tmp_path / "m").about["network"]["learning_rate"] == best["learning_rate"]
    again = cli("train", "--catalogue", labelled, *options, "-o", tmp_path / "m")
    assert "Mann-Whitney" in first.stdout
    assert again.stdout == first.stdout
    assert len(journal.read_text().splitlines()) == 2


@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        (["--bits", 16], 2, "need --preset paper"),
        (["--preset", "paper", "--effort", 1], 2, "default COSFIRE recipe"),
        (["--words", 8], 2, "need --encoder surf-freak"),
        (["--preset", "paper", "--encoder", "surf-freak"], 2, "--encoder cosfire"),
        (["--preset", "paper", "--bits", 20], 2, "multiple of 8"),
        (["--preset", "paper", "--set", "rate=1"], 2, "--set knows"),
        (["--preset", "paper", "--set", "margin=nan"], 2, "not a number"),
        (["--preset", "paper", "--set", "margin=1,2"], 2, "need --grid-search"),
        (["--preset", "paper", "--no-labels"], 1, "needs labels of two classes"),
        (["-o", "no/such/folder/m"], 1, "Cannot write"),
    ],
)
def test_wrong_options(labelled, cli, tmp_path, options, status, message):
    result = cli("train", "--catalogue", labelled, "-o", tmp_path / "m", *options)
    assert result.exit_code == status
    assert message in result.stderr
    assert not list(tmp_path.iterdir())


def test_the_catalogue_is_never_overwritten(labelled, cli):
    before = labelled.read_bytes()
    assert cli("train", "--catalogue", labelled, "-o", labelled).exit_code == 2
    assert labelled.read_bytes() == before
