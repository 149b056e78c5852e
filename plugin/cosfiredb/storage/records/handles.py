"""Keep count of this process's LMDB handles and transactions, so that it can fork safely."""

import os
import threading
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from cosfiredb.storage.records.environment import Environment


class Handles:
    """The handles of this process. LMDB allows one for each file, and none across a fork.

    Closing an inherited handle would also end the parent's transactions, so a fork waits until
    there are none.
    """

    def __init__(self) -> None:
        self.changed = threading.Condition()
        self.open: dict[tuple[int, int], Environment] = {}
        self.busy: dict[int, int] = {}  # transactions, by thread
        self.pauses = 0

    def pause(self) -> None:
        self.changed.acquire()
        self.pauses += 1
        self.changed.wait_for(lambda: self.busy.keys() <= {threading.get_ident()})

    def resume(self) -> None:
        self.pauses -= 1
        self.changed.notify_all()
        self.changed.release()

    def in_child(self) -> None:
        self.changed, self.pauses = threading.Condition(), 0
        for environment in list(self.open.values()):
            environment.disconnect()


handles = Handles()
os.register_at_fork(
    before=handles.pause,
    after_in_parent=handles.resume,
    after_in_child=handles.in_child,
)
