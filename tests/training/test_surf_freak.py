import numpy as np
import pytest
from sklearn.svm import SVC

from cosfiredb.codes import hamming
from cosfiredb.encoders.hashing import apply_layers
from cosfiredb.encoders.model import Model
from cosfiredb.encoders.surf_freak.dictionary import Dictionary, FeatureSpace
from cosfiredb.encoders.surf_freak.encoder import SurfFreakEncoder
from cosfiredb.errors import InputError, LimitError
from cosfiredb.images.cutout import Cutout
from cosfiredb_indexer.datasets.examples import Examples
from cosfiredb_indexer.training.surf_freak import recipe
from cosfiredb_indexer.training.surf_freak import svm as svm_module
from cosfiredb_indexer.training.surf_freak.options import SurfFreakOptions
from cosfiredb_indexer.training.surf_freak.recipe import fit_model, train_surf_freak
from cosfiredb_indexer.training.surf_freak.svm import fit_svm
from cosfiredb_indexer.training.surf_freak.words import fit_encoder

WORDS = 90
ENCODER = SurfFreakEncoder(
    (Dictionary(FeatureSpace("surf", np.empty((0, 0), np.int16)), np.zeros((WORDS, 64), np.int16)),)
)
QUICK = SurfFreakOptions(variant="freak", words=12)


def histograms(classes, each, *, seed=0, points=300):
    """Draw descriptors from one distribution of words for each class."""
    sources = np.random.default_rng(0).dirichlet(np.ones(WORDS), classes)
    targets = np.tile(np.arange(classes), each)
    counts = np.random.default_rng(seed).multinomial(points, sources[targets])
    return np.sqrt(counts / points).astype(np.float32), targets


def noise_pictures(count, labels=None):
    pixels = np.random.default_rng(0).random((count, 40, 60), np.float32)
    cutouts = [Cutout(one, is_picture=True) for one in pixels]
    return Examples(list(map(str, range(count))), cutouts, labels or [None] * count)


def test_the_weights_score_as_an_svm_with_the_hellinger_kernel_does():
    (fitted, targets), (new, _) = histograms(3, 15, points=12), histograms(3, 5, seed=1, points=12)
    svm = fit_svm(fitted, targets)

    def hellinger(first, second):
        return np.sqrt(first[:, None] * second).sum(axis=2)

    for target, scores in enumerate(apply_layers([svm.weights], new).T):
        theirs = SVC(C=svm.penalty, kernel=hellinger).fit(fitted**2, targets == target)
        assert scores == pytest.approx(theirs.decision_function(new**2), abs=0.01)


def test_a_large_set_gets_the_same_machine_without_a_kernel(monkeypatch):
    (fitted, targets), (new, _) = histograms(3, 40), histograms(3, 20, seed=1)
    by_kernel = apply_layers([fit_svm(fitted, targets).weights], new)
    monkeypatch.setattr(svm_module, "_MAX_KERNEL_ROWS", 10)
    direct = apply_layers([fit_svm(fitted, targets).weights], new)
    assert direct == pytest.approx(by_kernel, abs=0.2)


def test_accuracy_is_measured_on_pictures_that_the_machine_did_not_see():
    descriptors, _ = histograms(1, 80)
    assert fit_svm(descriptors, np.arange(80) % 2).accuracy < 0.7


@pytest.mark.parametrize(("classes", "each"), [(2, 10), (3, 1), (10, 2), (30, 3)])
def test_codes_put_a_picture_among_its_class(classes, each):
    fitted, targets = histograms(classes, each)
    model = fit_model(ENCODER, fitted, [f"c{target:02}" for target in targets])
    layout = model.layout
    assert (layout.bits, layout.class_bits, layout.vector_bytes) == (256, 96, 64)
    new, truth = histograms(classes, 2, seed=1)
    stored, asked = model.hasher.hash(fitted), model.hasher.hash(new)
    assert np.array_equal(asked.class_scores.argmax(axis=1), truth)
    assert np.array_equal(targets[hamming(asked.codes, stored.codes).argmin(axis=1)], truth)
    gaps = np.linalg.norm(asked.vectors[:, None].astype(float) - stored.vectors, axis=2)
    assert np.array_equal(targets[gaps.argmin(axis=1)], truth)
    assert len(np.unique(asked.codes, axis=0)) == len(new)


@pytest.mark.parametrize("label", [None, "the only class"])
def test_without_two_classes_the_code_is_all_shape(label):
    fitted, targets = histograms(4, 5)
    model = Model.from_bytes(fit_model(ENCODER, fitted, [label] * 20).to_bytes())
    assert (model.classes, model.layout.class_bits, model.layout.class_dims) == ((), 0, 0)
    new, truth = histograms(4, 2, seed=1)
    stored, asked = model.hasher.hash(fitted), model.hasher.hash(new)
    assert asked.codes.shape == (8, 32) and not asked.columns
    assert np.array_equal(targets[hamming(asked.codes, stored.codes).argmin(axis=1)], truth)


def test_the_shape_part_does_not_depend_on_the_labels():
    fitted, _ = histograms(4, 5)
    one, other = (
        fit_model(ENCODER, fitted, labels).hasher
        for labels in (["a", "b"] * 10, ["a", "b", "b", None] * 5)
    )
    first, second, dims = one.hash(fitted), other.hash(fitted), one.layout.class_dims
    assert np.array_equal(first.codes[:, 12:], second.codes[:, 12:])
    assert np.array_equal(first.vectors[:, dims:], second.vectors[:, dims:])
    assert not np.array_equal(first.codes[:, :12], second.codes[:, :12])


def test_a_code_does_not_depend_on_its_batch():
    fitted, targets = histograms(5, 40, points=15)
    hasher = fit_model(ENCODER, fitted[:50], list(map(str, targets[:50]))).hasher
    together, alone = hasher.hash(fitted), [hasher.hash(row[None]) for row in fitted]
    assert np.array_equal(together.codes, np.vstack([one.codes for one in alone]))
    assert np.array_equal(together.vectors, np.vstack([one.vectors for one in alone]))


def test_words_are_the_centres_of_the_clusters_and_never_outnumber_the_features():
    rng = np.random.default_rng(0)
    centres = rng.integers(-60, 60, (5, 64))
    rows = (np.repeat(centres, 200, axis=0) + rng.integers(-1, 2, (1000, 64))).astype(np.int8)

    def words(rows, count):
        options = SurfFreakOptions(variant="surf", words=count)
        return fit_encoder([{"surf": rows.view(np.uint8)}], options).dictionaries[0].words

    assert sorted(words(rows, 5).tolist()) == sorted(centres.tolist())
    assert len(words(np.tile(rows[:3], (9, 1)), 800)) == 3
    with pytest.raises(InputError, match="no keypoints in any training image"):
        words(rows[:0], 5)


def test_the_seed_decides_the_model(monkeypatch):
    monkeypatch.setattr(recipe, "DICTIONARY_PICTURES", 2)
    examples = noise_pictures(4, ["a", "b", "a", None])
    first, again, other = (
        train_surf_freak(examples, seed=seed, options=QUICK) for seed in (1, 1, 2)
    )
    assert first.fingerprint == again.fingerprint != other.fingerprint
    assert first.about["sources"] == 4


def test_validation_pictures_measure_an_svm_that_has_none_to_spare():
    examples = noise_pictures(2, ["a", "b"])
    assert train_surf_freak(examples, options=QUICK).about["held_out_accuracy"] is None
    validation = noise_pictures(3, ["a", "b", "unknown to the model"])
    model = train_surf_freak(examples, validation=validation, options=QUICK)
    assert model.about["held_out_accuracy"] == 1


def test_flat_pictures_are_left_out_until_too_few_remain():
    examples = noise_pictures(3, ["a", "b", "c"])
    examples.cutouts[2].pixels[:] = 0.5
    model = train_surf_freak(examples, options=QUICK)
    assert (model.classes, model.about["rejected"]) == (("a", "b"), 1)
    examples.cutouts[1].pixels[:] = 0.5
    with pytest.raises(InputError, match="1 of 3"):
        train_surf_freak(examples, options=QUICK)


def test_too_many_classes_are_refused_before_any_work():
    with pytest.raises(LimitError, match="1,001 classes"):
        train_surf_freak(noise_pictures(1001, list(map(str, range(1001)))))
