"""Choose among cutouts of one place. Epochs and surveys all stay, but not their by-products."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from cosfiredb.errors import CosfireError
from cosfiredb.images.cutout import Pixels
from cosfiredb.sky.geometry import unit_vectors
from cosfiredb_indexer.vetting.maps import Map, Verdict
from cosfiredb_indexer.vetting.names import iau_names
from cosfiredb_indexer.vetting.pixels import level_and_noise, ranked_sample
from cosfiredb_indexer.vetting.probing import SOURCE_SNR
from cosfiredb_indexer.vetting.rivals import (
    WIDER_BEAM,
    beam_ratio,
    has_sidelobes,
    is_sub_band,
    named_as_product,
    wider_beam,
)
from cosfiredb_indexer.vetting.traits import MapTraits

_MOST_PRODUCTS = 32  # more cutouts than this at one place have a made-up WCS
_CLEAR_SNR = 8.0
_FWHM_SIGMAS = math.sqrt(8 * math.log(2))


def vet_cutouts(maps: Sequence[Map]) -> Verdict:
    """Decide which of the cutouts given together are sources.

    A cutout is passed over only for one with the same middle, or the same IAU name if it has no
    WCS. Files are opened only to tell a smoothed copy from another survey's image.
    """
    verdict = Verdict()
    for cutout in maps:
        if reason := _why_no_source(cutout.traits):
            verdict.refuse_product(cutout, reason)
    for group in _places(maps):
        sky = [cutout for cutout in group if verdict.keeps(cutout)]
        beaten = {}
        if len(group) <= _MOST_PRODUCTS:
            for cutout in sky:
                reasons = (
                    (other, _why_worse(cutout, other)) for other in sky if other is not cutout
                )
                beaten[cutout] = [(other, reason) for other, reason in reasons if reason]
        best = [cutout for cutout in sky if not beaten.get(cutout)]
        for cutout in group if best else ():
            if reason := _why_no_source(cutout.traits):
                del verdict.refused[cutout.path]
                verdict.pass_over(cutout, best[0], reason)
            elif losses := beaten.get(cutout):
                direct = next((loss for loss in losses if loss[0] in best), (best[0], losses[0][1]))
                verdict.pass_over(cutout, *direct)
    verdict.used = list(filter(verdict.keeps, maps))
    return verdict


def _places(maps: Sequence[Map]) -> Iterator[list[Map]]:
    """Yield the groups of several cutouts whose middles are within about a pixel."""
    placed, spots = [], []
    for cutout in maps:
        traits = cutout.traits
        if traits.centre and traits.pixel_arcsec:
            spots.append((*traits.centre, 1.5 * traits.pixel_arcsec))
        elif names := iau_names(traits.name):
            spots.append((*names[0].position, 0.01))
        else:
            continue
        placed.append(cutout)
    if not placed:
        return
    ra, dec, reach_arcsec = np.transpose(spots)
    points, reach = unit_vectors(ra, dec), np.radians(reach_arcsec / 3600)
    groups = np.zeros(len(placed), int)
    # Split at the gaps along each axis in turn. A second round parts what others had joined.
    for axis in (0, 1, 2, 0, 1, 2):
        order = np.lexsort((points[:, axis], groups))
        is_gap = np.diff(points[order, axis]) > np.maximum(reach[order][1:], reach[order][:-1])
        groups[order] = np.cumsum([False, *(is_gap | (np.diff(groups[order]) > 0))])
    crowded: dict[int, list[Map]] = {}
    for at in np.flatnonzero(np.bincount(groups)[groups] > 1):
        crowded.setdefault(groups[at], []).append(placed[at])
    for group in crowded.values():
        yield sorted(group, key=lambda cutout: cutout.path)


def _is_negative(traits: MapTraits) -> bool:
    return traits.trough > max(_CLEAR_SNR * traits.noise, 3 * traits.peak) and not traits.doubt


def _why_no_source(traits: MapTraits) -> str | None:
    if traits.not_sky:
        return traits.not_sky
    if _is_negative(traits):
        return "its source is negative, as in Stokes Q, U or V or in a Taylor term"
    if traits.product_word and traits.peak_snr < SOURCE_SNR:
        return f"it shows no source, and its name says '{traits.product_word}'"
    return None


def _why_worse(cutout: Map, rival: Map) -> str | None:
    """Say why a cutout is a by-product or a lesser copy of its rival, and no other view."""
    own, other = cutout.traits, rival.traits
    if own.observation and other.observation and own.observation != other.observation:
        return None
    own_names, other_names = ({name.text for name in iau_names(t.name)} for t in (own, other))
    if own_names and other_names and own_names.isdisjoint(other_names):
        return None
    is_same_band = (own.band_hz or (0,))[0] == (other.band_hz or (0,))[0]
    is_sibling = is_same_band and own.shares_grid(other)
    is_twin = is_sibling and math.isclose(beam_ratio(own, other), 1, rel_tol=1e-4)
    if is_sibling and own.doubt and not other.doubt and other.peak_snr >= SOURCE_SNR:
        return own.doubt
    if is_sibling and other.doubt and not own.doubt and own.peak_snr >= SOURCE_SNR:
        return None
    if is_twin and other.peak_snr >= _CLEAR_SNR:
        if own.peak_snr < SOURCE_SNR:
            return "it shows no source"
        if own.peak_snr < other.peak_snr / 5 and (own.observation or own.peak_snr < 2 * _CLEAR_SNR):
            return "its source is far fainter, as in a residual or in polarisation"
        if sidelobes := has_sidelobes(own, other):
            return sidelobes
    if other.peak_snr < SOURCE_SNR <= own.peak_snr:
        return None
    if own.shares_grid(other) and is_sub_band(own, other):
        return "it is a sub-band"
    if is_sub_band(other, own) or has_sidelobes(other, own):
        return None
    if beam_ratio(own, other) > WIDER_BEAM:
        is_same_data = own.observation and own.observation == other.observation and is_sibling
        is_named = is_same_band and own.copy_word and not other.copy_word
        if is_same_data or is_named or _is_smoothed(cutout, rival):
            return f"it is a smoothed copy, and {wider_beam(own, other)}"
    elif is_twin and own.noise != other.noise and _is_smoothed(cutout, rival):
        return "it is a smoothed copy"
    is_sharper = beam_ratio(other, own) > WIDER_BEAM or (
        is_twin and other.peak_snr < own.peak_snr / 5
    )
    return None if is_sharper else named_as_product(own, other)


def _is_smoothed(cutout: Map, rival: Map) -> bool:
    """Whether smoothing the rival gives this cutout, noise and all."""
    from scipy.ndimage import gaussian_filter, map_coordinates

    own, other = cutout.traits, rival.traits
    if not (cutout.open and rival.open and own.pixel_arcsec and other.pixel_arcsec and own.noise):
        return False
    try:
        with cutout.open() as image, rival.open() as sharp_image:
            blurred, sharp = (_middle(opened.whole().pixels) for opened in (image, sharp_image))
    except CosfireError:
        return False
    steps = [
        (np.arange(n) - (n - 1) / 2) * own.pixel_arcsec / other.pixel_arcsec for n in blurred.shape
    ]
    grid = np.meshgrid(
        *(s + (n - 1) / 2 for s, n in zip(steps, sharp.shape, strict=True)), indexing="ij"
    )
    # The header's beams say how much smoothing to try, but may have been left as they were.
    added = math.sqrt(max(beam_ratio(own, other) ** 2 - 1, 0))
    for beams in (added, 0.7, 1.3, 2.5) if added else (0.7, 1.3, 2.5):
        made = gaussian_filter(np.nan_to_num(sharp), beams * other.beam_px / _FWHM_SIGMAS)
        made = map_coordinates(made, grid, order=1, cval=np.nan)
        agreed = _noise_correlation(made, blurred)
        if agreed > 0.85 and (added or agreed > _noise_correlation(sharp, blurred) + 0.02):
            return True
    return False


def _middle(pixels: Pixels, most_px: int = 256) -> Pixels:
    top, left = (max(0, (side - most_px) // 2) for side in pixels.shape)
    return pixels[top : pixels.shape[0] - top, left : pixels.shape[1] - left]


def _noise_correlation(first: Pixels, second: Pixels) -> float:
    """Correlate two images where both hold only noise."""
    quiet = np.ones(first.shape, bool)
    for pixels in (first, second):
        level, noise = level_and_noise(ranked_sample(pixels))
        quiet &= np.abs(pixels - level) < 2.5 * noise
    if quiet.sum() < 100:
        return 0.0
    return float(np.corrcoef(first[quiet], second[quiet])[0, 1])
