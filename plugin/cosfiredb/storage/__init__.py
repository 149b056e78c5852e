"""Records in LMDB, and the immutable segment files derived from them. See docs/format.md."""
