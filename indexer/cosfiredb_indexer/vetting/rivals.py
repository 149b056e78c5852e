"""Which of two maps of the same sky is the better, and why."""

from enum import Enum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cosfiredb_indexer.vetting.agreement import finds_sources
from cosfiredb_indexer.vetting.probing import SOURCE_SNR, Probe, Reals
from cosfiredb_indexer.vetting.traits import MapTraits

WIDER_BEAM = 1.1
_MUCH_WIDER_BEAM = 1.5  # more than a sub-band's beam differs from the full band's
_DEEPER = 1.2
_STRONG_SNR = 15.0


class Tie(Enum):
    """Neither map is the better."""

    COPIES = "they hold the same pixels"
    APART = "their data lie in different parts of the field"
    TOSS_UP = "they differ, and nothing tells which is wanted"


class Loss(NamedTuple):
    """Why the map at place `loser` of a pair is the worse. It `is_sky` if it is still usable."""

    loser: int
    reason: str
    is_sky: bool


class Evidence(NamedTuple):
    """A map's traits, and its pixels at rows that it shares with its rival."""

    traits: MapTraits
    found: Probe


def compare(first: Evidence, second: Evidence, *, ignores_depth: bool = False) -> Loss | Tie:
    """Apply the tests in order of their weight, until one tells the maps apart.

    With ``ignores_depth`` a map loses only as a by-product, and not for being the noisier.
    """
    common, *places = np.intersect1d(first.found.rows, second.found.rows, return_indices=True)
    if not len(common):
        return Tie.APART
    pair = [
        Evidence(own.traits, own.found.take(at))
        for own, at in zip((first, second), places, strict=True)
    ]
    is_spared = [ignores_depth and _is_only_noisier(*own) for own in (pair, pair[::-1])]
    for test, is_sky in _TESTS:
        for loser in (0, 1):
            if is_spared[loser] and test in _TESTS_OF_DEPTH:
                continue
            if reason := test(pair[loser], pair[1 - loser]):
                return Loss(loser, reason, is_sky)
    return Tie.COPIES if _have_same_noise(*pair) else Tie.TOSS_UP


def plainly_worse(new: MapTraits, old: MapTraits) -> str | None:
    """Say why a map is worse than an earlier one of which only the traits are left."""
    is_fainter = _is_fainter(new, old, old.peak / (new.peak or 1e-30))
    if is_fainter and not old.doubt and (reason := _shows_less(new, old)):
        return reason
    if new.doubt and not old.doubt:
        return new.doubt
    if is_sub_band(new, old):
        return _sub_band(new, old)
    if is_sub_band(old, new):
        return None
    if beam_ratio(new, old) > WIDER_BEAM:
        return wider_beam(new, old)
    return has_sidelobes(new, old) or named_as_product(new, old)


def _is_only_noisier(own: Evidence, other: Evidence) -> bool:
    gain = _median_ratio(other.found.peak, own.found.peak, other.found.is_source)
    return finds_sources(own.found) and not _is_fainter(own.traits, other.traits, gain)


def _is_fainter(own: MapTraits, other: MapTraits, gain: float) -> bool:
    """Whether a map is much the fainter, if the other's pixel values are ``gain`` times its own."""
    return gain * (other.mjy_per_unit or 1) / (own.mjy_per_unit or 1) > 2


def beam_ratio(own: MapTraits, other: MapTraits) -> float:
    return own.beam_arcsec / other.beam_arcsec if own.beam_arcsec and other.beam_arcsec else 1.0


def wider_beam(own: MapTraits, other: MapTraits) -> str:
    return f"its beam is {own.beam_arcsec:.3g} arcsec, against {other.beam_arcsec:.3g}"


def is_sub_band(own: MapTraits, other: MapTraits) -> bool:
    if not (own.band_hz and other.band_hz):
        return False
    (frequency, width), (middle, full_width) = own.band_hz, other.band_hz
    return 0 < 1.5 * width < full_width and abs(frequency - middle) <= full_width / 2


def _sub_band(own: MapTraits, other: MapTraits) -> str:
    assert own.band_hz and other.band_hz
    return f"it is a sub-band of {own.band_hz[1] / 1e6:.4g} MHz in {other.band_hz[1] / 1e6:.4g}"


def named_as_product(own: MapTraits, other: MapTraits) -> str | None:
    if own.product_word and not other.product_word:
        return f"its name says '{own.product_word}'"
    return None


def _noise_ratio(own: MapTraits, other: MapTraits) -> float:
    if not (own.noise and other.noise and own.mjy_per_unit and other.mjy_per_unit):
        return 1.0
    return own.noise * own.mjy_per_unit / (other.noise * other.mjy_per_unit)


def _median_ratio(top: Reals, bottom: Reals, where: NDArray[np.bool_]) -> float:
    return float(np.median(top[where] / bottom[where].clip(1e-30))) if where.any() else 1.0


def _depth_ratio(own: Evidence, other: Evidence) -> float:
    """Return how many times as far the sources stand above the noise in the other map."""
    either = own.found.is_source | other.found.is_source
    if not either.any():
        return _noise_ratio(own.traits, other.traits)
    # A few small windows measure the noise less well than the maps' own samples do.
    if either.sum() >= 12 or _have_same_noise(own, other) or not other.traits.noise:
        return _median_ratio(other.found.snr, own.found.snr, either)
    gain = _median_ratio(other.found.peak, own.found.peak, either)
    return gain * own.traits.noise / other.traits.noise


def _have_same_noise(own: Evidence, other: Evidence) -> bool:
    return bool((own.found.signs == other.found.signs).mean() > 0.9)


def _lacks_sources(own: Evidence, other: Evidence) -> str | None:
    # A model, a mask or a smoothed copy shows faint sources better than the image does.
    if other.traits.doubt and not own.traits.doubt and own.found.is_source.any():
        return None
    clear = other.found.is_source & (other.found.snr >= 2 * SOURCE_SNR)
    missing = clear & (own.found.is_negative | (own.found.snr < SOURCE_SNR - 1))
    has_fewer = own.found.is_source.sum() < other.found.is_source.sum()
    if has_fewer and missing.sum() >= max(1, 0.5 * clear.sum()):
        how = "negative" if own.found.is_negative[missing].mean() > 0.5 else "missing"
        return f"{missing.sum()} of {clear.sum()} bright sources are {how} in it"
    if finds_sources(other.found) and not own.found.is_source.any() and len(own.found) > 2:
        return "the catalogue's sources are missing in it"
    if own.found.is_source.any() or other.traits.doubt:
        return None
    return _shows_less(own.traits, other.traits)


def _shows_less(own: MapTraits, other: MapTraits) -> str | None:
    """Compare the brightest pixels of two samples, for when no catalogue can tell."""
    is_fainter = own.peak_snr < other.peak_snr / 3 and other.peak_snr > 2 * SOURCE_SNR
    is_alike = own.shares_grid(other) and beam_ratio(other, own) <= WIDER_BEAM
    return "its sources are missing, or far fainter" if is_alike and is_fainter else None


def has_sidelobes(own: MapTraits, other: MapTraits) -> str | None:
    """Say so if a map has deep holes that another of the same pixels and beam lacks."""
    is_alike = own.shares_grid(other) and own.beam_arcsec == other.beam_arcsec
    is_deep = own.trough > SOURCE_SNR * own.noise > 0 and other.noise > 0
    is_deeper = own.trough * other.peak > 2 * other.trough * own.peak
    is_deeper &= own.trough * other.noise > 1.3 * other.trough * own.noise
    return "it has sidelobes, like a dirty map" if is_alike and is_deep and is_deeper else None


def _raises_doubt(own: Evidence, other: Evidence) -> str | None:
    return None if other.traits.doubt else own.traits.doubt


def _is_far_shallower(own: Evidence, other: Evidence) -> str | None:
    """Catch leakage and residuals, whose header is the image's."""
    is_alike = max(beam_ratio(own.traits, other.traits), beam_ratio(other.traits, own.traits)) < 1.1
    if is_alike and own.traits.beam_arcsec and (ratio := _depth_ratio(own, other)) > 3:
        return f"its sources stand {ratio:.0f} times less far above the noise"
    return None


def _has_less_band(own: Evidence, other: Evidence) -> str | None:
    if is_sub_band(own.traits, other.traits) and beam_ratio(other.traits, own.traits) < 2:
        return _sub_band(own.traits, other.traits)
    # Without bandwidths, a sub-band is known by its frequency and its noise.
    bands = own.traits.band_hz, other.traits.band_hz
    if not (bands[0] and bands[1]) or bands[0][0] == bands[1][0]:
        return None
    if (
        beam_ratio(other.traits, own.traits)
        < _MUCH_WIDER_BEAM
        > beam_ratio(own.traits, other.traits)
    ):
        return _is_shallower(own, other)
    return None


def _is_coarser(own: Evidence, other: Evidence) -> str | None:
    if beam_ratio(own.traits, other.traits) > WIDER_BEAM:
        return wider_beam(own.traits, other.traits)
    if beam_ratio(other.traits, own.traits) > WIDER_BEAM:
        return None
    # Smoothing by hand often leaves the header's beam as it was.
    strong = (own.found.snr >= _STRONG_SNR) & (other.found.snr >= _STRONG_SNR)
    if (ratio := _median_ratio(own.found.area, other.found.area, strong)) > 1.3:
        return f"its sources cover {ratio:.1f} times the area, as in a smoothed copy"
    if (own.traits.pixel_arcsec or 0) > _MUCH_WIDER_BEAM * (other.traits.pixel_arcsec or 0):
        return "its pixels are larger"
    return None


def _is_shallower(own: Evidence, other: Evidence) -> str | None:
    if (ratio := _depth_ratio(own, other)) > _DEEPER:
        return f"its sources stand {ratio:.1f} times less far above the noise"
    return None


def _misses_claims(own: Evidence, other: Evidence) -> str | None:
    listed = own.found.is_source & (own.found.claimed > 0) & (other.found.claimed > 0)
    own_error, other_error = (
        float(np.abs(np.log(found.peak[listed].clip(1e-30) / found.claimed[listed])).mean())
        if listed.any()
        else 0.0
        for found in (own.found, other.found)
    )
    if other_error < 0.2 and own_error > other_error + 0.1:
        return "its sources are not as bright as the catalogue lists them"
    return None


def _is_uncorrected(own: Evidence, other: Evidence) -> str | None:
    """A primary-beam correction scales sources and noise alike, by 1 or more."""
    if not _have_same_noise(own, other):
        return None
    if bool(own.traits.mjy_per_unit) != bool(other.traits.mjy_per_unit):
        return None if own.traits.mjy_per_unit else "it has the same pixels, but no unit of flux"
    units = (other.traits.mjy_per_unit or 1) / (own.traits.mjy_per_unit or 1)
    gain = other.found.noise * units / own.found.noise
    if gain.min() > 0.95 and 1.05 < gain.max() < 100:
        return "it is the same image without the primary-beam correction"
    return None


def _is_dirty(own: Evidence, other: Evidence) -> str | None:
    return has_sidelobes(own.traits, other.traits)


def _has_product_name(own: Evidence, other: Evidence) -> str | None:
    return named_as_product(own.traits, other.traits)


def _has_copy_name(own: Evidence, other: Evidence) -> str | None:
    if own.traits.copy_word and not other.traits.copy_word:
        return f"its name says '{own.traits.copy_word}'"
    return None


# Each test, and whether a map that fails it is still an image of the sky.
_TESTS = (
    (_lacks_sources, False),
    (_raises_doubt, False),
    (_is_far_shallower, True),
    (_has_less_band, True),
    (_is_coarser, True),
    (_is_shallower, True),
    (_misses_claims, True),
    (_is_uncorrected, True),
    (_is_dirty, True),
    (_has_product_name, False),
    (_has_copy_name, True),
)
_TESTS_OF_DEPTH = (_lacks_sources, _is_far_shallower, _is_shallower, _misses_claims)
