import shutil

import numpy as np
import pytest
from astropy.table import Table

import cosfiredb
from cosfiredb.errors import InputError, NotFoundError, QueryError

SHAPES = 4


def add(db, counts, *, first=0, survey=None, **columns):
    """Add sources around a few well-separated shapes, and return the shape of each by id."""
    rng, shapes = np.random.default_rng(first), np.repeat(np.arange(len(counts)), counts)
    vectors = (60 * np.eye(16)[shapes] + rng.normal(0, 4, (len(shapes), 16))).astype(np.int8)
    ids = [f"{first + n:05}" for n in range(len(shapes))]
    codes = np.packbits(np.hstack([vectors > 3, vectors > 30]), axis=1)
    db.add({"id": ids, "shape": shapes, **columns}, codes=codes, vectors=vectors, survey=survey)
    return dict(zip(ids, shapes.tolist(), strict=True))


def places(atlas):
    return {id_: rest for id_, *rest in atlas.iterrows("id", "group", "x", "y")}


@pytest.fixture
def atlas(db):
    add(db, [20] * SHAPES)
    return db.atlas(SHAPES, columns=["shape"])


def test_groups_are_the_shapes_and_lie_apart_on_the_map(db, atlas):
    assert isinstance(atlas, Table) and atlas.colnames[:4] == ["id", "group", "x", "y"]
    assert len(set(atlas.iterrows("group", "shape"))) == SHAPES
    xy = np.column_stack([atlas["x"], atlas["y"]])
    nearest = np.linalg.norm(xy[:, None] - xy, axis=2).argsort(axis=1)[:, 1]
    assert (atlas["group"][nearest] == atlas["group"]).all() and 0 < xy.min() < xy.max() < 1
    assert atlas.summary()["count"].tolist() == [20] * SHAPES
    members = atlas.members(2)
    vectors = db.codes(members["id"])[1].astype(float)
    assert (np.diff(np.linalg.norm(vectors - vectors.mean(axis=0), axis=1)) > -1e-4).all()
    assert atlas.typical(2, 3)["id"].tolist() == members["id"][:3].tolist()
    left = atlas.members(region=(0, 0.5, 0, 1))
    assert set(left["id"]) == set(atlas["id"][atlas["x"] <= 0.5])
    assert not hasattr(atlas[:3], "summary")


def test_a_seed_gives_one_atlas_in_whatever_order_sources_came(db, atlas, tmp_path):
    ids = atlas["id"].tolist()[::-1]
    with cosfiredb.create(tmp_path / "other.db", bits=32, vector_bytes=16) as other:
        codes, vectors = db.codes(ids)
        other.add({"id": ids}, codes=codes, vectors=vectors)
        version = other.version
        assert places(other.atlas(SHAPES)) == places(atlas)
        assert other.version == version and not other.blob_names()


def test_any_saved_atlas_keeps_its_groups_as_sources_come_and_go(db, atlas, tmp_path):
    suffixes = ("png", "html", "csv", "ecsv", "fits", "vot", "parquet", "json")
    files = [tmp_path / f"atlas.{suffix}" for suffix in suffixes]
    for file in files:
        atlas.save(file)
    seen, group_of = places(atlas), dict(atlas.iterrows("shape", "group"))
    typical = atlas.typical(3)["id"].tolist()
    arrivals = add(db, [90, 5, 0, 30], first=1000)
    for base in (atlas, atlas[:], *files):
        later = db.atlas(base=base)
        assert places(later).items() >= seen.items()
        assert all(places(later)[id_][0] == group_of[arrivals[id_]] for id_ in list(arrivals)[::9])
        assert later.typical(3)["id"].tolist() == typical
        assert later.meta["atlas"] == atlas.meta["atlas"]
    db.remove(typical[0])
    del seen[typical[0]]
    assert places(db.atlas(base=files[0])).items() >= seen.items()


def test_a_group_is_searched_from_and_starts_a_project(db, atlas):
    shape = atlas.members(1)["shape"][0]
    hits = atlas.search(1, k=12)
    assert set(hits["shape"]) == {shape} and set(hits["query"]) == {"group 1"}
    assert db.label(atlas.examples(1), project="first") == 8
    assert db.search(kind="first", k=12)["id"].tolist() == hits["id"].tolist()


@pytest.mark.parametrize("is_measured", [True, False])
def test_point_sources_do_not_swamp_it(db, is_measured):
    rng, count = np.random.default_rng(0), 1350
    measured = {"extent_beams": np.full(150, 9.0)} if is_measured else {}
    add(db, [25] * 6, **measured)
    vectors = rng.normal(-30, 6 if is_measured else 0.6, (count, 16)).round().astype(np.int8)
    points = {"id": [f"p{n}" for n in range(count)], "extent_beams": [2.0] * count}
    points = points if is_measured else {"id": points["id"]}
    db.add(points, codes=np.zeros((count, 4), np.uint8), vectors=vectors)
    atlas = db.atlas(7)
    assert sorted(atlas.summary()["count"]) == [25] * 6 + [count]
    assert atlas["landmark"][150:].sum() < 20


def test_a_galaxy_counts_once_and_filters_apply(db):
    mains = [f"{n - n % 3:05}" for n in range(30)]
    add(db, [15, 15], object_id=mains, n_components=[3] * 30, part=np.arange(30) % 3)
    atlas = db.atlas(2)
    assert atlas["id"].tolist() == mains[::3]
    whole = db.atlas(base=atlas, components=True)
    assert len(whole) == 30 and whole.summary()["count"].tolist() == [5, 5]
    assert db.atlas(2, where="part > 0")["id"].tolist() == [f"{n:05}" for n in range(1, 30, 3)]


def test_surveys_share_one_map(db, tmp_path):
    add(db, [20, 10], survey="north")
    add(db, [0, 15], survey="<south> $1$")
    atlas = db.atlas(2)
    counts = atlas.summary().iterrows("count_north", "count_<south> $1$")
    assert sorted(counts) == [(10, 15), (20, 0)]
    atlas.save(tmp_path / "both.png")
    atlas.save(tmp_path / "both.html")
    assert "<south>" not in (tmp_path / "both.html").read_text()
    assert len(db.atlas(base=tmp_path / "both.html", survey="north")) == 30


@pytest.mark.parametrize("count", [1, 2, 5])
def test_a_few_sources_or_codes_alone_make_an_atlas(tmp_path, count):
    with cosfiredb.create(tmp_path / "bits.db", bits=32) as db:
        codes = np.random.default_rng(0).integers(256, size=(count, 4), dtype=np.uint8)
        db.add({"id": range(2 * count)}, codes=codes.repeat(2, axis=0))
        assert db.atlas().summary()["count"].tolist() == [2] * count


def test_the_page_works_in_a_browser_and_fetches_nothing(db, tmp_path):
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium-browser") or shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    hostile = '"></script><img src=x>'
    db.add({"id": [hostile]}, codes=np.zeros((1, 4), np.uint8), vectors=np.zeros((1, 16), np.int8))
    db.atlas().save(file := tmp_path / "atlas.html")
    with playwright.sync_playwright() as driver:
        page, seen = driver.chromium.launch(executable_path=chromium).new_page(), []
        page.on("request", lambda request: seen.append(request.url))
        page.on("pageerror", lambda error: seen.append(error))
        page.goto(file.as_uri())
        page.click("canvas")
        assert page.inner_text("#source") == f"{hostile} · group 1"
        assert "--atlas atlas.html --group 1" in page.inner_text("section.chosen")
    assert seen == [file.as_uri()]


def test_refusals_name_the_cause(db, atlas, tmp_path):
    with pytest.raises(QueryError, match="No source passes"):
        db.atlas(where="shape > 9")
    with pytest.raises(QueryError, match="at most 200"):
        db.atlas(201)
    with pytest.raises(QueryError, match="its own groups"):
        db.atlas(5, base=atlas)
    with pytest.raises(NotFoundError, match="no group 9"):
        atlas.search(9)
    with pytest.raises(QueryError, match="not a region"):
        atlas.members(region=(1, 0, 0, 1))
    with pytest.raises(InputError, match="Cannot read"):
        db.atlas(base=tmp_path / "none.png")
    for name in ("a.png", "a.html", "a.csv", "a.fits", "a.json", "a.parquet", "a.vot", "a.txt"):
        (tmp_path / name).write_text("id,group\n1,2\n")
        with pytest.raises(InputError, match="not a whole atlas"):
            db.atlas(base=tmp_path / name)


def test_the_command_draws_lists_searches_and_starts_a_project(db, cli, tmp_path):
    add(db, [20] * SHAPES)
    db.close()
    file = tmp_path / "atlas.png"
    assert "typical" in cli("atlas", db.path, "--groups", SHAPES).stdout
    assert cli("atlas", db.path, "--groups", SHAPES, "-o", file).exit_code == 0
    with cosfiredb.open(db.path, "w") as writer:
        add(writer, [0, 0, 0, 0, 0, 40], first=1000)

    def table(verb, *words):
        printed = cli(verb, db.path, "--atlas", file, *words, "--format", "ecsv").stdout
        return Table.read(printed, format="ascii.ecsv")

    assert len(table("atlas")) == 120
    members = table("atlas", "--group", 2)
    assert set(table("search", "--group", 2)["shape"]) == {members["shape"][0]}
    cli("label", db.path, "--project", "two", f"{members['id'][0]}=1")
    assert cli("atlas", db.path, "--atlas", file, "--group", 2, "--project", "two").exit_code == 0
    with cosfiredb.open(db.path) as reader:
        scores = dict(reader.labels("two").iterrows("id", "score"))
    assert [scores[id_] for id_ in members["id"][:8]] == [1] + [5] * 7
    for verb in ("atlas", "search"):
        assert "--atlas" in cli(verb, db.path, "--group", 2).stderr
        assert cli(verb, db.path, "--atlas", file, "--group", 2, "-o", file).exit_code == 2
