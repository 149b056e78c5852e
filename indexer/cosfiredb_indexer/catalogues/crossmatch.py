"""Which of the positions in a cross-matched table is the radio source's.

A join puts each table's columns side by side, and may give those that clash a suffix. So the radio
position is the one with the radio flux's suffix, or else the last one to the left of that flux.
"""

import numpy as np

from cosfiredb.errors import InputError
from cosfiredb_indexer.catalogues import names
from cosfiredb_indexer.catalogues.columns import Columns
from cosfiredb_indexer.catalogues.positions import Positions

_SAME_ARCSEC = 0.2  # within which two columns are one position, rounded differently
_SAME_SEXAGESIMAL_ARCSEC = 2.0
_RESPELLINGS = ("rahms", "rastr")  # of a position that is given in degrees as well
_RADIO_KEYS = ("radegcont", "rahmscont", "radiora")


def choose_radio_position(columns: Columns, found: list[Positions]) -> Positions:
    """The radio one among pairs of columns, which come in the order that their names suggest."""
    distinct: list[Positions] = []
    for positions in found:
        is_respelling = distinct and columns.keys[positions.indices[0]] in _RESPELLINGS
        if not is_respelling and not any(
            _agree(columns, positions, earlier) for earlier in distinct
        ):
            distinct.append(positions)
    if len(distinct) == 1:
        return distinct[0]
    flux = min(
        columns.named(names.FLUXES + names.PEAKS),
        key=lambda at: bool(columns.tags[at]),
        default=None,
    )
    chosen = _radio(columns, distinct, flux)
    ra, tag = chosen.indices[0], columns.tags[chosen.indices[0]]
    others = [positions.indices for positions in distinct if positions is not chosen]
    # The counterpart's own columns start at about its position, and its name is just before that.
    first = max((dec + 1 for _, dec in others if dec < ra), default=0)
    end = min((at - 2 for at, _ in others if at > max(ra, flux or 0)), default=len(columns.keys))
    columns.counterpart = {
        at
        for at, own in enumerate(columns.tags)
        if (own != tag if own else not first <= at < max(end, ra + 2, (flux or 0) + 1))
    }
    columns.messages.append(
        f"it has several positions for each row. {_shown(columns, chosen)} is taken as the radio "
        f"source's, not {' or '.join(_shown(columns, p) for p in distinct if p is not chosen)}. "
        "Name others with --ra-column and --dec-column."
    )
    return chosen


def _radio(columns: Columns, found: list[Positions], flux: int | None) -> Positions:
    tags = {positions: columns.tags[positions.indices[0]] for positions in found}
    for positions, tag in tags.items():
        if tag == "radio" or columns.keys[positions.indices[0]] in _RADIO_KEYS:
            return positions
    is_numbered = any(len(tag) == 1 for tag in tags.values())
    if flux is None:
        if is_numbered and all(tags.values()):
            raise InputError(
                f"{columns.name} has several positions for each row "
                f"({'; '.join(_shown(columns, positions) for positions in found)}), and no radio "
                "flux to tell them apart. Name the radio one with --ra-column and --dec-column."
            )
        return found[0]
    if same := [positions for positions, tag in tags.items() if tag and tag == columns.tags[flux]]:
        return same[0]
    ordered = sorted(found, key=lambda positions: positions.indices)
    before = [positions for positions in ordered if positions.indices[0] < flux]
    nearest = before[-1] if before else ordered[0]
    # Two pairs side by side were not joined as whole tables, so their order says nothing.
    beside = (p for p in found if abs(p.indices[0] - nearest.indices[0]) <= 2)
    return nearest if is_numbered else next(beside)


def _agree(columns: Columns, *pair: Positions) -> bool:
    (ra, dec), (other_ra, other_dec) = (p.read(columns.sample, columns.table.decimal) for p in pair)
    apart = np.hypot(((ra - other_ra + 180) % 360 - 180) * np.cos(np.radians(dec)), dec - other_dec)
    is_rough = any(columns.is_sexagesimal(positions.indices[0]) for positions in pair)
    near = apart * 3600 <= (_SAME_SEXAGESIMAL_ARCSEC if is_rough else _SAME_ARCSEC)
    return bool((near | (np.isnan(ra) & np.isnan(other_ra))).sum() >= 0.9 * len(ra))


def _shown(columns: Columns, positions: Positions) -> str:
    return ", ".join(map(columns.label, positions.indices))
