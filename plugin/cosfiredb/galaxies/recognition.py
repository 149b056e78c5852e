"""Telling a field from one source's cutout, and a catalogue of galaxies from one of components."""

import re
from collections.abc import Iterable

import numpy as np

from cosfiredb.galaxies.background import NOISE_BEAMS, beam_px_of, noise_around
from cosfiredb.galaxies.cues import CLUMP_BEAMS
from cosfiredb.galaxies.deblending import AREA, FLUX, PEAK, XX, YY, Table, X, Y, deblend
from cosfiredb.galaxies.finding import components_in
from cosfiredb.images.noise import CLIP_SIGMAS
from cosfiredb.images.sky_image import SkyImage

# A smaller image is a cutout, whatever it shows. Of a larger one, the middle is looked at.
_LEAST_BEAMS, _MOST_BEAMS, _USUAL_BEAM_PX = 28, 400, 3.0
# So many separate sources make a field: without a subject in the middle, and even with one.
_SEVERAL, _VERY_MANY = 4, 20
_PEAK_SIGMAS, _CENTRED_BEAMS = 5.0, 4.0
# A lobe is one of the brightest resolved components. In a crowd, it needs this share of the flux.
_RESOLVED_BEAMS, _BRIGHTEST, _LOBE_SHARE = 1.5, 8, 0.1
# A subject this wide, as a share of the image, is what the image was cut for.
_FILLING = 0.15

# Columns that only a table of whole sources has, in lower case and without punctuation.
_OF_GALAXIES = re.compile(
    r"(lgz|composite|largestangular|object)size(arcsec|arcmin|deg)?|(las|lls)(arcsec|arcmin|kpc)?"
    r"|lgz(width|assoc|assocqual)|assoc(qual)?|rgz(id|name|source)|zooniverseid|consensuslevel"
    r"|n(um|umber)?(of)?comp(onent)?s?|(lobe|core)(id|flux|name)[12]?|dragn(id|name)?"
)
# Columns that mark a row as one component, though others may describe its parent.
_OF_COMPONENTS = re.compile(r"comp(onent)?(id|name)|gaus(sian)?id|parentsource")


def is_associated(column_names: Iterable[str]) -> bool:
    """Return whether a catalogue's rows are whole galaxies, judging by its columns.

    Such are the value-added catalogues of LoTSS, Radio Galaxy Zoo's, Selavy's islands, and any
    with a largest angular size or a count of components. PyBDSF's source lists are not.
    """
    keys = [re.sub(r"[^a-z0-9]", "", name.lower()) for name in column_names]
    return any(map(_OF_GALAXIES.fullmatch, keys)) and not any(map(_OF_COMPONENTS.fullmatch, keys))


def is_field(image: SkyImage) -> bool:
    """Return whether an image is plainly a field of many sources, and not one source's cutout.

    A field is a map with a WCS that shows several separate sources and none in its middle, or very
    many and no large one in its middle. The pixels of a small cutout are not read.
    """
    longest = max(image.shape)
    if image.projection is None or longest < _LEAST_BEAMS * (image.beam_px or _USUAL_BEAM_PX):
        return False
    beam_px = beam_px_of(image)
    side = min(longest, round(_MOST_BEAMS * min(beam_px, 6)))
    found = _components(image, side, beam_px)
    if len(found) < _SEVERAL:
        return longest > 4 * side  # A mosaic is no cutout, even where its middle is empty.
    found = found[np.argsort(-found[:, FLUX])[: 40 * _VERY_MANY]]
    places = found[:, X] + 1j * found[:, Y] - complex(image.shape[1] - 1, image.shape[0] - 1) / 2
    is_near = np.abs(places[:, None] - places) < min(CLUMP_BEAMS * beam_px, side / 10)
    sources = np.count_nonzero(~np.tril(is_near, -1).any(axis=1))
    # The subject is a component in the middle, or two like lobes that face each other across it.
    widths, flux = 2 * np.sqrt(found[:, XX] + found[:, YY]), found[:, FLUX]
    is_central = np.abs(places) < np.maximum(_CENTRED_BEAMS * beam_px, widths / 2)
    lobes = np.flatnonzero(widths > _RESOLVED_BEAMS * beam_px)[:_BRIGHTEST]
    apart = np.abs(places[lobes, None] - places[lobes])
    is_double = np.abs(places[lobes, None] + places[lobes]) < 0.35 * apart
    if sources >= _VERY_MANY:
        is_double &= np.minimum(flux[lobes, None], flux[lobes]) > _LOBE_SHARE * flux.sum()
    subject_px = max(widths[is_central].max(initial=0), apart[is_double].max(initial=0))
    if sources >= _VERY_MANY:
        return bool(subject_px < _FILLING * longest)
    return bool(sources >= _SEVERAL and not subject_px)


def _components(image: SkyImage, side_px: int, beam_px: float) -> Table:
    """Return the components in the middle square. In a small image, one noise level will do."""
    if side_px > 2 * NOISE_BEAMS * beam_px:
        left, bottom = (max(length - side_px, 0) // 2 for length in image.shape[::-1])
        return components_in(image, (left, bottom), side_px, beam_px, _PEAK_SIGMAS)
    pixels = image.read(slice(None), slice(None))
    level, sigma = noise_around(pixels, image.shape[1] // 2, image.shape[0] // 2, beam_px)
    found = deblend(pixels, level, CLIP_SIGMAS * sigma)[2]
    return np.asarray(
        found[(found[:, PEAK] > _PEAK_SIGMAS * sigma) & (found[:, AREA] > beam_px**2 / 2)]
    )
