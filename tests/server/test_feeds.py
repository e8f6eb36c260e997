"""Many items changed at once."""

import json
import random
from pathlib import Path

import polars as pl
from serving import details, feed, folded, in_process, listed, ok, post, stored, until

from recblend.server import live
from recblend.server.store import writer


def test_every_server_follows_any_mix_of_feeds_puts_and_deletions(shop, store, monkeypatch):
    monkeypatch.setattr(writer, "MOST_AWAITED", 3)
    monkeypatch.setattr(live, "MOST_RECENT", 2)
    rng, gone = random.Random(0), set()
    truth = {row["item"]: row for row in pl.read_csv(shop / "items.csv").select("item", "price", "stock").to_dicts()}

    def is_true(client):
        rows = ok(client.get("/v1/users/x/recommendations?k=99&details=true"))["items"]
        shown = {row["item"]: (row["details"]["price"], row["details"]["stock"]) for row in rows}
        return shown == {item: (row.get("price"), row.get("stock")) for item, row in truth.items() if item not in gone}

    with in_process(shop / "model", store) as one, in_process(shop / "model", store) as other:
        for _ in range(20):
            client, chance = rng.choice([one, other]), rng.random()
            items = [f"p{n}" for n in rng.sample(range(34, 44), rng.randint(1, 6))]
            rows = [{"item": item, rng.choice(["price", "stock"]): rng.choice([None, 1, 2, 7])} for item in items]
            ok(post(client, {"user": "u1", "item": items[0]}))
            if chance < 0.2:
                ok(client.delete(f"/v1/items/{items[0]}"))
                gone.add(items[0])
                rows = []
            elif chance < 0.4:
                ok(client.put(f"/v1/items/{items[0]}", json=rows[0]))
                gone.discard(items[0])
                rows = rows[:1]
            else:
                assert set(ok(feed(client, *rows))["deleted"]) == gone & set(items)
            for row in rows:
                truth.setdefault(row["item"], {}).update(row)
            assert is_true(client)
            if len(rows) > 3:  # Other servers take a large feed in on the side.
                until(lambda: is_true(one) and is_true(other))
            assert is_true(one) and is_true(other)
    with in_process(shop / "model", store) as restarted:
        assert is_true(restarted)


def test_a_price_change_shares_all_but_the_table_with_what_was_served(shop_client):
    before = shop_client.service.live.recommender
    ok(feed(shop_client, *({"item": f"p{n}", "price": 99 - n, "title": f"Thing number {n}"} for n in range(40))))
    after = shop_client.service.live.recommender
    assert after.scorer is before.scorer and after.popular is before.popular
    assert after.data.histories is before.data.histories
    assert after.data.catalogue.features is before.data.catalogue.features
    assert set(listed(shop_client, "x", filter="price < 62")) == {"p38", "p39"}
    ok(feed(shop_client, {"item": "p1", "title": "Renamed"}))
    folded(shop_client)
    assert ok(shop_client.get("/v1/items?q=renamed"))["items"][0]["title"] == "Renamed"
    assert details(shop_client, "p1")["price"] == 98


def test_a_repeated_feed_does_not_make_the_store_grow(shop_client, sqlite):
    sizes = []
    for hour in range(12):
        ok(feed(shop_client, *({"item": f"p{n}", "price": hour + 0.5} for n in range(300))))
        sizes.append(Path(sqlite).stat().st_size)
    assert len(stored(shop_client)) == 300
    assert sizes[-1] <= 1.1 * sizes[2]


def test_a_feed_is_taken_whole_or_not_at_all(shop_client):
    good = [{"item": f"p{n % 40}", "price": 1} for n in range(450)]
    mistakes = {
        "item 'p7': The column 'price' holds numbers": [*good, {"item": "p7", "price": "ask us"}],
        "items.450: give the item's id": [*good, {"price": 1}],
        "items.450.price: a fact is": [*good, {"item": "p1", "price": {"eur": 1}}],
        "items.450: Input should be": [*good, "p1"],
        "10,000 items at most": good * 23,
    }
    for cause, items in mistakes.items():
        response = feed(shop_client, *items)
        assert (response.status_code, cause in response.json()["detail"]) == (422, True), response.text
    for body in "{", "[]", '{"items": [], "more": 1}', '{"items": [{"item": "p1", "price": NaN}]}', "[" * 100_000:
        response = shop_client.post("/v1/items", content=body, headers={"content-type": "application/json"})
        assert response.status_code == 422
    assert not stored(shop_client)


def test_a_feed_may_be_larger_than_other_bodies(shop_client):
    for spaces, status in (3 * 2**20, 200), (2**24, 413):
        body = json.dumps({"items": [{"item": "p1", "stock": 0}]}).encode() + b" " * spaces
        for content in body, iter([body]):
            response = shop_client.post("/v1/items", content=content, headers={"content-type": "application/json"})
            assert response.status_code == status
