"""A trained model: an encoder and a hasher, kept in one file of JSON and arrays."""

import hashlib
import io
import json
import os
import pkgutil
import zipfile
import zlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cache, cached_property
from importlib import resources
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cosfiredb.codes import CodeLayout, Codes, Vectors
from cosfiredb.encoders.protocol import Arrays, Encoder, Hasher, Settings
from cosfiredb.errors import ModelError, RejectedSourceError
from cosfiredb.images.cutout import Cutout
from cosfiredb.images.thumbnail import compress_thumbnails

MODEL_FORMAT = 1
MAX_MODEL_BYTES = 1 << 30

# A file names a kind, never a module, so loading one cannot import what its author chooses.
_KINDS = {
    "encoder": {
        "cosfire": "cosfiredb.encoders.cosfire.encoder:CosfireEncoder",
        "cosfire-paper": "cosfiredb.encoders.cosfire.whole_image:WholeImageEncoder",
        "surf-freak": "cosfiredb.encoders.surf_freak.encoder:SurfFreakEncoder",
    },
    "hasher": {
        "two-part": "cosfiredb.encoders.hashing:TwoPartHasher",
        "svm": "cosfiredb.encoders.surf_freak.hasher:SvmHasher",
    },
}


@dataclass(frozen=True)
class Encoded:
    """A batch of cutouts after encoding. Every array has one row for each entry of ``kept``.

    Attributes
    ----------
    kept
        The places in the batch of the cutouts that got a code.
    rejected
        The reason for each of the others, by place.
    columns
        What to store with each source: the encoder's measures, and ``likely_class`` if the
        model knows classes.
    thumbnails
        JPEG files, if asked for.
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

    ``about`` holds notes on the training, as JSON values. It is no part of the fingerprint.
    """

    encoder: Encoder
    hasher: Hasher
    about: Mapping[str, Any] = field(default_factory=dict)

    @property
    def layout(self) -> CodeLayout:
        return self.hasher.layout

    @property
    def classes(self) -> tuple[str, ...]:
        return self.hasher.classes

    @cached_property
    def fingerprint(self) -> str:
        """A digest of everything that affects a code."""
        settings, arrays = self._parts()
        digest = hashlib.sha256(json.dumps(settings, sort_keys=True).encode())
        for name, array in sorted(arrays.items()):
            digest.update(f"{name}{array.dtype.str}{array.shape}".encode())
            digest.update(array.tobytes())
        return digest.hexdigest()[:16]

    def encode(self, cutouts: Iterable[Cutout], *, thumbnails: bool = False) -> Encoded:
        """Encode cutouts one by one, so that a generator keeps a single cutout in memory."""
        described, rejected = {}, {}
        for place, cutout in enumerate(cutouts):
            try:
                described[place] = self.encoder.describe(cutout, preview=thumbnails)
            except RejectedSourceError as reason:
                rejected[place] = str(reason)
        found = list(described.values())
        columns: dict[str, NDArray[Any]] = {}
        if found:
            descriptors = np.stack([one.descriptor for one in found])
            hashes = self.hasher.hash(descriptors)
            codes, vectors = hashes.codes, hashes.vectors
            if self.classes:
                columns["likely_class"] = np.array(self.classes)[hashes.class_scores.argmax(1)]
            columns |= hashes.columns
            for name in found[0].measures:
                columns[name] = np.array([one.measures[name] for one in found], np.float32)
        else:
            descriptors = np.empty((0, 0), np.float32)
            codes = np.empty((0, self.layout.bits // 8), np.uint8)
            vectors = np.empty((0, self.layout.vector_bytes), np.int8)
        previews = compress_thumbnails([one.preview for one in found if one.preview is not None])
        kept = np.fromiter(described, np.intp)
        return Encoded(
            kept, rejected, descriptors, codes, vectors, columns, previews if thumbnails else None
        )

    def _parts(self) -> tuple[Settings, Arrays]:
        settings: Settings = {"format": MODEL_FORMAT}
        arrays: Arrays = {}
        for role, step in (("encoder", self.encoder), ("hasher", self.hasher)):
            own_settings, own_arrays = step.to_parts()
            settings[role] = {"kind": step.kind, "settings": own_settings}
            arrays |= {f"{role}/{name}": array for name, array in own_arrays.items()}
        return settings, arrays

    def to_bytes(self) -> bytes:
        """Return the model file: a zip of ``model.json`` and ``.npy`` arrays."""
        settings, arrays = self._parts()
        settings |= {"fingerprint": self.fingerprint, "about": dict(self.about)}
        members = {"model.json": json.dumps(settings, indent=1).encode()}
        for name, array in arrays.items():
            member = io.BytesIO()
            np.save(member, array, allow_pickle=False)
            members[f"{name}.npy"] = member.getvalue()
        buffer = io.BytesIO()
        with zipfile.ZipFile(buffer, "w") as archive:
            for name, content in members.items():
                # A bare ZipInfo has a fixed date, so one model is always the same bytes.
                archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
        return buffer.getvalue()

    @classmethod
    def from_bytes(cls, content: bytes, *, name: str = "the model") -> "Model":
        """Read a model file's content. ``name`` is what errors call it."""
        try:
            settings, arrays = _unzip(content, name)
            encoder, hasher = (_build(role, settings[role], arrays) for role in _KINDS)
            model = cls(encoder, hasher, settings["about"])
            if model.fingerprint != settings["fingerprint"]:
                raise ValueError("its fingerprint does not match its content")
        except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, TypeError, ValueError) as error:
            raise ModelError(
                f"{name} is not a whole cosfiredb model ({error}). "
                "Copy it again, or make one with 'cosfiredb train'."
            ) from error
        return model

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model file, replacing an older one only once the new one is whole."""
        partial = Path(f"{os.fspath(path)}.partial")
        try:
            partial.write_bytes(self.to_bytes())
            partial.replace(path)
        except OSError as error:
            raise ModelError(
                f"Cannot write {path}: {error.strerror}. Choose another path."
            ) from error


def _unzip(content: bytes, name: str) -> tuple[Settings, Arrays]:
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_MODEL_BYTES:
            raise ValueError(f"it unpacks to more than {MAX_MODEL_BYTES >> 20} MB")
        settings = json.loads(archive.read("model.json"))
        if settings["format"] > MODEL_FORMAT:
            raise ModelError(f"{name} was made by a newer cosfiredb. Upgrade cosfiredb to use it.")
        return settings, {
            member.removesuffix(".npy"): np.load(
                io.BytesIO(archive.read(member)), allow_pickle=False
            )
            for member in archive.namelist()
            if member.endswith(".npy")
        }


def _build(role: str, step: Settings, arrays: Arrays) -> Any:
    prefix = f"{role}/"
    own = {
        key.removeprefix(prefix): value for key, value in arrays.items() if key.startswith(prefix)
    }
    return pkgutil.resolve_name(_KINDS[role][step["kind"]]).from_parts(step["settings"], own)


def load_model(path: str | os.PathLike[str] | None = None) -> Model:
    """Read a model file. Without a path, return the model that ships with cosfiredb."""
    if path is None:
        return _default_model()
    try:
        with Path(path).open("rb") as file:
            content = file.read(min(os.fstat(file.fileno()).st_size, MAX_MODEL_BYTES))
    except OSError as error:
        raise ModelError(
            f"Cannot read the model {path}: {error.strerror}. Check the path."
        ) from error
    return Model.from_bytes(content, name=os.fspath(path))


@cache
def _default_model() -> Model:
    content = resources.files("cosfiredb.encoders").joinpath("default.model").read_bytes()
    return Model.from_bytes(content, name="the default model")
