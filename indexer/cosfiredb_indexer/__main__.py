"""The ``cosfiredb`` command, which is also ``python -m cosfiredb_indexer``."""

import gc
import os
import sys

from cosfiredb_indexer.cli import OWN_PROCESS, main


def run() -> None:
    """Run the command line as a process of its own."""
    # The libraries make half a million objects that live to the end. By default the collector
    # goes through them again and again, and once more at exit.
    gc.set_threshold(20_000)
    if sys.argv[1:2] in (["ingest"], ["watch"]):
        # Their workers take a core each, and a library's idle threads spin from its import on.
        os.environ |= {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    try:
        main(prog_name="cosfiredb", obj=OWN_PROCESS)
    finally:
        gc.freeze()


if __name__ == "__main__":
    run()
