"""A thumbnail's marks are where the sky says that they are."""

import io

import numpy as np
import pytest
from PIL import Image

import cosfiredb
from cosfiredb.results.pictures import pictures_of, scale_bar, sky_links
from tests.ingest.test_galaxies import ROWS


def test_each_row_is_marked_on_its_own_component(db):
    ids = ["b1", "b2", "b3", "a1", "a2", "c"]
    pictures = dict(zip(ids, pictures_of(db, ids), strict=True))
    for name, thumbnail in zip(ids, db.thumbnails(ids), strict=True):
        grey = np.asarray(Image.open(io.BytesIO(thumbnail)))
        x, y = (int(64 * share) for share in pictures[name].position)
        assert grey[y, x] > 0.9 * 255 * np.sqrt(ROWS[name][2] / 10) - 20
        assert max(grey[[0, -1]].max(), grey[:, [0, -1]].max()) < 90
    first, last = pictures["b1"], pictures["b3"]
    apart = (last.position[0] - first.position[0]) * first.width_arcsec
    assert apart == pytest.approx(75, rel=0.01)
    assert first.beam.major * first.width_arcsec == pytest.approx(6.6, rel=0.01)
    assert first.beam.angle_deg == pytest.approx(120, abs=0.2)
    assert first.bar.length * first.width_arcsec == pytest.approx(60) and first.bar.label == "1′"
    assert first.links == last.links


def test_a_gallery_has_marks_and_links_and_loads_nothing(db):
    page = db.search(id="a1", k=2).gallery().to_html()
    for part in ('class="cf-bar"', "<ellipse", 'class="cf-position"', "legacysurvey", "aladin."):
        assert page.count(part) == 3
    assert page.count("https://") == page.count('<a href="https://') == 9


def test_links_go_to_a_listed_host(folder):
    with cosfiredb.open(folder / "db", "w") as db:
        ra, dec = db.get("c")["ra", "dec"][0]
        db.update({"id": ["c", "d"], "ID_ra": [ra + 0.001, -99.0], "ID_dec": [dec, -99.0]})
        listed, unknown, absent = pictures_of(db, ["c", "d", "nobody"])
        assert f"ra={ra + 0.001:.6f}&" in listed.links["Legacy Survey"]
        assert f"ra={db.get('d')['ra'][0]:.6f}&" in unknown.links["Legacy Survey"]
        assert not absent.links and absent.bar is None
        assert f"ra={ra:.6f}&" in pictures_of(db, ["c"], columns=[])[0].links["Legacy Survey"]
    assert sky_links(np.nan, 0) == {}


@pytest.mark.parametrize(("width", "label"), [(2, "0.5″"), (84, "30″"), (400, "2′"), (2e4, "2°")])
def test_scale_bars_are_round(width, label):
    assert scale_bar(width).label == label
