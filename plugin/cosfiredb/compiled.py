"""How Numba kernels are compiled."""

from collections.abc import Callable
from typing import ParamSpec, TypeVar, cast

import numba

P = ParamSpec("P")
R = TypeVar("R")

# Reordering lets sums vectorise. The flags that assume no NaN stay off: blank pixels are NaN.
# Reordering does fold np.isfinite away, so kernels test abs(x) < inf.
_FAST_MATH = {"reassoc", "contract", "nsz", "arcp"}


def kernel(function: Callable[P, R]) -> Callable[P, R]:
    """Compile on first use, release the GIL, and keep the machine code for later processes.

    Numba keeps it beside the source or, where that is read-only, in the user's cache folder.
    """
    options = {"nogil": True, "fastmath": _FAST_MATH, "error_model": "numpy"}
    try:
        compiled = numba.njit(function, cache=True, **options)
    except RuntimeError:  # Neither folder is writable, as in a locked-down container.
        compiled = numba.njit(function, **options)
    return cast(Callable[P, R], compiled)
