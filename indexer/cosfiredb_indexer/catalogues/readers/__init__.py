"""One reader for each table format. None of them knows what a column means."""
