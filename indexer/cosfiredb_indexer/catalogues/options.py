"""What a user can say about a catalogue that its file does not."""

from dataclasses import dataclass

from cosfiredb.errors import InputError
from cosfiredb_indexer.catalogues.units import arcsec_per, mjy_per

FRAMES = ("icrs", "j2000", "b1950", "galactic")
DECIMAL_MARKS = {"point": ".", "comma": ","}
NO_COLUMN = "none"


@dataclass(frozen=True, kw_only=True)
class CatalogueOptions:
    """Each option that is set overrides both the file and what would have been recognised.

    Attributes
    ----------
    id_column, ra_column, dec_column, flux_column, peak_column, size_column
        Names in any letter case. "none" leaves the part unfilled.
    path_column, label_column
        The columns with each row's cutout and its class.
    ra_unit
        Of a right ascension written as one number: deg, hour or rad. Dec follows it into radians.
    flux_unit, peak_unit, size_unit
        Such as Jy, mJy, arcsec or deg. `flux_unit` also serves a peak that has no unit of its own.
    frame
        icrs, j2000, b1950 or galactic.
    decimal
        point or comma: the decimal mark of a text file.
    """

    id_column: str | None = None
    ra_column: str | None = None
    dec_column: str | None = None
    flux_column: str | None = None
    peak_column: str | None = None
    size_column: str | None = None
    path_column: str | None = None
    label_column: str | None = None
    ra_unit: str | None = None
    flux_unit: str | None = None
    peak_unit: str | None = None
    size_unit: str | None = None
    frame: str | None = None
    decimal: str | None = None

    def __post_init__(self) -> None:
        for name, is_known, choices in (
            ("ra_unit", arcsec_per, "deg, hour or rad"),
            ("flux_unit", mjy_per, "Jy, mJy or uJy"),
            ("peak_unit", mjy_per, "Jy, mJy or uJy"),
            ("size_unit", arcsec_per, "arcsec, arcmin or deg"),
            ("frame", FRAMES.count, ", ".join(FRAMES)),
            ("decimal", DECIMAL_MARKS.get, "point or comma"),
        ):
            value = getattr(self, name)
            if value is not None and not (isinstance(value, str) and is_known(value)):
                option = "--" + name.replace("_", "-")
                raise InputError(f"{option} cannot be {value!r}. Give one of: {choices}.")
