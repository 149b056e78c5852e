"""Simulated radio sources and survey fields, for the demo, training and benchmarks."""

from cosfiredb_indexer.simulation.drawing import beam_noise, draw_source
from cosfiredb_indexer.simulation.field import DEFAULT_MIX, Field, simulate_field, write_field
from cosfiredb_indexer.simulation.shapes import KINDS, typical_size_beams

__all__ = [
    "DEFAULT_MIX",
    "KINDS",
    "Field",
    "beam_noise",
    "draw_source",
    "simulate_field",
    "typical_size_beams",
    "write_field",
]
