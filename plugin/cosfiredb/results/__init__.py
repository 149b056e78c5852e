"""Results as files, terminal tables and galleries."""
