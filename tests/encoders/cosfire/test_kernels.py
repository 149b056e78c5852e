"""The compiled descriptor against the plain NumPy one."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import cosfiredb
from cosfiredb.encoders.cosfire import reference
from cosfiredb.encoders.cosfire.centred import CentredBank, FieldOfView
from cosfiredb.encoders.cosfire.filters import CENTRE_ON, FilterBank, FilterSettings
from cosfiredb.encoders.cosfire.preprocessing.preparation import SourceFrame
from cosfiredb.encoders.cosfire.whole_image import WholeImageEncoder


def responses(bank, frame):
    out = np.empty(len(bank.bank.filters), np.float32)
    bank.respond(frame, out)
    return out


def expected(bank, frame):
    return reference.bank_responses(bank.view.of(frame), bank.bank, centres=bank.view.centres)


def spots(*places, side=61):
    y, x = np.indices((side, side)) - side // 2
    return sum(np.exp(-((x - right) ** 2 + (y - up) ** 2) / 8) for right, up in places)


def test_shipped_banks_match_the_reference(model, cutouts):
    for number, whole in enumerate(model.encoder.banks):
        bank = CentredBank(whole.view, FilterBank(whole.bank.settings, whole.bank.filters[:5]))
        for cutout in cutouts[number : number + 2]:
            frame = model.encoder.prepare(cutout).frame
            assert responses(bank, frame) == pytest.approx(expected(bank, frame), rel=0.005)


@pytest.mark.parametrize("seed", range(8))
def test_random_banks_match_the_reference(seed):
    rng = np.random.default_rng(seed)
    side, steps = 2 * int(rng.integers(10, 19)), int(rng.choice([8, 16, 24]))
    view = FieldOfView(stride=1 + seed % 3, side=side, stretch=bool(seed % 2), on_host=seed > 3)
    settings = FilterSettings(
        sigma=rng.uniform(1, 4),
        radii=(0, *np.sort(rng.uniform(1, side / 2 - 3, 3))),
        floor=rng.uniform(0.01, 0.1),
        threshold=0,
        angle_steps=steps,
        rotations=steps,
        mirrored=seed % 4 == 0,
    )
    filters = [rng.integers([2, 4, steps], size=(n, 3)).astype(np.int16) for n in (1, 4, 20)]
    bank = CentredBank(view, FilterBank(settings, filters))
    pixels = rng.random((112, 112), np.float32) ** 8
    frame = SourceFrame(pixels, pixels, tuple(rng.uniform(-60, 60, 2)))
    assert responses(bank, frame) == pytest.approx(expected(bank, frame), rel=0.005)


def test_the_whole_image_kernel_matches_the_reference(cutouts):
    settings = FilterSettings(rotations=4)
    images = [WholeImageEncoder.prepare(cutout) for cutout in cutouts[1:4]]
    bank = FilterBank(settings, [reference.configure(image, settings) for image in images])
    found = WholeImageEncoder(bank).respond(images[0])
    assert found[0] > 0.05
    assert found == pytest.approx(reference.bank_responses(images[0], bank), rel=0.01, abs=1e-4)


def test_a_filter_finds_its_prototype_turned_and_no_other_shape():
    settings = FilterSettings(sigma=3, radii=(0, 12))
    keypoints = reference.configure(spots((0, 0), (12, 0), (0, 12)), settings)
    bright = keypoints[keypoints[:, 0] == CENTRE_ON]
    assert sorted(bright[:, 1:].tolist()) == [[0, 0], [1, 0], [1, 90]]
    bank = FilterBank(settings, [bright])
    own, turned, straight = (
        reference.bank_responses(spots((0, 0), *arms), bank)[0]
        for arms in (((12, 0), (0, 12)), ((-12, 0), (0, -12)), ((12, 0), (-12, 0)))
    )
    assert turned == pytest.approx(own)
    assert straight < own / 10


def test_banks_that_would_read_outside_their_image_are_refused():
    settings = FilterSettings(radii=(0, 30), floor=0.1, angle_steps=16, rotations=16)
    with pytest.raises(ValueError, match="inside its view"):
        CentredBank(FieldOfView(stride=1, side=40, stretch=False), FilterBank(settings, []))
    with pytest.raises(ValueError, match="beyond the frame"):
        FieldOfView(stride=3, side=40, stretch=False)


RESPOND = """
import sys, numpy as np
from cosfiredb.encoders.cosfire import kernels
from cosfiredb.encoders.model import load_model
from cosfiredb.encoders.cosfire.preprocessing.preparation import SourceFrame
pixels = np.load(sys.argv[1])
np.save(sys.argv[2], load_model().encoder.respond(SourceFrame(pixels, pixels, (0, 0))))
print(kernels.__file__, sum(kernels.centred_costs.stats.cache_hits.values()))
"""


def test_a_plain_processor_with_a_read_only_install_agrees_and_compiles_once(
    model, cutouts, tmp_path
):
    installed = tmp_path / "site" / "cosfiredb"
    skipped = shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(cosfiredb.__file__).parent, installed, ignore=skipped)
    # A file in the cache folder's place stops even root from writing there.
    for folder in [installed, *filter(Path.is_dir, installed.rglob("*"))]:
        (folder / "__pycache__").touch()
    pixels = model.encoder.prepare(cutouts[3]).frame.pixels
    np.save(tmp_path / "frame.npy", pixels)
    environment = os.environ | {
        "PYTHONPATH": str(installed.parent),
        "HOME": str(tmp_path),
        "XDG_CACHE_HOME": str(tmp_path / "cache"),
        "NUMBA_CPU_NAME": "generic",
    }
    command = [sys.executable, "-c", RESPOND, tmp_path / "frame.npy", tmp_path / "out.npy"]
    for hits in ("0", "1"):
        printed = subprocess.check_output(command, env=environment, text=True).split()
        assert printed == [str(installed / "encoders" / "cosfire" / "kernels.py"), hits]
    tuned = model.encoder.respond(SourceFrame(pixels, pixels, (0, 0)))
    assert np.load(tmp_path / "out.npy") == pytest.approx(tuned, rel=0.002)
