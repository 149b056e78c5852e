"""Connect to a Dask scheduler."""

import warnings
from typing import Any

from cosfiredb.errors import ClusterError, require


def connect(address: str, timeout_s: float) -> Any:
    """Return a client that is not the program's default one, or raise `ClusterError`."""
    distributed = require("distributed", extra="dask")
    try:
        with warnings.catch_warnings(action="ignore"):  # of versions, which callers check
            return distributed.Client(address, timeout=timeout_s, set_as_default=False)
    except Exception as error:  # Another version's scheduler may answer with anything.
        raise ClusterError(
            f"No Dask scheduler answers at {address} ({error}). Check the address, and that "
            f"it runs Dask {distributed.__version__}, as this does."
        ) from error
