import numpy as np
import pytest
from PIL import Image

from cosfiredb.errors import InputError
from cosfiredb_indexer.datasets.examples import sample_examples
from cosfiredb_indexer.datasets.inputs import LabelledInputs
from cosfiredb_indexer.datasets.labels import LabelledSource


def pictures(root, *names):
    for number, name in enumerate(names):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(np.eye(8, dtype=np.uint8) * (number + 1)).save(root / name)


def read(**inputs):
    return {
        source.id: (source.label, source.split) for source, _ in LabelledInputs(**inputs).read()
    }


def test_folders_name_classes_and_splits(tmp_path):
    names = ["FRI/1", "FRII/1", "FRII/field/1", "unlabelled/1", "1", "Test/FRI/1", "FRI/val/1"]
    pictures(tmp_path, *(f"{name}.png" for name in names))
    assert read(images=[tmp_path]) == {
        "FRI/1": ("FRI", "train"),
        "FRII/1": ("FRII", "train"),
        "FRII/field/1": ("FRII", "train"),
        "unlabelled/1": (None, "train"),
        "1": (None, "train"),
        "Test/FRI/1": ("FRI", "test"),
        "FRI/val/1": ("FRI", "validation"),
    }


def test_split_folders_given_one_by_one(tmp_path):
    pictures(tmp_path, "train/a/1.png", "test/a/1.png")
    found = read(images=[tmp_path / "train", tmp_path / "test"])
    assert found == {"train/a/1": ("a", "train"), "test/a/1": ("a", "test")}


def test_labels_and_splits_as_people_type_them(tmp_path):
    pictures(tmp_path, *(f"{name}.png" for name in "abcd"))
    text = (
        "ID;Path;Label;SPLIT\na;a.png;FRI;Training\nb;b.png; fri ;VAL\nc;c.png;?;test \nd;d.png;;"
    )
    (tmp_path / "c.csv").write_text(text)
    assert read(catalogue=tmp_path / "c.csv") == {
        "a": ("FRI", "train"),
        "b": ("FRI", "validation"),
        "c": (None, "test"),
        "d": (None, "train"),
    }


@pytest.mark.parametrize(
    ("row", "message"), [("b,a.png,holdout", "holds 'holdout'"), ("b,gone.png,train", "gone")]
)
def test_an_unknown_split_or_a_missing_file_stops_the_reading(tmp_path, row, message):
    pictures(tmp_path, "a.png")
    (tmp_path / "c.csv").write_text(f"id,path,split\na,a.png,train\n{row}\n")
    with pytest.raises(InputError, match=message):
        read(catalogue=tmp_path / "c.csv")


def test_a_sample_keeps_the_few_labels_and_no_held_out_source():
    splits = ["train", "train", "validation", "test"]
    sources = [
        (LabelledSource(str(n), "a" if n > 390 else None, splits[n % 4]), n) for n in range(400)
    ]
    chosen = sample_examples(sources, max_sources=20)
    assert chosen.counts == {"train": 200, "validation": 100, "test": 100}
    assert [n % 4 < 2 for n in chosen.examples.cutouts] == [True] * 20
    assert [n % 4 for n in chosen.validation.cutouts] == [2] * 20
    assert chosen.examples.ids == [str(n) for n in chosen.examples.cutouts]
    assert chosen.examples.labels.count("a") == 4
    assert sample_examples(sources, max_sources=20) == chosen
    assert sample_examples(sources, max_sources=20, seed=1).examples != chosen.examples
