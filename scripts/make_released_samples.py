"""Write what release 0.1.0 made of simulated data, as the two archives in tests/released/.

It must be run with the code of commit 7247de2, and it needs an empty /srv/survey:

    git worktree add /srv/released 7247de2
    export PYTHONPATH=/srv/released/plugin:/srv/released/indexer
    python scripts/make_released_samples.py

The archives stand for the databases and models that users already have, so they are never made
again. This script is the record of what they hold.
"""

import hashlib
import importlib
import json
import subprocess
import sys
import tarfile
import time
from pathlib import Path
from typing import Any

import numpy as np
from astropy.io import fits
from astropy.wcs import WCS
from PIL import Image

import cosfiredb
from cosfiredb.images.cutout import Cutout
from cosfiredb_indexer.simulation import KINDS, beam_noise, draw_source, simulate_field

COMMIT, SOURCE_DIGEST = "7247de2", "f42708dbcfd3"
HOME = Path("/srv/survey")  # The ledger records absolute paths.
TARGET = Path(__file__).resolve().parent.parent / "tests" / "released"
MIX = {"Compact": 2, "FRI": 1, "FRII": 1, "Bent": 1}
INGESTS = [
    ["north-mosaic.fits", "--catalogue", "north-catalogue.fits", "--survey", "lotss"],
    ["south-mosaic.fits", "--catalogue", "south-catalogue.fits", "--survey", "lotss"],
    ["--catalogue", "listed/cutouts.csv", "--survey", "first"],
    ["epoch1", "--survey", "vlass"],
    ["epoch2", "--survey", "vlass"],
]
WATCHES = [["inbox", "--survey", "emu"], ["cutout-inbox", "--cutouts", "--survey", "racs"]]
SCALES = [(2, 0), (4.5, 30), (3, 400), (3, 5000)]  # a beam and a size, in pixels
SPECKLED_SEEDS = [4, 260]
COMMAND = [sys.executable, "-m", "cosfiredb_indexer"]


def released(module: str) -> Any:
    """Import a module of the release, which later code need not have."""
    return importlib.import_module(module)


def field(seed: int, count: int) -> Any:
    """Simulate a field whose pixels are rounded to about a tenth of the noise, to pack well."""
    made = simulate_field(
        count, seed=seed, mix=MIX, centre_deg=(180 + 2 * seed, 45.4), faintest_snr=15
    )
    made.image[:] = np.rint(made.image * 2**17) / 2**17
    return made


def write_cutouts(folder: Path, seed: int, names: list[str]) -> list[tuple[str, float, float]]:
    made = field(seed, len(names))
    folder.mkdir()
    rows = list(zip(names, made.catalogue["RA"], made.catalogue["DEC"], strict=True))
    for name, ra, dec in rows:
        x, y = (round(float(at)) - 40 for at in WCS(made.header).world_to_pixel_values(ra, dec))
        header = made.header.copy()
        header["CRPIX1"] -= x
        header["CRPIX2"] -= y
        fits.writeto(folder / f"{name}.fits", made.image[y : y + 81, x : x + 81], header)
    return rows


def write_inputs() -> None:
    for seed, name in enumerate(("north", "south", "later")):
        made = field(seed, 10 if name == "north" else 5)
        # Source finders number every field from 0, so the ids of these fields clash.
        made.catalogue["Source_Name"] = np.arange(len(made.catalogue)).astype(str)
        made.write(HOME, name=name)
    rows = write_cutouts(HOME / "listed", 3, ["a", "b", "c", "d"])
    lines = [f"first-{name},{ra:.6f},{dec:.6f},{name}.fits\n" for name, ra, dec in rows]
    (HOME / "listed" / "cutouts.csv").write_text("".join(["id,ra,dec,path\n", *lines]))
    write_cutouts(HOME / "epoch1", 4, ["tile1", "tile2", "tile3"])
    write_cutouts(HOME / "epoch2", 5, ["tile1", "tile4"])
    field(6, 4).write(HOME / "inbox", name="east")
    field(7, 4).write(HOME / "inbox", name="west")
    write_cutouts(HOME / "cutout-inbox", 8, ["beam1", "beam2"])


def watch(arguments: list[str], *, until: int) -> None:
    with subprocess.Popen([*COMMAND, "watch", "survey.db", *arguments], cwd=HOME) as daemon:
        with cosfiredb.open(HOME / "survey.db") as db:
            while len(db) < until and daemon.poll() is None:
                time.sleep(0.2)
        time.sleep(3)
        daemon.terminate()


def as_lists(table: Any) -> dict[str, list[Any]]:
    return {name: table[name].tolist() for name in table.colnames}


def make_database() -> None:
    write_inputs()
    for arguments in INGESTS:
        subprocess.run([*COMMAND, "ingest", "survey.db", *arguments], cwd=HOME, check=True)
    for arguments, total in zip(WATCHES, (32, 34), strict=True):
        watch(arguments, until=total)
    with cosfiredb.open(HOME / "survey.db", "w") as db:
        everything = db.select()
        for survey in db.surveys:
            ids = list(everything["id"][everything["survey"] == survey])
            marked = sorted({ids[0], ids[-1], *(name for name in ids if name.startswith("0@"))})
            db.label({name: 1 + at for at, name in enumerate(marked)}, survey=survey)
            notes = [f"{survey} {name} was checked" for name in marked]
            db.update({"id": marked, "survey": [survey] * len(marked), "my_note": notes})
        db.label({"lotss:1": 5, "lotss:7": 4, "vlass:tile2": 2}, project="rings")
        db.remove(["7"], survey="lotss")
        records = db.select()
        keys = {"ids": records["id"], "survey": records["survey"]}
        codes, vectors = db.codes(**keys)
        answers = {
            "ingests": INGESTS,
            "watches": WATCHES,
            "fingerprint": db.fingerprint,
            "records": as_lists(records),
            "codes": codes.tobytes().hex(),
            "vectors": vectors.tobytes().hex(),
            "thumbnail_bytes": [len(jpeg or b"") for jpeg in db.thumbnails(**keys)],
            "labels": {name: as_lists(db.labels(name)) for name in ("default", "rings")},
            "hits": as_lists(db.search(id="lotss:1", k=10)["survey", "id", "distance"]),
        }
    (HOME / "answers.json").write_text(json.dumps(answers))


def speckled(seed: int) -> Cutout:
    """Return a cloud of small knots, which has many islands and is linked in many rounds."""
    rng = np.random.default_rng(seed)
    count, beam_px = rng.choice([30, 100, 400]), rng.choice([2.9, 3.35])
    x, y = rng.normal(0, [[rng.uniform(15, 45)], [rng.uniform(2, 40)]], (2, count))
    across, up = (np.exp(-((np.arange(-75, 76) - at[:, None]) ** 2) / 2) for at in (x, y))
    pixels = (up.T * rng.uniform(20, 200, count)) @ across
    return Cutout(np.rint(pixels).astype(np.float32), beam_px=float(beam_px), size_px=75)


def golden_cutouts() -> list[Cutout]:
    """Return cutouts that between them take every branch of the preparation.

    Pixels are whole numbers with a noise of 16. Cutouts share their noise, so that they pack well.
    """
    rng = np.random.default_rng(0)
    noises = {beam: 16 * beam_noise((420, 420), beam, rng) for beam in (2, 3, 12)}

    def sky(kind: str, snr: float, size: float, side: int = 150, beam: int = 3) -> Any:
        return 16 * snr * draw_source(kind, rng, side_px=side, beam_px=beam, size_px=size)

    def seen(pixels: Any, beam: int = 3) -> Any:
        return np.rint(pixels + noises[beam][: len(pixels), : len(pixels)]).astype(np.float32)

    def crowded(kind: str, snr: float, size: float) -> Any:
        pixels = sky(kind, snr, size)
        for _ in range(7):
            neighbour = sky("Compact", snr * rng.lognormal(-1, 1), rng.uniform(0, 4))
            pixels += np.roll(neighbour, rng.integers(-30, 30, 2), (0, 1))
        return seen(pixels)

    def picture(pixels: Any, side: int) -> Cutout:
        grey = Image.fromarray(np.uint8(255 * (pixels / pixels.max()).clip(0, 1)))
        resized = grey.resize((side, side), Image.Resampling.BICUBIC)
        return Cutout(np.asarray(resized, np.float32) / np.float32(255), is_picture=True)

    point = 16 * np.exp(-(np.hypot(*np.mgrid[-74.5:75, -74.5:75]) ** 2) / 3.25)
    blob = 16 * draw_source("Bent", np.random.default_rng(1), side_px=48, size_px=30)
    broad = np.rint(
        3000 * draw_source("FRI", np.random.default_rng(2), side_px=420, beam_px=16, size_px=120)
    )
    faint = np.rint(sky("FRI", 20, 25) + np.roll(200 * point, 40, 0)).astype(np.float32)
    padded, blanked = seen(sky("FRI", 40, 40)), seen(sky("Bent", 40, 40))
    padded[:, :45], blanked[95:] = -999, np.nan
    return [
        *(Cutout(seen(sky(kind, 60, 4 if kind == "Compact" else 45)), beam_px=3) for kind in KINDS),
        *(Cutout(seen(sky("Compact", snr, 0.5)), beam_px=3) for snr in (0, 4, 12, 5000)),
        *(Cutout(crowded(kind, 30, 30), beam_px=3) for kind in 2 * KINDS[1:4]),
        *(Cutout(crowded("FRII", 15, size), beam_px=3, size_px=size) for size in (30, 50, 70)),
        *(Cutout(crowded("Compact", snr, 1), beam_px=3) for snr in (5, 7, 9)),
        *(
            Cutout(seen(sky("Bent", 50, 14)), (74.5 + shift, 74.5 - shift), beam_px=3)
            for shift in (0.9, 1.4, 1.9, 2.6, 3.3)
        ),
        Cutout(seen(sky("FRII", 900, 100)), beam_px=3, size_px=100),
        Cutout(seen(sky("FRII", 40, 170, 420)), beam_px=3),
        Cutout(seen(sky("FRI", 80, 200, 420)), beam_px=3, size_px=200),
        Cutout(seen(sky("FRII", 50, 25, beam=2), 2), beam_px=2),
        Cutout(seen(sky("Bent", 50, 30)), beam_px=3.5, beam_ratio=1.6, beam_angle_rad=0.7),
        Cutout(seen(sky("FRI", 50, 110, 240, 12), 12), beam_px=12),
        Cutout(seen(sky("FRII", 200, 110, 240, 12), 12)),
        Cutout(seen(sky("Ring", 300, 30, 40)), beam_px=3),
        Cutout(seen(sky("X", 30, 40))),
        Cutout(np.rint(sky("FRI", 3000, 40)), beam_px=3),
        Cutout(padded, beam_px=3),
        Cutout(blanked, beam_px=3),
        picture(sky("FRII", 50, 40), 150),
        picture(seen(sky("Bent", 30, 40)), 150),
        picture(seen(sky("FRII", 12, 30, 48)), 48),
        picture(sky("FRI", 50, 30, 48), 130),
        picture(sky("Bent", 50, 30, 48), 300),
        # The rest lie close to a limit of the preparation, on either side of it.
        *(Cutout(seen(sky("FRI", 30, 90, 420)), beam_px=3, size_px=size) for size in (160, 161)),
        *(picture(seen(sky("FRII", 12, 30, side)), side) for side in (68, 76)),
        *(picture(blob, side) for side in (100, 115, 130)),
        Cutout(faint / faint.max(), is_picture=True),
        *(Cutout(broad[135:285, cut : 420 - cut]) for cut in (0, 15)),
        *(Cutout(seen(sky("FRI", 6, 60)), beam_px=beam) for beam in (2.85, 2.9, 3.35, 3.4)),
        *(
            Cutout(seen(snr * point + np.roll(900 * point, 10, 0)), beam_px=3)
            for snr in np.arange(3, 8, 0.5)
        ),
        *map(speckled, SPECKLED_SEEDS),
    ]


def other_models(cutouts: list[Cutout]) -> dict[str, Any]:
    """Train the smallest models of the two other kinds."""
    training = "cosfiredb_indexer.training"
    labels = [KINDS[at % 3] for at in range(15)]
    chosen = cutouts[:6] + cutouts[10:19]
    examples = released(f"{training}.examples").Examples(list(map(str, range(15))), chosen, labels)
    options = released(f"{training}.surf_freak_options").SurfFreakOptions(words=12)
    filters = released("cosfiredb.encoders.cosfire.filters")
    configure = released("cosfiredb.encoders.cosfire.reference").configure
    paper = released("cosfiredb.encoders.cosfire.whole_image").WholeImageEncoder
    settings = filters.FilterSettings()
    keypoints = [configure(paper.prepare(cutout), settings) for cutout in cutouts[:6]]
    hashing = released("cosfiredb.encoders.hashing")
    rng = np.random.default_rng(0)
    layers = tuple(rng.normal(size=shape).astype("f4") for shape in ((7, 12), (13, 72)))
    network = hashing.ClassPart(layers, tuple("abcdefghi"), rng.normal(size=(9, 72)), 0.1, 90.0)
    return {
        "paper": cosfiredb.Model(
            paper(filters.FilterBank(settings, keypoints)), hashing.TwoPartHasher(network)
        ),
        "surf-freak": released(f"{training}.surf_freak").train_surf_freak(
            examples, options=options
        ),
    }


def make_golden(folder: Path) -> None:
    """The default model is left out, since the database holds it."""
    folder.mkdir()
    cutouts = golden_cutouts()
    np.savez(folder / "pixels.npz", *(cutout.pixels for cutout in cutouts))
    facts = [{key: value for key, value in vars(c).items() if key != "pixels"} for c in cutouts]
    (folder / "cutouts.json").write_text(json.dumps(facts))
    models = other_models(cutouts)
    for name, model in models.items():
        model.save(folder / f"{name}.model")
    for name, model in (models | {"default": cosfiredb.load_model()}).items():
        encoded: Any = model.encode(cutouts)
        # Halfway between two sources the class is in doubt, which tests more of the hasher.
        blends = model.hasher.hash((encoded.descriptors[1:] + encoded.descriptors[:-1]) / 2)
        np.savez(
            folder / f"{name}.npz",
            fingerprint=model.fingerprint,
            windows=[
                (*pair, model.encoder.window_px(beam_px=pair[0], size_px=pair[1]))
                for pair in SCALES
            ],
            blend_codes=blends.codes,
            blend_vectors=blends.vectors,
            **{key: getattr(encoded, key) for key in ("kept", "descriptors", "codes", "vectors")},
            **{f"column_{key}": values for key, values in encoded.columns.items()},
        )


def anonymous(member: tarfile.TarInfo) -> tarfile.TarInfo | None:
    member.uid, member.gid, member.uname, member.gname = 0, 0, "", ""
    return None if "lock" in Path(member.name).name else member


def pack(folder: Path, name: str) -> None:
    with tarfile.open(TARGET / name, "x:xz") as archive:
        for part in sorted(folder.iterdir()):
            archive.add(part, part.name, filter=anonymous)
    print(f"Wrote {name}: {(TARGET / name).stat().st_size:,} bytes.")


def main() -> None:
    code = Path(cosfiredb.__file__).parent
    source = b"".join(map(Path.read_bytes, sorted(code.rglob("*.py"))))
    if not hashlib.sha256(source).hexdigest().startswith(SOURCE_DIGEST):
        raise SystemExit(f"{code} is not at commit {COMMIT}. Put that commit on PYTHONPATH.")
    if any(TARGET.glob("*.tar.xz")):
        raise SystemExit(f"{TARGET} has its archives. A release's samples are never made again.")
    HOME.mkdir()
    make_database()
    pack(HOME, "survey.tar.xz")
    make_golden(HOME / "golden")
    pack(HOME / "golden", "golden.tar.xz")


if __name__ == "__main__":
    main()
