import re
import shlex
from pathlib import Path

import numpy as np
import pytest

import cosfiredb

DOCS = Path(__file__).parents[2] / "docs"


def test_the_demo_finds_like_sources_and_runs_twice(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    first = cli("demo")
    assert first.exit_code == 0 and "Simulated data" in first.stdout
    files = sorted(Path("cosfiredb-demo").iterdir())
    page = Path("cosfiredb-demo/gallery.html").read_text()
    assert page.count("<img") == 28 and "Simulated data" in page

    searches = [line for line in first.stdout.splitlines() if line.startswith("SIMJ")]
    with cosfiredb.open("cosfiredb-demo/demo.db") as db:
        pairs = [db.get(line.split()[0:3:2])["label"] for line in searches]
    assert np.mean([query == hit for query, hit in pairs]) >= 0.75

    second = cli("demo")
    assert second.stdout == first.stdout and "800 already present" in second.stderr
    assert sorted(Path("cosfiredb-demo").iterdir()) == files
    for line in first.stdout.split("Try next:\n")[1].splitlines():
        assert cli(*shlex.split(line)[1:]).exit_code == 0, line


def test_the_demo_leaves_a_users_files_alone(cli, tmp_path):
    own = [tmp_path / name for name in ("gallery.html", "hits.html", "simulated-mosaic.fits")]
    for path in own:
        path.write_text("mine")
    cosfiredb.create(tmp_path / "demo.db").close()
    result = cli("demo", tmp_path)
    assert result.exit_code == 0 and all(path.read_text() == "mine" for path in own)
    assert all(name in result.stdout for name in ("gallery-2.html", "hits-2.html", "demo-2.db"))
    with cosfiredb.open(tmp_path / "demo.db") as db:
        assert len(db) == 0
    assert "Cannot make the folder" in cli("demo", own[0]).stderr


def test_the_manuals_examples_run_on_the_demo(cli, tmp_path, monkeypatch):
    pytest.importorskip("duckdb")
    monkeypatch.chdir(tmp_path)
    cli("demo", ".")
    pages = [
        DOCS / f"{name}.md" for name in ("searching", "outputs", "sql", "simulation", "anomalies")
    ]
    text = "".join(page.read_text("utf-8") for page in pages).replace("\\\n", "")
    commands = re.findall(
        r"^cosfiredb ((?:search|export|anomalies|label) [^|\n]*)", text, re.MULTILINE
    )
    assert len(commands) > 10
    for command in commands:
        result = cli(*shlex.split(command))
        assert result.exit_code == 0 and "No hits" not in result.stderr, command
    blocks = re.findall(r"```python\n(.*?)```", text, re.DOTALL)
    exec("\n".join(block for block in blocks if "send_table" not in block), {})  # noqa: S102
    assert Path("tails.png").exists() and Path("optical.parquet").exists()
