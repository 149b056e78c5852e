"""Pinned lists, and filters that come in parts."""

import pytest
from fastapi.testclient import TestClient

import cosfiredb
from cosfiredb_indexer.service import create_app
from tests.service.writers import add_copies


def ids(response):
    assert response.status_code == 200, response.text
    answer = response.json()
    return [row["id"] for row in answer.get("hits", answer.get("anomalies", answer.get("sources")))]


@pytest.mark.parametrize("route", ["search", "anomalies", "anomalies/next"])
def test_a_pinned_list_ignores_later_commits(own_path, name, route):
    client, url = TestClient(create_app(own_path)), f"/v1/{route}"
    query, count = ({"id": name}, "k") if route == "search" else ({}, "top")
    whole = ids(client.post(url, json=query | {count: 70}))
    first = client.post(url, json=query | {count: 10, "version": "latest"})
    pinned = query | {"version": first.json()["meta"]["database_version"]}
    add_copies(own_path, whole[:20])
    rest = client.post(url, json=pinned | {count: 60, "offset": 10})
    assert ids(first) + ids(rest) == whole != ids(client.post(url, json=query | {count: 70}))
    assert TestClient(create_app(own_path)).post(url, json=pinned).status_code == 410


def test_a_condition_cannot_escape_a_range(client, db):
    def listed(**filters):
        return client.post("/v1/sources", json={"ranges": {"flux_mjy": [5, None]}} | filters)

    expected = db.select(where="flux_mjy >= 5 and (dec > 45 or ra < 180)")["id"].tolist()
    assert ids(listed(where="dec > 45 or ra < 180")) == expected
    assert "character 16" in listed(where="size_arcsec > 3) or (dec > 89").json()["detail"]
    assert "above its maximum" in listed(ranges={"flux_mjy": [9, 2]}).json()["detail"]
    assert listed(ranges={"path": [0, 1]}).status_code == 400
    assert "no radius" in listed(cone="180 45").json()["detail"]
    assert ids(listed(cone="180 45 20 arcmin")) == ids(listed(cone="180 45 20arcmin")) != []


def test_scores_are_listed_and_filtered_on(own_path):
    with cosfiredb.open(own_path, "w") as db:
        everything = db.select()["id"].tolist()
        low, high, middle = everything[:3]
        db.label({low: 1, high: 5, middle: 3}, project="tails")
    client = TestClient(create_app(own_path))

    def passing(where):
        query = {"where": where, "given_in": "tails", "limit": 500}
        return ids(client.get("/v1/sources", params=query))

    assert passing("Given>=3") == passing("given in (3, 5) or id = 'given'") == [high, middle]
    assert passing("not given > 1") == [low]
    assert passing("given is null") == everything[3:]
    assert ids(client.get("/v1/anomalies/scored?project=tails")) == [high, middle, low]
    query = {"project": "tails", "ranges": {"given": [2, 4]}, "version": "latest"}
    assert ids(client.post("/v1/anomalies/scored", json=query)) == [middle]
    assert ids(client.get("/v1/anomalies/scored?project=none")) == []
