"""Changes that become visible together, or not at all."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Sized
from contextlib import contextmanager
from itertools import islice
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import ArrayLike

from cosfiredb.codes import Codes, Vectors
from cosfiredb.columns.cells import stored_values
from cosfiredb.columns.edits import EDITED, differing, with_edits
from cosfiredb.columns.schema import Column, find_column
from cosfiredb.columns.tables import (
    DEFAULT_SURVEY,
    MAX_COLUMNS,
    OWN_NAMES,
    Given,
    byte_rows,
    in_stored_units,
    key_texts,
    keyed_columns,
    survey_texts,
)
from cosfiredb.errors import InputError, LimitError, ModelError, QueryError, StorageError
from cosfiredb.ranges import Indices, slices
from cosfiredb.storage import editing, galaxies, removals
from cosfiredb.storage.draft import Draft
from cosfiredb.storage.maintenance.compaction import compact
from cosfiredb.storage.reading import MISSING, ReadSnapshot, RowSet
from cosfiredb.storage.records import manifest as keys
from cosfiredb.storage.records.blocks import Rows
from cosfiredb.storage.records.identity import Hashes
from cosfiredb.storage.records.manifest import name_key
from cosfiredb.storage.store import Store

OnConflict = Literal["error", "skip", "replace"]
Match = Callable[[ReadSnapshot, Mapping[str, Any]], Indices]
Derive = Callable[["Transaction", Codes, Vectors, pa.Table], Mapping[str, ArrayLike]]


def _first_of_each(hashes: Hashes, surveys: pa.Array, ids: pa.Array) -> Indices | None:
    """Return, for each row, the first row with its key; or None if all keys differ."""
    in_order = np.sort(hashes)
    repeated = in_order[1:][in_order[1:] == in_order[:-1]]
    if not len(repeated):
        return None
    first = np.arange(len(hashes))
    suspects = np.flatnonzero(np.isin(hashes, repeated))
    pairs = zip(surveys.take(suspects).to_pylist(), ids.take(suspects).to_pylist(), strict=True)
    seen: dict[tuple[str, str], int] = {}
    for row, key in zip(suspects.tolist(), pairs, strict=True):
        first[row] = seen.setdefault(key, row)
    return first


def _edits(row_set: RowSet, given: Mapping[str, Given]) -> pa.Array:
    """Return the `EDITED` column of some sources, as it is once they have the given values."""
    columns, edits = row_set.view.columns, {}
    for name, own in given.items():
        column = find_column(columns, name) or Column(name)
        edits[column.name] = differing(own.values, row_set.read(column))
    return with_edits(row_set.read(columns.get(EDITED) or Column(EDITED)), edits)


class Transaction:
    """One transaction, from ``Database.batch``. Its reads see its own writes."""

    def __init__(self, draft: Draft, *, match: Match, derive: Sequence[Derive]) -> None:
        self._draft: Draft | None = draft
        self._match, self._derive = match, derive
        self._broken = False

    @property
    def draft(self) -> Draft:
        if self._draft is None:
            raise StorageError("This batch has ended. Start another with db.batch().")
        self.require_whole()
        return self._draft

    def require_whole(self) -> None:
        if self._broken:
            raise StorageError("A write in this batch failed, so none of it is kept. Try it again.")

    def end(self) -> None:
        self._draft = None

    @contextmanager
    def _changing(self) -> Iterator[Draft]:
        """Past validation, a failure leaves half a change, which must never be committed."""
        draft, self._broken = self.draft, True
        yield draft
        draft.edit(version=draft.committed.version + 1)
        self._broken = False

    def add(
        self,
        table: Any,
        *,
        codes: ArrayLike,
        vectors: ArrayLike | None = None,
        thumbnails: Sequence[bytes | None] | None = None,
        survey: str | None = None,
        on_conflict: OnConflict = "error",
        fingerprint: str | None = None,
    ) -> int:
        """See `Database.add`."""
        self._require_own_model(fingerprint)
        if on_conflict not in ("error", "skip", "replace"):
            raise InputError(f"on_conflict is {on_conflict!r}. Give 'error', 'skip' or 'replace'.")
        given = keyed_columns(table, survey)
        count = len(given["id"].values)
        given.setdefault("survey", Given(survey_texts(DEFAULT_SURVEY, count)))
        rows = self._rows(given, codes, vectors)
        if thumbnails is not None and (
            not isinstance(thumbnails, Sized)
            or len(thumbnails) != count
            or not all(jpeg is None or isinstance(jpeg, bytes) for jpeg in thumbnails)
        ):
            raise InputError(f"thumbnails must be {count} bytes objects or None. Give a list.")

        surveys, ids = rows.columns["survey"], rows.columns["id"]
        existing = self.draft.view().find(surveys, ids, rows.hashes)
        keep = self._unrepeated(rows, on_conflict)
        if on_conflict == "error" and (existing != MISSING).any():
            row = int((existing != MISSING).argmax())
            raise InputError(
                f"The id {ids[row].as_py()!r} is already in survey {surveys[row].as_py()!r}. "
                "Pass on_conflict='replace' or 'skip', or name another survey."
            )
        if on_conflict == "skip":
            keep = keep[existing[keep] == MISSING]
        if len(keep) < count:
            rows, existing = rows[keep], existing[keep]
            thumbnails = None if thumbnails is None else [thumbnails[row] for row in keep]
        return self._write(rows, given, thumbnails, existing[existing != MISSING])

    def _require_own_model(self, fingerprint: str | None) -> None:
        own, folder = self.draft.manifest.fingerprint, self.draft.store.folder
        if fingerprint is None and own is not None:
            raise ModelError(
                f"{folder} holds the codes of model {own}, and nothing shows that these are its "
                "too. Pass the fingerprint= of the model that made them, or use 'ingest'."
            )
        if fingerprint != own:
            raise ModelError(
                f"These codes come from model {fingerprint}, but {folder} has "
                f"{own or 'no model'}. Use its model, or a new database."
            )

    def _rows(self, given: Mapping[str, Given], codes: Any, vectors: Any) -> Rows:
        layout, count = self.draft.manifest.layout, len(given["id"].values)
        has_vectors = np.iterable(vectors) and any(np.size(row) for row in islice(vectors, 1))
        if count and has_vectors != (layout.vector_bytes > 0):
            raise InputError(
                f"This database stores {layout.vector_bytes} bytes of vector a source. "
                + ("Pass vectors=." if layout.vector_bytes else "Create it with vector_bytes=.")
            )
        return Rows(
            np.arange(count),
            byte_rows(codes, "codes", count, layout.bits // 8, np.uint8),
            byte_rows(
                [] if vectors is None else vectors, "vectors", count, layout.vector_bytes, "i1"
            ),
            {name: own.values for name, own in given.items()},
        )

    @staticmethod
    def _unrepeated(rows: Rows, on_conflict: OnConflict) -> Indices:
        everything = np.arange(len(rows))
        first = _first_of_each(rows.hashes, rows.columns["survey"], rows.columns["id"])
        if first is None or (first == everything).all():
            return everything
        if on_conflict == "error":
            id_ = rows.columns["id"][int((first != everything).argmax())].as_py()
            raise InputError(f"The table has the id {id_!r} twice. Give each source its own.")
        if on_conflict == "skip":
            return np.unique(first)
        return np.sort(len(rows) - 1 - np.unique(first[::-1], return_index=True)[1])

    def _write(
        self,
        rows: Rows,
        given: Mapping[str, Given],
        thumbnails: Sequence[bytes | None] | None,
        replaced: Indices,
        *,
        is_update: bool = False,
        derive: bool = True,
    ) -> int:
        if not len(rows):
            return 0
        arrays = dict(rows.columns)
        for function in self._derive if derive else ():
            for name, values in function(self, rows.codes, rows.vectors, pa.table(arrays)).items():
                arrays[name] = stored_values(values)
        columns = {column.name: column for column in self.draft.manifest.columns}
        surveys = arrays["survey"].dictionary_encode()
        stored = {}
        for name, values in arrays.items():
            column = find_column(columns, name) or Column(name)
            if values.null_count < len(values):
                column, values = in_stored_units(
                    column, values, given.get(name), surveys, is_update=is_update
                )
                stored[column.name] = values
            columns[column.name] = column.admitting(values)
        if len(columns) > MAX_COLUMNS:
            raise LimitError(f"A database holds at most {MAX_COLUMNS} columns. Leave some out.")
        with self._changing() as draft:
            editing.remove(draft, replaced)
            draft.edit(columns=tuple(columns.values()))
            editing.append(draft, rows.numbered(draft.manifest.next_row, stored), thumbnails)
        return len(rows)

    def update(
        self,
        table: Any,
        *,
        survey: str | None = None,
        codes: ArrayLike | None = None,
        vectors: ArrayLike | None = None,
        fingerprint: str | None = None,
    ) -> int:
        """See `Database.update`."""
        if codes is not None or vectors is not None:
            self._require_own_model(fingerprint)
        given, view = keyed_columns(table, survey), self.draft.view()
        ids, surveys = given.pop("id"), given.pop("survey", None)
        addresses = view.locate(ids.values, surveys and surveys.values)
        if len(np.unique(addresses)) < len(addresses):
            raise InputError("The table names one source twice. Give each one row.")
        row_set = view.split(addresses)
        if view.manifest.fingerprint and given:
            given[EDITED] = Given(_edits(row_set, given))
        return self._change(row_set, given, codes, vectors)

    def _change(
        self,
        row_set: RowSet,
        given: dict[str, Given],
        codes: ArrayLike | None = None,
        vectors: ArrayLike | None = None,
    ) -> int:
        view, addresses, derive = (
            row_set.view,
            row_set.addresses,
            codes is not None or vectors is not None,
        )
        changed = {name.casefold() for name in given}
        kept = {
            name: Given(row_set.read(column))
            for name, column in view.columns.items()
            if name.casefold() not in changed
        }
        if codes is None:
            codes, vectors = row_set.codes(), row_set.vectors() if vectors is None else vectors
        rows = self._rows(kept | given, codes, vectors)
        thumbnails = self.draft.get_many(editing.thumbnail_keys(row_set.numbers()))
        return self._write(rows, given, thumbnails, addresses, is_update=True, derive=derive)

    def remove(
        self,
        ids: Any = None,
        *,
        survey: Any = None,
        missing_ok: bool = False,
        **filters: Any,
    ) -> int:
        """See `Database.remove`."""
        view = self.draft.view()
        filters = {name: value for name, value in filters.items() if value is not None}
        if isinstance(filters.get("where"), str) and not filters["where"].strip():
            raise QueryError("The filter is empty. To remove every source, write 'id is not null'.")
        if ids is None:
            if survey is None and not filters.keys() - {"exclude", "exclude_radius_arcsec"}:
                raise QueryError("Nothing says which sources to remove. Give ids or a filter.")
            if survey is not None and missing_ok:
                survey = view.manifest.surveys.keys() & key_texts(survey, "survey").to_pylist()
            addresses = self._match(view, {**filters, "survey": survey})
        else:
            addresses = np.unique(view.locate(ids, survey, missing_ok=missing_ok))
            addresses = addresses[addresses != MISSING]
            if filters:
                addresses = np.intersect1d(addresses, self._match(view, filters))
        return self._remove(addresses, by_user=True if view.manifest.fingerprint else None)

    def withdraw(self, ids: Any, *, survey: str, remember: bool) -> int:
        """Remove sources on behalf of their input, which is free to bring them back.

        With ``remember``, one that comes back has its user's values again.
        """
        addresses = self.draft.view().locate(ids, survey, missing_ok=True)
        return self._remove(addresses[addresses != MISSING], by_user=False if remember else None)

    def _remove(self, addresses: Indices, *, by_user: bool | None) -> int:
        """Remove rows, and remember who asked for it unless ``by_user`` is None."""
        for part in slices(len(addresses), removals.ROWS_A_BLOB):
            if by_user is not None:
                row_set = self.draft.view().split(addresses[part])
                removals.put(self, removals.remembered(row_set, by_user=by_user))
        if len(addresses):
            gone = self.draft.view().split(addresses)
            with self._changing() as draft:
                editing.remove(draft, addresses)
            if by_user is not None and galaxies.GALAXY in gone.view.columns:
                rows = pa.table(gone.read_named(["survey", *galaxies.LOCATING]))
                for survey in rows["survey"].unique().to_pylist():
                    self.retally(survey, rows.filter(pc.equal(rows["survey"], survey)))
        return len(addresses)

    def retally(self, survey: str, rows: pa.Table) -> None:
        """Correct the id, count and flux of the galaxies that some rows are in, or were."""
        view = self.draft.view()
        if len(fellows := galaxies.fellow_rows(view, survey, rows)):
            stale, right = galaxies.stale_tallies(view, fellows)
            if len(stale):
                self._change(view.split(stale), {name: Given(own) for name, own in right.items()})

    def set_scores(self, name: str, rows: ArrayLike, values: ArrayLike) -> None:
        """See `Database.set_scores`."""
        numbers, scores = np.asarray(rows, np.int64), np.asarray(values, np.float32)
        if numbers.ndim != 1 or numbers.shape != scores.shape:
            raise InputError("rows and values differ in shape. Give one value for each row.")
        columns = dict(self.draft.view().columns)
        column = find_column(columns, name) or Column(name)
        if name.casefold() in OWN_NAMES:
            raise InputError(f"{name!r} is one of the database's own columns. Choose another name.")
        columns[column.name] = column = column.admitting(pa.array([0], pa.float32()))
        with self._changing() as draft:
            draft.edit(columns=tuple(columns.values()))
            editing.set_scores(draft, column, numbers, scores)

    def lookup(self, ids: Any, *, survey: Any = None, columns: Sequence[str] = ()) -> pa.Table:
        """See `Database.lookup`."""
        return self.draft.view().lookup(ids, survey, columns)

    def put_state(self, key: str, value: Any) -> None:
        """Store a JSON value under a name, or delete it with None."""
        try:
            content = None if value is None else json.dumps([key, value]).encode()
        except (TypeError, ValueError) as error:
            raise InputError(f"The state {key!r} is not JSON: {error}. Convert it.") from error
        self.draft.changes[name_key(keys.STATE, key)] = content

    def get_state(self, key: str, default: Any = None) -> Any:
        return self.get_states([key]).get(key, default)

    def get_states(self, names: Iterable[str]) -> dict[str, Any]:
        found = self.draft.get_many([name_key(keys.STATE, name) for name in names])
        return dict(json.loads(content) for content in found if content)

    def state(self, prefix: str = "") -> dict[str, Any]:
        changes = self.draft.changes
        stored = self.draft.store.state(prefix)
        own = dict(json.loads(raw) for key, raw in changes.items() if raw and key[:1] == keys.STATE)
        kept = {
            name: value
            for name, value in stored.items()
            if name_key(keys.STATE, name) not in changes
        }
        return kept | {name: value for name, value in own.items() if name.startswith(prefix)}

    def put_blob(self, name: str, content: bytes | None) -> None:
        """Store bytes under a name, or delete them with None."""
        if not isinstance(content, bytes | bytearray | memoryview | None):
            raise InputError(f"The blob {name!r} is not bytes. Encode it.")
        self.draft.changes[name_key(keys.BLOB, name)] = None if content is None else bytes(content)

    def blob(self, name: str) -> bytes | None:
        return self.draft.get(name_key(keys.BLOB, name))


@contextmanager
def open_transaction(
    store: Store, *, match: Match, derive: Sequence[Derive]
) -> Iterator[Transaction]:
    """Begin a transaction that commits as the block ends, or join this thread's open one."""
    with store.writing:
        if store.open_batch is not None:
            yield store.open_batch
            return
        with Draft(store, base=store.view()) as draft:
            batch = store.open_batch = Transaction(draft, match=match, derive=derive)
            try:
                yield batch
                batch.require_whole()
            finally:
                batch.end()
                store.open_batch = None
        if draft.manifest is not draft.committed:
            compact(store)
