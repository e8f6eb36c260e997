"""Of a put and an edit of the training files, the later one wins, whether or not training reads the store."""

import os
import random
import time

import polars as pl
import pytest
from serving import details, feed, in_process, listed, ok

import recblend as rb
from recblend.server.training import load_with_store


def export(path, change=lambda table: table):
    change(pl.read_csv(path)).write_csv(path)
    os.utime(path, ns=(time.time_ns(),) * 2)  # The system's own stamp is some milliseconds behind.


def set_cell(column, key, value):
    return lambda table: table.with_columns(
        pl.when(pl.first() == key).then(pl.lit(value)).otherwise(column).alias(column)
    )


def retrain(shop, store):
    tables = [shop / f"{name}.csv" for name in ("log", "items", "users")]
    rb.train(load_with_store(store, *tables) if store else rb.load(*tables), "popular").save(shop / "model")


STORIES = {
    "an edit after a put": ("put 5, edit 12, train", 12),
    "a put after an edit": ("edit 12, put 5, train", 5),
    "an export that changes nothing": ("put 5, export, train, export, train", 5),
    "an edit after training on the put": ("put 5, train, edit 12, train", 12),
    "a put after the edit has won": ("put 5, edit 12, train, put 7, export, train", 7),
    "an edit back to the first value": ("put 5, edit 12, train, edit 2.5, train", 2.5),
    "a second put, then an export": ("put 5, train, put 6, export, train", 6),
    "a feed that repeats itself": ("feed 5, edit 12, feed 5, train", 5),
}


@pytest.mark.parametrize("with_store", [False, True], ids=["files", "with the store"])
@pytest.mark.parametrize("story", STORIES)
def test_the_later_price_wins(story, with_store, shop, sqlite):
    steps, expected = STORIES[story]
    for run in steps.split("train")[:-1]:
        with in_process(shop / "model", sqlite) as client:
            for action, _, price in (step.strip().partition(" ") for step in run.split(",") if step.strip()):
                if action == "put":
                    ok(client.put("/v1/items/p1", json={"price": float(price), "brand": "new"}))
                elif action == "feed":
                    ok(feed(client, {"item": "p1", "price": float(price), "brand": "new"}))
                else:
                    export(shop / "items.csv", set_cell("price", "p1", float(price)) if price else lambda table: table)
        retrain(shop, with_store and sqlite)
    with in_process(shop / "model", sqlite) as client:
        assert (details(client, "p1")["price"], details(client, "p1")["brand"]) == (expected, "new")


@pytest.mark.parametrize("with_store", [False, True], ids=["files", "with the store"])
def test_the_files_can_drop_a_put_item_and_change_a_put_attribute(with_store, shop, store):
    with in_process(shop / "model", store) as client:
        ok(feed(client, {"item": "p1", "price": 5}, {"item": "p2", "price": 5}, {"item": "new"}))
        for user in "u1", "u2":
            ok(client.put(f"/v1/users/{user}", json={"likes": "brand 4"}))
    export(shop / "items.csv", lambda table: table.filter(pl.col("item") != "p1"))
    export(shop / "users.csv", set_cell("likes", "u1", "brand 3"))
    retrain(shop, with_store and store)
    with in_process(shop / "model", store) as client:
        assert set(listed(client, "x", only=["p1", "p2", "new"])) == {"p2", "new"}
        for user, expected in ("u1", "p3"), ("u2", "p4"):
            query = {"only": ["p2", "p3", "p4"], "include_seen": True, "filter": "brand = user.likes"}
            assert listed(client, user, **query) == [expected]


CELLS = [
    1,
    2.5,
    -1e15,
    2**62,
    True,
    None,
    "",
    "ask us",
    "2024-01-02",
    "[1.5, 2]",
    "1.5 2 3 4",
    "a|b",
    '[{"name": "x"}]',
]
CELLS += [[], [38.5, 39, 40], [1.5, 2], [1, 1], [3], ["a", "b"], [""], "0001-01-01", "nan", "1e999"]
NAMES = ["sizes", "price", "title", "brand", "year", "flags", "row", "value", "author", "emb_0", "emb_1", "tags", "*"]


@pytest.mark.parametrize("seed", range(2))
def test_nothing_that_the_server_accepts_stops_training(seed, shop, sqlite):
    rng = random.Random(seed)
    with in_process(shop / "model", sqlite) as client:
        ok(client.put("/v1/items/p1", json={"lengths": [38.5, 39, 40]}))
        ok(client.put("/v1/items/p2", json={"lengths": [38.5, 39]}))
        for _ in range(30):
            path = rng.choice(["items/p", "items/new", "users/u"]) + str(rng.randrange(4))
            response = client.put(f"/v1/{path}", json={name: rng.choice(CELLS) for name in rng.sample(NAMES, 2)})
            assert response.status_code in (200, 422)
        odd = [{"weight": 1e15}, {"type": "return", "quantity": 1e15}, {"timestamp": "0001-01-01T00:00:00"}]
        ok(client.post("/v1/events", json={"events": [{"user": "u1", "item": "p1"} | one for one in odd]}))
    data = load_with_store(sqlite, shop / "log.csv", shop / "items.csv", shop / "users.csv")
    rb.train(data, "content").save(shop / "model")
    with in_process(shop / "model", sqlite) as client:
        assert details(client, "p2")["lengths"] == [38.5, 39]
        assert len(listed(client, "u1", explain=True)) == 10
