"""Work on a whole database: compacting, reindexing, checking and copying it."""
