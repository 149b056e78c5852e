"""The immutable, memory-mapped files that searches scan. The records can rebuild them all."""
