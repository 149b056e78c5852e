import numpy as np
import pytest
from mahotas.features import surf

from cosfiredb.encoders.surf_freak.dictionary import Dictionary, FeatureSpace
from cosfiredb.encoders.surf_freak.features import (
    FREAK,
    KINDS,
    PAIRED,
    SURF,
    UPRIGHT_FREAK,
    extract,
    take_share,
)


@pytest.fixture(scope="module")
def grey(texture):
    return (255 * texture("blobs", 0).pixels[:, :160]).astype(np.uint8)


def test_surf_is_the_descriptor_of_mahotas_and_keeps_points_near_the_border(grey):
    ours = extract(grey, [SURF])[SURF].view(np.int8) / 127
    theirs = surf.surf(grey, descriptor_only=True)
    gaps = np.abs(theirs[:, None] - ours).max(axis=2).min(axis=1)
    assert np.median(gaps) < 0.005
    assert len(ours) > len(theirs) > 20


def test_freak_covers_the_whole_grid_and_every_keypoint(grey):
    features = extract(grey, KINDS)
    assert features[FREAK].shape == features[UPRIGHT_FREAK].shape == (15 * 20, 64)
    assert np.array_equal(features[PAIRED][:, :64], features[SURF])
    assert features[PAIRED].shape[1] == 128


def test_only_the_upright_pattern_notices_a_quarter_turn(grey):
    square = grey[:113, :113]  # With this side, the grid turns onto itself.
    kinds = [FREAK, UPRIGHT_FREAK]
    before, after = extract(square, kinds), extract(np.rot90(square), kinds)
    changed = {
        kind: np.unpackbits(
            np.rot90(before[kind].reshape(14, 14, 64)) ^ after[kind].reshape(14, 14, 64)
        ).mean()
        for kind in kinds
    }
    assert changed[FREAK] < 0.1 < 0.3 < changed[UPRIGHT_FREAK]


def test_a_share_is_the_strongest_keypoints_or_spread_over_the_grid():
    rows = np.arange(32 * 48)[:, None]
    assert take_share(rows, SURF, 25).ravel().tolist() == list(range(384))
    y, x = np.divmod(take_share(rows, FREAK, 25).ravel(), 48)
    assert len(x) == 384
    assert np.bincount(y // 8 * 6 + x // 8, minlength=24).min() >= 12


@pytest.mark.parametrize("kind", KINDS)
def test_words_are_counted_as_brute_force_counts_them(kind, grey):
    rng = np.random.default_rng(0)
    axes = np.rint(256 * np.linalg.qr(rng.standard_normal((512, 64))).Q).astype(np.int16)
    space, rows = FeatureSpace(kind, axes, 0.3), extract(grey, [kind])[kind]
    points = space.points(rows).astype(np.int64)
    words = points[:30] + rng.integers(-3, 4, points[:30].shape)
    nearest = ((points[:, None] - words) ** 2).sum(axis=2).argmin(axis=1)
    counts = Dictionary(space, words.astype(np.int16)).count(rows)
    assert counts.tolist() == np.bincount(nearest, minlength=30).tolist()


def test_the_ends_of_the_weight_leave_one_descriptor(grey):
    rows = extract(grey, [PAIRED])[PAIRED]
    axes = 256 * np.eye(512, 64, dtype=np.int16)
    all_surf, all_freak = (FeatureSpace(PAIRED, axes, weight).points(rows) for weight in (1.0, 0.0))
    assert all_surf[:, :64].any() and not all_surf[:, 64:].any()
    assert all_freak[:, 64:].any() and not all_freak[:, :64].any()
