import numpy as np
import pytest

from cosfiredb.storage.segments.euclidean import knn


@pytest.mark.parametrize(("queries", "k"), [(0, 3), (3, 0), (1, 5), (700, 1), (700, 48), (40, 999)])
def test_neighbours_match_brute_force(queries, k):
    rng = np.random.default_rng(k)
    asked, stored = (rng.integers(-128, 128, (n, 64), np.int8)[:, 3:] for n in (queries, 300))
    squares = np.square(asked[:, None].astype(int) - stored).sum(axis=2)
    distances, rows = knn(asked, stored, k)
    np.testing.assert_array_equal(distances, np.sqrt(np.float32(np.sort(squares)[:, :k])))
    np.testing.assert_array_equal(np.take_along_axis(squares, rows, 1), np.sort(squares)[:, :k])
