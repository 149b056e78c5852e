"""Training the grouper, on scenes in which it is known what belongs together."""
