"""The paper's hashing network, trained once for each set of features and then read from disk."""

import hashlib
import json
import sys

import numpy as np

from benchmarks.support.common import CACHE
from cosfiredb.encoders.hashing import TwoPartHasher
from cosfiredb_indexer.training.network import NetworkSettings
from cosfiredb_indexer.training.paper.preset import LabelledDescriptors, fit_hasher


def digest_of(*splits: LabelledDescriptors) -> str:
    content = b"".join(split.descriptors.tobytes() + split.labels.tobytes() for split in splits)
    return hashlib.sha256(content).hexdigest()[:16]


def cached_hasher(
    training: LabelledDescriptors,
    validation: LabelledDescriptors,
    settings: NetworkSettings,
    *,
    seed: int,
) -> tuple[TwoPartHasher, float]:
    """Return the trained hasher, and its validation mAP@100."""
    key = hashlib.sha256(f"{digest_of(training, validation)}{settings}{seed}".encode())
    path = CACHE / "hashers" / f"{key.hexdigest()[:16]}.npz"
    if not path.exists():
        print(f"Training a network of {settings.bits} bits, seed {seed}", file=sys.stderr)
        part, score = fit_hasher(training, validation, settings, seed=seed)
        stored, arrays = TwoPartHasher(part).to_parts()
        path.parent.mkdir(parents=True, exist_ok=True)
        np.savez(path, allow_pickle=False, about=json.dumps([stored, score]), **arrays)
    with np.load(path) as file:
        stored, score = json.loads(str(file["about"]))
        return TwoPartHasher.from_parts(stored, dict(file)), score
