"""One process, a pool and Dask give the same database, whoever dies."""

import fcntl
import json
import os
import resource
import signal
from dataclasses import replace

import psutil
import pytest

import cosfiredb
from cosfiredb.encoders.model import load_model
from cosfiredb.errors import ClusterError
from cosfiredb_indexer.ingest import ingest
from cosfiredb_indexer.ingest.executors import cluster
from cosfiredb_indexer.ingest.executors.workers import Workers


def assert_same(db, expected, records):
    found = records(db)
    assert list(found.items()) == list(records(expected).items())
    with cosfiredb.open(db) as one, cosfiredb.open(expected) as other:
        ids = [*found][::250]
        assert one.search(id=ids, k=20).pformat() == other.search(id=ids, k=20).pformat()
        assert one.anomalies().pformat() == other.anomalies().pformat()


def once_past(count, action):
    """A progress report that does something once, in the middle of the encoding."""
    done_already = []

    def report(stage, done, total):
        if done >= count and not done_already:
            done_already.append(action())

    report.done = done_already
    return report


def forks():
    me = psutil.Process()
    children = [one for one in me.children() if one.status() != psutil.STATUS_ZOMBIE]
    return [one for one in children if one.cmdline() == me.cmdline()]


def test_a_pool_that_loses_every_worker(big_survey, tmp_path, records):
    folder, catalogue, expected = big_survey
    report = once_past(500, lambda: [worker.kill() for worker in forks()])
    summary = ingest(tmp_path / "db", folder, catalogue=catalogue, workers=3, report=report)
    assert (summary.ingested, summary.ok, len(report.done[0]), forks()) == (2500, True, 3, [])
    assert_same(tmp_path / "db", expected, records)


def test_a_small_job_starts_no_process(sky, tmp_path):
    report = once_past(60, forks)
    mosaic, catalogue = sky.mosaic(tmp_path / "m.fits"), sky.catalogue(tmp_path / "c.fits")
    ingest(tmp_path / "db", mosaic, catalogue=catalogue, workers=4, report=report)
    assert report.done == [[]]


def square_or_die(number, model):
    if number == 5:
        os.kill(os.getpid(), signal.SIGKILL)
    return number * number


def test_results_come_in_order_with_few_tasks_in_flight():
    planned, results = [], []
    tasks = ((planned.append(n) or n, n) for n in range(40))
    with Workers(load_model, count=2) as workers:
        for number, result in workers.map(square_or_die, tasks):
            assert len(planned) - number <= 6
            results.append(result)
    assert results == [None if n == 5 else n * n for n in range(40)]


class Fragile:
    """An encoder that one picture kills, as a fault in a decompressor might, and another trips."""

    def __init__(self, encoder):
        self.encoder = encoder

    def __getattr__(self, name):
        return getattr(self.encoder, name)

    def describe(self, cutouts, **options):
        (cutout,) = cutouts
        if cutout.pixels.shape == (34, 34):
            raise ZeroDivisionError
        if cutout.pixels.shape == (33, 33):
            os.kill(os.getpid(), signal.SIGKILL)
        return self.encoder.describe(cutouts, **options)


def test_a_file_that_kills_its_workers_fails_alone(sky, tmp_path):
    first = sky.cutout(tmp_path / "in" / "0.fits")
    for number in range(1, 520):
        (tmp_path / "in" / f"{number}.fits").symlink_to(first)
    deadly = sky.mosaic(tmp_path / "in" / "99x.fits", slice(0, 33), slice(0, 33))
    sky.mosaic(tmp_path / "in" / "10x.fits", slice(0, 34), slice(0, 34))
    model = replace(load_model(), encoder=Fragile(load_model().encoder))
    summary = ingest(tmp_path / "db", tmp_path / "in", model=model, workers=2)
    assert (summary.ingested, summary.unread, [*summary.failed]) == (520, 1, [str(deadly)])
    assert summary.rejected_rows()["id"].to_pylist() == ["10x"]


def test_a_mosaic_truncated_under_the_workers(big_sky, tmp_path):
    mosaic, catalogue = big_sky.mosaic(tmp_path / "m.fits"), big_sky.catalogue(tmp_path / "c.fits")
    report = once_past(256, lambda: os.truncate(mosaic, 10_000))
    summary = ingest(tmp_path / "db", mosaic, catalogue=catalogue, workers=2, report=report)
    assert [*summary.failed] == [str(mosaic)]
    assert summary.unread and summary.ingested + summary.unread == 2500


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT])
def test_an_interrupted_command_leaves_no_worker_and_resumes(
    big_survey, tmp_path, records, spawn, until, number
):
    folder, catalogue, expected = big_survey
    arguments = ("ingest", tmp_path / "db", folder, "--catalogue", catalogue, "--workers", 2)
    command = spawn("cosfiredb_indexer", *arguments)
    workers = until(psutil.Process(command.pid).children)
    if number == signal.SIGINT:
        os.killpg(command.pid, number)
        assert command.wait(120) == 130
        assert command.output().startswith("Interrupted") and command.output().count("\n") == 1
    else:
        command.kill()
    until(lambda: not any(map(is_alive, workers)))
    assert ingest(tmp_path / "db", folder, catalogue=catalogue, workers=1).accepted == 2500
    assert_same(tmp_path / "db", expected, records)


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_dask_with_a_worker_killed_midway(big_survey, tmp_path, records, spawn, until, monkeypatch):
    folder, catalogue, expected = big_survey
    file = tmp_path / "scheduler.json"
    local = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")
    scheduler = spawn("dask", "scheduler", "--port", 0, "--scheduler-file", file, *local)
    until(lambda: file.exists() and file.read_text().endswith("}"))
    address = json.loads(file.read_text())["address"]

    def start_worker():
        own = ("--nthreads", 1, "--no-nanny", "--local-directory", tmp_path)
        return spawn("dask", "worker", address, *own, *local)

    first = start_worker()
    report = once_past(500, lambda: (first.kill(), start_worker()))
    summary = ingest(tmp_path / "db", folder, catalogue=catalogue, scheduler=address, report=report)
    assert (summary.ingested, summary.ok, first.poll()) == (2500, True, -signal.SIGKILL)
    assert_same(tmp_path / "db", expected, records)

    monkeypatch.setattr(cluster, "_CONNECT_SECONDS", 2)
    report = once_past(256, lambda: (scheduler.kill(), scheduler.wait()))
    with pytest.raises(ClusterError, match="run this again"):
        ingest(tmp_path / "lost", folder, catalogue=catalogue, scheduler=address, report=report)


def test_another_dask_version_on_the_scheduler_is_named(sky, tmp_path, monkeypatch):
    distributed = pytest.importorskip("distributed")
    real = distributed.Scheduler.versions
    monkeypatch.setattr(
        distributed.Scheduler,
        "versions",
        lambda *given, **named: {
            "packages": real(*given, **named)["packages"] | {"dask": "2021.1"}
        },
    )
    local = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(n_workers=0, processes=False, **local) as running,
        pytest.raises(
            ClusterError, match=rf"scheduler .* dask 2021\.1, .* {distributed.__version__}"
        ),
    ):
        ingest(
            tmp_path / "db", sky.cutout(tmp_path / "s.fits"), scheduler=running.scheduler_address
        )
    assert not (tmp_path / "db").exists()


def double(task, _model):
    return 2 * task


def test_workers_start_with_an_inherited_file_above_the_limit(tmp_path, request):
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    request.addfinalizer(lambda: resource.setrlimit(resource.RLIMIT_NOFILE, limits))
    with (tmp_path / "inherited").open("w") as file:
        high = fcntl.fcntl(file, fcntl.F_DUPFD, min(limits[0], 1000) - 10)
    request.addfinalizer(lambda: os.close(high))
    resource.setrlimit(resource.RLIMIT_NOFILE, (high - 1, limits[1]))
    with Workers(load_model, count=1, isolate=True) as workers:
        assert list(workers.map(double, [("task", 21)])) == [("task", 42)]
