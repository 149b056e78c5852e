"""One writer for each file format. Each takes `Chunks` and a file, and returns the rows written."""
