import io
from dataclasses import dataclass

import numpy as np
import pytest
from astropy.io import fits
from click.testing import CliRunner
from matplotlib import colormaps
from matplotlib.figure import Figure
from PIL import Image, ImageDraw, ImageFont, ImageOps
from scipy import ndimage

import cosfiredb
from benchmarks.support.picture_styles import STYLES, saved
from cosfiredb.encoders import Description, Encoder
from cosfiredb.encoders.model import Model, load_model
from cosfiredb.errors import InputError, RejectedSourceError
from cosfiredb.images.reading import read_cutout, understand
from cosfiredb_indexer.cli.commands import anomalies, explain, search
from cosfiredb_indexer.ingest import ingest

Y, X = np.mgrid[-74.5:75, -74.5:75]


def galaxy(bend=8):
    blobs = [(0, 0, 1.3, 1), (-16, bend, 3.5, 0.6), (-9, bend / 3, 2, 0.4), (19, bend, 2.5, 0.8)]
    sky = sum(top * np.exp(-((X - x) ** 2 + (Y - y) ** 2) / (2 * s**2)) for x, y, s, top in blobs)
    return (sky / sky.max()).astype(np.float32)


def as_bytes(values):
    return np.round(255 * (values - values.min()) / np.ptp(values)).astype(np.uint8)


def noise(smoothing=1.3):
    return as_bytes(
        ndimage.gaussian_filter(np.random.default_rng(0).normal(size=X.shape), smoothing)
    )


def likeness(pixels, truth):
    """The best correlation of two maps over shifts. Neither is rescaled, so size counts."""
    from scipy.signal import correlate

    return correlate(pixels, truth[::-1]).max() / np.linalg.norm(pixels) / np.linalg.norm(truth)


def plot(draw):
    page, buffer = Figure(), io.BytesIO()
    draw(page.subplots())
    page.savefig(buffer)
    return buffer.getvalue()


def text(paper, pen):
    page = Image.new("RGB", (400, 200), paper)
    ImageDraw.Draw(page).text(
        (20, 60), "Radio galaxies\nat 144 MHz", pen, ImageFont.load_default(28)
    )
    return saved(page)


@pytest.fixture(scope="module")
def db(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pictures")
    (folder / "in").mkdir()
    for bend in (0, 8, 20):
        Image.fromarray(as_bytes(galaxy(bend))).save(folder / "in" / f"bend{bend}.png")
    Image.fromarray(colormaps["viridis"](noise(), bytes=True)).save(folder / "in" / "faint.png")
    Image.fromarray(255 - as_bytes(galaxy(30))).save(folder / "in" / "negative.png")
    ingest(folder / "db", folder / "in", workers=1)
    with cosfiredb.open(folder / "db") as database:
        yield database


@pytest.mark.parametrize("style", [name for name in STYLES if "no bar" not in name])
def test_a_rendering_gives_back_its_map(style):
    picture = STYLES[style](galaxy(), np.random.default_rng(1))
    cutout, account = understand(read_cutout(picture), need_source=True)
    assert account
    assert likeness(cutout.pixels, galaxy()) > 0.85


@pytest.mark.parametrize("name", ["viridis", "jet", "cubehelix", "hot", "inferno_r", "Blues"])
def test_a_colour_map_is_undone_in_an_array(name):
    cutout, account = understand(read_cutout(colormaps[name](galaxy(), bytes=True)))
    assert name.removesuffix("_r") in account
    np.testing.assert_allclose(cutout.pixels, galaxy()[::-1], atol=0.02)


@pytest.mark.parametrize(
    "picture", [as_bytes(galaxy()), np.tile(as_bytes(galaxy()), (3, 3)), noise()]
)
def test_a_plain_picture_keeps_its_pixels(picture):
    cutout = read_cutout(picture)
    understood = understand(cutout)
    assert understood.cutout.pixels is cutout.pixels
    assert (understood.account, understood.cutout.beam_px) == ("", None)


@pytest.mark.parametrize(("paper", "width"), [("white", 2), ("wheat", 9), ((0, 0, 0, 0), 5)])
def test_strokes_become_a_centred_source(paper, width):
    page = Image.new("RGBA", (400, 300), paper)
    ImageDraw.Draw(page).ellipse((30, 40, 190, 200), outline="navy", width=width)
    cutout, account = understand(read_cutout(saved(page)), need_source=True)
    assert "sketch" in account
    radii = np.hypot(X, Y)[cutout.pixels > 0.6] / cutout.beam_px
    assert 8 < radii.min() < radii.max() < 11


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: saved(Image.new("RGB", (300, 200), "white")), "blank"),
        (noise, "noise"),
        (lambda: STYLES["a figure, as JPEG"](noise() / 255, np.random.default_rng(0)), "noise"),
        (lambda: text("white", "black"), "text"),
        (lambda: text("navy", "yellow"), "text"),
        (lambda: plot(lambda axes: axes.plot(np.sin(np.arange(99) / 9))), "plot"),
        (lambda: plot(lambda axes: axes.hist(noise().ravel())), "plot"),
        (lambda: plot(lambda axes: axes.pie([1, 2, 3])), "chart"),
        (lambda: np.dstack([noise(9), noise(9).T, noise(9)[::-1]]), "photograph"),
        (lambda: noise(20) // 2 + noise() // 8 + 70, "photograph"),
    ],
)
def test_a_query_with_no_source_is_refused(db, make, cause):
    with pytest.raises(RejectedSourceError, match=f"cannot be searched for: .*{cause}"):
        db.search(image=make())


def test_ingest_understands_pictures_and_keeps_faint_ones(db):
    assert len(db) == 5
    hits = db.search(image=as_bytes(galaxy(30)))
    assert (hits["id"][0], hits["distance"][0]) == ("negative", 0)
    assert "notes" not in hits.meta


def test_a_search_says_and_shows_what_it_understood(db, tmp_path):
    Image.fromarray(255 - as_bytes(galaxy())).save(path := tmp_path / "paper.png")
    hits = db.search(image=path)
    assert hits.meta["notes"] == [f"{path} was read as: inverted."]
    assert hits["id"][0] == "bend8"
    (thumbnail,) = db.encode(path, thumbnails=True)[1].thumbnails
    assert np.median(Image.open(io.BytesIO(thumbnail))) < 30
    for command in (search.command, anomalies.command):
        assert (
            "inverted" in CliRunner().invoke(command, [str(db.path), "--image", str(path)]).stderr
        )


def test_a_crop_picks_one_of_two_panels(db):
    panels = colormaps["magma"](np.hstack([galaxy(0), galaxy(20)]), bytes=True)
    picture = saved(ImageOps.expand(Image.fromarray(panels), 20, "white"))
    assert db.search(image=picture, crop=(10, 10, 170, 180))["id"][0] == "bend0"
    cropped = db.encode(picture, crop=(170, 20, 320, 170))[1]
    np.testing.assert_array_equal(cropped.descriptors, db.encode(panels[:, 150:])[1].descriptors)
    for crop in [(1, 2, 3), (50, 50, 40, 90), (900, 0, 990, 50), "left", (0, 0, np.nan, 9)]:
        with pytest.raises(InputError, match="left, top, right"):
            db.search(image=picture, crop=crop)
    with pytest.raises(InputError, match="PNG or JPEG"):
        db.search(image=galaxy(), crop=(0, 0, 99, 99))


@pytest.mark.parametrize(("raw", "corner"), [(True, 1), (False, 0)])
def test_an_encoder_may_ask_for_the_picture_as_it_is(raw, corner):
    seen = []

    @dataclass
    class Corner(Encoder):
        kind, raw_pictures = "corner", raw

        def window_px(self, *, beam_px, size_px):
            return 150

        def describe(self, cutouts, *, preview=False):
            seen.append(cutouts[0].pixels[0, 0])
            return [Description(np.full(1, np.nan, np.float32))]

    Model(Corner(), load_model().hasher).encode([read_cutout(255 - as_bytes(galaxy()))])
    assert seen == [corner]


def test_explain_and_anomalies_take_the_options_that_errors_name(db, tmp_path):
    path = str(tmp_path / "two.fits")
    fits.HDUList([fits.PrimaryHDU(galaxy(0)), fits.ImageHDU(galaxy(20))]).writeto(path)
    for command, arguments in [
        (anomalies.command, ["--image", path]),
        (explain.command, ["bend20", path, "--filters", "1", "-o", str(tmp_path / "why.png")]),
    ]:
        run = [str(db.path), *arguments]
        assert CliRunner().invoke(command, run).exit_code
        picked = CliRunner().invoke(command, [*run, "--extension", "1", "--beam-px", "3"])
        assert picked.exit_code == 0, picked.output
