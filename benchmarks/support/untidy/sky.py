"""Small fields of point sources, and what a database must hold of each source."""

import dataclasses
import io
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from astropy.io import fits
from astropy.table import Table
from astropy.wcs import WCS

import cosfiredb
from cosfiredb_indexer.simulation.drawing import FWHM_SIGMAS, beam_noise

PROJECTS, COLUMNS = ("default", "default.team"), ("redshift", "redshift_team")

_PIXEL_ARCSEC, _BEAM_ARCSEC, _SPACING_PX = 3.0, 9.0, 80
_BEAM_STEP_ARCSEC = 0.001


@dataclass(eq=False)
class Source:
    """A place on the sky, and what must be stored there.

    Attributes
    ----------
    state
        ``unseen``, ``stored``, ``removed`` by the user, or ``dropped`` if a sync may have removed
        it. An earlier catalogue in the inbox may bring a dropped source back.
    fluxes
        Those that its record may have. There is one where the manual says which row wins, and
        none for a dropped source that may or may not have come back.
    beam_arcsec
        That of the latest image that it has been given with. A later one may have been used too.
    id
        The id that it had at the last look; None if it was not stored.
    owner, listers
        The catalogue whose row it has, and all that have listed it.
    """

    field: "Field"
    ra: float
    dec: float
    name: str
    state: str = "unseen"
    fluxes: set[float] = dataclasses.field(default_factory=set)
    beam_arcsec: float = 0.0
    labels: dict[str, int] = dataclasses.field(default_factory=dict)
    values: dict[str, float] = dataclasses.field(default_factory=dict)
    id: str | None = None
    owner: int | None = None
    listers: set[int] = dataclasses.field(default_factory=set)


class Field:
    """A square of sources 4 arcminutes apart. One of a single source is a cutout.

    Each version of its image states a slightly smaller beam, so a record shows which it came from.
    The default margin holds every window whole, so that all versions cover a source equally well.
    """

    def __init__(self, number: int, side: int, *, margin_px: int = 100) -> None:
        self.number, self.version, self.shift_arcsec = number, 0, 0.0
        self._side_px = _SPACING_PX * (side - 1) + 2 * margin_px + 1
        self._wcs = wcs = WCS(naxis=2)
        wcs.wcs.ctype = "RA---SIN", "DEC--SIN"
        wcs.wcs.crval = 10.123 + 2 * (number % 150), 20.456 + 2 * (number // 150)
        wcs.wcs.cdelt = -_PIXEL_ARCSEC / 3600, _PIXEL_ARCSEC / 3600
        wcs.wcs.crpix = [(self._side_px + 1) / 2] * 2
        grid = margin_px + _SPACING_PX * np.indices((side, side)).reshape(2, -1)
        self._xy = grid + (side > 1) * np.random.default_rng(number).uniform(-5, 5, grid.shape)
        places = enumerate(zip(*wcs.all_pix2world(*self._xy, 0), strict=True))
        self.sources = [Source(self, float(ra), float(dec), str(at)) for at, (ra, dec) in places]

    @property
    def beam_arcsec(self) -> float:
        return _BEAM_ARCSEC - _BEAM_STEP_ARCSEC * self.version

    def image(self, *, is_blank: bool = False) -> bytes:
        """Return the FITS file of the present version."""
        beam_px, shape = _BEAM_ARCSEC / _PIXEL_ARCSEC, (self._side_px, self._side_px)
        pixels = beam_noise(shape, beam_px, np.random.default_rng([self.number, self.version]))
        offsets = np.arange(self._side_px) - self._xy[..., None]
        across, down = np.exp(-0.5 * (offsets * FWHM_SIGMAS / beam_px) ** 2)
        pixels = (pixels + 50 * down.T @ across) * (np.nan if is_blank else 1e-4)
        header = self._wcs.to_header()
        header.update(BUNIT="Jy/beam", BMAJ=self.beam_arcsec / 3600, BMIN=self.beam_arcsec / 3600)
        fits.writeto(file := io.BytesIO(), pixels.astype(np.float32), header)
        return file.getvalue()

    def catalogue(self, sources: Sequence[Source], flux: float, suffix: str) -> bytes:
        """Return a CSV or FITS file in which these sources all have one flux."""
        rows = [(own.name, own.ra, own.dec + self.shift_arcsec / 3600, flux) for own in sources]
        names = ("id", "ra", "dec", "flux_mjy")
        if suffix == ".csv":
            return "".join(",".join(map(str, row)) + "\n" for row in (names, *rows)).encode()
        Table(rows=rows, names=names).write(file := io.BytesIO(), format="fits")
        return file.getvalue()


def look(path: Path, sources: Sequence[Source], *, is_settled: bool = True) -> Counter[str]:
    """Count the ways in which a database differs from the model, and note each source's id.

    Before a step has settled, sources may be old or new, but nothing may be lost or doubled.
    """
    places = np.array([(own.ra, own.dec) for own in sources])

    def source_at(ra: float, dec: float) -> Source | None:
        apart = np.abs(places - (ra, dec)).max(axis=1)
        return sources[apart.argmin()] if apart.min() < 2 / 3600 else None

    with cosfiredb.open(path) as db:
        wanted = [name for name in (*COLUMNS, "flux_mjy", "beam_arcsec") if name in db.columns]
        tables = db.scan(columns=["id", "ra", "dec", *wanted]) if len(db) else ()
        records = [record for table in tables for record in table.to_pylist()]
        labels = {project: db.labels(project) for project in PROJECTS}
    faults = Counter[str]()
    for source in sources:
        source.id = None
    for record in records:
        if (found := source_at(record["ra"], record["dec"])) is None:
            faults["Sources that no input holds"] += is_settled  # A row may have been cut short.
            continue
        faults["Sources doubled"] += found.id is not None
        found.id = record["id"]
        values = {name: record[name] for name in COLUMNS if record.get(name) is not None}
        faults["Users' values lost or moved"] += values != found.values
        if is_settled and found.state == "stored":
            is_old = bool(found.fluxes) and record["flux_mjy"] not in found.fluxes
            faults["Rows that are not the latest"] += is_old
            is_old = record["beam_arcsec"] > found.beam_arcsec + _BEAM_STEP_ARCSEC / 2
            faults["Pixels that are not the latest"] += is_old
    for source in sources:
        faults["Sources lost"] += source.state == "stored" and source.id is None
        is_unwanted = is_settled and source.state in ("unseen", "removed")
        faults["Removed sources that came back"] += is_unwanted and source.id is not None
    for project, table in labels.items():
        expected = Counter[object](
            (own, own.id, own.labels[project]) for own in sources if project in own.labels
        )
        stored = Counter[object](
            (source_at(row["ra"], row["dec"]), row["id"] if row["present"] else None, row["score"])
            for row in table
        )
        faults["Labels lost or moved"] += sum((expected - stored or stored - expected).values())
    return faults
