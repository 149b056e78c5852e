"""Radio morphologies as clouds of round Gaussians, before any beam.

The centres of the Gaussians are complex numbers, x + iy, with the host galaxy at 0.
A cloud is about 1 across, so that one factor gives it its largest angular size.
"""

import cmath
import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from cosfiredb.errors import InputError

Reals = NDArray[np.floating[Any]]
Centres = NDArray[np.complexfloating[Any, Any]]


class Cloud(NamedTuple):
    """Round Gaussians: where each is, its standard deviation, and its total flux."""

    centres: Centres
    sigmas: Reals
    fluxes: Reals


_STEPS = 28
_ALONG = (np.arange(_STEPS) + 0.5) / _STEPS
# Five Gaussians in a row pass for one elliptical Gaussian with a FWHM of 1.
_ROW = np.linspace(-0.8, 0.8, 5)
_ROW_FLUXES = np.exp(-4 * math.log(2) * _ROW**2)


def make_cloud(kind: str, rng: Generator, size: float) -> Cloud:
    """Return a random source of that kind and largest size, at any angle, with a flux of 1."""
    parts = _kind(kind).parts(rng)
    centres, sigmas, fluxes = (np.concatenate(values) for values in zip(*parts, strict=True))
    if rng.random() < 0.5:
        centres = centres.conj()
    turn = cmath.rect(size, rng.uniform(0, math.tau))
    return Cloud(centres * turn, sigmas * size, fluxes / fluxes.sum())


def typical_size_beams(kind: str, rng: Generator) -> float:
    """Draw a largest angular size, in beams, from the kind's log-normal distribution."""
    _, median, spread, smallest, largest = _kind(kind)
    while not smallest <= (size := median * rng.lognormal(0, spread)) <= largest:
        continue
    return size


def _spot(centre: complex, sigma: float, flux: float) -> Cloud:
    return Cloud(np.array([centre], complex), np.array([sigma]), np.array([flux]))


def _scatter(rng: Generator, count: int = _STEPS) -> Centres:
    return rng.standard_normal(2 * count).view(np.complex128)


def _clumpy(rng: Generator, centres: Centres, widths: Reals, profile: Reals, flux: float) -> Cloud:
    """Break a smooth ridge into clumps of unequal size and brightness, off the ridge line."""
    roughness = rng.uniform(0.25, 0.8)
    size, gain = rng.standard_normal((2, len(centres)))
    fluxes = profile * np.exp(roughness * gain)
    return Cloud(
        centres + 0.6 * roughness * widths * _scatter(rng, len(centres)),
        0.85 * widths * np.exp(0.25 * size),
        fluxes * (flux / fluxes.sum()),
    )


def _path(length: float, headings: Reals) -> Centres:
    steps = np.exp(1j * headings) * (length / _STEPS)
    return np.asarray(np.cumsum(steps) - steps / 2, complex)


def _wiggle(rng: Generator, amplitude: float) -> Reals:
    phase = rng.uniform(0, math.tau) + rng.uniform(3, 11) * _ALONG
    return np.asarray(amplitude * np.sqrt(_ALONG) * np.sin(phase))


def _compact(rng: Generator) -> list[Cloud]:
    return [Cloud(_ROW.astype(complex), np.full(5, rng.uniform(0.12, 0.4)), _ROW_FLUXES)]


def _fri(rng: Generator, *, one_sided: bool | None = None) -> list[Cloud]:
    """Jets that are brightest near the core, and widen and fade into plumes."""
    one_sided = rng.random() < 0.18 if one_sided is None else one_sided
    # A precessing jet wiggles alike on both sides, which makes an S.
    wiggle = _wiggle(rng, rng.uniform(0.3, 0.75) if rng.random() < 0.3 else rng.uniform(0, 0.2))
    opening, fading = rng.uniform(0.025, 0.1), rng.uniform(0.25, 1.1)
    flaring = rng.uniform(0.01, 0.16)
    lobed = rng.uniform(0.1, 0.5) if rng.random() < 0.3 else 0.0
    parts = [_spot(0, 0.004, 0.25 * rng.lognormal(0, 0.9))]
    for heading in (0.0, math.pi + rng.normal(0, 0.12)):
        weak = one_sided and heading != 0
        length = 0.52 * rng.lognormal(0, 0.16) * (0.6 if weak else 1.3 if one_sided else 1)
        centres = _path(length, heading + wiggle + _wiggle(rng, 0.12))
        profile = -np.expm1(-_ALONG / flaring) * np.exp(-_ALONG / fading)
        profile += lobed * np.exp(-(((_ALONG - 0.7) / 0.25) ** 2))
        flux = rng.uniform(0.02, 0.2) if weak else rng.lognormal(0, 0.25)
        parts.append(_clumpy(rng, centres, 0.008 + opening * _ALONG, profile, flux))
    return parts


def _lobe(
    rng: Generator, tip: complex, *, width: float, backflow: float, hot: float
) -> list[Cloud]:
    """A hotspot, and the plasma that flows back from it. ``hot`` is the hotspot's share."""
    flux = rng.lognormal(0, 0.35)
    back = backflow * _ALONG
    centres = tip * (0.97 - back + 1j * rng.normal(0, 0.16) * back**2)
    widths = width * (0.4 + 0.8 * np.sin(2.2 * _ALONG))
    share = min(hot * rng.lognormal(0, 0.4), 0.9)
    profile = np.exp(-_ALONG * rng.uniform(0.3, 2.2))
    parts = [
        _clumpy(rng, centres, widths, profile, flux * (1 - share)),
        _spot(tip, rng.uniform(0.006, 0.022), flux * share),
    ]
    if rng.random() < 0.25:
        second = tip * complex(rng.uniform(0.75, 0.95), rng.normal(0, 0.07))
        parts.append(_spot(second, 0.015, flux * share * rng.uniform(0.2, 0.6)))
    return parts


def _double(rng: Generator, *, width: float, backflow: float, hot: float) -> list[Cloud]:
    arm = float(np.clip(rng.normal(0.5, 0.055), 0.33, 0.67))
    tips = (complex(0.94 * arm), cmath.rect(0.94 * (1 - arm), math.pi + rng.normal(0, 0.1)))
    parts = [p for tip in tips for p in _lobe(rng, tip, width=width, backflow=backflow, hot=hot)]
    if rng.random() < 0.55:
        parts.append(_spot(0, 0.003, min(0.06 * rng.lognormal(0, 1), 0.4)))
    return parts


def _frii(rng: Generator) -> list[Cloud]:
    """Two edge-brightened lobes, with or without a core and a bridge."""
    width = rng.uniform(0.035, 0.14)
    parts = _double(rng, width=width, backflow=rng.uniform(0.3, 0.95), hot=rng.uniform(0.08, 0.55))
    if rng.random() < 0.35:
        bridge = (0.7 * (_ALONG - 0.5)).astype(complex)
        even = np.ones(_STEPS)
        parts.append(_clumpy(rng, bridge, width * even, even, rng.uniform(0.05, 0.4)))
    return parts


def _bent(rng: Generator, *, narrow: bool | None = None) -> list[Cloud]:
    """Two jets that a wind sweeps towards +y: a little (wide-angle tail) or fully (narrow)."""
    narrow = rng.random() < 0.35 if narrow is None else narrow
    swept = rng.uniform(1.25, 1.65) if narrow else rng.uniform(0.6, 1.4)
    knee = rng.uniform(0.06, 0.25) if narrow else rng.uniform(0.15, 0.5)
    opening, fading = rng.uniform(0.04, 0.15), rng.uniform(0.3, 1.3)
    # The jets of a wide-angle tail are faint until they flare, at about the bend.
    flare = rng.uniform(0.02, 0.15) if narrow else knee * rng.uniform(0.4, 1.1)
    plumed = not narrow and rng.random() < 0.5
    parts = [_spot(0, 0.004, 0.1 * rng.lognormal(0, 0.8))]
    for side in (1, -1):
        turned = 1 / (1 + np.exp((knee * rng.lognormal(0, 0.2) - _ALONG) / (0.35 * knee)))
        headings = 0.1 + (swept + rng.normal(0, 0.14)) * turned + _wiggle(rng, rng.uniform(0, 0.7))
        centres = _path((0.95 if narrow else 0.66) * rng.lognormal(0, 0.16), headings)
        centres = side * centres.real + 1j * centres.imag
        profile = (0.12 + 1 / (1 + np.exp((flare - _ALONG) / 0.04))) * np.exp(-_ALONG / fading)
        parts.append(
            _clumpy(rng, centres, 0.008 + opening * _ALONG, profile, rng.lognormal(0, 0.3))
        )
        if plumed:
            at = int(min(flare + 0.1, 0.9) * _STEPS)
            widths = np.linspace(0.04, rng.uniform(0.07, 0.14), _STEPS - at)
            parts.append(_clumpy(rng, centres[at:], widths, profile[at:], rng.lognormal(0, 0.4)))
            parts.append(_spot(centres[at], 0.025, 0.25 * rng.lognormal(0, 0.7)))
    return parts


def _ring(rng: Generator) -> list[Cloud]:
    """A limb-brightened shell, like an odd radio circle or a supernova remnant."""
    angles = np.linspace(0, math.tau, 3 * _STEPS, endpoint=False)
    first, second, third = rng.uniform(0, math.tau, 3)
    radii = 0.45 * (1 + rng.uniform(0, 0.04) * np.cos(3 * angles + third))
    centres = radii * (np.cos(angles) + 1j * rng.uniform(0.78, 1) * np.sin(angles))
    profile = 1 + rng.uniform(0, 0.35) * np.cos(angles + first)
    profile *= 1 + rng.uniform(0, 0.3) * np.cos(2 * angles + second)
    widths = np.full(len(angles), rng.uniform(0.025, 0.06))
    parts = [_clumpy(rng, centres, widths, profile, 1), _spot(0, 0.25, rng.uniform(0, 0.2))]
    if rng.random() < 0.4:
        parts.append(_spot(0, 0.004, rng.uniform(0.01, 0.05)))
    return parts


def _x_shaped(rng: Generator) -> list[Cloud]:
    """A double whose backflow turns aside into two fainter wings, one on each side."""
    width = rng.uniform(0.04, 0.08)
    parts = _double(rng, width=width, backflow=0.95, hot=rng.uniform(0.03, 0.15))
    angle, root = rng.uniform(1.1, 1.9), rng.uniform(0, 0.08)
    for side in (1, -1):
        wing = root + _path(rng.uniform(0.35, 0.55), angle + _wiggle(rng, 0.2))
        widths = width * (0.8 + 0.5 * _ALONG)
        flux = rng.uniform(0.4, 0.85)
        parts.append(_clumpy(rng, side * wing, widths, np.exp(-0.6 * _ALONG), flux))
    return parts


def _double_double(rng: Generator) -> list[Cloud]:
    """A restarted source: a young, bright double on the axis of an old and relaxed one."""
    outer = _double(
        rng, width=rng.uniform(0.035, 0.07), backflow=rng.uniform(0.2, 0.4), hot=rng.uniform(0, 0.2)
    )
    inner = _double(rng, width=0.06, backflow=0.4, hot=rng.uniform(0.4, 0.7))
    turn, gain = cmath.rect(rng.uniform(0.22, 0.4), rng.normal(0, 0.06)), rng.uniform(0.2, 0.6)
    return outer + [Cloud(p.centres * turn, p.sigmas * abs(turn), p.fluxes * gain) for p in inner]


class _Kind(NamedTuple):
    parts: Callable[[Generator], list[Cloud]]
    median_beams: float
    log_spread: float
    smallest_beams: float
    largest_beams: float


_KINDS = {
    "Compact": _Kind(_compact, 0.3, 0.8, 0.0, 1.3),
    "FRI": _Kind(_fri, 9.0, 0.45, 4.0, 30.0),
    "FRII": _Kind(_frii, 7.0, 0.55, 2.5, 30.0),
    "Bent": _Kind(_bent, 9.0, 0.4, 4.5, 30.0),
    "Ring": _Kind(_ring, 10.0, 0.3, 6.0, 20.0),
    "X": _Kind(_x_shaped, 13.0, 0.3, 8.0, 25.0),
}
KINDS = tuple(_KINDS)
# These tell apart what `KINDS` draws under one name.
_KINDS |= {
    "Twin-jet": _KINDS["FRI"]._replace(parts=partial(_fri, one_sided=False)),
    "One-sided": _KINDS["FRI"]._replace(parts=partial(_fri, one_sided=True)),
    "WAT": _KINDS["Bent"]._replace(parts=partial(_bent, narrow=False)),
    "NAT": _KINDS["Bent"]._replace(parts=partial(_bent, narrow=True)),
    "Double-double": _Kind(_double_double, 16.0, 0.3, 10.0, 30.0),
}


def _kind(name: str) -> _Kind:
    if name not in _KINDS:
        raise InputError(f"Cannot simulate a source of kind {name!r}. Use {', '.join(_KINDS)}.")
    return _KINDS[name]
