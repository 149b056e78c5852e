from tests.storage.conftest import db, small_thresholds

__all__ = ["db", "small_thresholds"]
