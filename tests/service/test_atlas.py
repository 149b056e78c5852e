import numpy as np
import pytest
from fastapi.testclient import TestClient

import cosfiredb
from cosfiredb_indexer.service import create_app


@pytest.fixture(scope="module")
def atlas(client):
    return client.get("/v1/atlas?groups=5&typical=3&thumbnails=true").json()


def test_the_routes_give_the_librarys_atlas(client, db, atlas):
    own, name = db.atlas(5), {"atlas": atlas["atlas"]}
    assert [group["count"] for group in atlas["groups"]] == own.summary()["count"].tolist()
    typical = atlas["groups"][1]["typical"]
    assert [member["id"] for member in typical] == own.typical(2, 3)["id"].tolist()
    assert typical[0]["thumbnail"].startswith("data:image/jpeg")

    asked = name | {"region": "0,0.6,0.2,1", "limit": 10, "bins": 4}
    view = client.get("/v1/atlas/points", params=asked).json()
    inside = own.members(region=(0, 0.6, 0.2, 1))
    grid = np.histogram2d(inside["y"], inside["x"], 4, [(0.2, 1), (0, 0.6)])[0]
    assert view["count"] == len(inside) and view["density"] == grid.tolist()
    assert len(view["points"]["x"]) == 10 and set(view["points"]["id"]) <= set(inside["id"])

    pages = [
        client.post("/v1/atlas/members", json=name | {"group": 2, "top": 7, "offset": offset})
        for offset in range(0, len(own), 7)
    ]
    rows = [row for page in pages for row in page.json()["members"]]
    assert [row["id"] for row in rows] == own.members(2)["id"].tolist()
    assert "path" not in rows[0]
    hits = client.get("/v1/atlas/search", params=name | {"group": 2}).json()["hits"]
    assert [hit["id"] for hit in hits] == own.search(2)["id"].tolist()


def test_a_named_atlas_outlives_arrivals_and_a_restart(own_path, atlas):
    client = TestClient(create_app(own_path, token="s" * 20, writable=True))
    client.headers["Authorization"] = f"Bearer {'s' * 20}"
    name = {"atlas": atlas["atlas"]}
    assert client.get("/v1/atlas", params=name | {"groups": 5}).json()["atlas"] == atlas["atlas"]
    first = atlas["groups"][0]["typical"][0]
    with cosfiredb.open(own_path, "w") as db:
        codes, vectors = db.codes([first["id"]] * 200, survey=first["survey"])
        new = {"id": range(200)}
        db.add(new, codes=codes, vectors=vectors, survey="new", fingerprint=db.fingerprint)
    later = client.get("/v1/atlas", params=name).json()
    counts = [[group["count"] for group in each["groups"]] for each in (later, atlas)]
    assert np.subtract(*counts).tolist() == [200, 0, 0, 0, 0]
    assert client.get("/v1/atlas/points", params=name | {"panel": "new"}).json()["count"] == 200
    assert client.get("/v1/atlas?groups=5").json()["atlas"] != atlas["atlas"]
    assert client.post("/v1/atlas/project", json=name | {"group": 1, "project": "a"}).is_success
    labelled = [row["id"] for row in client.get("/v1/labels?project=a").json()["labels"]]
    assert set(labelled) == {member["id"] for member in later["groups"][0]["typical"]}
    assert client.get("/v1/kinds").json()["kinds"][-1]["name"] == "a"


def test_refusals(client, atlas):
    name = atlas["atlas"]
    assert client.get("/v1/atlas/points?atlas=other&groups=5").status_code == 404
    assert client.get(f"/v1/atlas/members?atlas={name}&group=6").status_code == 404
    for words in ("region=1,0,0,1", "limit=99999999", "where=path like 'a'", "bins=9999"):
        assert client.get(f"/v1/atlas/points?atlas={name}&{words}").is_client_error
    start = {"atlas": name, "group": 1, "project": "a"}
    assert client.post("/v1/atlas/project", json=start).status_code in (401, 403)


def test_every_listed_kind_can_be_searched_for(client):
    kinds = client.get("/v1/kinds").json()["kinds"]
    assert len(kinds) == 8 and all(kind["simulated"] for kind in kinds)
    for kind in kinds:
        found = client.get("/v1/search", params={"kind": kind["name"], "k": 3}).json()
        assert len(found["hits"]) == 3 and "simulated" in found["meta"]["notes"][0]
