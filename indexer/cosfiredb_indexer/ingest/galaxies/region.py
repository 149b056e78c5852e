"""The records in and around one patch of sky, and the galaxies that they should form."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from cosfiredb.encoders.model import Model
from cosfiredb.errors import CosfireError
from cosfiredb.galaxies.components import Components
from cosfiredb.galaxies.grouping import MARGIN_BEAMS, group_components
from cosfiredb.ranges import Indices, Mask
from cosfiredb.sky.crossmatch import chord
from cosfiredb.sky.geometry import unit_vectors
from cosfiredb.storage import GALAXY, N_COMPONENTS
from cosfiredb_indexer.ingest import columns
from cosfiredb_indexer.ingest.inputs.files import Failure, check_unchanged
from cosfiredb_indexer.ingest.inputs.images import ImageFile
from cosfiredb_indexer.ingest.plan.patches import SkyPatch
from cosfiredb_indexer.ingest.plan.records import Record
from cosfiredb_indexer.ingest.plan.steps import cut_digests

COLUMNS = (
    *("id", "ra", "dec", "flux_mjy", "size_arcsec", columns.MINOR, columns.ANGLE, columns.IMAGE),
    *(columns.GROUPING, columns.JOINED, GALAXY, N_COMPONENTS),
)
ALONE = -1  # the `GALAXY` of a row that has none


class Rows(NamedTuple):
    """What a worker needs to group some rows."""

    components: Components
    images: Sequence[ImageFile]


def group_rows(rows: Rows, model: Model) -> Indices | Failure:
    """Return each row's group, on a worker."""
    assert model.encoder.grouper is not None
    try:
        with ExitStack() as stack:
            opened = [stack.enter_context(image.open()) for image in rows.images]
            labels = group_components(rows.components, opened, model.encoder.grouper)
        for image in rows.images:
            check_unchanged(image.path, image.stamp)
    except CosfireError as error:
        return Failure.of(rows.images[0].path, error)
    return labels.astype(np.int64)


def margin_deg(patch: SkyPatch) -> float:
    """Return how far a change can reach, and how far around that it takes to judge it."""
    return MARGIN_BEAMS * patch.beam_arcsec / 3600


class Region:
    """The records within two margins of a patch. Those within one are judged.

    Parameters
    ----------
    table
        Their `COLUMNS`, of which any may be missing.
    mosaics
        Returns the mosaic that has a digest, if it is still at hand.
    """

    def __init__(
        self, patch: SkyPatch, table: pa.Table, mosaics: Callable[[int], ImageFile | None]
    ) -> None:
        distances = patch.distance_deg(
            unit_vectors(table["ra"].to_numpy(), table["dec"].to_numpy())
        )
        is_near = distances <= 2 * margin_deg(patch)
        self._patch, self._table = patch, table.filter(is_near)
        self._is_judged = distances[is_near] <= margin_deg(patch)
        self.ids = self._table["id"].combine_chunks()
        self.rows = Components(*map(self._floats, COLUMNS[1:7]))
        self.stored = self._integers(GALAXY)
        self._digests = self._integers(columns.IMAGE)
        found = {digest: mosaics(digest) for digest in np.unique(self._digests).tolist()}
        self.images = [image for image in found.values() if image]
        self._has_image = np.isin(self._digests, [image.digest for image in self.images])
        self._keys = self._texts(columns.GROUPING)
        self._is_learned = pc.equal(self._keys, columns.LEARNED).fill_null(False).to_numpy(False)

    def _floats(self, name: str) -> NDArray[np.float64]:
        if name not in self._table.column_names:
            return np.full(len(self._table), np.nan)
        return np.array(self._table[name].cast(pa.float64()).to_numpy())

    def _integers(self, name: str) -> Indices:
        return np.nan_to_num(self._floats(name), nan=ALONE).astype(np.int64)

    def _texts(self, name: str) -> pa.Array:
        if name not in self._table.column_names:
            return pa.nulls(len(self._table), pa.string())
        return self._table[name].combine_chunks().cast(pa.string())

    def to_group(self) -> Rows:
        """Return the rows that the model groups."""
        return Rows(self.rows[self._is_learned], self.images)

    def still_shows(
        self, rows: Indices, records: Sequence[Record], wanted: Sequence[int | None]
    ) -> bool:
        """Whether some rows are as they were when the region was read, or in the wanted galaxies.

        A neighbouring patch may have put them there.
        """
        then = zip(self.rows.ra[rows], self.rows.dec[rows], self.stored[rows], wanted, strict=True)
        return len(records) == len(rows) and all(
            (own.ra, own.dec) == (ra, dec) and own.galaxy in (None if old == ALONE else old, new)
            for own, (ra, dec, old, new) in zip(records, then, strict=True)
        )

    def is_component(self, row: int) -> bool:
        return bool(self._keys[row].is_valid)

    def labels(self, learned: Indices) -> Indices:
        """Return each row's galaxy: as its user says, or its team, or the model, in that order."""
        count = len(self.ids)
        labels = np.arange(count)
        labels[self._is_learned] = count + learned
        # Without its pixels, or with rows beyond the region, a galaxy stays as it is.
        _, old, counts = np.unique(self.stored, return_inverse=True, return_counts=True)
        is_partial = (self.stored != ALONE) & (counts[old] < self._integers(N_COMPONENTS))
        lacks_pixels = np.bincount(old, self._is_learned & ~self._has_image) > 0
        is_kept = self._is_learned & (self.stored != ALONE) & lacks_pixels[old]
        labels[is_kept] = 2 * count + old[is_kept]
        teams = np.flatnonzero(self._keys.is_valid().to_numpy(False) & ~self._is_learned)
        labels[teams] = 3 * count + self._team_labels(teams)
        joined = self._texts(columns.JOINED).dictionary_encode().indices.fill_null(-1).to_numpy()
        labels[joined >= 0] = 4 * count + joined[joined >= 0]
        self._is_judged &= ~np.isin(labels, labels[is_partial])
        return np.asarray(np.unique(labels, return_inverse=True)[1])

    def _team_labels(self, rows: Indices) -> Indices:
        """Group rows that share a key. Far apart, they are two galaxies that reuse one number."""
        if not len(rows):
            return rows
        from scipy.sparse import coo_array, csgraph
        from scipy.spatial import KDTree

        keys = self._keys.take(rows).dictionary_encode().indices.to_numpy()
        points = np.column_stack(
            [unit_vectors(self.rows.ra[rows], self.rows.dec[rows]), 4.0 * keys]
        )
        pairs = KDTree(points).query_pairs(chord(margin_deg(self._patch)), output_type="ndarray")
        links = coo_array((np.ones(len(pairs)), pairs.T), shape=(len(rows), len(rows)))
        return np.asarray(csgraph.connected_components(links, directed=False)[1])

    def numbers(self, labels: Indices) -> Indices:
        """Return the `GALAXY` of each row: a digest of its fellows' places, sizes and images."""
        own = cut_digests(self.rows.ra, self.rows.dec, self.rows.major_arcsec) ^ self._digests
        sums = np.zeros(labels.max(initial=-1) + 1, np.int64)
        np.add.at(sums, labels, own * (own | 1))
        # The last bit is left to mark a galaxy that could not be cut.
        return np.asarray(sums[labels] >> 12 & (1 << 52) - 2)

    def changed(self, labels: Indices, *, force: bool) -> Mask:
        """Say which rows are in a galaxy that is not stored as it should be."""
        is_alone = np.bincount(labels)[labels] == 1
        is_wrong = self.stored != np.where(is_alone, ALONE, self.numbers(labels))
        if not self.images:  # The galaxies that could not be cut still cannot.
            is_wrong &= self.stored != self.numbers(labels) + 1
        is_wrong |= force & ~is_alone & self._has_image
        is_changed = np.isin(labels, labels[is_wrong & self._is_judged])
        is_left = np.isin(self.stored, self.stored[is_changed & (self.stored != ALONE)])
        return np.isin(labels, labels[is_changed | is_left])
