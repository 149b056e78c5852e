"""What a survey holds: a map of its shapes, in groups. See docs/atlas.md."""
