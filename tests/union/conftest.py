from tests.ingest.conftest import other_sky, records, sky, spawn, until

__all__ = ["other_sky", "records", "sky", "spawn", "until"]
