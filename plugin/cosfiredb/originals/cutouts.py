"""FITS cutouts of stored sources, from their original images."""

import io
import itertools
import math
import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, overload

import numpy as np
import pyarrow as pa
from astropy.io import fits

from cosfiredb.errors import InputError, LimitError, QueryError
from cosfiredb.images.galaxy_cards import MAKER, galaxy_cards
from cosfiredb.images.sky_image import MAX_CUTOUT_PX, SkyImage
from cosfiredb.images.windows import ascii_text, has_wcs, window_hdu
from cosfiredb.originals.finding import Folders, Missing, Original, Originals, missing_lines
from cosfiredb.progress import Report, report_nothing
from cosfiredb.results.files import replacing
from cosfiredb.results.subjects import Subject, subjects_of
from cosfiredb.results.text import counted
from cosfiredb.results.writers import write_table

INDEX_NAME = "cutouts-index.csv"
USUAL_BEAM_PX = 3.0

# By default a side spans the sky that the encoder looks at, and the galaxy twice over,
# since the middle of its flux may lie at one end.
_LEAST_BEAMS, _SIZES_A_SIDE = 50, 2.5
_LARGEST_DEFAULT_PX = 2049
_CENTRED_PX = 2
_LONGEST_STEM = 120
_DEVICE = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\.|$)", re.IGNORECASE)


def file_names(ids: Sequence[str]) -> list[str]:
    """Return a name for each id that any file system and shell takes, and that no other has."""
    names, seen = [], Counter[str]()
    for name in ids:
        stem = re.sub(r"^[.-]|[^A-Za-z0-9.+@_-]", "_", name)[:_LONGEST_STEM]
        stem = f"_{stem}" if not stem or _DEVICE.match(stem) else stem
        seen[stem.lower()] += 1
        names.append(
            f"{stem}.fits" if seen[stem.lower()] == 1 else f"{stem}~{seen[stem.lower()]}.fits"
        )
    return names


def source_size_px(image: SkyImage, subject: Subject) -> float:
    """Return the greater of a galaxy's sizes by its catalogue and by its pixels, or 0."""
    listed = subject.size_arcsec / (image.pixel_arcsec or math.nan)
    measured = subject.extent_beams * (image.beam_px or USUAL_BEAM_PX)
    return float(np.fmax.reduce([listed, measured, 0]))


def _window(image: SkyImage, subject: Subject, size_arcsec: float | None) -> tuple[int, ...]:
    """Return the left, bottom, width and height of a source's cutout."""
    height, width = image.shape
    middle = (width - 1) / 2, (height - 1) / 2
    x, y = map(float, image.to_pixels(*subject.centre)) if has_wcs(image) else middle
    if not image.contains(x, y):  # The middle of a galaxy may lie just beyond a mosaic's edge.
        x, y = middle if subject.is_own_cutout else np.clip((x, y), 0, (width - 1, height - 1))
    is_made_for_it = subject.is_own_cutout and math.dist((x, y), middle) <= _CENTRED_PX
    if size_arcsec and image.pixel_arcsec:
        side = max(round(size_arcsec / image.pixel_arcsec), 1)
    elif is_made_for_it and max(image.shape) <= _LARGEST_DEFAULT_PX:
        return 0, 0, width, height
    else:
        least = _LEAST_BEAMS * max(image.beam_px or 0, USUAL_BEAM_PX)
        wanted = max(least, _SIZES_A_SIDE * source_size_px(image, subject))
        side = min(math.ceil(wanted) | 1, _LARGEST_DEFAULT_PX)
    return math.floor(x - side / 2 + 1), math.floor(y - side / 2 + 1), side, side


class Cutouts(Sequence[Any]):
    """Some sources' cutouts, from `Database.cutouts`. Each is an `astropy.io.fits.PrimaryHDU`.

    Pixels are read only when a cutout is asked for, so a long list takes little memory.

    Attributes
    ----------
    subjects, names
        Each cutout's source, and the name of its file.
    rows
        Each cutout's index among the sources that were asked for.
    missing
        The sources that were left out for want of an image, with the cause.
    """

    def __init__(
        self,
        db: Any,
        ids: Any,
        *,
        survey: Any = None,
        size_arcsec: float | None = None,
        images: Folders = None,
        missing_ok: bool = False,
        max_pixels: int | None = None,
    ) -> None:
        if size_arcsec is not None and not 0 < size_arcsec < math.inf:
            raise QueryError(f"A cutout's size is a positive number of arcsec, not {size_arcsec}.")
        self.size_arcsec, self._db_path, self._max_pixels = size_arcsec, db.path, max_pixels
        originals, now = Originals(db, images), db.frozen()
        self._asked = list(subjects_of(now, *_keys(now, ids, survey)).values())
        found = [originals.find(subject.survey, subject.image) for subject in self._asked]
        self._found, self._names = found, file_names([subject.id for subject in self._asked])
        self.rows = [row for row, own in enumerate(found) if isinstance(own, Original)]
        self.subjects = [self._asked[row] for row in self.rows]
        self.names = [self._names[row] for row in self.rows]
        self._originals = [own for own in found if isinstance(own, Original)]
        pairs = zip(self._asked, found, strict=True)
        self.missing = [(subject, own) for subject, own in pairs if isinstance(own, Missing)]
        if self.missing and not missing_ok:
            raise InputError(
                f"{' '.join(self.missing_lines())} Name the images' folder with images=, or pass "
                "missing_ok=True for the other cutouts."
            )

    def missing_lines(self) -> list[str]:
        """Say which images are missing, and how many sources each of them holds."""
        return missing_lines(Counter(cause for _, cause in self.missing))

    def __len__(self) -> int:
        return len(self.subjects)

    def __repr__(self) -> str:
        return f"<{counted(len(self), 'cutout')} of {self._db_path.name}>"

    @overload
    def __getitem__(self, at: int) -> Any: ...

    @overload
    def __getitem__(self, at: slice) -> list[Any]: ...

    def __getitem__(self, at: int | slice) -> Any:
        wanted = range(len(self))[at]
        if isinstance(wanted, int):
            return self[wanted : wanted + 1][0]
        cut = dict(self.by_image(wanted))
        return [cut[index] for index in wanted]

    def __iter__(self) -> Iterator[Any]:
        return (hdu for _, hdu in self._cut(range(len(self))))

    def by_image(self, wanted: Sequence[int] | None = None) -> Iterator[tuple[int, Any]]:
        """Yield each cutout with its index, in the order that opens each image only once."""
        indices = range(len(self)) if wanted is None else wanted
        return self._cut(sorted(indices, key=self._originals.__getitem__))

    def _cut(self, indices: Sequence[int]) -> Iterator[tuple[int, Any]]:
        pixels = 0
        for original, run in itertools.groupby(indices, self._originals.__getitem__):
            with original.open() as image:
                for at in run:
                    window = _window(image, self.subjects[at], self.size_arcsec)
                    pixels += window[2] * window[3]
                    self._check_limits(max(window[2:]), pixels)
                    yield at, _labelled(window_hdu(image, *window), self.subjects[at])

    def _check_limits(self, side_px: int, pixels: int) -> None:
        if side_px > MAX_CUTOUT_PX:
            raise LimitError(
                f"A cutout's side is at most {MAX_CUTOUT_PX:,} pixels. Ask for a smaller size."
            )
        if self._max_pixels and pixels > self._max_pixels:
            raise LimitError(
                f"The cutouts have over {self._max_pixels:,} pixels. Ask for fewer or smaller ones."
            )

    def table(self) -> pa.Table:
        """Return ``file``, ``id``, ``survey``, ``ra``, ``dec`` and ``problem`` for every source."""
        problems = [str(own) if isinstance(own, Missing) else None for own in self._found]
        files = [None if why else name for name, why in zip(self._names, problems, strict=True)]
        ra, dec = np.array([subject.position for subject in self._asked], float).reshape(-1, 2).T
        return pa.table(
            {
                "file": pa.array(files, pa.string()),
                "id": pa.array([subject.id for subject in self._asked], pa.string()),
                "survey": pa.array([subject.survey for subject in self._asked], pa.string()),
                "ra": pa.array(ra, from_pandas=True),
                "dec": pa.array(dec, from_pandas=True),
                "problem": pa.array(problems, pa.string()),
            }
        )

    def save(
        self, folder: str | os.PathLike[str], *, report: Report = report_nothing
    ) -> list[Path]:
        """Write a FITS file for each cutout, and a table of them. Return the cutouts' paths.

        Raises
        ------
        InputError
            Before any is written, if one would replace a file that is not an earlier cutout.
        """
        target = Path(folder)
        paths = [target / name for name in self.names]
        if Path(os.path.realpath(target)).is_relative_to(self._db_path):
            raise InputError(f"{target} is inside the database's folder. Write somewhere else.")
        sources = {os.path.realpath(path) for path in {own.path for own in self._originals}}
        try:
            for path in filter(Path.exists, paths):
                if os.path.realpath(path) in sources or not _is_earlier_cutout(path):
                    raise InputError(f"A cutout would replace {path}. Write to another folder.")
            target.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(
                f"Cannot write to {target}: {error.strerror}. Name another folder."
            ) from error
        for done, (at, hdu) in enumerate(self.by_image(), 1):
            with replacing(paths[at]) as file:
                file.write(fits_content(hdu))
            report("Writing cutouts", done, len(self))
        write_table(self.table(), target / INDEX_NAME)
        return paths

    def save_sheet(self, path: str | os.PathLike[str], *, columns: int = 4) -> int:
        """Draw the first cutouts as a ``.pdf`` or ``.png`` figure, and return how many it shows."""
        from cosfiredb.originals.contact_sheet import save_sheet

        return save_sheet(self, path, columns)


def fits_content(hdu: Any) -> bytes:
    """Return a cutout as the bytes of its file."""
    content = io.BytesIO()
    hdu.writeto(content, output_verify="silentfix")
    return content.getvalue()


def _keys(db: Any, ids: Any, survey: Any) -> tuple[list[str], list[str]]:
    """Return the ids and surveys of some ids, or of the rows of a table."""
    names = next(
        (getattr(ids, n) for n in ("colnames", "column_names", "columns") if hasattr(ids, n)),
        ids if isinstance(ids, dict) else None,
    )
    if names is not None:
        if "id" not in names:
            raise QueryError("Cutouts need the column id. Keep it among the table's columns.")
        ids, survey = ids["id"], ids["survey"] if survey is None and "survey" in names else survey
    found = db.get(ids, survey=survey, columns=["id", "survey"])
    return found["id"].tolist(), found["survey"].tolist()


def _labelled(hdu: Any, subject: Subject) -> Any:
    header = hdu.header
    header["OBJECT"], header["DBSURVEY"] = ascii_text(subject.id), ascii_text(subject.survey)
    if not math.isnan(subject.position[0]):
        header["OBJRA"] = subject.position[0], "[deg] Catalogue position, ICRS"
        header["OBJDEC"] = subject.position[1], "[deg] Catalogue position, ICRS"
    header["CREATOR"] = MAKER
    is_cut_around = "CRPIX1" in header and not subject.is_own_cutout
    centre = subject.centre if is_cut_around else (math.nan, math.nan)
    header.extend(galaxy_cards((*centre, subject.size_arcsec), subject.members))
    return hdu


def _is_earlier_cutout(path: Path) -> bool:
    try:
        return bool(fits.getheader(path).get("CREATOR") == MAKER)
    except OSError:
        return False
