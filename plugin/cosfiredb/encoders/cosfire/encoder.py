"""The default descriptor: banks of filters at several scales, applied to a prepared source."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import ClassVar, Self, cast

import numpy as np
from numpy.typing import NDArray

from cosfiredb.encoders.cosfire.centred import CentredBank, FieldOfView
from cosfiredb.encoders.cosfire.filters import FilterBank
from cosfiredb.encoders.cosfire.preprocessing.artefacts import artefact_measures
from cosfiredb.encoders.cosfire.preprocessing.patch import window_px
from cosfiredb.encoders.cosfire.preprocessing.preparation import (
    Preparation,
    PreparedSource,
    SourceFrame,
    prepare,
)
from cosfiredb.encoders.cosfire.preprocessing.resampling import window
from cosfiredb.encoders.model import load_model
from cosfiredb.encoders.protocol import Arrays, Description, Encoder, Settings
from cosfiredb.galaxies.grouper import Grouper
from cosfiredb.images.cutout import Cutout
from cosfiredb.images.thumbnail import FramedPreview, Framing, make_preview, preview_beams


@dataclass(frozen=True)
class CosfireEncoder(Encoder):
    """Joins the responses of its banks, each L2-normalised, and ends with the frame's depth."""

    kind: ClassVar[str] = "cosfire"
    banks: tuple[CentredBank, ...]
    preparation: Preparation
    window_px = staticmethod(window_px)

    def prepare(self, cutout: Cutout) -> PreparedSource:
        return prepare(cutout, self.preparation)

    def describe(self, cutouts: Sequence[Cutout], *, preview: bool = False) -> list[Description]:
        described = []
        for source in map(self.prepare, cutouts):
            shown = sky_preview(source) if preview else None
            described.append(Description(self.respond(source.frame), self.measure(source), shown))
        return described

    def measure(self, source: PreparedSource) -> dict[str, float]:
        return source.measures

    def respond(self, frame: SourceFrame) -> NDArray[np.float32]:
        """Return the descriptor of a prepared frame.

        Each filter gives the greatest `reference.filter_response` over its orientations and
        centres. A bank's responses r are scaled to ``r / ‖r‖₂`` (Ndung'u et al., section 4.2).
        The banks follow each other, and the last element is the frame's depth.
        """
        parts = []
        for centred in self.banks:
            responses = np.empty(len(centred.bank.filters), np.float32)
            centred.respond(frame, responses)
            parts.append(responses / np.float32(math.sqrt(responses.dot(responses))))
        return np.concatenate([*parts, [frame.depth]], dtype=np.float32)

    def to_parts(self) -> tuple[Settings, Arrays]:
        banks = []
        prepared, arrays = self.preparation.to_parts()
        for number, centred in enumerate(self.banks):
            filters, arrays[f"keypoints{number}"] = centred.bank.to_parts()
            banks.append({"view": asdict(centred.view), "filters": filters})
        return {"banks": banks, "preparation": prepared}, arrays

    @classmethod
    def from_parts(cls, settings: Settings, arrays: Arrays) -> Self:
        banks = tuple(
            CentredBank(
                FieldOfView(**bank["view"]),
                FilterBank.from_parts(bank["filters"], arrays[f"keypoints{number}"]),
            )
            for number, bank in enumerate(settings["banks"])
        )
        return cls(banks, Preparation.from_parts(settings["preparation"], arrays))


class GalaxyEncoder(CosfireEncoder):
    """Describes a whole galaxy, whose components a grouper picks out. Ingest groups by it too."""

    kind: ClassVar[str] = "cosfire-galaxy"

    @property
    def grouper(self) -> Grouper:
        return cast(Grouper, self.preparation.linker)

    def measure(self, source: PreparedSource) -> dict[str, float]:
        return source.measures | artefact_measures(source)


def shipped_preparation() -> Preparation:
    """Return the shipped model's preparation, which the models that users train inherit."""
    return cast(CosfireEncoder, load_model().encoder).preparation


def sky_preview(source: PreparedSource) -> NDArray[np.uint8]:
    """Show the sky as it is, north up and with its noise, framed and scaled for the source."""
    patch = source.patch
    usual = preview_beams(2 * source.radius_px / patch.beam_px) * patch.beam_px
    # The radius passes over faint outskirts, and the picture must not.
    reach = max(np.abs(source.points[:, :2] - source.pose[:2]).max(), *map(abs, source.pose[:2]))
    side = max(usual, 2 * (reach + patch.beam_px), 1.2 * patch.size_px)
    side = math.ceil(min(side, len(patch.pixels) + 2 * max(map(abs, source.pose[:2]))))
    left, bottom = (
        round(at + shift - (side - 1) / 2)
        for at, shift in zip(patch.centre, source.pose, strict=False)
    )
    pixels = window(patch.pixels, left, bottom, side, 1)[0]
    black = patch.level + patch.sigma / 2
    white = max(source.brightness, 10 * patch.sigma, 1e-30)
    scaled = np.asarray(np.fmax(pixels - black, 0) / white, np.float32)
    preview = make_preview(scaled, side_px=side).view(FramedPreview)
    x, y = (patch.centre[0] - left + 0.5) / side, (patch.centre[1] - bottom + 0.5) / side
    beam_px, ratio, angle = source.beam
    preview.framing = Framing(side / beam_px, x, 1 - y, ratio, math.degrees(angle))
    return preview
