"""Measuring how well a model retrieves labelled sources."""
