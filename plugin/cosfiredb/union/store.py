"""What a `Database` reads in place of one folder."""

import json
import threading
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NoReturn

import numpy as np

from cosfiredb.columns.schema import ID, SURVEY
from cosfiredb.discovery import labels
from cosfiredb.discovery.following import waiting_id
from cosfiredb.discovery.samples.lists import AUDIT_PREFIX
from cosfiredb.discovery.scores import REFERENCE_BLOB
from cosfiredb.errors import ModelError, StorageError
from cosfiredb.storage import (
    GALAXY,
    MISSING,
    OBJECT_COLUMNS,
    ReadSnapshot,
    Store,
    describe,
    read_thumbnails,
)
from cosfiredb.union.overlaps import Overlaps, find_overlaps, short_name
from cosfiredb.union.shards import Shard
from cosfiredb.union.snapshot import UnionSnapshot

_LONGEST_PROJECT = 64


def _call(shard: Shard, method: str, *arguments: Any) -> Any:
    return getattr(shard.store, method)(*arguments)


def _thumbnails(shard: Shard, ids: Any, surveys: Any) -> list[bytes | None]:
    return read_thumbnails(shard.store, ids, surveys)


def _describe(shard: Shard) -> dict[str, Any]:
    return describe(shard.original)


def _labels(shard: Shard, prefix: str) -> list[tuple[str, labels.Label, bool]]:
    """Return labels, each with its project and whether its source is in the shard."""
    found = []
    for project, own in labels.labels_by_project(shard.store.state(prefix)).items():
        is_here = labels.label_addresses(shard.original, own) != MISSING
        found += [(project, *pair) for pair in zip(own, is_here.tolist(), strict=True)]
    return found


def _require_alike(first: Shard, other: Shard) -> None:
    sides = first.manifest, other.manifest
    if len({(own.fingerprint, own.layout) for own in sides}) > 1:
        ours, theirs = (
            f"model {own.fingerprint}"
            if own.fingerprint
            else f"its owner ({own.layout.bits} bits, {own.layout.vector_bytes} vector bytes)"
            for own in sides
        )
        raise ModelError(
            f"{other.folder} holds the codes of {theirs}, which cannot be compared with those of "
            f"{ours} in {first.folder}. Search each alone, or encode both with one model, by "
            "'cosfiredb migrate'."
        )


class UnionStore(Store):
    """Shards that are open for reading. Where two have a state or a blob, the first's counts."""

    snapshot_type = UnionSnapshot

    def __init__(self, shards: Sequence[Shard]) -> None:
        for shard in shards[1:]:
            _require_alike(shards[0], shard)
        self._first = shards[0]
        self._shards, self.first_manifest = list(shards), shards[0].manifest
        self.folder = Path(" + ".join(shard.folder.name for shard in shards))
        self.writing, self.open_batch = threading.RLock(), None
        self._joined: tuple[UnionSnapshot, Overlaps] | None = None
        self._is_open = True

    def _latest(self) -> list[Shard]:
        return [shard.latest() for shard in self._shards]

    def _current(self) -> tuple[UnionSnapshot, Overlaps]:
        self._require_open()
        known, latest = self._shards, self._latest()
        if self._joined is not None and latest == known:
            return self._joined
        with self.writing:  # Threads that see the same commit compare the shards only once.
            latest = self._latest()
            if self._joined is None or latest != self._shards:
                if self._joined:
                    self._joined[0].retire()
                self._joined, self._shards = self._join(latest), latest
            return self._joined

    def _join(self, shards: list[Shard]) -> tuple[UnionSnapshot, Overlaps]:
        for shard in shards:  # A worker may have been given another database at the same path.
            _require_alike(self._first, shard)
        with (side_by_side := self.snapshot_type(shards, self.folder)).diagnosing():
            overlaps = find_overlaps(side_by_side, cache(self._measured))
        view = self.snapshot_type([*shards, *overlaps.patches], self.folder)
        view.hide(overlaps.hidden)
        view.rescore()
        return view, overlaps

    def _measured(self) -> set[str]:
        if (content := self.model_file()) is None:
            return set()
        from cosfiredb.encoders.model import Model, encode_a_point

        model = Model.from_bytes(content)
        of_galaxies = (*OBJECT_COLUMNS, GALAXY) if model.encoder.grouper else ()
        return {*encode_a_point(model).columns, *of_galaxies}

    def _each(self, method: str, *arguments: Any) -> list[Any]:
        return self.view().gather(range(len(self._shards)), _call, method, *arguments)

    def view(self) -> UnionSnapshot:
        return self._current()[0]

    def view_and_blob(self, name: str) -> tuple[ReadSnapshot, bytes | None]:
        return self.view(), self.blob(name)

    def model_file(self) -> bytes | None:
        content: bytes | None = self._shards[0].ask(_call, "model_file")
        return content

    def blob(self, name: str) -> bytes | None:
        # Each shard's reference for anomaly scores is a sample of that shard alone.
        found = [] if name == REFERENCE_BLOB else self._each("blob", name)
        return next((content for content in found if content is not None), None)

    def blob_names(self) -> list[str]:
        return sorted(set().union(*self._each("blob_names")) - {REFERENCE_BLOB})

    def get_states(self, names: Iterable[str]) -> dict[str, Any]:
        # An audit is a random draw from one shard, so it says nothing of the union.
        names = [name for name in names if not name.startswith(AUDIT_PREFIX)]
        found = reversed(self._each("get_states", names))
        return {name: value for own in found for name, value in own.items()}

    def state(self, prefix: str) -> dict[str, Any]:
        states = self._labels() if prefix.startswith(labels.PREFIX) else {}
        for own in [] if prefix.startswith(labels.PREFIX) else self._each("state", prefix):
            states = own | states
        return {name: states[name] for name in sorted(states) if name.startswith(prefix)}

    def _labels(self) -> dict[str, Any]:
        """Return every label under its source's id here. A second score goes to another project."""
        (view, overlaps), states = self._current(), dict[str, Any]()
        for number, own in enumerate(view.gather(range(len(self._shards)), _labels, labels.PREFIX)):
            suffix = "." + short_name(self._shards[number].folder)
            is_taken = labels.label_addresses(view, [label for _, label, _ in own]) != MISSING
            for (project, label, is_present), has_namesake in zip(own, is_taken, strict=True):
                id_ = overlaps.new_ids.get((number, label.survey, label.id), label.id)
                if has_namesake and not is_present and label.ra is not None:
                    id_ = waiting_id(label)
                state = {"score": label.score, "ra": label.ra, "dec": label.dec}
                for name in (project, project[: _LONGEST_PROJECT - len(suffix)] + suffix):
                    key = labels.project_prefix(name) + json.dumps([label.survey, id_])
                    if states.setdefault(key, state)["score"] == label.score:
                        break
        return states

    def thumbnails(self, ids: Any, survey: Any) -> list[bytes | None]:
        view, overlaps = self._current()
        addresses = view.locate(ids, survey, missing_ok=True)
        is_patched = view.shard_of(addresses) >= len(self._shards)
        first_row = view.manifest.next_row - len(overlaps.pictured_by)
        patched = view.split(addresses[is_patched]).numbers() - first_row
        addresses[is_patched] = overlaps.pictured_by[patched]
        shards, found = view.shard_of(addresses), np.full(len(addresses), None, object)
        for number in np.unique(shards[addresses != MISSING]).tolist():
            row_set = view.split(addresses[shards == number])
            keys = row_set.read(ID), row_set.read(SURVEY)
            found[shards == number] = np.array(view.shards[number].ask(_thumbnails, *keys), object)
        return list(found)

    def describe(self) -> dict[str, Any]:
        view = self.view()
        each = view.gather(range(len(self._shards)), _describe)
        totals = {name: sum(own[name] for own in each) for name in ("segments", "disk_bytes")}
        return describe(view) | totals | {"databases": each}

    def is_at_path(self) -> bool:
        return all(shard.ask(_call, "is_at_path") for shard in self._shards)

    @property
    def is_open(self) -> bool:
        return self._is_open

    def _require_open(self) -> None:
        if not self._is_open:
            raise StorageError(f"{self.folder} is closed. Open it again.")

    def close(self) -> None:
        with self.writing:
            if self._joined:
                self._joined[0].retire()
            self._is_open, self._joined = False, None
            for shard in self._shards:
                shard.close()

    def require_writer(self) -> NoReturn:
        raise only_read(str(self.folder))

    @property
    def environment(self) -> NoReturn:
        raise only_read(str(self.folder))


def only_read(name: str) -> StorageError:
    return StorageError(
        f"{name} is opened as one database, which can only be read. Open one of them by itself "
        "to change, check or copy it, or combine them with 'cosfiredb merge'."
    )
