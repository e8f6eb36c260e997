"""Deleting users, merging guests into them, and setting their attributes."""

from pathlib import Path

import polars as pl
import pytest
from serving import details, folded, history, in_process, items_of, listed, ok, post, stored

import recblend as rb
from recblend.server.training import load_with_store


def merge(client, user, guest):
    return ok(client.post(f"/v1/users/{user}/merge", json={"from": guest}))["moved"]


def buys(item, **more):
    return {"item": item, "type": "purchase"} | more


def test_a_stray_slash_names_nobody(client):
    for method, path in [
        ("DELETE", "/v1/users/1/"),
        ("DELETE", "/v1/users/1/history"),
        ("DELETE", "/v1/users//1"),
        ("DELETE", "/v1/items/101/similar"),
        ("PUT", "/v1/items/101/"),
        ("PUT", "/v1/users/1/"),
        ("GET", "/v1/users/1//recommendations"),
    ]:
        assert client.request(method, path, json={}).status_code in (404, 405), path
    assert not stored(client)


def test_a_deleted_users_event_is_not_stored_again_by_a_retry(clicked, store):
    event = {"user": "u", "item": 101, "id": "once"}
    with in_process(clicked, store) as client:
        ok(post(client, event))
        for _ in range(2):
            ok(client.delete("/v1/users/u"))
            assert ok(post(client, event)) == {"accepted": 0, "duplicates": 1}
        assert history(client, "u") == {}


def test_a_deleted_users_tags_go_at_once(files, tmp_path, sqlite):
    tags = pl.DataFrame({"user": [1, 1, 2, 2], "item": [101, 102, 101, 103], "tag": ["secret", "secret", "fun", "fun"]})
    rb.train(rb.load(files / "ratings.csv", [files / "items.csv", tags]), "content").save(tmp_path / "model")

    def assert_gone(client):
        assert [details(client, item)["tag"] for item in (101, 102, 103)] == ["fun", None, "fun"]
        assert listed(client, "x", where="tag=secret") == []
        body = {"history": [101], "k": 60, "explain": True, "details": True}
        assert "secret" not in client.post("/v1/recommendations", json=body).text + client.get("/v1/model").text

    with in_process(tmp_path / "model", sqlite) as one, in_process(tmp_path / "model", sqlite) as other:
        assert set(listed(one, "x", where="tag=secret")) == {101, 102}
        ok(one.delete("/v1/users/1"))
        assert_gone(other)
        assert_gone(one)
    with in_process(tmp_path / "model", sqlite) as restarted:
        assert_gone(restarted)


def test_attributes_count_at_once_and_go_with_their_user(shop, store):
    query = {"filter": "brand = user.likes", "include_seen": True, "only": ["p1", "p2", "p3"]}
    with in_process(shop / "model", store) as one, in_process(shop / "model", store) as other:
        for user in "u1", "new":
            assert ok(one.put(f"/v1/users/{user}", json={"Likes": "brand 2"})) == {"user": user}
            ok(one.put(f"/v1/users/{user}", json={"note": "a-private-note"}))
            assert listed(other, user, **query) == ["p2"]
        assert len(stored(one)) == 2
        for user in "u1", "new":
            ok(one.delete(f"/v1/users/{user}"))
            assert listed(other, user, **query) == []
        assert not any(b"a-private-note" in file.read_bytes() for file in shop.parent.glob("store.sqlite*"))
        ok(one.put("/v1/users/u1", json={"likes": "brand 3"}))
        assert listed(other, "u1", **query) == ["p3"]
    with in_process(shop / "model", store) as restarted:
        assert [listed(restarted, user, **query) for user in ("u1", "new")] == [["p3"], []]


@pytest.mark.parametrize("guest", [{"session": "g"}, {"user": "g"}, {"user": "g", "session": "g"}])
def test_a_guests_events_move_once_and_go_with_the_user(guest, shop, store):
    first = buys("p1", id="first", **guest)
    with in_process(shop / "model", store) as one, in_process(shop / "model", store) as other:
        ok(post(one, first, buys("p2", user="ann")))
        folded(one)
        ok(post(one, buys("p2", **guest)))
        assert [merge(one, "ann", "g"), merge(other, "ann", "g"), merge(one, "bob", "g")] == [2, 0, 0]
        assert ok(post(one, first))["duplicates"] == 1
        for client in one, other:
            assert [history(client, user) for user in ("ann", "g", "bob")] == [{"p1": 5, "p2": 10}, {}, {}]
        trained = load_with_store(store, shop / "log.csv")
        assert (trained.events.take(trained.users.find(["ann", "g"])).lengths.tolist()) == [3, 0]
        assert not len(trained.anonymous.items)
        ok(one.delete("/v1/users/ann"))
        assert (merge(other, "ann", "g"), ok(post(one, first))["duplicates"]) == (0, 1)
        assert not [change for change in stored(one) if change.kind == "event"]
        assert history(other, "ann") == history(other, "g") == {}


def test_a_guest_in_the_training_files_brings_that_history(shop, sqlite):
    with in_process(shop / "model", sqlite) as client:
        ok(post(client, buys("p0", user="u1")))
    rb.train(load_with_store(sqlite, shop / "log.csv"), "popular").save(shop / "model")
    with in_process(shop / "model", sqlite) as client:
        expected = history(client, "u1")
        assert merge(client, "ann", "u1") == 1 + len(pl.read_csv(shop / "log.csv").filter(user="u1"))
        assert merge(client, "ann", "u1") == 0
        ok(client.delete("/v1/users/u2"))
        assert merge(client, "ann", "u2") == 0
        assert (history(client, "ann"), history(client, "u1")) == (expected, {})
    data = load_with_store(sqlite, shop / "log.csv")
    orders = pl.read_csv(shop / "log.csv").filter(user="u1")["order_id"].drop_nulls().n_unique()
    assert len(set(data.events.take(data.users.find(["ann"])).baskets) - {-1}) == orders
    rb.train(data, "popular").save(shop / "model")
    with in_process(shop / "model", sqlite) as client:
        assert (history(client, "ann"), history(client, "u1")) == (expected, {})


def test_a_session_is_not_taken_for_the_user_of_the_same_id(client):
    before = history(client, 7)
    ok(post(client, {"session": 7, "item": 101}))
    assert [merge(client, "ann", 7), merge(client, "ann", 7)] == [1, 0]
    assert ok(client.post("/v1/users/ann/merge", json={"session": 8})) == {"moved": 0}
    assert history(client, 7) == before and history(client, 8)


def test_a_session_is_answered_like_a_history(shop, store):
    events = [buys("p1", timestamp=1_700_000_000), {"item": "p6", "type": "view", "timestamp": 1_700_000_001}]
    with in_process(shop / "model", store) as one, in_process(shop / "model", store) as other:

        def asked(**body):
            return items_of(other.post("/v1/recommendations", json=body))

        ok(post(one, *(event | {"session": "s"} for event in events)))
        ok(post(one, *[{"session": "s", "item": "p3", "type": "impression"}] * 600))
        assert asked(session="s") == asked(history=events) != asked(session="another")
        alone, together = asked(user="u2"), asked(user="u2", session="s")
        merge(one, "u2", "s")
        assert alone != together == asked(user="u2") == asked(user="u2", session="s")
        ok(one.delete("/v1/users/u2"))
        assert asked(session="s") == asked(session="another")


def test_no_file_of_the_store_pairs_a_deleted_user_with_an_item(shop_client, sqlite):
    assert b"u17p" in Path(sqlite).read_bytes()
    ok(shop_client.delete("/v1/users/u17"))
    assert not any(b"u17p" in file.read_bytes() for file in Path(sqlite).parent.glob("store.sqlite*"))


@pytest.mark.parametrize("is_folded_first", [False, True])
def test_a_merged_session_is_no_longer_among_the_events_of_nobody(shop_client, is_folded_first):
    def anonymous():
        folded(shop_client)
        data = shop_client.service.live.data
        return sorted(data.items.values.gather(data.anonymous.items))

    for session, item in ("mine", "p1"), ("mine", "p2"), ("another", "p3"):
        ok(post(shop_client, {"session": session, "item": item}))
    if is_folded_first:
        assert anonymous() == ["p1", "p2", "p3"]
    ok(shop_client.post("/v1/users/newcomer/merge", json={"session": "mine"}))
    ok(post(shop_client, {"session": "mine", "item": "p4"}))
    assert anonymous() == ["p3", "p4"]
    assert history(shop_client, "newcomer").keys() == {"p1", "p2"}
