"""An untidy operator loses, doubles and moves nothing, through `ingest`, `watch` and `merge`."""

import os
import threading

import pytest

from benchmarks.support.untidy.operator import Operator
from benchmarks.support.untidy.sky import Field
from cosfiredb_indexer.ingest import ingest, watch
from cosfiredb_indexer.ingest.daemon.status import read_status
from cosfiredb_indexer.ingest.inputs import sources
from cosfiredb_indexer.ingest.plan import recorder

SEEDS = int(os.environ.get("COSFIREDB_OPERATOR_SEEDS", 2))


class InTurns:
    """Runs jobs in this process. The daemon lives on, and waits while the operator acts."""

    def __init__(self):
        self._thread = self._asked = None
        self._rested, self._woken = threading.Semaphore(0), threading.Semaphore(0)

    def call(self, kind, job):
        job()

    def watch(self, db, inbox, **options):
        if (inbox, options) != self._asked:
            self.stop()
        (db / "watch.json").unlink(missing_ok=True)
        if self._thread:
            self._woken.release()
        else:
            self._asked = inbox, options
            options = options | {"poll_s": 0, "settle_s": 0, "workers": 1}
            self._thread = threading.Thread(
                target=lambda: watch(db, inbox, stopping=lambda: self._rest(db), **options)
            )
            self._thread.start()
        assert self._rested.acquire(timeout=60)
        assert read_status(db)["error"] is None

    def _rest(self, db):
        if self._asked and (read_status(db) or {}).get("state") in ("idle", "retrying"):
            self._rested.release()
            self._woken.acquire()
        return not self._asked

    def stop(self):
        if self._thread:
            self._asked = None
            self._woken.release()
            self._thread.join()
            self._thread = None


@pytest.mark.parametrize("seed", range(SEEDS))
def test_nothing_is_lost_doubled_or_moved(tmp_path, seed, monkeypatch, request):
    if seed % 2:  # Each input then takes several commits, as a large one does.
        monkeypatch.setattr(sources, "BLOCK_ROWS", 4)
        monkeypatch.setattr(recorder, "COMMIT_ROWS", 4)
    runner = InTurns()
    request.addfinalizer(runner.stop)
    operator = Operator(tmp_path, runner, seed=seed)
    for act in [operator.step] * 50 + [operator.finish]:
        act()
        assert not list(+operator.faults), "\n".join(operator.diary)
    assert all(source.id for source in operator.sources)


def test_a_new_version_with_another_beam_also_wins_at_the_edge(tmp_path, records):
    field, mosaic, catalogue = Field(0, 3, margin_px=50), tmp_path / "m.fits", tmp_path / "c.csv"
    catalogue.write_bytes(field.catalogue(field.sources, 1.0, ".csv"))
    for field.version in (0, 1):
        mosaic.write_bytes(field.image())
        ingest(tmp_path / "db", mosaic, catalogue=catalogue)
    beams = [record["beam_arcsec"] for record in records(tmp_path / "db").values()]
    assert beams == pytest.approx([field.beam_arcsec] * 9, abs=1e-4)
