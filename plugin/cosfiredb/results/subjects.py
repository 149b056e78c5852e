"""Where on the sky a record's galaxy lies, how large it is, and which image shows it."""

from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

IMAGE, FIT, GALAXY, OBJECT_SIZE = "_image", "_fit", "_galaxy", "object_size_arcsec"
PER_CENT = 100_000  # a record's `FIT` is its image's coverage times this, plus its closeness

_GROUPING = "_grouping"
_NUMBERS = ("ra", "dec", "flux_mjy", "size_arcsec", "beam_arcsec", "extent_beams", OBJECT_SIZE)
_COLUMNS = ("survey", *_NUMBERS, GALAXY, IMAGE, FIT, _GROUPING)


class Subject(NamedTuple):
    """A record as a picture or a cutout needs it. An unknown number is NaN.

    Attributes
    ----------
    position, centre
        The ICRS (RA, Dec) in degrees of the row, and of the middle of its galaxy's flux.
    size_arcsec, extent_beams
        The galaxy's size by its catalogue, and by its pixels.
    image
        The digest of the image that covers the galaxy best.
    is_own_cutout
        Whether the record was made from a file of its own.
    members
        The RA, Dec and size of each of the galaxy's rows, if its catalogue lists components.
    """

    id: str
    survey: str
    position: tuple[float, float]
    centre: tuple[float, float]
    size_arcsec: float
    extent_beams: float
    beam_arcsec: float
    image: int | None
    is_own_cutout: bool
    members: list[tuple[float, float, float]]


def _rows(table: pa.Table) -> list[dict[str, Any]]:
    rows: list[dict[str, Any]] = table.to_pylist()
    for row in rows:
        row |= {n: row[n] if isinstance(row[n], int | float) else np.nan for n in _NUMBERS}
    return rows


def subjects_of(db: Any, ids: Any, survey: Any = None) -> dict[int, Subject]:
    """Return the sources that are stored, by their index in ``ids``."""
    rows = _rows(db.lookup(ids, survey=survey, columns=_COLUMNS))
    galaxies = defaultdict(list)
    if grouped := [row for row in rows if row[GALAXY] is not None]:
        ra, dec, size = np.array(
            [[row[n] for n in ("ra", "dec", OBJECT_SIZE)] for row in grouped]
        ).T
        near = db.around(ra, dec, (np.nan_to_num(size).max() + 1) / 3600, columns=_COLUMNS[1:])
        for row in _rows(near.filter(near[GALAXY].is_valid())):
            galaxies[row["survey"], row[GALAXY]].append(row)
    return {row["place"]: _subject(row, galaxies[row["survey"], row[GALAXY]]) for row in rows}


def _subject(row: dict[str, Any], fellows: list[dict[str, Any]]) -> Subject:
    position = centre = row["ra"], row["dec"]
    is_own, best = row[FIT] is not None and row[FIT] % PER_CENT == 0, row
    parts = [row] if row[_GROUPING] and row["size_arcsec"] > 0 and not is_own else []
    if fellows[1:] and not is_own:
        from cosfiredb.galaxies.components import Components, measure_galaxies

        values = np.array([[own[name] for name in _NUMBERS[:4]] for own in fellows], float)
        whole = measure_galaxies(Components(*values.T), [0] * len(fellows))
        centre = float(whole.ra[0]), float(whole.dec[0])
        parts = fellows
        best = max([row, *fellows], key=lambda own: (own[FIT] or 0) // PER_CENT)
    size = float(np.fmax(row[OBJECT_SIZE], row["size_arcsec"]))
    measures = size, row["extent_beams"], row["beam_arcsec"]
    members = [(own["ra"], own["dec"], own["size_arcsec"]) for own in parts]
    keys = row["id"], row["survey"]
    return Subject(*keys, position, centre, *measures, best[IMAGE], is_own, members)
