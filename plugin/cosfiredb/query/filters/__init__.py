"""The filter language, a SQL ``WHERE`` clause, and how to put a value in it safely."""

__all__ = ["quote", "quote_name"]


def quote(text: str) -> str:
    """Return ``text`` as a literal, safe to place in a filter."""
    return "'" + text.replace("'", "''") + "'"


def quote_name(name: str) -> str:
    """Return a column's name in a form that is safe to place in a filter."""
    return "`" + name.replace("`", "``") + "`"
