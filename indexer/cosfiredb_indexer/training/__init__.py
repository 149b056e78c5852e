"""Fitting models to a survey, and measuring them."""
