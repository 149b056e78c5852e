"""Random histories of a database, held against a dict and NumPy."""

import shutil
import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

import cosfiredb
from cosfiredb.sky import separation_deg
from tests.storage.helpers import LAYOUT, brute_force, clumped_codes, shrink_thresholds, sources

seeds = st.integers(0, 10_000)
RARE = ("own_a", "own_b", "note")  # one column of each survey's, and a user's on a few rows
surveys = st.sampled_from(["a", "b"])
FILTERS = [
    ({}, lambda row: True),
    ({"where": "flux_mjy > 30"}, lambda row: row["flux_mjy"] > 30),
    ({"where": "not flux_mjy > 1"}, lambda row: row["flux_mjy"] <= 1),
    (
        {"where": "kind = 'M' or flux_mjy is null"},
        lambda r: r["kind"] == "M" or np.isnan(r["flux_mjy"]),
    ),
    ({"where": "rating > 0.97"}, lambda row: row["rating"] > np.float32(0.97)),
    ({"where": "own_b > 0.5"}, lambda row: row["own_b"] is not None and row["own_b"] > 0.5),
    ({"where": "own_a is null or own_a < 3"}, lambda row: (row["own_a"] or 0) < 3),
    (
        {"where": "note like 'n1%' or own_a = 7"},
        lambda row: (row["note"] or "").startswith("n1") or row["own_a"] == 7,
    ),
    ({"where": "survey = 'b'"}, lambda row: row["survey"] == "b"),
    ({"cone": (1, 2, 4)}, lambda row: separation_deg(row["ra"], row["dec"], 1, 2) <= 4),
    ({"box": (350, 5, -20, 3)}, lambda row: not 5 < row["ra"] < 350 and row["dec"] <= 3),
]


class History(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.patch = pytest.MonkeyPatch()
        shrink_thresholds(self.patch)
        self.folder = Path(tempfile.mkdtemp())
        self.db = cosfiredb.create(self.folder / "db", **LAYOUT)
        self.db.set_scores("rating", [], [])
        self.db.add(*sources(0)[:1], **sources(0)[1])
        self.reader = cosfiredb.open(self.db.path)
        self.rows = {}
        self.add(0, 50, "a", 1, "skip")

    def teardown(self):
        try:
            assert self.reader.check().problems == []
        finally:
            self.reader.close()
            self.db.close()
            self.patch.undo()
            shutil.rmtree(self.folder)

    def some_keys(self, seed, share):
        rng = np.random.default_rng(seed)
        return [key for key in self.rows if rng.random() < share]

    @rule(
        first=st.integers(0, 400),
        count=st.sampled_from([1, 5, 45, 300]),
        survey=surveys,
        seed=seeds,
        on_conflict=st.sampled_from(["skip", "replace"]),
    )
    def add(self, first, count, survey, seed, on_conflict):
        table, arrays = sources(count, first=first, seed=seed)
        own = np.random.default_rng(seed).integers(1, 10, count) * (1 if survey == "a" else 0.1)
        table |= {name: [None] * count for name in RARE}
        table[f"own_{survey}"] = [None if value == 9 else value for value in own.tolist()]
        thumbnails = [f"{seed}{name}".encode() if seed % 2 else None for name in table["id"]]
        self.db.add(table, **arrays, survey=survey, thumbnails=thumbnails, on_conflict=on_conflict)
        for number, name in enumerate(table["id"]):
            if on_conflict == "replace" or (survey, name) not in self.rows:
                row = {column: values[number] for column, values in (table | arrays).items()}
                row |= {"survey": survey, "rating": np.nan, "thumbnail": thumbnails[number]}
                self.rows.pop((survey, name), None)
                self.rows[survey, name] = row

    @rule(seed=seeds, share=st.sampled_from([0.02, 0.5, 1]), survey=surveys)
    def remove_ids(self, seed, share, survey):
        ids = [name for own, name in self.some_keys(seed, share) if own == survey]
        assert self.db.remove(ids, survey=survey) == len(ids)
        for name in ids:
            del self.rows[survey, name]

    @rule(case=st.sampled_from(FILTERS[1:]))
    def remove_by_filter(self, case):
        gone = [key for key, row in self.rows.items() if case[1](row)]
        assert self.db.remove(**case[0]) == len(gone)
        self.rows = {key: row for key, row in self.rows.items() if not case[1](row)}

    @rule(seed=seeds)
    def update(self, seed):
        keys = self.some_keys(seed, 0.2)
        table = {"survey": [key[0] for key in keys], "id": [key[1] for key in keys]}
        self.db.update(table | {"FLUX_MJY": [seed / 100] * len(keys)})
        for key in keys:
            self.rows[key] = self.rows.pop(key) | {"flux_mjy": seed / 100}

    @rule(seed=seeds)
    def annotate(self, seed):
        keys = self.some_keys(seed, 0.05)
        notes = [f"n{seed % 3}{key[1] * (seed % 2)}" for key in keys]
        self.db.update(
            {"survey": [key[0] for key in keys], "id": [key[1] for key in keys], "note": notes}
        )
        for key, note in zip(keys, notes, strict=True):
            self.rows[key] = self.rows.pop(key) | {"note": note}

    @rule(seed=seeds, case=st.sampled_from(FILTERS))
    def score(self, seed, case):
        for chunk in self.db.chunks(columns=["survey", "id"], chunk_rows=500, **case[0]):
            scores = np.random.default_rng(seed).random(len(chunk.rows), np.float32)
            scores[scores < 0.1] = np.nan
            self.db.set_scores("rating", chunk.rows, scores)
            for key, score in zip(chunk.table.to_pylist(), scores, strict=True):
                self.rows[key["survey"], key["id"]]["rating"] = score

    @rule(seed=seeds, abandon=st.booleans())
    def several_in_one_batch(self, seed, abandon):
        before = {key: dict(row) for key, row in self.rows.items()}
        try:
            with self.db.batch():
                for step in range(5):
                    self.add(30 * step, 45, "b", seed + step, "replace")
                    self.remove_ids(seed + step, 0.1, "ab"[step % 2])
                if abandon:
                    raise KeyboardInterrupt
        except KeyboardInterrupt:
            self.rows = before

    @rule()
    def reopen(self):
        self.db.close()
        self.db = cosfiredb.open(self.folder / "db", "w")

    @precondition(lambda self: self.rows)
    @rule(index=st.sampled_from(["flat", "ivf"]))
    def reindex(self, index):
        self.db.reindex(index)

    @rule(seed=seeds)
    def lose_a_file_and_repair(self, seed):
        if files := sorted((self.db.path / "segments").glob("*")):
            files[seed % len(files)].unlink()
            assert len(self.db.check(repair=True).repaired) == 1

    @invariant()
    def same_records(self):
        table, rows = self.reader.select(), self.rows.values()
        assert list(zip(table["survey"], table["id"], strict=True)) == list(self.rows)
        for name in ("ra", "flux_mjy", "rating"):
            assert np.array_equal(
                np.array(table[name]), [row[name] for row in rows], equal_nan=True
            )
        for name in RARE:
            assert table[name].tolist() == [row[name] for row in rows]
        thumbnails = self.reader.thumbnails(table["id"], survey=table["survey"])
        assert thumbnails == [row["thumbnail"] for row in rows]

    @precondition(lambda self: self.rows)
    @invariant()
    def same_hits(self):
        rng, rows = np.random.default_rng(len(self.rows)), self.rows.values()
        data = {n: np.array([row[n] for row in rows]) for n in ("id", "survey", "codes", "vectors")}
        for number in rng.choice(len(FILTERS), 3, replace=False):
            filters, passes = FILTERS[number]
            code, k = clumped_codes(rng, 1)[0], int(rng.choice([1, 7, 40, 300]))
            vector = data["vectors"][0] if rng.random() < 0.3 else None
            order, _ = brute_force(data, code, vector=vector, passing=[passes(row) for row in rows])
            hits = self.reader.search(code=code, vector=vector, k=k, **filters)
            for name in ("id", "survey"):
                assert list(hits[name]) == list(data[name][order[:k]])


TestHistory = History.TestCase
TestHistory.settings = settings(
    max_examples=15, stateful_step_count=20, deadline=None, derandomize=True, database=None
)
