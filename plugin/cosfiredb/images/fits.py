"""The image in a FITS file: its plane, its pixels, its projection and its beam."""

import functools
import io
import itertools
import math
import re
import tempfile
import warnings
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cosfiredb.errors import InputError, LimitError
from cosfiredb.images.beams import Beam, beams_in_cards, beams_in_history
from cosfiredb.images.files import IN_MEMORY_BYTES, InputFile
from cosfiredb.images.fits_columns import column_cells, read_rows, table_columns
from cosfiredb.images.hdus import DTYPES, Hdu, Header, scan_hdus
from cosfiredb.images.projection import celestial_axes, read_projection

MAX_TILE_PIXELS = 2**26
_BAND_PIXELS = 2**20
# Words in the EXTNAME of a map that only accompanies an image of the sky.
_COMPANION = re.compile(
    r"(?<![A-Z])(WEIGHTS?|WHT|WGT|RMS|NOISE|ERR(ORS?)?|I?VAR(IANCE)?|UNCERT(AINTY)?|SIGMA|MASK"
    r"|FLAGS?|DQ|PSF|PB|BEAM|BKG|BACKGROUND|MODEL|RESID(UAL)?|COVERAGE|EXPOSURE)(MAP)?(?![A-Z])"
)
_STOKES = dict(enumerate(["YX", "XY", "YY", "XX", "LR", "RL", "LL", "RR", None, *"IQUV"], -8))
_SCALING = ("BSCALE", "BZERO", "BLANK")


def plane_index(name: str, lengths: list[int], plane: int | None) -> list[int]:
    """Where a plane lies on the axes that are not the sky's; the first of them runs fastest."""
    count = math.prod(lengths)
    if count > 1 and (plane is None or not 0 <= plane < count):
        raise InputError(
            f"{name} is a cube of {count} planes. "
            f"Pick one with --plane N (plane=N in Python), from 0 to {count - 1}."
        )
    return [(plane or 0) // math.prod(lengths[:i]) % length for i, length in enumerate(lengths)]


def _is_science(hdu: Hdu) -> bool:
    return hdu.is_image and not _COMPANION.search(hdu.header.text("EXTNAME").upper())


def science_extensions(hdus: Iterable[Hdu]) -> list[int]:
    """The numbers of the HDUs that hold images of the sky, or else of the first companion map."""
    images = [hdu for hdu in hdus if hdu.is_image]
    return [hdu.index for hdu in [*filter(_is_science, images)] or images[:1]]


class FitsPlane:
    """One plane of an image in a FITS file. Pixels are read only where they are wanted."""

    def __init__(
        self, file: InputFile, *, extension: int | None, plane: int | None, max_pixels: int
    ) -> None:
        self._file = file
        self._scanned: list[Hdu] = []
        self._unscanned = scan_hdus(file)
        self._hdu = self._find_image(extension)
        self.header, self.extension = self._merged_header(), self._hdu.index
        lengths = self._hdu.axes
        sky = celestial_axes(self.header, len(lengths))
        self.projection = read_projection(self.header, sky, name=file.name) if sky else None
        x_axis, y_axis = sky or [axis for axis, n in enumerate(lengths) if n > 1][:2]
        self.shape = (lengths[y_axis], lengths[x_axis])
        check_pixel_count(file.name, self.shape, max_pixels)
        others = [axis for axis in range(len(lengths)) if axis not in (x_axis, y_axis)]
        at = plane_index(file.name, [lengths[axis] for axis in others], plane)
        self._fixed, self._y_axis = dict(zip(others, at, strict=True)), y_axis
        self.planes = math.prod(lengths[axis] for axis in others)

        bitpix = self.header.integer("ZBITPIX" if self._hdu.is_tiled else "BITPIX")
        if bitpix not in DTYPES:
            raise InputError(f"{file.name} has a damaged FITS header (ZBITPIX). Write it again.")
        self._dtype = np.dtype(DTYPES[bitpix])
        self._scale, self._zero = self.header.number("BSCALE", 1), self.header.number("BZERO", 0)
        # AIPS leaves BLANK on floating-point images, where it means nothing.
        self._blank = self.header.integer("BLANK") if bitpix > 0 else None
        self._bands_done: set[int] = set()
        self._band_rows = self._rows_in_a_band(max_pixels) if self._hdu.is_tiled else 0

    def hdus(self) -> Iterator[Hdu]:
        """The file's HDUs. A compressed file is unpacked only as far as they are asked for."""
        yield from self._scanned
        for hdu in self._unscanned:
            self._scanned.append(hdu)
            yield hdu

    def extensions(self) -> list[int]:
        return science_extensions(self.hdus())

    def _find_image(self, extension: int | None) -> Hdu:
        for hdu in self.hdus():
            if _is_science(hdu) if extension is None else hdu.index == extension and hdu.is_image:
                return hdu
        name, images = self._file.name, science_extensions(self._scanned)
        if images and extension is None:
            return self._scanned[images[0]]
        if images:
            raise InputError(f"{name} has no image in HDU {extension}. Pick one of {images}.")
        if any(hdu.is_table for hdu in self._scanned):
            raise InputError(
                f"{name} holds a table and no image. Pass catalogues with --catalogue."
            )
        raise InputError(f"{name} holds no image. If it is being written, wait.")

    def _merged_header(self) -> Header:
        """The image's cards, and those that it lacks from a primary header with no image."""
        primary, own = self._scanned[0], self._hdu.header
        if primary.is_image:
            return own
        header = Header({k: v for k, v in primary.header.items() if k not in _SCALING} | own)
        header.history = f"{primary.header.history}\n{own.history}"
        return header

    @property
    def stokes(self) -> str | None:
        """The plane's polarisation. The axis may outlive its data, in a header of a 2-D image."""
        header = self.header
        for n in range(1, max(len(self._hdu.axes), 4) + 1):
            if header.text(f"CTYPE{n}").upper() == "STOKES":
                step = header.number(f"CDELT{n}", 1) * header.number(f"PC{n}_{n}", 1)
                offset = self._fixed.get(n - 1, 0) + 1 - header.number(f"CRPIX{n}", 1)
                code = header.number(f"CRVAL{n}") + offset * header.number(f"CD{n}_{n}", step)
                return _STOKES.get(round(code)) if math.isfinite(code) else None
        named = header.text("STOKES").upper()
        return named if named in _STOKES.values() else _STOKES.get(header.integer("STOKES") or 0)

    def beams(self) -> Iterator[Beam]:
        """What the file says of its beam, the most trustworthy first."""
        yield from beams_in_cards(self.header)
        if self.header.text("CASAMBM") == "T" or "BMAJ" not in self.header:
            for hdu in itertools.islice(self.hdus(), self.extension + 1, None):
                if hdu.is_table and hdu.header.text("EXTNAME").upper() == "BEAMS":
                    yield from self._beams_in_table(hdu)
        yield from beams_in_history(self.header)

    def _beams_in_table(self, hdu: Hdu) -> Iterator[Beam]:
        """CASA's table has a row for each channel and polarisation."""
        columns = {c.name.upper(): c for c in table_columns(self._file, hdu) if c.width}
        if not {"BMAJ", "BMIN"} <= columns.keys() or not 0 < hdu.nbytes <= IN_MEMORY_BYTES:
            return
        rows = read_rows(self._file, hdu, 0, hdu.axes[1])
        cells = {
            name: column_cells(rows, c)[:, 0] for name, c in columns.items() if c.code in "IJKED"
        }
        ours = np.ones(len(rows), bool)
        for axis, at in self._fixed.items():
            key = "POL" if self.header.text(f"CTYPE{axis + 1}").upper() == "STOKES" else "CHAN"
            if key in cells and np.ptp(cells[key]):
                ours &= cells[key] == at
        unit = hdu.header.text(f"TUNIT{columns['BMAJ'].number}").lower()
        arcsec = {"deg": 3600, "arcmin": 60}.get(unit, 1)
        for row in np.flatnonzero(ours)[:1]:
            major, minor, angle = (
                float(cells[key][row]) if key in cells else 0 for key in ("BMAJ", "BMIN", "BPA")
            )
            yield Beam(arcsec * major, arcsec * minor, angle, "beams table")

    def check_whole(self) -> None:
        """Raise unless every pixel is in the file, and a compressed file's checksum is right."""
        self._hdu.check_whole(self._file)
        self._file.check_checksum()

    def _index(self, rows: slice) -> tuple[int | slice, ...]:
        axes = reversed(range(len(self._hdu.axes)))
        return tuple(self._fixed.get(a, rows if a == self._y_axis else slice(None)) for a in axes)

    @functools.cached_property
    def _stored(self) -> NDArray[Any]:
        self.check_whole()
        if not self._hdu.is_tiled:
            count = math.prod(self._hdu.axes)
            data = self._file.view(self._hdu.offset, count * self._dtype.itemsize)
            cube = np.frombuffer(data, self._dtype).reshape(self._hdu.axes[::-1])
            return cube[self._index(slice(None))]
        if math.prod(self.shape) * self._dtype.itemsize <= IN_MEMORY_BYTES:
            return np.empty(self.shape, self._dtype)
        self._scratch = tempfile.TemporaryFile()  # noqa: SIM115
        self._scratch.truncate(math.prod(self.shape) * self._dtype.itemsize)
        return np.asarray(np.memmap(self._scratch, self._dtype, "r", shape=self.shape))

    def _rows_in_a_band(self, max_pixels: int) -> int:
        """Tiles are whole rows as a rule, so a band is unpacked once and serves many sources."""
        tile = [
            max(1, self.header.integer(f"ZTILE{axis + 1}") or (1 if axis else length))
            for axis, length in enumerate(self._hdu.axes)
        ]
        rows = min(tile[self._y_axis], self.shape[0])
        if max(math.prod(tile), rows * self.shape[1]) > min(MAX_TILE_PIXELS, 4 * max_pixels):
            raise LimitError(
                f"{self._file.name} is compressed in tiles that are too large to unpack "
                "in bounded memory. Unpack it first, with funpack."
            )
        return rows * max(1, _BAND_PIXELS // (rows * self.shape[1]))

    @functools.cached_property
    def _tiles(self) -> Any:
        from astropy.io import fits

        stream = self._file.stream()
        if not isinstance(stream, io.BytesIO):  # astropy maps only what was opened read-only
            stream = open(stream.fileno(), "rb", closefd=False)  # noqa: SIM115
        self._hdu_list = fits.open(stream, do_not_scale_image_data=True, uint=False)
        return self._hdu_list[self._hdu.index].section

    def _unpack(self, band: int) -> None:
        rows = slice(band * self._band_rows, min((band + 1) * self._band_rows, self.shape[0]))
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                values = np.asarray(self._tiles[self._index(rows)], self._dtype)
            if self._stored.flags.writeable:
                self._stored[rows] = values
            else:  # a write to the mapping would be a SIGBUS on a full disk
                self._scratch.seek(rows.start * self._stored.strides[0])
                self._scratch.write(values.tobytes())
                self._scratch.flush()
        except Exception as error:  # each codec has exceptions of its own
            raise InputError(
                f"{self._file.name}: its compressed tiles cannot be unpacked ({error}). "
                "Copy it again."
            ) from error
        self._bands_done.add(band)

    def read(self, rows: slice, columns: slice) -> NDArray[Any]:
        """Physical values of a window that lies inside the plane; blanks are NaN."""
        window = self._stored[rows, columns]
        self._file.check_unshrunk()
        if self._band_rows:
            for band in range(rows.start // self._band_rows, -(-rows.stop // self._band_rows)):
                if band not in self._bands_done:
                    self._unpack(band)
        if self._scale == 1 and self._zero == 0 and self._blank is None:
            return window
        values = window.astype(np.float64)
        if self._blank is not None:
            values[values == self._blank] = np.nan
        values *= self._scale
        values += self._zero
        return values

    def close(self) -> None:
        for name in ("_stored", "_tiles", "_hdu_list"):
            self.__dict__.pop(name, None)
        if hasattr(self, "_scratch"):
            self._scratch.close()
        self._file.close()


def check_pixel_count(name: str, shape: tuple[int, int], max_pixels: int) -> None:
    if shape[0] * shape[1] > max_pixels:
        raise LimitError(
            f"{name} is {shape[1]:,} by {shape[0]:,} pixels, and the limit is {max_pixels:,} "
            "in all. Cut it into smaller images."
        )
