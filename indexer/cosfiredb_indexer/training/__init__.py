"""Fitting a model to a survey. Only a call of `train` imports torch."""

from cosfiredb_indexer.training.surf_freak.options import SurfFreakOptions
from cosfiredb_indexer.training.trainer import train

__all__ = ["SurfFreakOptions", "train"]
