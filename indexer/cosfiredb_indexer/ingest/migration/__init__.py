"""Encode a database's sources again, from their images, into a new database."""
