"""The tutorials run as they are written, block after block."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

DOCS = Path(__file__).parent.parent / "docs"


@pytest.fixture
def follow(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)

    def run(page):
        names = {}
        text = (DOCS / page).read_text()
        for language, block in re.findall(r"^```(sh|python)\n(.*?)^```", text, re.M | re.S):
            if language == "sh":
                subprocess.run(["sh", "-ec", block], check=True)
            else:
                exec(block, names)  # noqa: S102
        return names

    return run


def test_from_a_mosaic_to_a_result(follow):
    names = follow("tutorial.md")
    assert list(names["hits"]["label"]).count("FRII") >= 8
    assert all(Path(name).stat().st_size for name in ("doubles.html", "odd.html", "rings.vot"))
