"""Catalogue rows as arrays, and what a group of them adds up to."""

from dataclasses import dataclass, fields
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from cosfiredb.compiled import kernel, leaf_kernel
from cosfiredb.galaxies.deblending import Table
from cosfiredb.sky.geometry import unit_vectors

ARCSEC_PER_RADIAN = 180 * 3600 / np.pi


@dataclass(frozen=True, init=False)
class Components:
    """The rows of a catalogue of components. What is not known may be left out, or NaN.

    Parameters
    ----------
    ra, dec
        ICRS degrees.
    flux
        Total flux, in any one unit.
    major_arcsec, minor_arcsec
        FWHM, with the beam or deconvolved.
    angle_deg
        The major axis's direction, from north through east.
    """

    ra: Table
    dec: Table
    flux: Table
    major_arcsec: Table
    minor_arcsec: Table
    angle_deg: Table

    def __init__(
        self,
        ra: ArrayLike,
        dec: ArrayLike,
        flux: ArrayLike | None = None,
        major_arcsec: ArrayLike | None = None,
        minor_arcsec: ArrayLike | None = None,
        angle_deg: ArrayLike | None = None,
    ) -> None:
        given = (ra, dec, flux, major_arcsec, minor_arcsec, angle_deg)
        for field, values in zip(fields(self), given, strict=True):
            column: Table = np.ma.asarray(np.nan if values is None else values, float).filled(
                np.nan
            )
            column = np.where(np.isfinite(column), column, np.nan)
            object.__setattr__(self, field.name, np.broadcast_to(column, np.shape(ra)))

    def __len__(self) -> int:
        return len(self.ra)

    def __getitem__(self, rows: NDArray[Any] | slice) -> Self:
        return type(self)(*(column[rows] for column in vars(self).values()))


class Galaxies(NamedTuple):
    """A row for each group, in the order of their labels.

    Attributes
    ----------
    ra, dec
        The centre in ICRS degrees, weighted by flux if every member has one.
    flux
        The sum of the known fluxes; NaN if none is known.
    size_arcsec
        The largest angular size, between the half-power edges of the members. It is NaN for a
        single row of unknown size.
    """

    ra: Table
    dec: Table
    flux: Table
    size_arcsec: Table
    n_components: NDArray[np.intp]


def measure_galaxies(rows: Components, labels: ArrayLike) -> Galaxies:
    """Add up the members of each group. The order of the rows makes no difference.

    Parameters
    ----------
    labels
        Each row's group, numbered from 0 without gaps, as `group_components` gives them.
    """
    groups = np.asarray(labels, np.intp)
    order = np.lexsort((*reversed(vars(rows).values()), groups))
    rows, groups = rows[order], groups[order]
    counts = np.bincount(groups)
    starts = np.cumsum(counts) - counts
    flux = np.bincount(groups, np.nan_to_num(rows.flux)).astype(float)
    flux[np.bincount(groups, np.isfinite(rows.flux)) == 0] = np.nan
    is_weighed = np.bincount(groups, ~(rows.flux > 0))[groups] == 0
    weights = np.where(is_weighed, rows.flux, 1)
    vectors = unit_vectors(rows.ra, rows.dec)
    x, y, z = (np.bincount(groups, weights * along) for along in vectors.T)
    centre = np.degrees(np.arctan2(y, x)) % 360, np.degrees(np.arctan2(z, np.hypot(x, y)))
    sizes = _spans(ARCSEC_PER_RADIAN * vectors, np.fmax(rows.major_arcsec, 0), starts, counts)
    ra, dec, size = (
        np.where(counts == 1, own[starts], joint)
        for own, joint in zip((rows.ra, rows.dec, rows.major_arcsec), (*centre, sizes), strict=True)
    )
    return Galaxies(ra, dec, flux, size, counts)


@kernel
def _spans(
    places: Table, sizes: Table, starts: NDArray[np.intp], counts: NDArray[np.intp]
) -> Table:
    spans = np.zeros(len(starts))
    for group, start in enumerate(starts):
        for i in range(start, start + counts[group]):
            for j in range(start, i + 1):
                span = distance(places, i, j) + (sizes[i] + sizes[j]) / 2
                spans[group] = max(spans[group], span)
    return spans


@leaf_kernel
def distance(places: Table, i: int, j: int) -> float:
    """Return the distance between two rows of (x, y, z)."""
    squared = 0.0
    for axis in range(3):
        squared += (places[i, axis] - places[j, axis]) ** 2
    return float(np.sqrt(squared))
