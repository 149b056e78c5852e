"""The command line in containers, under a limit on memory, and with a full disk behind stdout."""

import signal
import subprocess
import sys

import psutil
import pytest

import cosfiredb
from tests.storage.helpers import LAYOUT, add

COMMAND = [sys.executable, "-m", "cosfiredb_indexer"]
CONTAINER = ["unshare", "--user", "--map-root-user", "--pid", "--fork", "--kill-child"]
HOLD = "import cosfiredb, sys; db = cosfiredb.open(sys.argv[1]); print(flush=True); input()"


@pytest.fixture
def path(tmp_path):
    with cosfiredb.create(tmp_path / "own.db", **LAYOUT) as db:
        add(db, 50)
    return db.path


def run(*words, **options):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
    return subprocess.run(words, text=True, timeout=120, **options)


def test_containers_that_each_run_as_process_1(path, tmp_path):
    if run("sh", "-c", " ".join([*CONTAINER, "true"])).returncode:
        pytest.skip("this user may not make PID namespaces")
    holding = [*CONTAINER, sys.executable, "-c", HOLD, path]
    serving = [*CONTAINER, *COMMAND, "serve", path, "--port", "0", "--public"]
    with subprocess.Popen(holding, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as first:
        assert first.stdout.readline()
        assert "same process id, 1," in run(*holding, input="\n").stderr
        with subprocess.Popen(serving, stderr=subprocess.PIPE, text=True) as server:
            try:
                assert "Serving" in server.stderr.readline()
                assert (
                    "Removed 1 " in run(*CONTAINER, *COMMAND, "remove", path, "--id", "s1").stdout
                )
                assert run(*CONTAINER, *COMMAND, "remove", path, "--id", "s1").returncode == 1
                psutil.Process(server.pid).children()[0].send_signal(signal.SIGINT)
                assert server.wait(60) == 0
            finally:
                server.kill()
        first.communicate(b"\n")


def test_a_search_fits_in_two_gigabytes_of_address_space(path):
    search = (
        "import cosfiredb, numpy, sys;"
        "cosfiredb.open(sys.argv[1]).search(id='s1', where='flux_mjy > 1');"
        "numpy.empty(700 << 20, 'u1')"  # room for a model and its compiler
    )
    limited = ["sh", "-c", 'ulimit -v 2000000; exec "$@"', "sh"]
    assert run(*limited, sys.executable, "-c", search, path).stderr == ""


def test_running_out_of_memory_takes_one_line(cli, path, monkeypatch):
    monkeypatch.setattr(cosfiredb.Database, "search", lambda *_, **__: bytearray(1 << 60))
    result = cli("search", path, "--id", "s1")
    assert result.exit_code == 1 and result.stderr.startswith("Error: Out of memory.")


@pytest.mark.parametrize("words", [("search", "--id", "s1", "--format", "csv"), ("info",)])
def test_a_full_disk_behind_stdout_takes_one_line(path, words):
    with open("/dev/full", "w") as full:  # noqa: PTH123
        result = run(*COMMAND, words[0], path, *words[1:], stdout=full)
    assert result.returncode and result.stderr.startswith("Error: Cannot write: No space left")
    assert len(result.stderr.splitlines()) == 1
