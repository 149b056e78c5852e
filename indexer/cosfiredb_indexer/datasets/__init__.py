"""Labelled sources and their splits, as training and evaluation read them. Nothing is public."""

__all__: list[str] = []
