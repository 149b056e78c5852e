import numpy as np
import pytest

import cosfiredb


class Sky:
    """Made-up sources: most are nearly one point, some are spread out, and any are far away."""

    def __init__(self):
        self.rng, self.made = np.random.default_rng(0), 0

    def vectors(self, count):
        spread = np.where(self.rng.random((count, 1)) < 0.8, 1.5, 6)
        return (spread * self.rng.standard_normal((count, 16))).round().astype(np.int8)

    def odd(self, count, axis=0):
        vectors = self.rng.integers(-6, 7, (count, 16)).astype(np.int8)
        vectors[:, axis] = 110
        return vectors

    def add(self, db, vectors, prefix="s", survey=None, **columns):
        ids = [f"{prefix}{self.made + n}" for n in range(len(vectors))]
        self.made += len(ids)
        codes = np.packbits(np.hstack([vectors > 3, vectors > 50]), axis=1)
        db.add({"id": ids, **columns}, codes=codes, vectors=vectors, survey=survey)
        return ids


@pytest.fixture
def sky():
    return Sky()


@pytest.fixture
def db(tmp_path):
    with cosfiredb.create(tmp_path / "own.db", bits=32, vector_bytes=16) as database:
        yield database
