"""The hidden column ``_fit``: how well its image covers a source.

It is the per cent of the source's window that has pixels, times `PER_CENT`, plus a smaller number
that grows towards the middle of a mosaic. That part is 0 for a cutout.
"""

PER_CENT = 100_000
