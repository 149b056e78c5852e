"""The columns that say which galaxy a row belongs to, and their upkeep as rows come and go."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cosfiredb.ranges import Indices
from cosfiredb.storage.nearby import addresses_around
from cosfiredb.storage.reading import ReadSnapshot

OBJECT_ID, N_COMPONENTS = "object_id", "n_components"
OBJECT_FLUX, OBJECT_SIZE = "object_flux_mjy", "object_size_arcsec"
OBJECT_COLUMNS = (OBJECT_ID, N_COMPONENTS, OBJECT_FLUX, OBJECT_SIZE)
# The rows of one galaxy share this number, whatever their ids. It is null for a row on its own.
GALAXY = "_galaxy"
LOCATING = ("ra", "dec", OBJECT_SIZE, GALAXY)


def fellow_rows(view: ReadSnapshot, survey: str, rows: pa.Table) -> Indices:
    """Return the addresses of all rows in the galaxies of some, given their `LOCATING` columns."""
    if GALAXY not in view.columns or not len(rows := rows.filter(rows[GALAXY].is_valid())):
        return np.empty(0, np.int64)
    ra, dec, size = (rows[name].cast(pa.float64()).to_numpy() for name in LOCATING[:3])
    near = addresses_around(view, ra, dec, (np.nan_to_num(size).max() + 1) / 3600)
    found = view.split(near).read_named(["survey", GALAXY])
    is_fellow = pc.is_in(found[GALAXY], rows[GALAXY].combine_chunks())
    return np.asarray(near[pc.and_(is_fellow, pc.equal(found["survey"], survey)).to_numpy(False)])


def stale_tallies(view: ReadSnapshot, addresses: Indices) -> tuple[Indices, dict[str, pa.Array]]:
    """Return those of whole galaxies' rows whose id, count or flux is wrong, with the right ones.

    A galaxy has the id of its brightest row.
    """
    names = ["id", "ra", "dec", "flux_mjy", GALAXY, *OBJECT_COLUMNS[:3]]
    rows = view.split(addresses).read_named(names)
    ra, dec, flux = (rows[name].cast(pa.float64()).to_numpy(False) for name in names[1:4])
    _, galaxies, counts = np.unique(rows[GALAXY], return_inverse=True, return_counts=True)
    order = np.lexsort((ra, dec, -np.nan_to_num(flux, nan=-np.inf), galaxies))
    starts = np.cumsum(counts) - counts
    totals = np.add.reduceat(np.nan_to_num(flux[order]), starts)
    totals[np.isnan(flux[order[starts]])] = np.nan
    right = {
        OBJECT_ID: rows["id"].take(order[starts][galaxies]),
        N_COMPONENTS: pa.array(counts[galaxies]),
        OBJECT_FLUX: pa.array(totals[galaxies], from_pandas=True),
    }
    is_stale = np.zeros(len(addresses), bool)
    for name, values in right.items():
        is_stale |= np.array(rows[name].to_pylist(), object) != np.array(values.to_pylist(), object)
    return addresses[is_stale], {name: values.filter(is_stale) for name, values in right.items()}
