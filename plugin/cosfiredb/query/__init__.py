"""Filters, planning, ranking and re-ranking, over a view of the store."""
