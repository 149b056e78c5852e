"""Workers on a Dask cluster. They read the images themselves, and send back codes."""

import itertools
import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from importlib.metadata import version
from typing import Any

from threadpoolctl import threadpool_limits

from cosfiredb.dask_client import connect
from cosfiredb.encoders.model import Model
from cosfiredb.errors import ClusterError, require
from cosfiredb_indexer.ingest.executors.pool import Function, WorkerLostError

_CONNECT_SECONDS = 15
_COUNT_EVERY_SECONDS = 5

_models: dict[str, Model] = {}


def _run(work: Callable[[Model], Any], model_file: bytes, fingerprint: str, ours: str) -> Any:
    if fingerprint not in _models:
        if (theirs := version("cosfiredb")) != ours:
            raise ClusterError(f"A Dask worker has cosfiredb {theirs}. Install {ours} on them all.")
        _models[fingerprint] = Model.from_bytes(model_file)
        threadpool_limits(1)
    return work(_models[fingerprint])


class Cluster:
    """A connection to a Dask scheduler, with the methods of `Pool`."""

    def __init__(self, address: str, model: Model) -> None:
        self._distributed = require("distributed", extra="dask")
        self._address = address
        self._client = connect(address, _CONNECT_SECONDS)
        with ExitStack() as on_error:
            on_error.callback(self.close)
            self._require_same_versions()
            on_error.pop_all()
        # A task, not scattered data, so that the scheduler can make it again for a new worker.
        model_file = self._client.submit(bytes, model.to_bytes(), key=f"model-{model.fingerprint}")
        self._shared = (model_file, model.fingerprint, version("cosfiredb"))
        self._threads, self._counted_at = 0, -float("inf")

    def _require_same_versions(self) -> None:
        found = self._ask(self._client.get_versions)
        ours = found["client"]["packages"]
        hosts = [
            ("scheduler", found["scheduler"]),
            *(("worker", w) for w in found["workers"].values()),
        ]
        for (role, host), name in itertools.product(hosts, ("dask", "distributed")):
            if (theirs := host["packages"].get(name)) != ours[name]:
                raise ClusterError(
                    f"The Dask {role} at {self._address} has {name} {theirs}, and this has "
                    f"{ours[name]}. Install one version everywhere."
                )

    @property
    def slots(self) -> int:
        """The threads that the cluster has now. They come and go as a queue grants them."""
        if not self._threads or time.monotonic() - self._counted_at > _COUNT_EVERY_SECONDS:
            self._threads = sum(self._ask(self._client.nthreads).values())
            self._counted_at = time.monotonic()
        return self._threads

    def submit(self, function: Function, task: object) -> Any:
        work = partial(function, task)  # or Dask would search each row of the task for futures
        return self._ask(lambda: self._client.submit(_run, work, *self._shared, pure=False))

    def wait(self, future: Any, seconds: float) -> bool:
        # Polled, since Dask's own wait needs us to be the program's default client.
        deadline = time.monotonic() + seconds
        while not self._ask(future.done):
            if time.monotonic() > deadline:
                return False
            time.sleep(0.002)
        return True

    def result(self, future: Any) -> Any:
        return self._ask(future.result)

    def _ask(self, question: Callable[[], Any]) -> Any:
        try:
            if self._client.status != "running":
                raise ConnectionError("the connection closed")
            return question()
        except self._distributed.KilledWorker as error:
            raise WorkerLostError from error
        except ClusterError:
            raise
        except Exception as error:
            raise ClusterError(
                f"The Dask cluster at {self._address} failed ({error!r}). Mend it and run this "
                "again: what was committed is kept."
            ) from error

    def close(self) -> None:
        self._client.close()
