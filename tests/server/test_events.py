"""A posted event means what the same row means in a file."""

import random
import time

import polars as pl
import pytest
from serving import folded, history, in_process, items_of, listed, ok, post

import recblend as rb
from recblend.server.training import load_with_store


def pairs_of(data, user):
    row = data.histories.take(data.users.find([user]))
    return dict(zip(data.items.values.gather(row.items), row.values.tolist(), strict=True))


def test_any_batching_equals_loading_it_all_from_a_file(shop, sqlite):
    rng, kinds = random.Random(0), ["view", "cart", "purchase", "purchase", "return", "skip", "impression"]
    events = [
        {"user": rng.choice(["u1", "new"]), "item": f"p{rng.randrange(5)}", "type": rng.choice(kinds)}
        | {"quantity": rng.randint(1, 3), "basket": f"b{n // 4}", "timestamp": 1_700_000_000 + n}
        for n in range(60)
    ]
    rows = pl.DataFrame(events).rename({"type": "event", "basket": "order_id"})
    whole = rb.load(pl.concat([pl.read_csv(shop / "log.csv"), rows], how="diagonal"))
    expected = {user: pairs_of(whole, user) for user in ("u1", "new")}
    with in_process(shop / "model", sqlite) as client:
        while events:
            size = rng.randint(1, 9)
            ok(post(client, *events[:size]))
            del events[:size]
            folded(client) if rng.random() < 0.3 else history(client, "u1")
        assert {user: history(client, user) for user in expected} == expected
    with in_process(shop / "model", sqlite) as client:
        assert {user: history(client, user) for user in expected} == expected
    trained = load_with_store(sqlite, shop / "log.csv")
    assert {user: pairs_of(trained, user) for user in expected} == expected


def test_types_keep_the_weights_of_training(shop, sqlite):
    rb.train(rb.load(shop / "log.csv", event_weights={"purchase": 20, "poke": -2}), "popular").save(shop / "model")
    with in_process(shop / "model", sqlite) as client:
        ok(post(client, *({"user": "x", "item": "p1", "type": "buy"}, {"user": "x", "item": "p2", "type": "poke"})))
        assert history(client, "x") == {"p1": 20, "p2": -2}
        assert "--event-weight 'prod=2'" in post(client, {"user": "x", "item": "p1", "type": "prod"}).json()["detail"]
    assert pairs_of(load_with_store(sqlite, shop / "log.csv"), "x") == {"p1": 5, "p2": -2}


def test_an_event_in_both_the_file_and_the_store_counts_once(shop, sqlite):
    event = {"user": "u1", "item": "p2", "type": "purchase", "timestamp": 1_700_000_000}
    with in_process(shop / "model", sqlite) as client:
        ok(post(client, event, event | {"timestamp": 1_700_000_001}))
    with (shop / "log.csv").open("a") as log:
        log.write("u1,p2,purchase,,1700000000\n")
    assert pairs_of(load_with_store(sqlite, shop / "log.csv"), "u1")["p2"] == 10
    rb.train(rb.load(shop / "log.csv"), "popular").save(shop / "model")
    with in_process(shop / "model", sqlite) as client:
        assert history(client, "u1")["p2"] == 10
        folded(client)
        assert history(client, "u1")["p2"] == 10
        ok(client.delete("/v1/users/u1"))
        ok(post(client, event))
        assert history(client, "u1") == {"p2": 5}


@pytest.mark.parametrize("ahead", [8 * 3600, 80 * 365 * 86_400])
def test_a_posted_rating_outranks_a_row_that_is_dated_ahead(ahead, files, tmp_path, sqlite):
    row = pl.DataFrame({"user": [1], "item": [160], "rating": [5.0], "timestamp": [int(time.time()) + ahead]})
    pl.concat([pl.read_csv(files / "ratings.csv"), row]).write_csv(tmp_path / "log.csv")
    rb.train(rb.load(tmp_path / "log.csv"), "popular").save(tmp_path / "model")
    with in_process(tmp_path / "model", sqlite) as client:
        ok(post(client, {"user": 1, "item": 160, "rating": 1}))
        assert history(client, 1)[160] == 1
    assert pairs_of(load_with_store(sqlite, tmp_path / "log.csv"), 1)[160] == 1


def test_a_dislike_is_one_in_a_log_of_only_high_ratings(files, tmp_path, sqlite):
    rb.train(rb.load(pl.read_csv(files / "ratings.csv").filter(pl.col("rating") >= 4)), "ease").save(tmp_path / "model")
    with in_process(tmp_path / "model", sqlite) as client:
        ok(post(client, {"user": "u", "item": 101, "weight": -1}, {"user": "u", "item": 102, "rating": 1}))
        assert [row["liked"] for row in ok(client.get("/v1/users/u/history"))["items"]] == [False, False]
        low, high = (client.post("/v1/recommendations", json={"history": {"101": stars}}) for stars in (1, 5))
        assert items_of(low) != items_of(high)


@pytest.mark.parametrize("nothing", [{"weight": 0}, {"type": "impression"}])
@pytest.mark.parametrize("model", ["rated", "clicked"])
def test_an_impression_changes_no_list(nothing, model, request, sqlite):
    with in_process(request.getfixturevalue(model), sqlite) as client:
        before = listed(client, 1)
        ok(post(client, {"user": 1, "item": before[0]} | nothing))
        assert listed(client, 1) == before
        folded(client)
        assert listed(client, 1) == before


def test_in_a_shop_a_view_hides_nothing_and_a_purchase_does(shop_client):
    ok(post(shop_client, {"user": "x", "item": "p1", "type": "view"}, {"user": "x", "item": "p2", "type": "purchase"}))
    assert listed(shop_client, "x", only=["p1", "p2"]) == ["p1"]
    body = {"user": "x", "only": ["p1", "p2", "p3"], "seen": ["view", "purchase"]}
    assert items_of(shop_client.post("/v1/recommendations", json=body)) == ["p3"]


def test_events_with_no_user_teach_at_the_next_training(shop_client, shop, sqlite):
    ok(post(shop_client, *({"basket": "b", "item": item, "type": "purchase"} for item in ("p1", "p2"))))
    assert "give a user, a session or a basket" in post(shop_client, {"item": "p1"}).json()["detail"]
    data = load_with_store(sqlite, shop / "log.csv")
    assert (data.n_users, data.items.values.gather(data.anonymous.items).to_list()) == (40, ["p1", "p2"])
