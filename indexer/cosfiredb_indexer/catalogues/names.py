"""What surveys call their columns. Each list holds keys (see `split_name`), the best first."""

import functools
import re
import unicodedata

from cosfiredb_indexer.catalogues.units import arcsec_per, is_unit, mjy_per


def _words(text: str) -> tuple[str, ...]:
    return tuple(text.split())


def _pairs(text: str) -> tuple[tuple[str, ...], ...]:
    return tuple(tuple(pair.split("/")) for pair in text.split())


# In a list of components, the component's own id comes before that of its source or island.
IDS = _words(
    "id gaussianid componentname compname sourcename srcname name iauname objectname gausid "
    "componentid uuid sourceid srcid objid objectid identifier designation mainid first nvss "
    "gleam gleamx tgssadr tgss racsdr1 racs vlass lotss iltj wenss sumss "
    "vlssr emu mktcs islandid source object"
)
EQUATORIAL_PAIRS = _pairs(
    "ra/dec raj2000/dej2000 raj2000/decj2000 ra2000/dec2000 ra2000/de2000 raicrs/deicrs "
    "raicrs/decicrs alphaj2000/deltaj2000 radegcont/decdegcont ra/de ra/decl radeg/decdeg "
    "radeg/dedeg rightascension/declination radiora/radiodec sourcera/sourcedec "
    "rasource/decsource rahmscont/decdmscont rahms/decdms rahms/dedms rastr/decstr"
)
B1950_PAIRS = _pairs("rab1950/deb1950 rab1950/decb1950 ra1950/dec1950 ra1950/de1950")
GALACTIC_PAIRS = _pairs("glon/glat gallon/gallat gall/galb galacticl/galacticb lii/bii gl/gb l/b")
# The journals' tables and Tigger's. The last part is the sign, which journals call DE-.
SPLIT_POSITION = _pairs("rah ram ras ded/decd dem/decm des/decs de/decsign/design")
WHOLE_POSITIONS = _words("position coordinates coords radec")
FLUXES = _words(
    "totalfluxgaussian totalflux totalfluxsource fluxint intflux integratedflux fluxtotal fint "
    "sint stotal stot speaktot ftot intfluxwide fintwide intflux20cm flux fluxdensity s14 st"
)
PEAKS = _words(
    "peak peakflux fluxpeak fpeak speak peakfluxwide fpwide peakint peakintensity "
    "peakfluxdensity peakbrightness sp"
)
# The extent of a source made of several components. Rows that are one component have none.
COMPOSITE_SIZES = _words("las lgzsize compositesize largestangularsize")
# As fitted, and so with the beam, before as deconvolved.
SIZES = _words(
    "size angularsize fittedmajor fitmajoraxis fmaj maj majaxis majax majorax majoraxis major "
    "immaj smax awide semimajor semimajoraxis smaj smajaxis dcmaj dcmajaxis majaxisdeconv thetamaj"
)
# Only `path` is trusted where there are positions: there, `file` is as likely to name the mosaic.
PATHS = _words("path file filename filepath image cutout")

KNOWN = frozenset(IDS + FLUXES + PEAKS + COMPOSITE_SIZES + SIZES + PATHS + WHOLE_POSITIONS).union(
    ("label", "class", "score", "survey"),
    *EQUATORIAL_PAIRS,
    *B1950_PAIRS,
    *GALACTIC_PAIRS[:-1],
)

# A table with one of these lists sources.
LOCATORS = frozenset(("rah", "path", *WHOLE_POSITIONS)).union(
    *EQUATORIAL_PAIRS, *B1950_PAIRS, *GALACTIC_PAIRS[:-1]
)

_SURVEYS = "radio|lotss|lofar|first|nvss|vlass|racs|emu|askap|gleam|tgss|sumss|mightee|mgcls"
_JOINED = re.compile(rf"(?i)(.+)_([1-9abxy]|{_SURVEYS})|({_SURVEYS})_(.+)")
_BRACKETED = re.compile(r"(.*\S)\s*[(\[]([^()\[\]]*)[)\]]")
_SUFFIXED = re.compile(r"(.+?)[\s_/]+([^\s_/]+(?:(?:/|_per_|_)?beam)?)", re.IGNORECASE)
MAX_NAME_CHARS = 200


@functools.lru_cache(maxsize=4096)
def split_name(name: str) -> tuple[str, str]:
    """A column's key, which is its letters and digits in lower case, and any unit in its name.

    >>> split_name("Total flux (mJy)"), split_name("size_arcsec"), split_name("_RA.icrs")
    (('totalflux', 'mJy'), ('size', 'arcsec'), ('raicrs', ''))
    """
    name, unit = unicodedata.normalize("NFKC", name[:MAX_NAME_CHARS]).strip(), ""
    bracketed, suffixed = _BRACKETED.fullmatch(name), _SUFFIXED.fullmatch(name)
    if bracketed and is_unit(bracketed[2]) and bracketed[2].lower() not in ("j2000", "icrs", "s"):
        name, unit = bracketed.groups()
    elif suffixed and len(suffixed[2]) > 1 and (mjy_per(suffixed[2]) or arcsec_per(suffixed[2])):
        name, unit = suffixed.groups()
    # Selavy's VOTables prefix col_, and astropy writes a SkyCoord as coord.ra and coord.dec.
    name = re.sub(r"^col_|^\w+\.(?=(ra|dec|l|b)$)", "", name.lower())
    return re.sub(r"[\W_]", "", name), unit


def join_tag(name: str) -> tuple[str, str]:
    """A name without the tag that a cross-match may have added, and that tag.

    >>> join_tag("RA_1"), join_tag("LoTSS_DEC"), join_tag("E_RA")
    (('RA', '1'), ('DEC', 'lotss'), ('E_RA', ''))
    """
    found = _JOINED.fullmatch(name[:MAX_NAME_CHARS])
    return (found[1] or found[4], (found[2] or found[3]).lower()) if found else (name, "")


def name_key(name: str) -> str:
    return split_name(name)[0]
