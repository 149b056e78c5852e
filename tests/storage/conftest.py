import pytest

import cosfiredb
from tests.storage.helpers import LAYOUT, shrink_thresholds


@pytest.fixture
def db(tmp_path):
    with cosfiredb.create(tmp_path / "test.db", **LAYOUT) as database:
        yield database


@pytest.fixture
def small_thresholds(monkeypatch):
    shrink_thresholds(monkeypatch)
