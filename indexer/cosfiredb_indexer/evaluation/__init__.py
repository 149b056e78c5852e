"""Measuring how well models retrieve labelled sources."""

from cosfiredb_indexer.evaluation.evaluator import Evaluation, evaluate
from cosfiredb_indexer.evaluation.metrics import Ranking

__all__ = ["Evaluation", "Ranking", "evaluate"]
