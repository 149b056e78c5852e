"""``python -m cosfiredb_indexer`` is the ``cosfiredb`` command."""

from cosfiredb_indexer.cli import main

if __name__ == "__main__":
    main(prog_name="cosfiredb")
