"""A trained model: an encoder and a hasher, kept in one file of JSON and arrays."""

import copy
import hashlib
import io
import itertools
import json
import os
import zipfile
import zlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cosfiredb.codes import CodeLayout, Codes, Vectors
from cosfiredb.encoders.hashing import fit_hasher
from cosfiredb.encoders.protocol import Arrays, Description, Encoder, Hasher, Settings
from cosfiredb.encoders.registry import find_entry_point, load_class
from cosfiredb.errors import ModelError, RejectedSourceError
from cosfiredb.images.cutout import Cutout
from cosfiredb.images.pictures.understanding import understand
from cosfiredb.images.thumbnail import compress_thumbnails

MODEL_FORMAT = 1
MAX_MODEL_BYTES = 1 << 30
_ROLES = ("encoder", "hasher")


@dataclass(frozen=True)
class Encoded:
    """A batch of cutouts after encoding. Every array has one row for each entry of ``kept``.

    Attributes
    ----------
    kept
        The indices in the batch of the cutouts that got a code.
    rejected
        The reason for each of the others, by index.
    columns
        What to store with each source: the encoder's measures, and if the model knows classes,
        ``likely_class`` and perhaps ``class_probability``.
    thumbnails
        JPEG files, if asked for and if the encoder makes previews.
    """

    kept: NDArray[np.intp]
    rejected: dict[int, str]
    descriptors: NDArray[np.float32]
    codes: Codes
    vectors: Vectors
    columns: dict[str, NDArray[Any]]
    thumbnails: list[bytes] | None


@dataclass(frozen=True, eq=False)
class Model:
    """Everything that turns a cutout into a code.

    Parameters
    ----------
    encoder, hasher
        The step from cutouts to descriptors, and the step from those to codes.
    about
        Notes on the training, as JSON values. They are no part of the fingerprint.
    """

    encoder: Encoder
    hasher: Hasher
    about: Mapping[str, Any] = field(default_factory=dict)
    # Each step with the parts that it was read from. They are written back as they were, since
    # `to_parts` would add any newer setting, and so change the fingerprint.
    _stored: Sequence[tuple[object, Settings, Arrays]] = field(default=(), repr=False)

    @classmethod
    def fit(cls, encoder: Encoder, sample: Iterable[Cutout], *, bits: int = 256) -> "Model":
        """Make a model of any encoder, by `fit_hasher` on its descriptors of a sample.

        Parameters
        ----------
        encoder
            An instance of a registered `Encoder`.
        sample
            A few hundred typical cutouts or more. Those that the encoder rejects are left out.
        bits
            The length of a code.

        Raises
        ------
        InputError
            If the sample does not hold two different sources.
        """
        results = _describe_all(encoder, sample, preview=False)
        descriptors = [seen.descriptor for seen in results if not isinstance(seen, str)]
        return cls(encoder, fit_hasher(descriptors, bits=bits))

    @property
    def layout(self) -> CodeLayout:
        return self.hasher.layout

    @property
    def classes(self) -> tuple[str, ...]:
        return self.hasher.classes

    @property
    def poor_match_dissimilarity(self) -> float | None:
        """The Euclidean distance of vectors beyond which a hit is a poor match, if calibrated."""
        return getattr(self.hasher, "poor_match_dissimilarity", None)

    @cached_property
    def fingerprint(self) -> str:
        """A digest of the stored settings and arrays, and of each step's algorithm version."""
        return _fingerprint(*self._parts())

    def encode(self, cutouts: Iterable[Cutout], *, thumbnails: bool = False) -> Encoded:
        """Encode cutouts. Of a generator, only one of the encoder's batches is held in memory.

        Parameters
        ----------
        cutouts
            The sources. One that holds nothing to describe is listed in ``rejected``.
        thumbnails
            Whether to make a JPEG of each.
        """
        results = _describe_all(self.encoder, cutouts, thumbnails)
        rejected = {at: result for at, result in enumerate(results) if isinstance(result, str)}
        found = [result for result in results if not isinstance(result, str)]
        columns: dict[str, NDArray[Any]] = {}
        if found:
            descriptors = np.stack([seen.descriptor for seen in found], dtype=np.float32)
            hashes = self.hasher.hash(descriptors)
            codes, vectors = hashes.codes, hashes.vectors
            if self.classes:
                columns["likely_class"] = np.array(self.classes)[hashes.class_scores.argmax(1)]
            columns |= hashes.columns
            for name in found[0].measures:
                columns[name] = np.array([seen.measures[name] for seen in found], np.float32)
        else:
            descriptors = np.empty((0, 0), np.float32)
            codes = np.empty((0, self.layout.bits // 8), np.uint8)
            vectors = np.empty((0, self.layout.vector_bytes), np.int8)
        previews = [seen.preview for seen in found if seen.preview is not None]
        has_previews = thumbnails and len(previews) == len(found)
        jpegs = compress_thumbnails(previews) if has_previews else None
        kept = np.flatnonzero([at not in rejected for at in range(len(results))])
        return Encoded(kept, rejected, descriptors, codes, vectors, columns, jpegs)

    def _parts(self) -> tuple[Settings, Arrays]:
        header: Settings = {"format": MODEL_FORMAT}
        arrays: Arrays = {}
        for role, step in zip(_ROLES, (self.encoder, self.hasher), strict=True):
            stored = [(own, own_arrays) for read, own, own_arrays in self._stored if read is step]
            settings, own_arrays = stored[0] if stored else step.to_parts()
            # Version 1 is left out, as it is in the files and fingerprints of the first release.
            version = {"version": step.version} if step.version != 1 else {}
            header[role] = {"kind": step.kind, "settings": settings} | version
            arrays |= {f"{role}/{name}": array for name, array in own_arrays.items()}
        return header, arrays

    def to_bytes(self) -> bytes:
        """Return the model file: a zip of ``model.json`` and ``.npy`` arrays."""
        header, arrays = self._parts()
        header |= {"fingerprint": self.fingerprint, "about": dict(self.about)}
        for role in _ROLES:
            if (entry_point := find_entry_point(role, kind := header[role]["kind"])) is None:
                raise ModelError(
                    f"The {role} {kind!r} has no entry point, so its model could not be read "
                    f"again. Install a package that lists it under 'cosfiredb.{role}s'."
                )
            if entry_point.dist:
                header.setdefault("packages", {})[role] = entry_point.dist.name
        buffer = io.BytesIO()
        with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
            # A member that is opened by name has a fixed date, so a model is always the same bytes.
            with archive.open("model.json", "w") as member:
                member.write(json.dumps(header, indent=1).encode())
            for name, array in arrays.items():
                with archive.open(f"{name}.npy", "w") as member:
                    np.save(member, array, allow_pickle=False)
        return buffer.getvalue()

    @classmethod
    def from_bytes(cls, content: bytes, *, name: str = "the model") -> "Model":
        """Read a model file's content. ``name`` is what errors call it."""
        try:
            header, arrays = _unzip(content, name)
            if _fingerprint(header, arrays) != header["fingerprint"]:
                raise ValueError("its fingerprint does not match its content")
            stored = [_read_step(role, header, arrays, name) for role in _ROLES]
            return cls(stored[0][0], stored[1][0], header["about"], stored)
        except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, TypeError, ValueError) as error:
            raise ModelError(
                f"{name} is not a whole cosfiredb model ({error}). "
                "Copy it again, or make one with 'cosfiredb train'."
            ) from error

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model file, replacing an older one only once the new one is whole.

        Raises
        ------
        ModelError
            If ``path`` cannot be written, or the encoder has no entry point to be found by.
        """
        unfinished = Path(f"{os.fspath(path)}.partial")
        try:
            unfinished.write_bytes(self.to_bytes())
            unfinished.replace(path)
        except OSError as error:
            message = f"Cannot write {path}: {error.strerror}. Choose another path."
            raise ModelError(message) from error


def _describe_all(
    encoder: Encoder, cutouts: Iterable[Cutout], preview: bool
) -> list[Description | str]:
    """Return each cutout's description, or the reason why it has none."""
    results: list[Description | str] = []
    remaining = iter(cutouts)
    while batch := list(itertools.islice(remaining, encoder.batch_size)):
        try:
            if not encoder.raw_pictures:
                batch = [understand(cutout).cutout for cutout in batch]
            results += [
                seen if np.isfinite(seen.descriptor).all() else "its descriptor is not finite"
                for _, seen in zip(batch, encoder.describe(batch, preview=preview), strict=True)
            ]
        except RejectedSourceError as reason:
            if len(batch) == 1:
                results.append(str(reason))
            else:
                for half in (batch[: len(batch) // 2], batch[len(batch) // 2 :]):
                    results += _describe_all(encoder, half, preview)
    return results


def _unzip(content: bytes, name: str) -> tuple[Settings, Arrays]:
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_MODEL_BYTES:
            raise ValueError(f"it unpacks to more than {MAX_MODEL_BYTES >> 20} MB")
        header = json.loads(archive.read("model.json"))
        if header["format"] > MODEL_FORMAT:
            raise ModelError(f"{name} was made by a newer cosfiredb. Upgrade cosfiredb to use it.")
        names = [member[:-4] for member in archive.namelist() if member.endswith(".npy")]
        load = partial(np.load, allow_pickle=False)
        return header, {key: load(io.BytesIO(archive.read(f"{key}.npy"))) for key in names}


def _fingerprint(header: Settings, arrays: Arrays) -> str:
    covered = {key: header[key] for key in ("format", *_ROLES)}
    digest = hashlib.sha256(json.dumps(covered, sort_keys=True).encode())
    for name, array in sorted(arrays.items()):
        digest.update(f"{name}{array.dtype.str}{array.shape}".encode())
        digest.update(array.tobytes())
    return digest.hexdigest()[:16]


def _read_step(
    role: str, header: Settings, arrays: Arrays, name: str
) -> tuple[Any, Settings, Arrays]:
    prefix, settings = f"{role}/", header[role]["settings"]
    own = {key.removeprefix(prefix): arrays[key] for key in arrays if key.startswith(prefix)}
    step = load_class(role, header, name).from_parts(copy.deepcopy(settings), dict(own))
    return step, settings, own


def load_model(path: str | os.PathLike[str] | None = None) -> Model:
    """Read a model file.

    Parameters
    ----------
    path
        A file from ``cosfiredb train`` or `Model.save`; by default, the model that ships.

    Raises
    ------
    ModelError
        If the file is unreadable or damaged, or its encoder is not installed.

    Examples
    --------
    >>> load_model().layout.bits
    256
    """
    if path is None:
        return _default_model()
    try:
        with Path(path).open("rb") as file:
            content = file.read(min(os.fstat(file.fileno()).st_size, MAX_MODEL_BYTES))
    except OSError as error:
        message = f"Cannot read the model {path}: {error.strerror}. Check the path."
        raise ModelError(message) from error
    return Model.from_bytes(content, name=os.fspath(path))


@cache
def _default_model() -> Model:
    return load_model(Path(__file__).with_name("default.model"))


def encode_a_point(model: Model) -> Encoded:
    """Encode a made-up point source, to load a model's kernels or to see its columns."""
    y, x = np.mgrid[-32:33, -32:33]
    point = np.exp(-(x * x + y * y) / 8) + np.random.default_rng(0).normal(0, 0.01, x.shape)
    return model.encode([Cutout(point.astype(np.float32), beam_px=4.0)], thumbnails=True)
