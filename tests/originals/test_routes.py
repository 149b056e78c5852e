"""The server gives cutouts within its limits, and shows no path."""

import io
import shutil
import zipfile

import numpy as np
from astropy.io import fits
from fastapi.testclient import TestClient

from cosfiredb_indexer.ingest import ingest
from cosfiredb_indexer.service import Limits, create_app


def test_one_cutout_and_a_zip(db, folder, field):
    rows = field.catalogue(folder / "other.fits", slice(5, 6))
    ingest(db.path, field.mosaic(folder / "gone.fits", 500), catalogue=rows, survey="other")
    (folder / "gone.fits").unlink()
    client = TestClient(create_app(db.path))
    single = client.get("/v1/cutouts/b1")
    np.testing.assert_array_equal(
        fits.getdata(io.BytesIO(single.content)), db.cutouts("b1")[0].data
    )
    many = client.post("/v1/cutouts", json={"id": ["b1", "other:c", "d"], "size_arcsec": 30})
    with zipfile.ZipFile(io.BytesIO(many.content)) as archive:
        assert archive.namelist() == ["cutouts-index.csv", "b1.fits", "d.fits"]
        assert b"does not have" in archive.read("cutouts-index.csv").splitlines()[2]
        assert fits.getdata(io.BytesIO(archive.read("d.fits"))).shape == (20, 20)
    lost = client.get("/v1/cutouts/c?survey=other")
    assert lost.status_code == 404
    for reply in (single, many, lost):
        for secret in (str(folder).encode(), b"secret", b"gone.fits", b"mosaic.fits"):
            assert secret not in reply.content


def test_only_the_operator_names_a_folder_and_sets_the_limits(db, folder):
    shutil.move(folder / "in", folder / "moved")
    plain = TestClient(create_app(db.path))
    assert plain.get("/v1/cutouts/c").status_code == 404
    assert plain.get("/v1/cutouts/c", params={"images": str(folder / "moved")}).status_code == 422
    limits = Limits(thumbnails=2, pixels=50_000)
    client = TestClient(create_app(db.path, images=folder / "moved", limits=limits))
    assert client.get("/v1/cutouts/c").status_code == 200
    for query in ("/c?size_arcsec=600", "?id=c&id=d", "?id=c&id=d&id=e&size_arcsec=9"):
        assert client.get(f"/v1/cutouts{query}").status_code == 413
    closed = TestClient(create_app(db.path, images=folder / "moved", cutouts=False))
    assert closed.get("/v1/cutouts/c").status_code == 404
