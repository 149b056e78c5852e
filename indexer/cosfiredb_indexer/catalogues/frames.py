"""The celestial frames that a table's own metadata state."""

import re

from cosfiredb.images.hdus import Header
from cosfiredb.images.projection import header_frame
from cosfiredb.sky.frames import GALACTIC, Frame

CONVERTIBLE = ("icrs", "fk5", "fk4", "fk4noeterms", "galactic", "supergalactic")


def named_frame(system: str, equinox: str) -> Frame | None:
    """The frame with a name from FITS's RADESYS or a VOTable's COOSYS, or None if none is given."""
    system = system.lower().removeprefix("eq_")
    if re.match("(super)?galactic|ecl", system):
        return GALACTIC if system.startswith("galactic") else Frame(system)
    return header_frame(Header(RADESYS=system, EQUINOX=equinox)) if system or equinox else None


def column_frame(header: Header, number: str) -> Frame | None:
    """The frame that a FITS table states for one of its columns."""
    if header.text(f"TCTYP{number}").upper().startswith(("GLON", "GLAT")):
        return GALACTIC
    return named_frame(header.text(f"RADE{number}"), header.text(f"EQUI{number}"))


def stated_frame(header: Header) -> Frame | None:
    """The frame that a header states for the whole of a table."""
    # EPOCH once meant the equinox. In a catalogue it is far more often the date of observation.
    epoch = re.fullmatch(r"[BJ]?(1900|1950|2000)(\.0*)?", header.text("EPOCH"))
    equinox = header.text("EQUINOX") or (epoch[1] if epoch else "")
    return named_frame(header.text("RADESYS") or header.text("RADECSYS"), equinox)


def table_frame(header: Header, primary: Header) -> tuple[Frame | None, tuple[str, ...]]:
    """A FITS table's frame, and a message if the primary header casts doubt on it."""
    own, above = stated_frame(header), stated_frame(primary)
    if own or header.text("INHERIT") == "T":
        return own or above, ()
    if above and not above.is_icrs:
        return None, (
            f"its primary header states {describe_frame(above)}, which the table does not inherit. "
            "If its positions are in that frame, say so with --frame.",
        )
    return None, ()


def describe_frame(frame: Frame) -> str:
    return "ICRS" if frame.is_icrs else f"{frame.name} {frame.equinox or ''}".strip()
