import numpy as np
import pytest

import cosfiredb
from cosfiredb.discovery.kinds.names import built_in_kind
from cosfiredb.errors import ModelError, NotFoundError
from cosfiredb.images.cutout import Cutout
from cosfiredb_indexer.simulation import beam_noise, draw_source
from scripts.draw_kinds import SIMULATED_AS

EACH = 20


@pytest.fixture(scope="module")
def survey(tmp_path_factory):
    rng, model = np.random.default_rng(5), cosfiredb.load_model()
    kinds = np.repeat(list(SIMULATED_AS), EACH)
    skies = (80 * draw_source(SIMULATED_AS[kind], rng, side_px=112) for kind in kinds)
    cutouts = (Cutout(sky + beam_noise(sky.shape, 3, rng), beam_px=3) for sky in skies)
    encoded, path = model.encode(cutouts, thumbnails=True), tmp_path_factory.mktemp("k") / "k.db"
    with cosfiredb.create(path) as db:
        db.add(
            {"id": range(len(kinds)), "drawn": kinds},
            codes=encoded.codes,
            vectors=encoded.vectors,
            thumbnails=encoded.thumbnails,
            fingerprint=db.fingerprint,
        )
        yield db


@pytest.mark.parametrize(
    ("name", "spellings"),
    {
        "wide-angle tail": ["WAT", "wats", "Wide Angle Tail", "wide_angle_tailed radio galaxy"],
        "narrow-angle tail": ["NAT", "narrow–angle tails", "head-tail"],
        "X-shaped": ["x-shaped", "X", "xshaped", "XRGs"],
        "ring": ["Rings", "ORC"],
        "double-double": ["double double", "DDRG"],
        "one-sided jet": ["one sided", "One-Sided-Jets"],
        "FRI": ["FR I", "fr1", "FR-I", "FRIs", "Fanaroff-Riley type I"],
        "FRII": ["FR II", "fr2", " FR-Ⅱ ", "Fanaroff–Riley class II"],
    }.items(),
)
def test_each_kind_finds_its_own_under_any_spelling(survey, name, spellings):
    assert {built_in_kind(text).name for text in spellings} == {name}
    hits = survey.search(kind=spellings[0], k=5)
    assert list(hits["drawn"]).count(name) >= 3
    assert set(hits["query"]) == {name} and hits.meta["simulated_examples"]


def test_the_command_and_its_gallery_say_that_examples_are_simulated(survey, cli, tmp_path):
    done = cli("search", survey.path, "--kind", "FR II", "-o", tmp_path / "hits.html")
    assert "are simulated" in done.stderr
    page = (tmp_path / "hits.html").read_text()
    assert "are simulated" in page and "No thumbnail" not in page
    assert "Choose from wide-angle tail" in cli("search", survey.path, "--kind", "blob").stderr


def test_a_project_is_a_kind_and_keeps_its_name(db, sky):
    sky.add(db, sky.vectors(50))
    liked, unliked = (sky.add(db, sky.odd(6, axis)) for axis in (0, 1))
    with pytest.raises(ModelError):
        db.search(kind="ring")
    db.label({unliked[0]: 1}, project="ring")
    with pytest.raises(NotFoundError, match="score of 4 or more"):
        db.search(kind="ring")
    db.label({liked[0]: 5, liked[1]: 4}, project="ring")
    hits = db.search(kind="ring", k=100)
    assert set(hits["id"][:4]) == set(liked[2:]) and not hits.meta["simulated_examples"]
    assert not {*liked[:2], unliked[0]} & set(hits["id"])
    assert [kind["name"] for kind in db.kinds()] == ["ring"]
