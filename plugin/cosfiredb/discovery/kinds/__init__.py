"""Kinds of source that can be searched for by name. See docs/searching.md."""
