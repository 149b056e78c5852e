"""A project's classifier on a database: the list of members, and what to label next."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from pathlib import PurePath
from typing import TYPE_CHECKING, Any

import numpy as np

from cosfiredb.discovery import labels as stored_labels
from cosfiredb.discovery.feedback import look_alikes
from cosfiredb.discovery.flags import stored_measure
from cosfiredb.discovery.labels import galaxy_scores, given_column, label_addresses
from cosfiredb.discovery.ranking import best_rows, with_columns
from cosfiredb.discovery.repeats import one_row_each
from cosfiredb.discovery.sample import least_hashes, sampled_addresses
from cosfiredb.discovery.samples.classifier import BACKGROUND, Classifier, Reals
from cosfiredb.discovery.space import Floats, Space
from cosfiredb.errors import LimitError, QueryError
from cosfiredb.lazy import lazy
from cosfiredb.parallel import share
from cosfiredb.query.galaxies import galaxy_keys, members
from cosfiredb.query.searching import whole_number
from cosfiredb.query.selection import Selection, number
from cosfiredb.query.tables import chosen_columns, to_astropy
from cosfiredb.ranges import Indices, slices
from cosfiredb.storage import MISSING, Store, addresses_in

if TYPE_CHECKING:
    from cosfiredb.results.table import Results

LEAST_MEMBER_SCORE = 4
MOST_PROPOSED = 1000
AUDIT_PREFIX = "audit/"

_MOST_LEARNT_OF_EACH = 500
_SIZE_WEIGHT = 0.2
_POOL_ROWS, _FOLLOWED = 20_000, 20
_ENOUGH_OF_EACH, _SMALL_GAIN = 10, 0.01
_ROWS_AT_ONCE = 1 << 14


def _described(value: Any) -> Any:
    """Stand in for a filter that JSON cannot hold: a path by its name, a table by its kind."""
    if isinstance(value, np.generic) or hasattr(value, "unit") or isinstance(value, PurePath):
        return str(value)
    return f"<{type(value).__name__}>"


class Project:
    """What a project's labels say about the galaxies that pass some filters, at one commit."""

    def __init__(self, store: Store, name: str, filters: Mapping[str, Any]) -> None:
        labels = stored_labels.read_labels(store, name)
        if not labels:
            raise stored_labels.no_such_project(name, stored_labels.count_projects(store))
        self.name, self.view, self._filters = name, (view := store.view()), filters
        self._selection = Selection(view, filters)
        self.audit: dict[str, Any] = store.get_states([AUDIT_PREFIX + name]).get(
            AUDIT_PREFIX + name, {}
        )
        held_out = label_addresses(view, self.audit.get("held_out", []))
        self._held_out = members(view.split(held_out[held_out != MISSING]))[1]
        self.labelled = addresses, scores = galaxy_scores(view, labels)
        order = galaxy_keys(view.split(addresses)).argsort()
        order = order[~np.isin(addresses[order], self._held_out)]
        self._training, self._scores = addresses[order], scores[order]
        self._is_member = self._scores >= LEAST_MEMBER_SCORE
        if not self._is_member.any():
            raise QueryError(
                f"The project {name!r} has no member to learn from. "
                "Give a few examples a score of 4 or 5."
            )
        which, self._known = members(view.split(self._training))
        self._known_is_member = self._is_member[which]

        background = sampled_addresses(view, BACKGROUND)
        shapes, sizes = self._raw(background)
        self._spread = float(np.sqrt(2 * shapes.var(axis=0).sum())) or 1.0
        self._size_scale = _SIZE_WEIGHT / sizes.std() if sizes.std() > 1e-3 else 0.0
        kinds = [np.flatnonzero(self._is_member == kind) for kind in (True, False)]
        learnt = [rows[:_MOST_LEARNT_OF_EACH] for rows in kinds]
        weights = [
            np.full(len(b), len(a) / max(len(b), 1)) for a, b in zip(kinds, learnt, strict=True)
        ]
        rows = np.concatenate(learnt)
        self._classifier = Classifier(
            self._features(self._training[rows]),
            self._is_member[rows],
            np.concatenate(weights),
            self._features(background[~np.isin(background, self._known)]),
        )

    def _raw(self, addresses: Indices) -> tuple[Floats, Floats]:
        row_set = self.view.split(addresses)
        sizes = np.nan_to_num(stored_measure(row_set, "extent_beams")).clip(1, 1e3)
        shapes = Space(self.view.layout).coordinates(row_set.codes(), row_set.vectors())
        return shapes, np.log(sizes, dtype=np.float32)

    def _features(self, addresses: Indices) -> Floats:
        shapes, sizes = self._raw(addresses)
        return np.column_stack([shapes / self._spread, sizes * self._size_scale]).astype(np.float32)

    @lazy
    def addresses(self) -> Indices:
        """A row of each galaxy that passes the filters."""
        segments = range(len(self.view.segments))
        passing = np.concatenate([addresses_in(n, self._selection.matching(n)) for n in segments])
        return passing[one_row_each(self.view, passing)]

    @lazy
    def probabilities(self) -> Reals:
        """One for each of `addresses`. A training label makes it 0 or 1."""
        found = np.empty(len(self.addresses))

        def work(rows: slice) -> None:
            found[rows] = self._classifier.probabilities(self._features(self.addresses[rows]))

        share(work, slices(len(found), _ROWS_AT_ONCE))
        for kind in (True, False):
            found[np.isin(self.addresses, self._known[self._known_is_member == kind])] = kind
        return found

    @lazy
    def _pool(self) -> tuple[Indices, Reals, float]:
        """Unlabelled galaxies that stand for all, their probabilities, and the labels' gain."""
        drawn = least_hashes(self.view, self.addresses, _POOL_ROWS)
        near = drawn[:0]
        if len(drawn) < len(self.addresses):
            near = look_alikes(self._selection, self._training[self._is_member][:_FOLLOWED])
            near = least_hashes(self.view, near, len(near))
        addresses = np.concatenate([near, drawn[~np.isin(drawn, near)]])
        weights = np.full(len(addresses), len(self.addresses) / max(len(drawn), 1))
        weights[: len(near)] = 1
        is_new = ~np.isin(addresses, self._known)
        features = self._features(addresses[is_new])
        return addresses[is_new], *self._classifier.assess(features, weights[is_new])

    def size(self, top: int | None, purity: float | None) -> int:
        """Return the length of the list that is asked for; with no cut, that of all galaxies."""
        if top is not None and purity is not None:
            raise QueryError("A sample is cut by top or by purity. Give only one.")
        if purity is None:
            count = len(self.addresses)
            return count if top is None else min(whole_number("top", top, 1), count)
        if not 0 < number("purity", purity) <= 1:
            raise QueryError(f"purity is {purity}. Give a share above 0 and up to 1, such as 0.9.")
        sums = np.sort(self.probabilities)[::-1].cumsum()
        return int(np.count_nonzero(sums >= float(purity) * np.arange(1, len(sums) + 1)))

    def ranked(self, count: int) -> Indices:
        """Return the most probable, as rows of `addresses`."""
        if not count:
            return np.empty(0, np.int64)
        return best_rows(self.view, self.addresses, self.probabilities, count)

    @lazy
    def meta(self) -> dict[str, Any]:
        """What was learnt from, and how far more labels would help."""
        training = stored_labels.labels_at(self.view.split(self._training), self._scores)
        listed = sorted([label.survey, label.id, label.score] for label in training)
        count, gain = int(self._is_member.sum()), self._pool[2]
        is_calibrated = min(count, len(listed) - count) >= _ENOUGH_OF_EACH
        filters = {name: value for name, value in self._filters.items() if value is not None}
        return {
            "project": self.name,
            "filters": json.dumps(filters, default=_described, sort_keys=True),
            "galaxies": len(self.addresses),
            "labels": len(listed),
            "members": count,
            "labels_digest": hashlib.sha256(json.dumps(listed).encode()).hexdigest()[:16],
            "training_labels": listed,
            "calibrated": is_calibrated,
            "label_gain": gain,
            "settled": is_calibrated and gain < _SMALL_GAIN,
        }

    def cut_meta(self, rows: Indices, top: int | None, purity: float | None) -> dict[str, Any]:
        """Describe the list of some `ranked` rows."""
        cut = f"top {top}" if top else f"purity {purity}" if purity else "none"
        own, total = self.probabilities[rows], float(self.probabilities.sum())
        meta = {"cut": cut, "size": len(rows), "expected_members": total}
        if len(own) and total:
            meta["least_probability"], meta["expected_purity"] = float(own[-1]), float(own.mean())
            meta["expected_completeness"] = min(float(own.sum() / total), 1.0)
        return meta

    def table(
        self,
        addresses: Indices,
        own: Mapping[str, Any],
        columns: Iterable[str] | None,
        meta: Mapping[str, Any],
    ) -> "Results":
        """Return rank, id, position, the columns in ``own``, given and the catalogue's."""
        row_set, ranks = self.view.split(addresses), np.arange(1, len(addresses) + 1)
        shown = chosen_columns(self.view, columns, "id", "ra", "dec", "survey")
        table = to_astropy(
            row_set, shown, before={"id": {"rank": ranks}}, meta=self.meta | {**meta}
        )
        return with_columns(table, {**own, "given": given_column(row_set, *self.labelled)})

    def proposals(self, count: int, columns: Iterable[str] | None) -> "Results":
        if whole_number("top", count, 1) > MOST_PROPOSED:
            raise LimitError(f"top is {count}. Ask for at most {MOST_PROPOSED:,} to label at once.")
        addresses, probabilities, _ = self._pool
        is_free = ~np.isin(addresses, self._held_out)
        addresses, probabilities = addresses[is_free], probabilities[is_free]
        rows = self._classifier.most_telling(self._features(addresses), probabilities, count)
        return self.table(addresses[rows], {"probability": probabilities[rows]}, columns, {})
