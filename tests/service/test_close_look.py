"""The routes behind the close look and the crop box."""

import base64
import shutil

import numpy as np
import pytest
from astropy.io import fits
from astropy.wcs import WCS
from fastapi.testclient import TestClient

from cosfiredb_indexer.ingest import ingest
from cosfiredb_indexer.service import create_app
from tests.service.constants import ODD_IDS
from tests.service.pages import FIGURE_CROP, figure_of


def pixels_of(picture):
    return np.frombuffer(base64.b64decode(picture["pixels"]), "<f4").reshape(picture["side"], -1)


def test_marks_and_compass_on_a_turned_image_and_then_without_it(tmp_path):
    """The image is turned by 30°, and has a fainter spot 60″ north of the source."""
    wcs, turn = WCS(naxis=2), np.radians(30)
    wcs.wcs.ctype, wcs.wcs.crval, wcs.wcs.crpix = ["RA---SIN", "DEC--SIN"], [150, 50], [101, 101]
    wcs.wcs.cdelt = [-1.5 / 3600, 1.5 / 3600]
    wcs.wcs.pc = [[np.cos(turn), -np.sin(turn)], [np.sin(turn), np.cos(turn)]]
    y, x = np.indices((201, 201))
    image = np.random.default_rng(0).normal(0, 0.002, x.shape)
    for peak, north in ((1, 0), (0.5, 60 / 3600)):
        at = wcs.world_to_pixel_values(150, 50 + north)
        image += peak * np.exp(-((x - at[0]) ** 2 + (y - at[1]) ** 2) / 5.8)
    header = wcs.to_header() + fits.Header({"BMAJ": 6 / 3600, "BMIN": 6 / 3600, "BUNIT": "Jy/beam"})
    (tmp_path / "images").mkdir()
    fits.writeto(tmp_path / "images" / "a.fits", image.astype("f4"), header)
    ingest(tmp_path / "a.db", [tmp_path / "images"], workers=1)
    client = TestClient(create_app(tmp_path / "a.db"))

    picture = client.get("/v1/pictures?id=a").json()
    pixels, (source,) = pixels_of(picture), picture["components"]
    assert picture["is_original"] and picture["unit"] == "Jy/beam"
    assert picture["noise"] == pytest.approx(0.002, rel=0.1)
    assert picture["beam"]["major"] * picture["width_arcsec"] == pytest.approx(6, rel=0.01)
    north, east = (np.array(picture["compass"][name]) for name in ("north", "east"))
    assert east == pytest.approx([north[1], -north[0]], abs=0.01) and abs(north[0]) > 0.4
    for arcsec, peak in ((0, 1), (60, 0.5)):
        share = source["position"] + north * arcsec / picture["width_arcsec"]
        column, row = (share * len(pixels)).astype(int)
        assert pixels[row, column] == pytest.approx(peak, rel=0.1)

    closed = TestClient(create_app(tmp_path / "a.db", cutouts=False))
    assert not closed.get("/v1/pictures?id=a").json()["is_original"]
    assert closed.get("/v1/explanation?id=a&query_id=a").status_code == 404
    shutil.rmtree(tmp_path / "images")
    answer = client.get("/v1/pictures?id=a")
    assert not answer.json()["is_original"] and pixels_of(answer.json()).max() > 0.9
    assert tmp_path.name not in answer.text


def test_a_galaxy_lists_its_components(client, db):
    first = db.select(where="n_components > 1")[0]
    rows = db.select(where=f"object_id = '{first['object_id']}'")
    components = client.get("/v1/pictures", params={"id": first["id"]}).json()["components"]
    assert [row["id"] for row in components] == rows["id"].tolist()
    assert len({tuple(row["position"]) for row in components}) == len(rows)
    for id_ in ODD_IDS:
        assert client.post("/v1/pictures", json={"id": id_}).status_code == 200


def test_an_explanation_takes_no_name_for_a_file(client, name, cutout, tmp_path):
    (tmp_path / "a.fits").write_bytes(cutout)
    for ids in ([name, str(tmp_path / "a.fits")], [str(tmp_path / "a.fits"), name]):
        asked = dict(zip(("id", "query_id"), ids, strict=True))
        assert client.post("/v1/explanation", json=asked).status_code == 404
    assert client.post("/v1/explanation", json={"id": name}).status_code == 400


def test_a_crop_is_made_once(client, db, cutout):
    figure = figure_of(cutout)
    asked = {"data": {"crop": FIGURE_CROP}, "files": {"image": ("figure.png", figure)}}
    expected = db.search(image=figure, crop=FIGURE_CROP)["id"].tolist()
    assert [hit["id"] for hit in client.post("/v1/search", **asked).json()["hits"]] == expected
    encoded = client.post("/v1/encode", **asked).json()
    hits = client.post("/v1/search", json={key: encoded[key] for key in ("code", "vector")})
    assert [hit["id"] for hit in hits.json()["hits"]] == expected and encoded["notes"]
