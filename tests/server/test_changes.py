"""Events, items and users that change while a model is served, on both databases."""

import random
from collections import Counter
from pathlib import Path

import polars as pl
import pytest
from every_model import TRAINABLE
from samples import sample_dataset
from serving import history, in_process, items_of, listed, ok, post, until

import recblend as rb
from recblend.cli import main
from recblend.server import live


def retrain(files, log, store, output, *options):
    tables = [files / f"{log}.csv", "--items", files / "items.csv", *options]
    with pytest.raises(SystemExit) as ended:
        main(list(map(str, ["train", *tables, "--model", "als", "--store", store, "--output", output])))
    assert ended.value.code == 0


def swap(client, replace):
    before = client.service.follower.loaded
    replace()
    until(lambda: client.service.follower.loaded != before)


def test_an_event_changes_the_very_next_answer_on_every_server(clicked, store):
    recommender = rb.Recommender.load(clicked)
    with in_process(clicked, store) as one, in_process(clicked, store) as other:
        for moment in range(4):
            event = {"user": 1, "item": listed(one, 1)[0], "timestamp": 1_700_000_000 + moment}
            assert ok(post(one, event)) == {"accepted": 1, "duplicates": 0}
            recommender = recommender.update(pl.DataFrame([event]))
            assert listed(other, 1) == listed(one, 1) == recommender.recommend([1])["item"].to_list()


def test_a_repeated_id_counts_once_and_a_batch_is_all_or_nothing(clicked, store):
    event = {"user": "new", "item": 101, "id": "a"}
    with in_process(clicked, store) as client:
        assert ok(post(client, event, event)) == {"accepted": 1, "duplicates": 1}
        refused = post(client, {"user": "new", "item": 102}, {"user": "new", "item": 103, "rating": 4})
        assert (refused.status_code, refused.json()["detail"][:9]) == (422, "events.1:")
    with in_process(clicked, store) as client:
        assert ok(post(client, event, event | {"id": "b"})) == {"accepted": 1, "duplicates": 1}
        assert history(client, "new") == {101: 2}


def test_the_latest_rating_counts(client):
    ok(post(client, {"user": "u", "item": 101, "rating": 4, "timestamp": "2024-05-01T00:00:00Z"}))
    ok(post(client, {"user": "u", "item": 101, "rating": 5, "timestamp": 1_720_000_000_000}))
    ok(post(client, {"user": "u", "item": 101, "rating": 1, "timestamp": 1_600_000_000}))
    assert history(client, "u") == {101: 5}
    ok(post(client, {"user": "u", "item": 101, "rating": 2, "timestamp": "2999-01-01T00:00:00Z"}))
    ok(post(client, {"user": "u", "item": 101, "rating": 3}))
    assert history(client, "u") == {101: 3}


def test_a_put_item_is_listed_at_once_and_a_deleted_one_never(rated, store):
    with in_process(rated, store) as one, in_process(rated, store) as other:
        ok(post(one, {"user": "early", "item": 900}))
        ok(one.put("/v1/items/900", json={"title": "The zyzzyva ghost crypt (2020)", "Genres": ["Horror"]}))
        for client in one, other:
            assert 900 in items_of(client.post("/v1/recommendations", json={"history": [104, 108], "k": 20}))
            assert all(item % 4 == 0 for item in items_of(client.get("/v1/items/900/similar?k=3")))
            assert list(history(client, "early")) == [900]
        for item in 900, 104:
            ok(other.delete(f"/v1/items/{item}"))
        ok(post(one, {"user": 2, "item": 104}))
        assert not {900, 104} & {*listed(one, 1, k=99, include_seen=True), *listed(one, "x", only=[900, 104, 101])}
        assert not {900, 104} & {*items_of(one.get("/v1/items/108/similar?k=99")), *items_of(one.get("/v1/items?k=99"))}
        assert one.get("/v1/items/104/similar").status_code == 404
        ok(one.put("/v1/items/104", json={}))
        assert listed(other, "x", only=[900, 104], where="genres=Horror") == [104]


def test_a_deleted_user_is_unknown_and_leaves_no_events(rated, store):
    with in_process(rated, store) as one, in_process(rated, store) as other:
        ok(post(one, {"user": 1, "item": 101, "id": "a-private-event"}))
        ok(one.delete("/v1/users/1"))
        for client in one, other:
            assert history(client, 1) == {}
            assert 1 not in ok(client.get("/v1/users"))["users"]
            until(lambda client=client: not client.service.live.recent)
            deleted, unknown = (ok(client.get(f"/v1/users/{user}/recommendations")) for user in (1, "x"))
            assert deleted["items"] == unknown["items"]
        assert [change.kind for run in one.service.store.changes(0) for change in run] == ["delete user"]
        assert not any(b"a-private-event" in file.read_bytes() for file in Path(rated).parent.glob("store.sqlite*"))
        ok(post(one, {"user": 1, "item": 102, "rating": 5}))
    with in_process(rated, store) as restarted:
        assert history(restarted, 1) == {102: 5}


def test_a_restarted_server_answers_as_before(rated, sqlite):
    with in_process(rated, sqlite) as client:
        ok(client.put("/v1/items/900", json={"genres": "Drama"}))
        ok(post(client, {"user": 1, "item": 900, "rating": 5}, {"user": 2, "item": 101, "rating": 1}))
        before = ok(client.get("/v1/users/1/recommendations"))["items"]
    with in_process(rated, sqlite) as client:
        assert ok(client.get("/v1/users/1/recommendations"))["items"] == before


def test_any_mix_of_changes_folds_and_retraining_counts_each_event_once(files, clicked, store, monkeypatch):
    monkeypatch.setattr(live, "MOST_RECENT", 5)
    rng, users, gone = random.Random(1), [1, 2, 3, 900], set()
    truth = {user: Counter(pl.read_csv(files / "clicks.csv").filter(user=user)["item"]) for user in users}
    with in_process(clicked, store) as one, in_process(clicked, store) as other:
        for step in range(90):
            user, item, client, chance = (
                rng.choice(users),
                rng.randint(101, 108),
                rng.choice([one, other]),
                rng.random(),
            )
            if step % 40 == 25:
                swap(other, lambda: swap(one, lambda: retrain(files, "clicks", store, clicked)))
            elif chance < 0.06:
                ok(client.delete(f"/v1/users/{user}"))
                truth[user].clear()
            elif chance < 0.16:
                ok(client.delete(f"/v1/items/{item}"))
                gone.add(item)
            elif chance < 0.22:
                ok(client.put(f"/v1/items/{item}", json={"genres": "Drama"}))
                gone.discard(item)
            else:
                ok(post(client, {"user": user, "item": item}))
                truth[user][item] += 1
            reader = rng.choice([one, other])
            assert {user: history(reader, user) for user in users} == truth
            assert set(listed(reader, user, k=99)) == set(range(101, 161)) - gone - set(truth[user])
        until(lambda: len(one.service.live.recent) <= 5)


def test_retraining_keeps_deletions_and_learns_new_columns(files, rated, store, tmp_path):
    pl.DataFrame({"user": [1, 2], "item": [101, 101], "tag": ["a-private-tag", "fun"]}).write_csv(tmp_path / "tags.csv")
    with in_process(rated, store) as client:
        ok(client.delete("/v1/users/1"))
        ok(client.delete("/v1/items/102"))
        for item in "new", 103, 104:
            ok(client.put(f"/v1/items/{item}", json={"genres": "Western", "mood": "bleak"}))
        ok(post(client, {"user": 2, "item": "new", "rating": 2}))
        options = "--items", tmp_path / "tags.csv", "--user-features", files / "users.csv"
        swap(client, lambda: retrain(files, "ratings", store, rated, *options))
        assert set(listed(client, "x", where="genres=Western")) == {"new", 103, 104}
    trained = rb.Recommender.load(rated)
    assert trained.data.users.find([1, 2]).tolist() == [-1, 0]
    assert b"a-private-tag" not in Path(rated).read_bytes()
    assert "102" not in trained.recommend(k=99, include_seen=True)["item"]
    assert "mood" in [block.name for block in trained.data.catalogue.blocks]
    assert trained.data.catalogue.table["genres"][int(trained.data.items.find([103])[0])] == "Western"
    with in_process(rated, str(tmp_path / "another.sqlite")) as client:
        assert history(client, 2)["new"] == 2
        assert 102 not in listed(client, "x", k=99)


def test_a_model_from_the_files_alone_gets_all_of_the_store(files, rated, sqlite):
    with in_process(rated, sqlite) as client:
        ok(client.delete("/v1/users/1"))
        ok(post(client, {"user": "u", "item": 101, "rating": 5}, {"user": "u", "item": 102, "rating": 1}))
        swap(client, lambda: rb.Recommender.load(files / "clicked.recblend").save(rated))
        assert (history(client, 1), history(client, "u")) == ({}, {101: 1, 102: -1})


def test_a_put_that_a_later_model_cannot_take_stops_nothing(files, rated, sqlite):
    items = pl.read_csv(files / "items.csv").with_columns(price=pl.col("item") * 1.37)
    with in_process(rated, sqlite) as client:
        ok(client.put("/v1/items/900", json={"price": "ask us"}))
        ok(client.put("/v1/items/901", json={"price": 3.5}))
        swap(client, lambda: rb.train(rb.load(files / "ratings.csv", items), rb.Popular()).save(rated))
        assert listed(client, 1, where="price=3.5") == [901]
        assert listed(client, 1, only=[900]) == [900]
        assert "holds numbers" in client.put("/v1/items/902", json={"price": "ask us"}).json()["detail"]


@pytest.mark.parametrize("name", TRAINABLE)
def test_every_model_takes_every_kind_of_change(name, tmp_path, sqlite):
    rb.train(sample_dataset(), name).save(tmp_path / "model")
    with in_process(tmp_path / "model", sqlite) as client:
        first, second, *_ = listed(client, 1)
        ok(post(client, {"user": 1, "item": first, "rating": 5}, {"user": "new", "item": "unheard of"}))
        ok(client.delete(f"/v1/items/{second}"))
        ok(client.delete("/v1/users/2"))
        ok(client.put("/v1/items/900", json={"title": "The ghost fog", "genres": "Horror"}))
        everything = listed(client, 1, k=100, explain=True)
        assert 900 in everything and not {first, second} & set(everything)
        assert listed(client, 2) == listed(client, "unknown-user")
