"""Column types and units, and the conversion of callers' tables to them."""
