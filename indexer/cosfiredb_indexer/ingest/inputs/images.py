"""What is known of an image file without opening it again."""

import ast
import os
import time
from collections.abc import Sequence
from dataclasses import astuple, dataclass, field, fields
from pathlib import Path
from typing import Any, NamedTuple, Self

from cosfiredb.galaxies.recognition import is_field
from cosfiredb.images.reading import Footprint, SkyImage, image_extensions, open_image
from cosfiredb.images.stamps import Stamp, digest, read_stamp
from cosfiredb_indexer.ingest.inputs.files import (
    Failure,
    check_unchanged,
    file_digest,
    is_packed,
    spelled,
)
from cosfiredb_indexer.vetting import Map, MapTraits, read_traits

_TAIL_BYTES = 2 * 2880  # more than the padding of a FITS file
_FILLING_SECONDS = 86_400


@dataclass(frozen=True)
class ImageOptions:
    """What the user said about reading images."""

    plane: int | None = None
    beam_arcsec: float | None = None

    def open(self, path: str, extension: int | None = None) -> SkyImage:
        return open_image(path, extension=extension, plane=self.plane, beam_arcsec=self.beam_arcsec)


class ImageFacts(NamedTuple):
    """One image of a file. ``extension`` is None where the file has no other.

    ``is_field`` says whether it plainly shows many sources, and is None until that is asked.
    """

    traits: MapTraits
    footprint: Footprint | None
    extension: int | None
    is_picture: bool
    planes: int
    beam_origin: str | None
    notes: Sequence[str]
    is_field: bool | None = None

    def to_json(self) -> list[Any]:
        return [self.traits.to_json(), self.footprint and astuple(self.footprint), *self[2:]]

    @classmethod
    def from_json(cls, values: list[Any]) -> Self:
        traits, cone, *rest = values
        return cls(MapTraits.from_json(traits), cone and Footprint(*cone), *rest)


class Standing(NamedTuple):
    """How an image ranks among those that cover a source equally well.

    Attributes
    ----------
    field, ra_deg, dec_deg
        The digest and the centre of the first version of a mosaic, which later ones inherit.
    given
        When this version was given, in microseconds since 1970.
    """

    field: int = 0
    given: int = 0
    ra_deg: float = 0.0
    dec_deg: float = 0.0


@dataclass(frozen=True, eq=False)
class ImageFile:
    """One version of one image.

    Attributes
    ----------
    former
        The digests of the images that its path held before.
    is_second_choice
        Whether it serves only where no other image has data.
    is_at_hand
        False for a mosaic that is no longer at its path. Its sources can be corrected, but not cut.
    """

    path: str
    options: ImageOptions
    stamp: Stamp
    digest: int
    facts: ImageFacts
    standing: Standing
    former: Sequence[int] = ()
    is_second_choice: bool = False
    is_at_hand: bool = True

    @property
    def name(self) -> str:
        """What messages call it."""
        extension = self.facts.extension
        return self.path if extension is None else f"{self.path}[{extension}]"

    @property
    def cone(self) -> Footprint:
        assert self.facts.footprint is not None, "a mosaic has a WCS"
        return self.facts.footprint

    def open(self) -> SkyImage:
        return self.options.open(self.path, self.facts.extension)

    def as_map(self) -> Map:
        opener = self.open if self.is_at_hand else None
        return Map(self.name, self.facts.traits, self.facts.footprint, opener)


@dataclass
class ImageEntry:
    """The last version seen of the image file at one path, as the ledger holds it.

    Attributes
    ----------
    options
        How it was read.
    images
        Empty in an entry of release 0.1.0, whose file is then inspected again.
    may_be_filling
        Whether it ended in zeros. Such a file may be filled without a change to its stamp.
    former, given
        See `ImageFile` and `Standing`.
    turn
        The daemon numbers mosaics as they arrive, and gives a cutout 1 once it is in. 0 is a file
        that the daemon has yet to take.
    was_missed
        Whether a catalogue came while the file was out of the inbox.
    """

    stamp: Stamp
    options: str
    digest: int
    images: list[ImageFacts] = field(default_factory=list)
    may_be_filling: bool = False
    former: list[int] = field(default_factory=list)
    given: int = 0
    turn: int = 0
    was_missed: bool = False

    def to_json(self) -> dict[str, Any]:
        values = vars(self) | {"images": [facts.to_json() for facts in self.images]}
        return {name: value for name, value in values.items() if value}

    @classmethod
    def from_json(cls, values: dict[str, Any]) -> Self:
        known = {name: values[name] for name in _ENTRY_FIELDS if name in values}
        images = [ImageFacts.from_json(facts) for facts in values.get("images", ())]
        known.update(stamp=tuple(values["stamp"]), images=images)
        return cls(**known)

    @property
    def digests(self) -> list[int]:
        """The digest of each of its images. The first has that of the file."""
        return [self.digest ^ number for number in range(len(self.images) or 1)]

    @property
    def image_options(self) -> ImageOptions:
        return ImageOptions(**ast.literal_eval(self.options))

    @property
    def cones(self) -> list[Footprint]:
        return [facts.footprint for facts in self.images if facts.footprint]

    def describes(self, stamp: Stamp | None, options: str, *, as_cutout: bool) -> bool:
        """Whether the file need not be read again."""
        is_same = (self.stamp, self.options) == (stamp, options)
        if as_cutout and any(facts.is_field is None for facts in self.images):
            return False
        return is_same and bool(self.images) and not self.may_be_filling

    def files(self, path: str, options: ImageOptions) -> list[ImageFile]:
        standing = Standing(given=self.given)
        return [
            ImageFile(path, options, self.stamp, own_digest, facts, standing, self.former)
            for own_digest, facts in zip(self.digests, self.images, strict=False)
        ]


_ENTRY_FIELDS = [own.name for own in fields(ImageEntry)]


def inspect_file(
    path: str, options: ImageOptions, *, digests: bool = True, as_cutout: bool = False
) -> ImageEntry | Failure:
    """Read a file's headers, and digest it. Without ``digests``, its path stands in."""
    try:
        stamp, extensions = read_stamp(path), image_extensions(path) or [0]
        images = [
            _facts(path, options, own if extensions[1:] else None, as_cutout) for own in extensions
        ]
        size, _, changed_ns = stamp = check_unchanged(path, stamp)
        is_recent = time.time() - changed_ns / 1e9 < _FILLING_SECONDS
        may_be_filling = is_recent and not is_packed(path) and _ends_in_zeros(path, size)
        content = file_digest(path, options, size) if digests else digest(os.fsencode(path))
        check_unchanged(path, stamp)
        return ImageEntry(stamp, spelled(options), content, images, may_be_filling)
    except Exception as error:  # whatever is wrong with one file, the others go on
        return Failure.of(path, error)


def _facts(path: str, options: ImageOptions, extension: int | None, as_cutout: bool) -> ImageFacts:
    with options.open(path, extension) as image:
        return ImageFacts(
            read_traits(image, Path(path).name),
            image.footprint(),
            extension,
            image.is_picture,
            image.planes,
            image.beam_origin,
            list(image.notes),
            is_field(image) if as_cutout else None,
        )


def _ends_in_zeros(path: str, size: int) -> bool:
    with Path(path).open("rb") as file:
        file.seek(max(0, size - _TAIL_BYTES))
        return not file.read().strip(b"\0")


def inspect_files(
    paths: Sequence[str], _model: object, *, options: ImageOptions, digests: bool, as_cutouts: bool
) -> list[ImageEntry | Failure]:
    """Inspect files on a worker."""
    return [inspect_file(path, options, digests=digests, as_cutout=as_cutouts) for path in paths]
