"""The one rule for column names that clash."""

from collections.abc import Iterable, Sequence
from itertools import chain, count


def unique_names(names: Sequence[str], reserved: Iterable[str] = ()) -> list[str]:
    """Rename the columns whose names are reserved, or repeat an earlier one, in any letter case.

    Parameters
    ----------
    names
        A catalogue's column names.
    reserved
        The names of the columns that will stand beside them.

    Returns
    -------
    list of str
        The names in order. One that clashed gets ``_cat``, and its repeats ``_cat2`` and so on.
        If the catalogue itself has a column of that name, ``_cat`` is added again.

    Examples
    --------
    >>> unique_names(["Score", "flux", "FLUX", "Flux"], reserved=["score"])
    ['Score_cat', 'flux', 'FLUX_cat', 'Flux_cat2']
    """
    given = {name.casefold() for name in names}
    taken, unique = {name.casefold() for name in reserved}, []
    for name in names:
        if name.casefold() in taken:
            stem = f"{name}_cat"
            while stem.casefold() in given:
                stem += "_cat"
            numbered = chain([stem], (f"{stem}{number}" for number in count(2)))
            name = next(new for new in numbered if new.casefold() not in taken)
        taken.add(name.casefold())
        unique.append(name)
    return unique
