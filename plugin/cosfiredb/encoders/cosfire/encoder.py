"""The default descriptor: banks of filters at several scales, applied to a prepared source."""

import math
from dataclasses import asdict, dataclass
from typing import ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from cosfiredb.encoders.cosfire.centred import CentredBank, View
from cosfiredb.encoders.cosfire.filters import FilterBank
from cosfiredb.encoders.protocol import Arrays, Description, Settings
from cosfiredb.images import preparation
from cosfiredb.images.cutout import Cutout, Pixels
from cosfiredb.images.isolation import Linking
from cosfiredb.images.preparation import FRAME_PX, Preparation, Prepared
from cosfiredb.images.thumbnail import make_preview

_LEAST_PREVIEW_BEAMS = 14


@dataclass(frozen=True)
class CosfireEncoder:
    """Joins the responses of its banks, each L2-normalised."""

    kind: ClassVar[str] = "cosfire"
    banks: tuple[CentredBank, ...]
    settings: Preparation

    def __post_init__(self) -> None:
        if any(one.view.side * one.view.stride > FRAME_PX for one in self.banks):
            raise ValueError("a bank looks beyond the frame")

    def window_px(self, *, beam_px: float | None, size_px: float | None) -> int:
        return preparation.window_px(beam_px=beam_px, size_px=size_px)

    def prepare(self, cutout: Cutout) -> Prepared:
        return preparation.prepare(cutout, self.settings)

    def describe(self, cutout: Cutout, *, preview: bool = False) -> Description:
        source = self.prepare(cutout)
        return Description(
            self.respond(source.frame), source.measures, sky_preview(source) if preview else None
        )

    def respond(self, frame: Pixels) -> NDArray[np.float32]:
        """Return the descriptor of a prepared frame."""
        parts = []
        for one in self.banks:
            responses = np.empty(len(one.bank.filters), np.float32)
            one.respond(frame, responses)
            parts.append(responses / np.float32(math.sqrt(responses.dot(responses))))
        return np.concatenate(parts)

    def to_parts(self) -> tuple[Settings, Arrays]:
        banks, arrays = [], {}
        for number, one in enumerate(self.banks):
            filters, arrays[f"keypoints{number}"] = one.bank.to_parts()
            banks.append({"view": asdict(one.view), "filters": filters})
        prepared = asdict(self.settings) | {"linking": self.settings.linking._asdict()}
        return {"banks": banks, "preparation": prepared}, dict(arrays)

    @classmethod
    def from_parts(cls, settings: Settings, arrays: Arrays) -> Self:
        banks = tuple(
            CentredBank(
                View(**one["view"]),
                FilterBank.from_parts(one["filters"], arrays[f"keypoints{number}"]),
            )
            for number, one in enumerate(settings["banks"])
        )
        prepared = settings["preparation"]
        return cls(banks, Preparation(**prepared | {"linking": Linking(**prepared["linking"])}))


def sky_preview(source: Prepared) -> NDArray[np.uint8]:
    """Show the sky as it is, north up and with its noise, framed and scaled for the source."""
    patch = source.patch
    side = math.ceil(
        max(3 * source.radius_px, _LEAST_PREVIEW_BEAMS * preparation.BEAM_PX / source.zoom)
    )
    side = min(side, len(patch.pixels))
    left, bottom = (
        round(at + shift - (side - 1) / 2)
        for at, shift in zip(patch.centre, source.pose, strict=False)
    )
    pixels = preparation.resampling.window(patch.pixels, left, bottom, side, 1)[0]
    black = patch.level + patch.sigma / 2
    white = max(source.brightness, 10 * patch.sigma, 1e-30)
    return make_preview(np.fmax(pixels - black, 0) / white, side_px=side)
