"""Run the command again in a child process, which has another process id."""

import signal
import subprocess
import sys
from typing import NoReturn


def relaunch() -> NoReturn:
    """Pass signals on to the child, and end as it ends."""
    # In its own session, the child gets a terminal's Ctrl-C only once: from this process.
    child = subprocess.Popen([sys.executable, *sys.orig_argv[1:]], start_new_session=True)
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda received, _: child.send_signal(received))
    status = child.wait()
    sys.exit(status if status >= 0 else 128 - status)
