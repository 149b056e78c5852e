"""Labelled sources and their splits, as training and evaluation read them."""
