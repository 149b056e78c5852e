import base64
import csv
import io
import json
from urllib.parse import quote

import duckdb
import pytest
from astropy import units
from astropy.table import Table
from fastapi.testclient import TestClient
from mocpy import MOC
from PIL import Image

import cosfiredb
from cosfiredb.results.writers import table_bytes
from cosfiredb.sql import register
from cosfiredb_indexer.service import create_app
from tests.service.constants import HOSTILE, ODD_IDS


def ranking(rows):
    return [(row["query"], int(row["rank"]), row["id"], int(row["distance"])) for row in rows]


def hits_of(response):
    assert response.status_code == 200, response.text
    return ranking(response.json()["hits"])


@pytest.mark.parametrize("by", ["id", "position", "image", "code"])
def test_cli_python_http_and_sql_agree(by, cli, client, db, name, cutout, tmp_path):
    (source,), file = db.get(name), tmp_path / "my source.fits"
    file.write_bytes(cutout)
    value = {
        "id": name,
        "position": f"{source['ra']} {source['dec']}",
        "image": str(file),
        "code": db.codes(name)[0].tobytes().hex(),
    }[by]
    where, cone = "flux_mjy > 3", [180, 45, 0.2]
    expected = ranking(db.search(**{by: value}, k=15, where=where, cone=cone))
    assert len(expected) == 15 and expected != ranking(db.search(**{by: value}, k=15))

    saved = tmp_path / "hits.json"
    cli(
        "search",
        db.path,
        f"--{by}",
        value,
        "-k",
        15,
        "--where",
        where,
        "--cone",
        *cone,
        "-o",
        saved,
    )
    assert ranking(json.loads(saved.read_text())["hits"]) == expected

    with duckdb.connect() as connection:
        register(connection, db)
        call = f'sources_search("{by}" := ?, k := 15, filter := ?, cone := ?)'
        query = f"select query, rank, id, distance from {call} order by rank"
        assert connection.execute(query, [value, where, cone]).fetchall() == expected

    flat = {"k": 15, "where": where, "cone": "180 45 12arcmin"}
    if by == "image":
        upload = {"image": (str(file), cutout)}
        assert hits_of(client.post("/v1/search", data=flat, files=upload)) == expected
    else:
        assert hits_of(client.get("/v1/search", params={by: value, **flat})) == expected
        assert (
            hits_of(client.post("/v1/search", json={by: value, **flat, "cone": cone})) == expected
        )


def test_every_argument_means_what_it_does_in_python(client, db, name):
    first, second, third = db.select(limit=3)["id"].tolist()
    code, vector = (rows[0].tolist() for rows in db.codes(name))
    places = [[float(row["ra"]), float(row["dec"])] for row in db.get([first, second])]
    seen = set()
    for arguments in (
        {"id": name},
        {"id": [first, second], "k": 3, "offset": 2},
        {"position": places[0], "match_radius_arcsec": 2},
        {"position": places},
        {"code": code, "vector": vector},
        {"like": [name, first], "unlike": third, "id_survey": "default"},
        {"id": name, "rerank": False, "k": 40, "survey": ["default"]},
        {"id": name, "k": None, "max_distance": 110},
        {"id": name, "distinct_arcsec": 400},
        {"id": name, "box": [359, 1, -1, 0]},
        {"id": name, "galactic_latitude": [0, 65], "k": 3},
        {"id": name, "exclude": db.search(id=name, k=2)["id"].tolist()},
        {"id": name, "exclude": {"ra": [180], "dec": [45]}, "exclude_radius_arcsec": 600},
    ):
        hits = hits_of(client.post("/v1/search", json=arguments))
        assert hits and hits == ranking(db.search(**arguments)), arguments
        assert tuple(hits) not in seen, arguments
        seen.add(tuple(hits))


def test_earlier_hits_can_be_excluded_as_they_are(client, name):
    def ids(**more):
        hits = client.post("/v1/search", json={"id": name, **more}).json()["hits"]
        return hits, [hit["id"] for hit in hits]

    earlier, first = ids(k=4)
    assert first + ids(k=4, exclude=earlier)[1] == ids(k=8)[1]


def test_a_footprint_in_each_form(client, db, name, tmp_path):
    deg = units.deg
    moc = MOC.from_cone(lon=180 * deg, lat=45 * deg, radius=0.1 * deg, max_depth=12)
    moc.save(str(tmp_path / "moc.fits"), format="fits")
    content = (tmp_path / "moc.fits").read_bytes()
    expected = ranking(db.search(id=name, moc=moc))
    for form in (moc.to_string(), moc.serialize("json"), base64.b64encode(content).decode()):
        assert hits_of(client.post("/v1/search", json={"id": name, "moc": form})) == expected
    assert hits_of(client.post("/v1/search", data={"id": name}, files={"moc": content})) == expected


def test_images_in_json_in_batches_and_as_examples(client, db, name, cutout):
    text = base64.b64encode(cutout).decode()
    direct = hits_of(client.post("/v1/search", json={"image": text}))
    assert direct == ranking(db.search(image=cutout)) and direct[0][2] == name

    encoded = client.post("/v1/encode", files={"image": ("a.fits.gz", cutout)}).json()
    by_code = client.get("/v1/search", params={key: encoded[key] for key in ("code", "vector")})
    assert [hit[1:] for hit in hits_of(by_code)] == [hit[1:] for hit in direct]
    assert encoded["name"] == "a" and encoded["thumbnail"].startswith("data:image/jpeg")

    steered = client.post("/v1/search", json={"like": ["007"], "unlike": [{"image": text}]})
    assert hits_of(steered) == ranking(db.search(like=["007"], unlike=[cutout]))

    blank = io.BytesIO()
    Image.new("L", (64, 64)).save(blank, "PNG")
    files = [("blank.png", blank.getvalue()), ("x.fits", cutout), ("x.fits", cutout)]
    batch = client.post("/v1/search?k=1", files=[("image", one) for one in files]).json()
    assert [hit["query"] for hit in batch["hits"]] == ["x", "x~2"]
    assert [note["query"] for note in batch["meta"]["queries"]] == ["x", "x~2"]
    assert list(batch["meta"]["skipped"]) == ["blank"]


def test_json_is_what_the_file_writer_gives(client, db, name):
    answer = client.post("/v1/search", json={"id": name, "k": 200})
    written = json.loads(table_bytes(db.search(id=name, k=200), "json"))
    for hit in written["hits"]:
        del hit["path"], hit["Filename"]
    assert json.loads(answer.text, parse_constant=pytest.fail) == written
    odd = next(hit for hit in answer.json()["hits"] if hit["id"] == "a/b/c")
    assert (odd["ra"], odd["flux_mjy"], odd["gaia"]) == (None, None, 2**62 + 1)


def test_formats(client, db, name):
    query = {"id": name, "k": 200}
    ids = db.search(**query)["id"].tolist()
    votable = client.get(
        "/v1/search", params=query, headers={"Accept": "application/x-votable+xml"}
    )
    table = Table.read(io.BytesIO(votable.content), format="votable")
    assert table["id"].tolist() == ids
    assert (table["flux_mjy"].unit, table["ra"].meta["ucd"]) == ("mJy", "pos.eq.ra;meta.main")

    sheet = client.post("/v1/search?format=csv", json=query)
    assert sheet.headers["content-disposition"] == 'attachment; filename="hits.csv"'
    rows = list(csv.DictReader(io.StringIO(sheet.text)))
    assert [row["id"] for row in rows] == [f"'{one}" if one[0] == "=" else one for one in ids]
    assert "circle(" in client.post("/v1/search", json=query | {"format": "ds9"}).text


@pytest.mark.parametrize("id_", ODD_IDS)
def test_any_id(client, db, id_):
    expected = ranking(db.search(id=id_))
    assert hits_of(client.post("/v1/search", json={"id": id_})) == expected
    assert hits_of(client.get("/v1/search", params={"id": id_})) == expected
    assert client.get("/v1/resolve", params={"text": id_}).json()["id"] == id_
    listed = client.get("/v1/sources", params={"id": id_, "thumbnails": True}).json()
    assert listed["sources"][0]["likely_class"] == HOSTILE and listed["thumbnails"][0]
    escaped = quote(id_, safe="").replace(".", "%2E")
    assert client.get(f"/v1/sources/{escaped}").json()["source"]["id"] == id_
    assert client.get(f"/v1/thumbnails/{escaped}").content == db.thumbnails([id_])[0]


def test_a_plus_sign_may_be_typed_into_a_url(client, name):
    assert "+" in name and hits_of(client.get(f"/v1/search?id={name}"))[0][0] == name
    assert client.get("/v1/sources?id=4C%20+12.3").json()["sources"][0]["id"] == "4C +12.3"
    best = client.get(f"/v1/search?position={name[3:]}").json()["hits"][0]["id"]
    assert client.get(f"/v1/resolve?text={name[3:]}").json()["id"] == name
    assert client.get(f"/v1/anomalies/score?position={name[3:]}").json()["name"] == name
    others = client.get(f"/v1/search?id={name}&exclude={best}").json()["hits"]
    assert "+" in best and best not in [hit["id"] for hit in others]


def test_records_and_positions(client, db, name):
    bright = client.get("/v1/sources", params={"where": "peak_mjy > 5", "columns": "snr,PA"}).json()
    assert [row["id"] for row in bright["sources"]] == db.select(where="peak_mjy > 5")[
        "id"
    ].tolist()
    assert list(bright["sources"][0]) == ["id", "ra", "dec", "survey", "snr", "PA"]
    assert client.get("/v1/resolve", params={"text": name[3:]}).json()["id"] == name
    assert client.get("/v1/resolve", params={"text": "10 10"}).status_code == 404
    picture = client.get(f"/v1/thumbnails/{name}?colour=true").content
    assert Image.open(io.BytesIO(picture)).mode == "RGB"


@pytest.mark.parametrize(
    ("body", "status", "words"),
    [
        ('{"id": "nobody"}', 404, "No source has the id 'nobody'"),
        ('{"id": "007", "where": "flux > 1"}', 400, "Did you mean 'flux_mjy'?"),
        ('{"id": "007", "top": 3}', 422, "There is no argument 'top'"),
        ('{"id": "007", "k": 0}', 422, "k: "),
        ('{"id": "007", "cone": [1, 2, NaN]}', 422, "cone: "),
        ('{"image": "AAAA"}', 400, "not a FITS, PNG or JPEG"),
        ('{"id": "\\ud800"}', 400, "not JSON"),
        ("[" * 5000, 400, "not JSON"),
        ("[]", 400, "not a JSON object"),
        ("", 400, "Say what to search for"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_wrong_request_is_told_why(client, body, status, words):
    response = client.post("/v1/search", content=body)
    assert response.status_code == status and words in response.json()["detail"]


def test_new_sources_show_without_a_restart(own_path, name):
    client = TestClient(create_app(own_path))
    before = client.get("/v1/info").json()["sources"]
    with cosfiredb.open(own_path, "w") as writer:  # The server holds no lock.
        codes, vectors = writer.codes(name)
        writer.add(
            {"id": ["twin"], "new": [1]},
            codes=codes,
            vectors=vectors,
            survey="later",
            fingerprint=writer.fingerprint,
        )
        best = client.post("/v1/search", json={"id": name}).json()["hits"][0]
    assert (best["id"], best["distance"], best["new"]) == ("twin", 0, 1)
    assert f"cosfiredb_sources {before + 1}.0" in client.get("/metrics").text
