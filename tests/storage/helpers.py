"""Made-up sources, a brute-force search to hold the database against, and forked children."""

import os
import signal
import traceback

import numpy as np

from cosfiredb.query import planning, recall, scanning, selection
from cosfiredb.storage import draft, editing
from cosfiredb.storage.maintenance import compaction
from cosfiredb.storage.segments import building, columns, leaves

LAYOUT = {"bits": 256, "class_bits": 64, "vector_bytes": 8}


def shrink_thresholds(patch):
    """Make a few hundred rows take the paths that otherwise need millions."""
    for module in (building, draft, editing):
        patch.setattr(module, "LARGE_ROWS", 40)
    patch.setattr(columns, "SKETCH_ROWS", 40)
    patch.setattr(compaction, "MAX_SEGMENT_ROWS", 1500)
    patch.setattr(draft, "STAGED_BYTES", 20_000)
    patch.setattr(editing, "BLOCK_ROWS", 128)
    patch.setattr(planning, "SMALL_ROWS", 30)
    patch.setattr(planning, "SEED_ROWS", 20)
    patch.setattr(planning, "AT_ONCE_ROWS", 60)
    patch.setattr(planning, "_PARALLEL_ROWS", 100)
    patch.setattr(planning, "VECTOR_SEED_ROWS", 16)
    patch.setattr(planning, "_VECTOR_TASK_ROWS", 100)
    patch.setattr(planning, "_RERANKED_ROWS", 50)
    patch.setattr(planning, "FLAT_ROWS", 100)
    patch.setattr(planning, "SHARING_QUERIES", 20)
    patch.setattr(leaves, "LEAF_ROWS", 8)
    patch.setattr(leaves, "BASIS_ROWS", 200)
    patch.setattr(scanning, "TASK_ROWS", 100)
    patch.setattr(selection, "_SLICE_ROWS", 300)
    patch.setattr(recall, "_QUERIES", 5)


def clumped_codes(rng, count, bits=256):
    """Codes near a few fixed centres, by very different amounts, and so with many ties."""
    centres = np.random.default_rng(99).random((6, bits)) < 0.5
    noise = rng.choice([0, 0.01, 0.05, 0.25], count)[:, None] * np.ones(bits)
    noise[:, : bits // 4] /= 8
    which = rng.choice(6, count, p=[0.6, 0.1, 0.1, 0.1, 0.05, 0.05])
    return np.packbits(centres[which] ^ (rng.random((count, bits)) < noise), axis=1)


def sources(count, *, seed=0, first=0, bits=256):
    """Return a table, and the other arguments of ``add``."""
    rng = np.random.default_rng(seed)
    table = {
        "id": np.array([f"s{number}" for number in range(first, first + count)], str),
        "ra": rng.uniform(-20, 20, count) % 360,
        "dec": rng.uniform(-20, 20, count),
        "flux_mjy": np.where(rng.random(count) < 0.1, np.nan, rng.lognormal(0, 2, count)),
        "kind": rng.choice(["S", "M", "C"], count, p=[0.9, 0.08, 0.02]),
    }
    vectors = rng.integers(-127, 128, (count, 8), dtype=np.int8)
    return table, {"codes": clumped_codes(rng, count, bits), "vectors": vectors}


def add(db, count, *, seed=None, first=0, **options):
    table, arrays = sources(count, seed=first if seed is None else seed, first=first)
    db.add(table, **arrays, **options)
    return table | arrays


def key_hash(survey, id_):
    """The hash of docs/format.md, written plainly."""
    state = 0

    def mix(x):
        x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        x = (x ^ x >> 27) * 0x94D049BB133111EB % 2**64
        return x ^ x >> 31

    for text in (survey.encode(), id_.encode()):
        state = mix((state + len(text)) % 2**64)
        for start in range(0, len(text), 8):
            state = mix(state ^ int.from_bytes(text[start : start + 8], "little"))
    return state


def brute_force(data, code, *, vector=None, passing=True):
    """Return the rows of ``data`` in the order of a search, and every row's distance."""
    distances = np.bitwise_count(data["codes"] ^ code).sum(axis=1)
    surveys = data.get("survey", ["default"] * len(distances))
    if "hashes" not in data:
        pairs = zip(surveys, data["id"], strict=True)
        data["hashes"] = np.array([key_hash(*key) for key in pairs], np.uint64)
    order = np.lexsort((data["hashes"], distances))
    order = order[np.broadcast_to(passing, len(order))[order]]
    if vector is not None:
        squares = ((data["vectors"][order].astype(int) - vector) ** 2).sum(axis=1)
        order = order[np.lexsort((data["hashes"][order], squares))]
    return order, distances


def start_child(work):
    pid = os.fork()
    if pid == 0:
        status = 1
        try:
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.alarm(120)  # a hung child must fail its test, and not hang the suite
            work()
            status = 0
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(status)
    return pid


def exit_code(pid):
    """Return 0, 1 for an exception, or minus the signal."""
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])


def in_child(work):
    return exit_code(start_child(work))


def die():
    os.kill(os.getpid(), signal.SIGKILL)
