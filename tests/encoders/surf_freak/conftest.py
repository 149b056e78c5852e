import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

from cosfiredb.images.cutout import Cutout
from cosfiredb_indexer.datasets.examples import Examples
from cosfiredb_indexer.training.surf_freak.options import SurfFreakOptions
from cosfiredb_indexer.training.surf_freak.recipe import train_surf_freak

TEXTURES = {"blobs": (3, 3), "grain": (0.7, 0.7), "streaks": (0.8, 6), "clouds": (8, 8)}


def _texture(name, seed):
    noise = np.random.default_rng(seed).standard_normal((120, 180))
    smooth = ndimage.gaussian_filter(noise, TEXTURES[name])
    return ((smooth - smooth.min()) / np.ptp(smooth)).astype(np.float32)


@pytest.fixture(scope="session")
def texture():
    """Make a picture of smoothed noise, of one of four classes."""
    return lambda name, seed: Cutout(_texture(name, seed), is_picture=True)


@pytest.fixture(scope="session")
def examples(texture):
    labels = [name for name in TEXTURES for _ in range(4)]
    cutouts = [texture(name, seed) for seed, name in enumerate(labels)]
    return Examples([str(seed) for seed in range(len(labels))], cutouts, labels)


@pytest.fixture(scope="session")
def model(examples):
    return train_surf_freak(examples, options=SurfFreakOptions(words=24))


@pytest.fixture
def album(tmp_path, examples):
    """The examples as PNG files, with a catalogue that also names a flat picture."""
    lines = ["id,label,path", "flat,blobs,flat.png"]
    Image.new("RGB", (90, 60), "teal").save(tmp_path / "flat.png")
    for name, cutout, label in zip(examples.ids, examples.cutouts, examples.labels, strict=True):
        Image.fromarray((255 * cutout.pixels).astype(np.uint8)).save(tmp_path / f"{name}.png")
        lines.append(f"{name},{label},{name}.png")
    (tmp_path / "album.csv").write_text("\n".join(lines))
    return tmp_path / "album.csv"
