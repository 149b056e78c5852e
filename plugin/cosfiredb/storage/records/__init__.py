"""The LMDB file, which is the truth: its keys, its blocks of rows, and its locks."""
