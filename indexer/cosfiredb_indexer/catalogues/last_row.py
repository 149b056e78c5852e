"""The last row of a text table, which may hold totals or be where a download broke off."""

import re
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from cosfiredb.images.files import InputFile
from cosfiredb_indexer.catalogues.cells import keep, matches
from cosfiredb_indexer.catalogues.readers.raw import Batch

_TOTALS = r"(?i)^(?:grand )?(?:totals?|sum):?$"
_FRACTION = re.compile(r"[+-]?\d*((?:[.,: ]\d*)*(?:[eE][+-]?\d*)?)")


def check_last_row(file: InputFile, batch: Batch, column: Iterable[str | None]) -> Batch:
    """A table's last batch, with its last row made a fault if that is no source.

    `column` is the end of the table's last column.
    """
    if not (fault := _fault(file, batch, column)):
        return batch
    columns = [keep(cells, np.arange(len(batch)) < len(batch) - 1) for cells in batch.columns]
    return replace(batch, columns=columns, faults=batch.faults | {len(batch) - 1: fault})


def _fault(file: InputFile, last: Batch, column: Iterable[str | None]) -> str | None:
    *above, cell = column
    if above and any(matches(cells[-1:], _TOTALS)[0] for cells in last.columns[:2]):
        return "is a row of totals"
    if not (last.unfinished and cell and (number := _FRACTION.fullmatch(cell))):
        return None
    if re.search(r"\.\d+[eE][+-]?$", cell):
        raise file.incomplete("it ends in the middle of a number")
    tails = [found[1].lower() for text in above if text and (found := _FRACTION.fullmatch(text))]
    lost = min(map(len, tails), default=0) - max(1, len(number[1]))
    # One digit less may be chance, unless it is missing from an exponent.
    if len(tails) >= 3 and lost >= (1 if all("e" in tail for tail in tails) else 3):
        return f"is cut short: the file ends in {cell!r}. If that is whole, end the line"
    return None
