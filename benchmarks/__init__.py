"""Measurements of cosfiredb beside its peers. Run each as ``python -m benchmarks.NAME``."""
