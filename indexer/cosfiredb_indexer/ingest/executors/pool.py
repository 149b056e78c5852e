"""Worker processes on this machine, any of which may die at any time."""

import contextlib
import gc
import multiprocessing
import os
import queue
import resource
import signal
import sys
import threading
import time
import traceback
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

from cosfiredb.encoders.model import Model
from cosfiredb_indexer.ingest.encode.cutting import close_images

Function = Callable[[Any, Model], Any]

# A fork shares the loaded model and kernels, and starts in milliseconds. Elsewhere it is unsafe.
_FORK = sys.platform == "linux"


class WorkerLostError(Exception):
    """The worker died before it answered."""


class Pool:
    """Up to `size` processes, started as work comes and replaced when they die.

    Each has a pipe of its own. The standard pool shares one, and waits for ever on a message that a
    killed worker left half-written.
    """

    def __init__(self, size: int, model: Model) -> None:
        self.slots = size
        self._model = model
        self._idle: queue.SimpleQueue[Connection | None] = queue.SimpleQueue()
        self._processes: dict[Connection, Any] = {}
        self._unanswered: set[Future[Any]] = set()
        self._threads = ThreadPoolExecutor(size, "cosfiredb-pool")

    def submit(self, function: Function, task: object) -> Future[Any]:
        future = self._threads.submit(self._call, function, task)
        self._unanswered.add(future)
        self._top_up()
        return future

    def wait(self, future: Future[Any], seconds: float) -> bool:
        """Return whether the task has ended, after at most that long."""
        self._top_up()
        return bool(wait([future], seconds).done)

    def result(self, future: Future[Any]) -> Any:
        return future.result()

    def _top_up(self) -> None:
        # Only the coordinator's thread forks, so a child never inherits a half-done import.
        for pipe in [pipe for pipe in self._processes if pipe.closed]:
            self._end(pipe)
        self._unanswered = {future for future in self._unanswered if not future.done()}
        while len(self._processes) < min(self.slots, len(self._unanswered)):
            ours, theirs = multiprocessing.Pipe()
            context: Any = multiprocessing.get_context("fork" if _FORK else "spawn")
            model = self._model if _FORK else self._model.to_bytes()
            process = context.Process(target=_serve, args=(theirs, model, os.getpid()), daemon=True)
            close_images()
            with _interrupt_put_off(), warnings.catch_warnings():
                # None of our threads holds a lock that a worker takes.
                warnings.filterwarnings("ignore", ".*multi-threaded", DeprecationWarning)
                process.start()
                theirs.close()
                self._processes[ours] = process
                self._idle.put(ours)

    def _call(self, function: Function, task: object) -> Any:
        pipe = self._idle.get()
        if pipe is None:
            raise WorkerLostError
        try:
            pipe.send((function, task))
            answer, trace = pipe.recv()
        except (EOFError, OSError) as error:
            pipe.close()
            raise WorkerLostError from error
        self._idle.put(pipe)
        if trace:
            raise RuntimeError(f"A worker failed:\n{trace}")
        return answer

    def _end(self, pipe: Connection) -> None:
        process = self._processes.pop(pipe)
        process.kill()
        process.join()
        process.close()

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        pipes = list(self._processes)
        for pipe in pipes:
            self._end(pipe)
        for _ in range(self.slots):
            self._idle.put(None)
        self._threads.shutdown()
        for pipe in pipes:
            pipe.close()


@contextlib.contextmanager
def _interrupt_put_off() -> Iterator[None]:
    """Hold back Ctrl-C, which Python would print and forget if it came during a fork's hooks."""
    before, pressed = signal.getsignal(signal.SIGINT), []
    if threading.current_thread() is not threading.main_thread() or not callable(before):
        yield
        return
    signal.signal(signal.SIGINT, lambda *how: pressed.append(how))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, before)
    if pressed:
        before(*pressed[0])


def _serve(pipe: Connection, model: Model | bytes, parent: int) -> None:
    # A terminal and systemd signal the whole group. The coordinator decides when workers end.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    if isinstance(model, bytes):
        model = Model.from_bytes(model)
        threadpool_limits(1)
    else:
        _let_go_of_inherited_files(keep=pipe.fileno())
    threading.Thread(target=_end_with, args=(parent,), daemon=True).start()
    with contextlib.suppress(EOFError, OSError):
        while True:
            function, task = pipe.recv()
            try:
                answer = function(task, model), ""
            except Exception:
                answer = None, traceback.format_exc()
            pipe.send(answer)
    os._exit(0)


def _let_go_of_inherited_files(*, keep: int) -> None:
    """Leave the locks and the other workers' pipes to the coordinator alone."""
    gc.freeze()  # its objects, such as an open transaction, are not ours to finalise
    sys.stdout = sys.stderr = open(2, "w", closefd=False)  # noqa: SIM115 - not the progress bar's
    numbers = [int(link.name) for link in Path("/proc/self/fd").iterdir()]
    limit, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    nothing = os.open(os.devnull, os.O_RDWR)
    for number in numbers:
        if number >= limit:  # No new file can get this number, and dup2 would refuse it.
            os.close(number)
        elif number not in (2, keep, nothing):
            os.dup2(nothing, number)  # closing would let a new file take the number


def _end_with(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.2)
    os._exit(1)
