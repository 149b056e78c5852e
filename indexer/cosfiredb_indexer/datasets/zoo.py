"""Radio Galaxy Zoo's groups of FIRST components. docs/data.md says where they are published."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from pyarrow import csv

from cosfiredb.galaxies.components import Components

BEAM_ARCSEC = 5.4
UNKNOWN = -1


class ZooField(NamedTuple):
    """The components around one subject, with deconvolved sizes and fluxes in mJy.

    ``galaxies`` numbers each row's galaxy, or is ``UNKNOWN``.
    """

    rows: Components
    noise_mjy: float
    galaxies: NDArray[np.int64]

    @property
    def is_held_out(self) -> bool:
        """Whether the field is for testing: those in every fourth strip of 10° in RA are."""
        return bool(self.rows.ra[0] // 10 % 4 == 0)


def read_zoo(path: Path) -> list[ZooField]:
    """Read ``components.csv`` of rgz-groups."""
    table = csv.read_csv(path).sort_by("field")
    names = ("ra", "dec", "flux_mjy", "dc_maj", "dc_min", "pa")
    rows = Components(*(table[name].to_numpy() for name in names))
    noise, galaxies = table["rms_mjy"].to_numpy(), table["galaxy"].fill_null(UNKNOWN).to_numpy()
    starts = np.flatnonzero(np.diff(table["field"].to_numpy())) + 1
    return [
        ZooField(rows[own], float(noise[own].mean()), galaxies[own])
        for own in np.split(np.arange(len(rows)), starts)
    ]
