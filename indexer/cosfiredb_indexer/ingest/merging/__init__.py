"""Bring other databases' sources, with all that belongs to them, into one."""
