"""The filters that two sources share, and where each one fits."""

import cmath
import itertools
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cosfiredb.encoders.cosfire import reference
from cosfiredb.encoders.cosfire.centred import CentredBank
from cosfiredb.encoders.cosfire.encoder import CosfireEncoder
from cosfiredb.encoders.cosfire.filters import CENTRE_ON
from cosfiredb.encoders.cosfire.preprocessing.preparation import PreparedSource
from cosfiredb.encoders.model import Model
from cosfiredb.errors import ModelError
from cosfiredb.images.cutout import Cutout


class FilterMatch(NamedTuple):
    """A filter in the pose that fits a source best. Lengths are in the pixels of its patch.

    Attributes
    ----------
    centre, keypoints
        Positions as x + iy.
    is_on
        Whether each keypoint looks for a bright spot, and not for a dark one beside emission.
    sigma_px
        The width of a keypoint's DoG.
    excess
        By how many standard deviations the response is above that of a typical source.
    """

    centre: complex
    keypoints: NDArray[np.complex128]
    is_on: NDArray[np.bool_]
    sigma_px: float
    excess: float


class SharedFilter(NamedTuple):
    bank: int
    number: int
    fits: tuple[FilterMatch, ...]


def shared_filters(
    model: Model, cutouts: Sequence[Cutout], *, count: int = 4
) -> tuple[list[PreparedSource], list[SharedFilter]]:
    """Return the sources as prepared, and the filters whose weakest excess among them is greatest.

    Filters of one bank resemble each other, so each bank gives one before any gives two.
    """
    encoder, hasher = model.encoder, model.hasher
    trained = getattr(hasher, "network", None) or getattr(hasher, "shape_part", None)
    if trained is None or not isinstance(encoder, CosfireEncoder):
        raise ModelError(
            f"A model of the kind '{encoder.kind}' has no centred filters to draw. "
            "Use a database made with the default COSFIRE recipe."
        )
    sources = [encoder.prepare(cutout) for cutout in cutouts]
    mean, spread = trained.typical
    excess = (np.array([encoder.respond(source.frame) for source in sources]) - mean) / spread
    weakest = excess.min(axis=0)
    starts = np.cumsum([0, *(len(centred.bank.filters) for centred in encoder.banks)])
    candidates = sorted(
        (rank, -weakest[start + number], bank, number)
        for bank, (start, stop) in enumerate(itertools.pairwise(starts))
        for rank, number in enumerate(np.argsort(-weakest[start:stop]).tolist())
    )
    shared = []
    for *_, bank, number in candidates[:count]:
        pairs = zip(sources, excess[:, starts[bank] + number].tolist(), strict=True)
        fits = tuple(_best_fit(encoder.banks[bank], number, *pair) for pair in pairs)
        shared.append(SharedFilter(bank, number, fits))
    return sources, shared


def _best_fit(bank: CentredBank, number: int, source: PreparedSource, excess: float) -> FilterMatch:
    view, settings, keypoints = bank.view, bank.bank.settings, bank.bank.filters[number]
    blurred = reference.blurred_responses(view.of(source.frame), settings)
    poses = list(reference.poses(keypoints, settings))
    respond = partial(reference.filter_response, blurred, keypoints)
    responses = np.array([respond(pose, view.centres, settings.floor) for pose in poses])
    pose, row, column = np.unravel_index(responses.argmax(), responses.shape)
    centre = complex(*view.centres[::-1, row, column])
    in_view = centre + np.append(0, poses[pose][1] + 1j * poses[pose][0])

    image, corner = view.place(source.frame)
    in_frame = complex(*corner) + view.stride * in_view + (view.stride - len(image)) / 2 * (1 + 1j)
    (x, y, angle), zoom = source.pose, source.zooms[view.fitted]
    points = complex(*source.patch.centre) + complex(x, y) + in_frame * cmath.rect(1 / zoom, angle)
    sigma_px = settings.sigma * view.stride / zoom
    return FilterMatch(points[0], points[1:], keypoints[:, 0] == CENTRE_ON, sigma_px, excess)
