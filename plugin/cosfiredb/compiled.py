"""How Numba kernels are compiled."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, ParamSpec, TypeVar, cast

import numba
from numba.core.caching import FunctionCache

P = ParamSpec("P")
R = TypeVar("R")

# Reordering lets sums vectorise. The flags that assume no NaN stay off: blank pixels are NaN.
# Reordering does fold np.isfinite away, so kernels test abs(x) < inf.
_FAST_MATH = {"reassoc", "contract", "nsz", "arcp"}


class _OptionalCache(FunctionCache):  # type: ignore[misc]
    """Numba's disk cache, except that a full disk or quota only leaves the code unsaved."""

    def save_overload(self, sig: Any, data: Any) -> None:
        try:
            super().save_overload(sig, data)
        except OSError:
            # Numba writes the index first. It may now point at the code of an older release.
            with suppress(OSError):
                Path(self._cache_file._index_path).unlink()


def kernel(function: Callable[P, R]) -> Callable[P, R]:
    """Compile on first use, release the GIL, and keep the machine code for later processes.

    Numba keeps it beside the source or, where that is read-only, in the user's cache folder.
    Where it cannot be kept, each process compiles for itself.
    """
    return _compile(function)


def leaf_kernel(function: Callable[P, R]) -> Callable[P, R]:
    """A `kernel` that makes no array, and so counts no references. That can cost more than it."""
    return _compile(function, _nrt=False)


def _compile(function: Callable[P, R], **options: bool) -> Callable[P, R]:
    compiled = numba.njit(function, nogil=True, fastmath=_FAST_MATH, error_model="numpy", **options)
    with suppress(RuntimeError):  # Neither folder is writable, as in a locked-down container.
        compiled._cache = _OptionalCache(function)
    return cast(Callable[P, R], compiled)
