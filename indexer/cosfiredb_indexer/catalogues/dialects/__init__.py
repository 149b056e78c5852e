"""What particular surveys and programs write: their headers, their columns and their units."""
