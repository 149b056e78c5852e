"""Live within a limit on address space (``ulimit -v``), which many batch systems set."""

import os
import re
import resource

# What the loader, LLVM's bindings and Python's threads say when they find no room.
_NO_ROOM = re.compile(
    "failed to map segment|load shared object|allocate memory|start new thread", re.IGNORECASE
)


def limit_bytes() -> int | None:
    limit, _ = resource.getrlimit(resource.RLIMIT_AS)
    return None if limit == resource.RLIM_INFINITY else limit


def reserve_little() -> None:
    """Under a limit, keep libraries that are yet to be imported from reserving most of it."""
    if limit_bytes() is not None:
        os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")  # Its own takes 1 GB at once.
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # Each thread has a large buffer.


def is_out_of_memory(error: BaseException) -> bool:
    return isinstance(error, MemoryError) or bool(limit_bytes() and _NO_ROOM.search(str(error)))
