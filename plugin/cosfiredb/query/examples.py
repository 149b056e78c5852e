"""From what a caller searches by (images, ids, positions, codes) to examples."""

import os
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from cosfiredb.columns.tables import byte_rows
from cosfiredb.errors import InputError, NotFoundError, QueryError, RejectedSourceError
from cosfiredb.query.namesakes import locate_named
from cosfiredb.query.scoring import Example
from cosfiredb.query.selection import Selection, number
from cosfiredb.ranges import Indices
from cosfiredb.sky.geometry import separation_deg
from cosfiredb.sky.parsing import as_position
from cosfiredb.storage import ReadSnapshot

if TYPE_CHECKING:
    from cosfiredb.encoders.model import Encoded, Model
    from cosfiredb.images.reading import Cutout, CutoutReader

MATCH_RADIUS_ARCSEC = 30.0


@dataclass
class _NamedCutout:
    name: str
    cutout: "Cutout"


def _listed(value: Any) -> list[Any]:
    from cosfiredb.images.objects import is_image_object

    is_many = isinstance(value, list | tuple | set) and not is_image_object(value)
    return list(value) if is_many else [value]


def _named_images(image: Any) -> list[tuple[str, Any]]:
    from cosfiredb.images.reading import find_images, image_stem

    sources: list[Any] = []
    for given in _listed(image):
        is_path = isinstance(given, str | os.PathLike)
        found = find_images([given]) if is_path else [given]
        if not found:
            raise InputError(f"{given} holds no images. Give FITS, PNG or JPEG files.")
        sources += found
    if not sources:
        raise QueryError("The list of images is empty. Give at least one.")
    seen: Counter[str] = Counter()
    named = []
    for source in sources:
        stem = image_stem(source) if isinstance(source, os.PathLike) else "image"
        if isinstance(source, _NamedCutout):
            stem, source = source.name, source.cutout
        seen[stem] += 1
        named.append((stem if seen[stem] == 1 else f"{stem}~{seen[stem]}", source))
    return named


def _is_catalogue(path: Path) -> bool:
    from cosfiredb.images.files import InputFile
    from cosfiredb.images.hdus import scan_hdus

    with suppress(InputError), InputFile(path) as file:
        hdus = list(scan_hdus(file))
        return any(hdu.is_table for hdu in hdus) and not any(hdu.is_image for hdu in hdus)
    return False


def _query_cutout(model: "Model", reader: "CutoutReader", source: Any) -> "Cutout":
    """Read an image. For a radio model, a picture must show a source, and a note says how."""
    from cosfiredb.images.reading import understand

    cutout = reader.whole(source)
    if cutout.rendering is None or model.encoder.raw_pictures:
        return cutout
    try:
        understood = understand(cutout, need_source=True)
    except RejectedSourceError as reason:
        raise RejectedSourceError(
            f"{cutout.rendering.name} cannot be searched for: {reason}. "
            "Crop it to one radio source, or give the FITS cutout."
        ) from None
    if understood.account:
        reader.notes.append(f"{cutout.rendering.name} was read as: {understood.account}.")
    return understood.cutout


def encode_images(
    model: "Model",
    image: Any,
    reader: "CutoutReader",
    *,
    thumbnails: bool = False,
    strict: bool = False,
) -> tuple[list[str], "Encoded", dict[str, str]]:
    """Return the names and codes of the usable images, and why each other one was skipped.

    If none is usable, or if ``strict`` and one is not, its error is raised.
    """
    read: list[tuple[str, Any]] = []
    failures: dict[str, InputError] = {}
    catalogues: list[InputError] = []  # One that only lies in a folder is no failure.
    named = {Path(given) for given in _listed(image) if isinstance(given, str | os.PathLike)}

    def cutouts() -> Iterator["Cutout"]:
        for name, source in _named_images(image):
            try:
                cutout = _query_cutout(model, reader, source)
            except InputError as error:
                if isinstance(source, Path) and source not in named and _is_catalogue(source):
                    catalogues.append(error)
                else:
                    failures[name] = error
                continue
            read.append((name, source if isinstance(source, os.PathLike) else "The image"))
            yield cutout

    encoded = model.encode(cutouts(), thumbnails=thumbnails)
    for index, reason in encoded.rejected.items():
        name, source = read[index]
        failures[name] = RejectedSourceError(
            f"{source} cannot be searched for: {reason.rstrip('.')}. Give a cutout of one source."
        )
    if (failures and strict) or not len(encoded.kept):
        raise next(iter([*failures.values(), *catalogues]))
    reader.check_options()
    skipped = {name: str(error) for name, error in failures.items()}
    return [read[index][0] for index in encoded.kept], encoded, skipped


def _previews(model: "Model", images: list[Any], reader: "CutoutReader") -> dict[str, bytes]:
    names, encoded, _ = encode_images(model, images, reader, thumbnails=True)
    return dict(zip(names, encoded.thumbnails or (), strict=False))


def nearest_address(view: ReadSnapshot, position: Any, radius: float, survey: Any) -> int:
    """Return the address of the nearest source within ``radius`` arcseconds."""
    ra, dec = as_position(position)
    radius = number("The matching radius", radius)
    cone = (ra, dec, max(radius / 3600, 1e-12))
    addresses = Selection(view, {"cone": cone, "survey": survey}).addresses()
    if not len(addresses):
        raise NotFoundError(
            f"No source lies within {radius:g} arcsec of RA {ra:.5f}, Dec {dec:+.5f}. "
            "Check the position, or widen the matching radius."
        )
    row_set = view.split(addresses)
    apart = separation_deg(*row_set.coordinates(), ra, dec)
    return int(addresses[np.lexsort((row_set.hashes(), apart))[0]])


def _positions(position: Any) -> list[Any]:
    """Tell one position, which may itself be a pair, from a list of them."""
    if hasattr(position, "icrs"):
        return [position] if position.isscalar else list(position)
    if isinstance(position, str) or not np.iterable(position):
        return [position]
    parts = list(position)
    if any(
        not isinstance(part, str) and (np.ndim(part) or hasattr(part, "icrs")) for part in parts
    ):
        return parts
    if all(isinstance(part, str) for part in parts):
        try:
            as_position(parts)
        except QueryError:
            return parts
    return [parts]


def _as_rows(values: Any) -> Any:
    """Return one row of numbers as a list of one row, and several rows as they are."""
    is_many = np.iterable(values) and np.iterable(next(iter(values), None))
    return values if is_many else [values]


def _code_rows(code: Any, width: int) -> Any:
    def row(given: Any) -> Any:
        try:
            given = bytes.fromhex(given) if isinstance(given, str) else given
        except ValueError:
            raise QueryError(f"{given!r:.40} is not a code. Write it in hexadecimal.") from None
        return np.frombuffer(given, np.uint8) if isinstance(given, bytes) else given

    rows = [row(given) for given in code] if isinstance(code, list | tuple) else row(code)
    return byte_rows(_as_rows(rows), "codes", None, width, np.uint8)


@dataclass
class ExampleReader:
    """Resolves the examples of one search, and notes the images that it had to skip."""

    view: ReadSnapshot
    model: Callable[[], "Model"]
    survey: Any = None
    radius_arcsec: float = MATCH_RADIUS_ARCSEC
    reading: dict[str, Any] = field(default_factory=dict)
    skipped: dict[str, str] = field(default_factory=dict)
    measures: dict[str, Any] = field(default_factory=dict)  # of the images last read
    _images: list[Any] = field(default_factory=list)

    @cached_property
    def reader(self) -> "CutoutReader":
        from cosfiredb.images.reading import CutoutReader

        return CutoutReader(**self.reading)

    def finish(self) -> list[str]:
        """Refuse image options in a query with no image, and return the notes on its images."""
        if self._images:
            return list(self.reader.notes)
        for option, value in self.reading.items():
            if value is not None:
                raise QueryError(f"{option} is for images, and this query has none. Leave it out.")
        return []

    def around(self, image: Any, position: Any) -> list[Example]:
        """Cut an example from one mosaic at each position."""
        (stem, mosaic), *others = _named_images(image)
        if others:
            raise QueryError("A position is looked for on one image, not several. Name the mosaic.")
        positions = [as_position(point) for point in _positions(position)]
        cutouts = self.reader.around(mosaic, positions, self.model().encoder.window_px)
        names = [f"{stem}@{ra:.5f}{dec:+.5f}" for ra, dec in positions]
        return self.images(list(map(_NamedCutout, names, cutouts)))

    def images(self, image: Any, *, strict: bool = False) -> list[Example]:
        names, encoded, skipped = encode_images(self.model(), image, self.reader, strict=strict)
        self.skipped |= skipped
        self.measures = encoded.columns
        self._images += _listed(image)
        return list(map(Example, names, encoded.codes, encoded.vectors))

    def previews(self) -> Callable[[], dict[str, bytes]] | None:
        """Return a function that draws the query images, for when hits are shown as a gallery."""
        return partial(_previews, self.model(), self._images, self.reader) if self._images else None

    def ids(self, ids: Any) -> list[Example]:
        return self.stored(locate_named(self.view, ids, self.survey))

    def positions(self, position: Any) -> list[Example]:
        find = partial(nearest_address, self.view, radius=self.radius_arcsec, survey=self.survey)
        return self.stored(np.array([find(point) for point in _positions(position)], np.int64))

    def stored(self, addresses: Indices) -> list[Example]:
        row_set = self.view.split(addresses)
        names = row_set.texts(self.view.columns["id"])
        return list(map(Example, names, row_set.codes(), row_set.vectors(), addresses.tolist()))

    def codes(self, code: Any, vector: Any) -> list[Example]:
        codes = _code_rows(code, self.view.layout.bits // 8)
        vectors: Any = [None] * len(codes)
        if vector is not None:
            width = self.view.layout.vector_bytes
            vectors = byte_rows(_as_rows(vector), "vectors", len(codes), width, np.int8)
        names = ["code"] if len(codes) == 1 else [f"code-{n + 1}" for n in range(len(codes))]
        return list(map(Example, names, codes, vectors))

    def mixed(self, examples: Any) -> list[Example]:
        """Read ids and images. Text is always an id, so a service can pass it on unchecked."""
        if getattr(examples, "ndim", 0) == 1 or hasattr(examples, "to_pylist"):  # a column
            examples = examples.to_pylist() if hasattr(examples, "to_pylist") else list(examples)
        found: list[Example] = []
        for example in _listed(examples):
            is_id = isinstance(example, str | int | np.integer)
            found += self.ids(example) if is_id else self.images(example, strict=True)
        return found
