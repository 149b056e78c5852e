import numpy as np
import pytest
from PIL import Image

from cosfiredb_indexer.simulation import draw_source


@pytest.fixture(scope="session")
def labelled(tmp_path_factory):
    """A catalogue of 36 simulated pictures, which also lie in SPLIT/CLASS folders.

    The first test source of each class is at the position of a training source.
    """
    root, rng = tmp_path_factory.mktemp("labelled"), np.random.default_rng(0)
    lines = ["id,ra,dec,label,split,path"]
    for dec, kind in enumerate(["Compact", "FRII"]):
        for split, count in {"train": 10, "valid": 3, "test": 5}.items():
            (root / "images" / split / kind).mkdir(parents=True)
            for number in range(count):
                path = f"images/{split}/{kind}/{number}.png"
                pixels = draw_source(kind, rng, size_px=rng.uniform(1, 3) * (1 + 14 * dec))
                Image.fromarray((255 * pixels).astype(np.uint8)).save(root / path)
                ra = 0 if number == 0 and split != "valid" else len(lines)
                lines.append(f"{split}-{kind}-{number},{ra},{dec},{kind},{split},{path}")
    (root / "catalogue.csv").write_text("\n".join(lines))
    return root / "catalogue.csv"


@pytest.fixture(scope="session")
def paper_model(labelled, cli):
    path = labelled.with_name("paper.model")
    quick = ["--preset", "paper", "--bits", 16, "--set", "steps=60"]
    result = cli("train", "--catalogue", labelled, *quick, "-o", path)
    assert result.exit_code == 0, result.output
    return path
