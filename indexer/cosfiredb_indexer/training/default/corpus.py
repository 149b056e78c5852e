"""The public sets that the shipped model learns from. docs/data.md says where each is published."""

import csv
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array, csgraph
from scipy.spatial import KDTree

from cosfiredb.images.reading import read_cutout
from cosfiredb_indexer.datasets.examples import Examples

CLEARANCE_ARCSEC = 30
FOLDS = 2
MIRABEST_CLASSES = {"100": "FRI", "110": "FRI", "200": "FRII", "210": "FRII"} | dict.fromkeys(
    ("102", "104", "112"), "Bent"
)
MINGO_CLASSES = {"FR1": "FRI", "FR2": "FRII", "FR1;WAT": "Bent", "FR1;NAT": "Bent"}

_SETS = ("first-galaxies", "first-labelled", "first-fits", "lotss-cutouts")
_SAME_SOURCE_ARCSEC, _SAME_FOLD_ARCSEC, _STRIP_DEG = 10, 120, 2


class PublicSource(NamedTuple):
    """One image of a public set.

    Attributes
    ----------
    galaxy
        A number that the images of one galaxy share, in whichever sets they are.
    fold
        For cross-validation: which of `FOLDS` alternating strips of sky it lies in. -1 for the
        paper's own training pictures, which belong to no fold.
    is_reserved
        Whether it lies within 30″ of a validation or test source of the paper. No model of
        ours trains on such an image.
    """

    path: Path
    label: str | None
    galaxy: int
    fold: int
    is_reserved: bool

    @property
    def weight(self) -> float:
        """Catalogues disagree on where a class ends, so the paper's own pictures count double."""
        return 2.0 if self.fold < 0 else 1.0


def read_corpus(folder: Path) -> list[PublicSource]:
    """List the images of the four sets under ``folder``.

    meerkat-unscored is left out, since its pictures have no positions to check the clearance by.
    """
    rows = [row | {"set": name} for name in _SETS for row in _rows(folder / name / "catalogue.csv")]
    places = _directions(rows)
    tested = KDTree(places[[row.get("split", "train") != "train" for row in rows]])
    is_reserved = tested.query(places)[0] <= _chord(CLEARANCE_ARCSEC)
    galaxies = _first_of_group(places, _SAME_SOURCE_ARCSEC)
    strips = np.array([float(row["ra"]) // _STRIP_DEG for row in rows], int)
    folds = strips[_first_of_group(places, _SAME_FOLD_ARCSEC)] % FOLDS
    return [
        PublicSource(
            folder / row["set"] / row["path"],
            row.get("label")
            or MIRABEST_CLASSES.get(row.get("mirabest_class", ""))
            or MINGO_CLASSES.get(row.get("mingo", "")),
            int(galaxy),
            -1 if row["set"] == "first-galaxies" else int(fold),
            bool(reserved),
        )
        for row, galaxy, fold, reserved in zip(rows, galaxies, folds, is_reserved, strict=True)
    ]


def as_examples(sources: Sequence[PublicSource]) -> Examples:
    return Examples(
        [str(source.path) for source in sources],
        [read_cutout(source.path) for source in sources],
        [source.label for source in sources],
        [source.galaxy for source in sources],
    )


def _rows(path: Path) -> list[dict[str, str]]:
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def _directions(rows: Sequence[dict[str, str]]) -> NDArray[np.float64]:
    ra, dec = np.radians([(float(row["ra"]), float(row["dec"])) for row in rows]).T
    return np.column_stack([np.cos(dec) * np.cos(ra), np.cos(dec) * np.sin(ra), np.sin(dec)])


def _chord(arcsec: float) -> float:
    return float(2 * np.sin(np.radians(arcsec / 3600) / 2))


def _first_of_group(places: NDArray[np.float64], arcsec: float) -> NDArray[np.intp]:
    """Join places by friends of friends, and return the first row of each one's group."""
    pairs = KDTree(places).query_pairs(_chord(arcsec), output_type="ndarray")
    links = coo_array((np.ones(len(pairs)), pairs.T), shape=(len(places), len(places)))
    groups = csgraph.connected_components(links, directed=False)[1]
    return np.asarray(np.unique(groups, return_index=True)[1][groups])
