"""The Python functions behind the commands."""

import subprocess
import sys

import pytest

from cosfiredb.encoders.model import load_model
from cosfiredb.errors import InputError
from cosfiredb_indexer.demo import demo
from cosfiredb_indexer.evaluation import evaluate
from cosfiredb_indexer.explanation import explain
from cosfiredb_indexer.training import train


def test_train_gives_the_model_of_the_command_and_prints_nothing(labelled, paper_model, capsys):
    model = train(catalogue=str(labelled), preset="paper", settings={"bits": 16, "steps": 60})
    assert model.fingerprint == load_model(paper_model).fingerprint
    assert capsys.readouterr() == ("", "")


def test_evaluate_takes_models_and_their_files(labelled, paper_model):
    model = load_model(paper_model)
    listed = evaluate(catalogue=labelled, model=[model, str(paper_model)], k=5)
    named = evaluate(str(labelled.with_name("images")), model={"mine": model}, split="Valid")
    assert listed.scores[model.fingerprint] == listed.scores["paper"]
    assert listed.leaks["id"].to_pylist() == ["test-Compact-0", "test-FRII-0"]
    assert named.scores["mine"]["Recall@20"] == 100
    assert set(named.figures["model"].to_pylist()) == {"mine"}


@pytest.mark.parametrize(
    ("function", "arguments", "message"),
    [
        (evaluate, {"model": 5}, "takes a Model"),
        (evaluate, {"k": 2.5}, "not a whole number"),
        (evaluate, {"split": "train"}, "test or validation"),
        (evaluate, {"output": 5}, "takes a path"),
        (evaluate, {"options": {}}, "takes a CatalogueOptions"),
        (evaluate, {"catalogue": None}, "Name images"),
        (train, {"images": 5}, "not numbers"),
        (train, {"seed": "a"}, "not a whole number"),
        (train, {"effort": 0}, "from 0.02 to 10"),
        (train, {"encoder": "cnn"}, "one of"),
        (train, {"preset": "paper", "settings": [1]}, "takes a dict"),
        (train, {"preset": "paper", "settings": {"l1": []}}, "not a number"),
        (train, {"encoder": "surf-freak", "surf_freak": {"words": 8}}, "SurfFreakOptions"),
    ],
)
def test_wrong_arguments_raise_our_errors(labelled, function, arguments, message):
    with pytest.raises(InputError, match=message):
        function(**{"catalogue": labelled} | arguments)


def test_a_number_is_no_path():
    for call in (lambda: demo(5), lambda: explain(5, "a", "b")):
        with pytest.raises(InputError, match="takes a path"):
            call()


def test_importing_them_loads_no_torch():
    imports = "import sys, cosfiredb_indexer.training, cosfiredb_indexer.evaluation"
    subprocess.run(
        [sys.executable, "-c", f"{imports}; sys.exit('torch' in sys.modules)"], check=True
    )
