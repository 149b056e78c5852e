"""Similarity search for radio surveys."""
