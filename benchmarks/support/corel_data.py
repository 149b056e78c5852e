"""Corel-1000: its classes, its splits, and its local features, which are cached."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from sklearn.model_selection import train_test_split

from benchmarks.support.common import CACHE, DATA
from cosfiredb.encoders.cosfire.encoder import shipped_preparation
from cosfiredb.encoders.surf_freak.features import KINDS, Features, extract
from cosfiredb.encoders.surf_freak.grey import to_grey
from cosfiredb.images.reading import read_cutout

CLASSES = (
    *("Africa", "Beach", "Buildings", "Buses", "Dinosaurs"),
    *("Elephants", "Flowers", "Horses", "Mountains", "Food"),
)


def pictures(per_class: int = 100) -> tuple[list[Path], NDArray[np.str_]]:
    """Return the paths and labels of the first pictures of each class."""
    folder = DATA / "corel-1000"
    if not folder.is_dir():
        raise SystemExit(f"There is no {folder}. Set COSFIREDB_DATA; see docs/data.md.")
    numbers = [number for number in range(1000) if number % 100 < per_class]
    labels = np.array([CLASSES[number // 100] for number in numbers])
    return [folder / f"{number}.jpg" for number in numbers], labels


def split(labels: NDArray[np.str_], seed: int) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Return the places of a random 70% of each class, and of the other 30%."""
    places, classes = np.arange(len(labels)), [CLASSES.index(label) for label in labels]
    train, test = train_test_split(places, train_size=0.7, stratify=classes, random_state=seed)
    return train, test


def cached_features(paths: Sequence[str | Path]) -> list[Features]:
    """Return every kind of feature of each picture. They depend on no training."""

    def features_of(path: str | Path) -> Features:
        return extract(to_grey(read_cutout(Path(path)), shipped_preparation()).pixels, KINDS)

    # One picture's features stand for the code that makes them, so a change to it is a new cache.
    probe = b"".join(rows.tobytes() for rows in features_of(paths[0]).values())
    folder = CACHE / "surf-freak" / hashlib.sha256(probe).hexdigest()[:16]
    folder.mkdir(parents=True, exist_ok=True)
    found = []
    for path in paths:
        file = folder / f"{hashlib.sha256(Path(path).read_bytes()).hexdigest()[:24]}.npz"
        if not file.exists():
            partial = file.with_suffix(".partial.npz")
            np.savez(partial, allow_pickle=False, **features_of(path))
            partial.replace(file)
        with np.load(file) as stored:
            found.append(dict(stored))
    return found
