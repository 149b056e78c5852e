"""Several databases, read as the one that merging them would give. See docs/several.md.

Each database is a *shard*. A `UnionSnapshot` lists the segments of them all, so the code that
queries one database queries a union unchanged. `overlaps` hides the rows that repeat another
shard's. `remote` stands in for the segments of shards that lie on Dask workers.
"""
