"""The tutorials run as they are written, block after block."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from astropy.table import Table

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


def test_from_a_survey_to_an_audited_sample(follow, data, monkeypatch):
    monkeypatch.setenv("COSFIREDB_DATA", str(data.resolve()))
    bent = follow("tutorial-sample.md")["bent"]
    classes = dict(Table.read(data / "first-labelled" / "catalogue.csv").iterrows("id", "label"))
    purity = np.mean([classes[name] == "Bent" for name in bent["id"]])
    assert bent.meta["audit"] == "done"
    assert len(bent) >= 30
    assert 0.6 < bent.meta["purity_low"] <= purity <= bent.meta["purity_high"]
    assert list(Table.read("bent.ecsv")["id"]) == list(bent["id"])
    assert len(list(Path("cutouts").glob("*.fits"))) == len(bent)
    assert Path("bent.pdf").read_bytes().startswith(b"%PDF")
