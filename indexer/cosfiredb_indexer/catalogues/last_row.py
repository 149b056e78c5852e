"""The last row of a text table, which may hold totals or be where a download broke off."""

import itertools
import re
from collections import deque
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from cosfiredb.images.files import InputFile
from cosfiredb_indexer.catalogues.cells import keep, matches
from cosfiredb_indexer.catalogues.readers.raw import Batch

_TOTALS = r"(?i)^(?:grand )?(?:totals?|sum):?$"
_FRACTION = re.compile(r"[+-]?\d*((?:[.,: ]\d*)*(?:[eE][+-]?\d*)?)")
_ROWS_COMPARED = 1000


def check_last_row(file: InputFile, batches: Iterator[Batch]) -> Iterator[Batch]:
    """The same batches, with the last row made a fault if it is no source."""
    column: deque[str | None] = deque(maxlen=_ROWS_COMPARED)  # the end of the last column
    for batch, following in itertools.pairwise(itertools.chain(batches, [None])):
        if batch is None:
            return
        column.extend(batch.columns[-1][-_ROWS_COMPARED:].to_pylist())
        if following is None and (fault := _fault(file, batch, *column)):
            last = len(batch) - 1
            columns = [keep(cells, np.arange(len(batch)) < last) for cells in batch.columns]
            yield replace(batch, columns=columns, faults=batch.faults | {last: fault})
        else:
            yield batch


def _fault(file: InputFile, last: Batch, *column: str | None) -> str | None:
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
