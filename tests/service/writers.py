"""What a daemon does beside the server."""

import cosfiredb


def add_copies(path, ids):
    """Add sources that look exactly like these, so that any ranking of them changes."""
    with cosfiredb.open(path, "w") as db:
        codes, vectors = db.codes(ids)
        records = {"id": [f"copy of {id_}" for id_ in ids]}
        db.add(records, codes=codes, vectors=vectors, fingerprint=db.fingerprint)
