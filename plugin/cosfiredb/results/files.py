"""Output files that appear whole or not at all."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from cosfiredb.errors import InputError


def check_writable(path: str | os.PathLike[str]) -> None:
    """Raise ``InputError`` now if ``replacing(path)`` is bound to fail."""
    target = Path(os.path.realpath(path))
    try:
        if target.is_dir():
            cause = "it is a folder. Name a file"
        elif not target.parent.is_dir():
            cause = f"there is no folder {Path(path).parent}. Create it first"
        elif not all(os.access(at, os.W_OK) for at in (target.parent, target) if at.exists()):
            cause = "permission denied. Choose another path"
        else:
            return
    except OSError as error:
        cause = f"{error.strerror}. Choose another path"
    raise InputError(f"Cannot write {path}: {cause}.")


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Yield a file that takes the place of ``path`` only if the block ends well."""
    check_writable(path)
    target = Path(os.path.realpath(path))
    partial = target.with_name(f".cosfiredb-{secrets.token_hex(6)}.partial")
    try:
        if target.exists() and not target.is_file():
            with target.open("wb") as pipe:
                yield pipe
            return
        with partial.open("xb") as file:
            if target.exists():
                shutil.copymode(target, partial)
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    except OSError as error:
        raise InputError(
            f"Cannot write {path}: {error.strerror or error}. Free space or choose another path."
        ) from error
    finally:
        if partial.exists():
            partial.unlink()
