"""The command line, the server and SQL take several databases."""

import json
import shutil

import duckdb
import pytest
from fastapi.testclient import TestClient

import cosfiredb
from cosfiredb.sql import register
from cosfiredb_indexer.service import create_app
from tests.union.shards import make_shards


@pytest.fixture(scope="module")
def shards(tmp_path_factory):
    return make_shards(tmp_path_factory.mktemp("shards"), 0)


@pytest.mark.parametrize(
    "words",
    [
        ["search", "--id", "north:p3", "-k", 40, "--where", "speed > 2"],
        ["anomalies", "--top", 40],
        ["anomalies", "--id", "north:p3"],
        ["atlas", "--groups", 3],
        ["export", "--cone", 0, 0, 0.5],
    ],
    ids=lambda words: words[0],
)
def test_commands(shards, cli, words):
    verb, *options = (*words, "--format", "csv", "--columns", "speed,anomaly_score")
    paths, merged = shards
    found, expected = cli(verb, *paths, *options), cli(verb, merged, *options)
    assert found.exit_code == 0 and len(found.stdout.splitlines()) > 10
    order = sorted if verb in ("export", "atlas") else list
    assert order(found.stdout.splitlines()) == order(expected.stdout.splitlines())


def test_info_and_refusals(shards, cli):
    paths, merged = shards
    info, expected = (json.loads(cli("info", *own, "--json").stdout) for own in (paths, [merged]))
    assert (info["sources"], info["surveys"]) == (expected["sources"], expected["surveys"])
    assert [own["path"] for own in info["databases"]] == list(map(str, paths))
    assert "s3.db: 104 sources" in cli("info", *paths).stdout
    assert "needs one database" in cli("anomalies", *paths, "--store").stderr
    assert "needs one database" in cli("serve", *paths, "--writable").stderr
    assert "inside the database" in cli("export", *paths, "-o", paths[2] / "a.csv").stderr


def test_sql(shards):
    connection = duckdb.connect()
    for name, db in zip(("several", "merged"), shards, strict=True):
        register(connection, db, name=name)
    for query in (
        "select id, rank, speed from {}_search('north:p3', k := 50, filter := 'speed > 2')",
        "select survey, count(*), sum(speed) from {} group by 1 order by 1",
    ):
        found = connection.execute(query.format("several")).fetchall()
        assert found and found == connection.execute(query.format("merged")).fetchall()


def test_the_server(shards, tmp_path):
    paths = [shutil.copytree(path, tmp_path / path.name) for path in shards[0]]
    several, merged = (
        TestClient(create_app(own, public=True, hosts="*")) for own in (paths, shards[1])
    )
    for route, key in (("search?id=north:p3&k=30", "hits"), ("anomalies?top=30", "anomalies")):
        found = several.get(f"/v1/{route}").json()[key]
        assert len(found) == 30 and found == merged.get(f"/v1/{route}").json()[key]
    assert "s0.db + s1.db" in (info := several.get("/v1/info").text) and str(tmp_path) not in info
    with pytest.raises(cosfiredb.StorageError, match="only be read"):
        create_app(paths, writable=True, token="a" * 32)
    paths[2].rename(tmp_path / "moved")
    assert several.get("/v1/search?id=north:p3").status_code == 503
