"""Stored rows to galaxies.

The reconciler stores each row with a code of its own, and notes the patch of sky that it changed.
Each such patch is then grouped from the records that it holds, whichever catalogue, run or worker
they came from. So the galaxies depend only on what is stored, and not on the order of its arrival.
"""
