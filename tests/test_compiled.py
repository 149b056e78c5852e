import os
import subprocess
import sys

KERNEL = """
from cosfiredb.compiled import kernel

ANSWER = {}

@kernel
def answer():
    return ANSWER
"""
# A limit on a file's size fails a write as a quota does.
RUN = """
import resource, sys
for limit in map(int, sys.argv[1:]):
    resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))
from tiny import answer
print(answer(), len(answer.stats.cache_hits))
"""


def test_kernels_run_where_their_code_cannot_be_saved(tmp_path):
    def run(*limit):
        command = [sys.executable, "-B", "-c", RUN, *map(str, limit)]
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True).split()

    (tmp_path / "tiny.py").write_text(KERNEL.format(1))
    assert run(0) == ["1", "0"]
    assert run() == ["1", "0"]
    assert run(0) == ["1", "1"]

    # After an upgrade there is room for the index and not for the code. The old code must not run.
    (index,), (code,) = (list(tmp_path.rglob(pattern)) for pattern in ("*.nbi", "*.nbc"))
    (tmp_path / "tiny.py").write_text(KERNEL.format(22))
    assert run((index.stat().st_size + code.stat().st_size) // 2) == ["22", "0"]
    assert run() == ["22", "0"]
