"""How the daemon is asked to stop, wherever it is in its work."""


class StoppedError(Exception):
    """The daemon was asked to stop. Whatever was whole has been committed."""


def never() -> bool:
    return False
