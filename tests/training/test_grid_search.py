import numpy as np
import pytest

from cosfiredb.errors import InputError
from cosfiredb_indexer.training.paper.grid_search import TABLE_2, combinations, compare, search
from cosfiredb_indexer.training.paper.preset import LabelledDescriptors

CANDIDATES = combinations({"bits": [16], "steps": [3], "learning_rate": [0.1, 0.01]})


def run(journal, described_seeds, *, data="set", **options):
    def described(seed):
        described_seeds.append(seed)
        descriptors = np.random.default_rng(seed).normal(size=(2, 20, 4)).astype(np.float32)
        return tuple(LabelledDescriptors(own, np.array(list("ab" * 10))) for own in descriptors)

    return search(described, CANDIDATES, data=data, seeds=[0, 1], journal=journal, **options)


def test_table_2_has_the_published_size():
    assert len(set(combinations(TABLE_2))) == 1296


def test_an_interrupted_search_resumes_to_the_same_outcome(tmp_path):
    def interrupt(stage, done, total):
        if done == 3:
            raise KeyboardInterrupt

    journal, seeds = tmp_path / "journal", []
    with pytest.raises(KeyboardInterrupt):
        run(journal, [], report=interrupt)
    journal.write_text(journal.read_text() + journal.read_text()[:30])
    assert run(journal, seeds) == run(tmp_path / "unbroken", [])
    assert seeds == [1]
    assert journal.read_text() == (tmp_path / "unbroken").read_text()


def test_trials_on_other_data_are_not_reused(tmp_path):
    seeds = []
    for data in ("set", "set", "another set"):
        run(tmp_path / "journal", seeds, data=data)
    assert seeds == [0, 1, 0, 1]


@pytest.mark.parametrize("content", [b"id,ra\n1,2\n", b"notes", b"[1]\n", b"{}\n", b"\xff\xfe\n"])
def test_another_file_is_refused_and_left_alone(tmp_path, content):
    (tmp_path / "file").write_bytes(content)
    with pytest.raises(InputError, match="not the journal"):
        run(tmp_path / "file", [])
    assert (tmp_path / "file").read_bytes() == content


def test_each_length_of_code_has_its_own_best():
    best, close, poor, short = combinations({"bits": [72], "margin": [1, 2, 3]}) + CANDIDATES[:1]
    scores = {
        poor: (70, 71, 72, 73, 74),
        short: (60, 61, 62, 63, 64),
        close: (80, 82, 84, 86, 88),
        best: (81, 83, 85, 87, 89),
    }
    outcomes = [(one.settings, one.as_good_as_best) for one in compare(scores)]
    assert outcomes == [(best, True), (close, True), (poor, False), (short, True)]
