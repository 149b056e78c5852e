import numpy as np
import pytest
from PIL import Image

from cosfiredb.images.thumbnail import compress_thumbnail, compress_thumbnails, make_preview


@pytest.mark.parametrize("side", [1, 9, 56, 64, 200])
def test_a_preview_is_pillows_resize_of_the_stretched_middle(side):
    pixels = np.random.default_rng(side).uniform(-0.5, 1.5, (side + 4, side + 6)).astype("f4")
    stretched = Image.fromarray(255 * np.sqrt(pixels[2:-2, 3:-3].clip(0, 1)))
    expected = stretched.resize((64, 64), Image.Resampling.BILINEAR)
    np.testing.assert_allclose(make_preview(pixels, side_px=side), expected, atol=1)


def test_thumbnails_compressed_together_are_those_compressed_alone():
    random = np.random.default_rng(0)
    shapes = [(64, 64)] * 1030 + [(43, 64)] * 3 + [(64, 43)] * 3 + [(8, 8), (64, 64)]
    previews = [random.integers(0, random.integers(1, 257), shape, np.uint8) for shape in shapes]
    assert compress_thumbnails(previews) == [*map(compress_thumbnail, previews)]
    assert compress_thumbnails([]) == []
