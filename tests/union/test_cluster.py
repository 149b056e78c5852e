"""Four shards on two real Dask workers, each of which sees only its own."""

import json
import shutil
import signal
from pathlib import Path

import numpy as np
import pytest

import cosfiredb
from cosfiredb.errors import ClusterError
from cosfiredb.union import cluster
from tests.union.shards import (
    FILTERS,
    assert_same,
    assert_same_records,
    assert_same_searches,
    make_shards,
)

LOCAL = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")


def test_the_same_hits_and_never_fewer(tmp_path, spawn, until, monkeypatch, cli):
    file, disks = tmp_path / "scheduler.json", [tmp_path / "disk0", tmp_path / "disk1"]
    scheduler = spawn("dask", "scheduler", "--port", 0, "--scheduler-file", file, *LOCAL)
    paths, merged_path = make_shards(tmp_path, 0)
    names = [path.name for path in paths]
    for number, path in enumerate(paths):
        shutil.move(path, disks[number % 2] / path.name)
    until(lambda: file.exists() and file.read_text().endswith("}"))
    address = json.loads(file.read_text())["address"]

    def start_worker(disk):
        with monkeypatch.context() as patch:
            patch.chdir(disk)
            own = ("--nthreads", 1, "--no-nanny", "--local-directory", tmp_path)
            return spawn("dask", "worker", address, *own, *LOCAL)

    def is_up(worker):
        return until(lambda: "Registered to" in worker.output())

    workers = [*map(start_worker, disks)]
    assert all(map(is_up, workers)) and not Path(names[0]).exists()
    with pytest.raises(ClusterError, match=r"No Dask worker .* has s9\.db"):
        cosfiredb.open([*names, "s9.db"], scheduler=address)
    for number, disk in enumerate(disks):
        shutil.copytree(disk / names[number], disk / "own.db")
    with pytest.raises(ClusterError, match=r"own\.db is one database .* and another"):
        cosfiredb.open("own.db", scheduler=address)

    with cosfiredb.open(names, scheduler=address) as db, cosfiredb.open(merged_path) as merged:
        assert_same_records(db, merged)
        assert_same_searches(db, merged, 0, 12)
        assert [db.count(**own) for own in FILTERS] == [merged.count(**own) for own in FILTERS]
        assert_same(db.anomalies(top=9), merged.anomalies(top=9))
        assert_same(db.anomaly(id="north:p3").neighbours, merged.anomaly(id="north:p3").neighbours)
        assert sorted(db.to_faiss().ids) == sorted(merged.to_faiss().ids)
        options = ("--id", "north:p3", "--format", "csv", "--columns", "speed")
        found = cli("search", *names, "--scheduler", address, *options)
        assert found.stdout == cli("search", merged_path, *options).stdout != ""

        with cosfiredb.open(disks[0] / names[0], "w") as writer:
            codes = np.full((1, 4), 255, np.uint8)
            writer.add({"id": ["new"]}, codes=codes, vectors=codes.view(np.int8), survey="late")
        assert db.search(code=codes, k=1)["id"].tolist() == ["new"]

        moment = db.frozen()
        with monkeypatch.context() as patch:
            patch.setattr(cluster, "SILENT_S", 1.0)
            workers[1].send_signal(signal.SIGSTOP)
            with pytest.raises(ClusterError, match=r"shard s[13]\.db is lost.*silent"):
                moment.search(code=codes)
        workers[1].kill()
        for reader in (moment, db):
            with pytest.raises(ClusterError, match=r"shard s[13]\.db is lost"):
                reader.search(code=codes)
        assert is_up(start_worker(disks[1])) and len(db) == len(merged) + 1

        monkeypatch.setattr(cluster, "SILENT_S", 1.0)
        scheduler.kill()
        scheduler.wait()
        with pytest.raises(ClusterError, match="is lost"):
            db.search(code=codes)
