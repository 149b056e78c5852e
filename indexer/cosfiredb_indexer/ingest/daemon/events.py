"""The daemon's log."""

import logging

log = logging.getLogger("cosfiredb.watch")


def event(name: str, level: int = logging.INFO, /, **fields: object) -> None:
    """Log something that happened, as a name and its fields."""
    log.log(level, name, extra={"fields": fields})
