"""What a user can say about a catalogue that its file does not."""

from dataclasses import dataclass

from cosfiredb.errors import InputError
from cosfiredb_indexer.catalogues.units import arcsec_per, mjy_per, scale_of

FRAMES = ("icrs", "j2000", "b1950", "galactic")
DECIMAL_MARKS = {"point": ".", "comma": ","}
NO_COLUMN = "none"


@dataclass(frozen=True, kw_only=True)
class CatalogueOptions:
    """Each option that is set overrides both the file and what would have been recognised.

    One that cannot apply to a catalogue is an `InputError` when that is opened.

    Attributes
    ----------
    id_column, ra_column, dec_column, flux_column, peak_column, size_column
        Names in any letter case. "none" leaves the part unfilled.
    path_column, label_column
        The columns with each row's cutout and its class.
    ra_unit
        Of a right ascension written as one number: deg, hour or rad. Dec follows it into radians.
    flux_unit, peak_unit, size_unit
        Such as Jy, log(mJy) or arcsec. `flux_unit` also serves a peak that has no unit of its own.
    frame
        icrs, j2000, b1950 or galactic.
    decimal
        point or comma: the decimal mark of a text file.
    table
        Which of a file's several tables to read: its name, or its number counted from 1.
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
    table: str | int | None = None

    @property
    def column_names(self) -> list[str]:
        """The columns that the options name."""
        return [name for key, name in vars(self).items() if key.endswith("_column") and name]

    def __post_init__(self) -> None:
        for name, is_known, choices in (
            ("ra_unit", arcsec_per, "deg, hour or rad"),
            ("flux_unit", lambda unit: scale_of(unit, mjy_per), "Jy, mJy or uJy"),
            ("peak_unit", lambda unit: scale_of(unit, mjy_per), "Jy, mJy or uJy"),
            ("size_unit", lambda unit: scale_of(unit, arcsec_per), "arcsec, arcmin or deg"),
            ("frame", FRAMES.count, ", ".join(FRAMES)),
            ("decimal", DECIMAL_MARKS.get, "point or comma"),
        ):
            value = getattr(self, name)
            if value is not None and not (isinstance(value, str) and is_known(value)):
                option = "--" + name.replace("_", "-")
                raise InputError(f"{option} cannot be {value!r}. Give one of: {choices}.")
