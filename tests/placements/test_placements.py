"""What each placement lists."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from every_model import EVERY_MODEL
from samples import sample_dataset, sample_frames

import recblend as rb
from recblend.cli import main
from recblend.demo.shop import generated
from recblend.recommender.batches import batches
from recblend.rules.config import BUILT_IN
from recblend.scoring.explanation import Explanation
from recblend.scoring.protocol import for_each_query

SHOP = generated(200)
BOUGHT = {user: set(skus) for user, skus in SHOP.orders.group_by("customer_id").agg("sku").iter_rows()}


@pytest.fixture(scope="module")
def shop():
    return rb.load(SHOP.orders, SHOP.products)


@pytest.fixture(scope="module")
def rec(shop):
    return rb.train(shop, "ease")


def items(frame):
    return frame["item"].to_list()


@pytest.mark.parametrize("name", list(EVERY_MODEL))
def test_every_model_answers_every_placement(name):
    data = sample_dataset(n_users=40, n_items=48)
    rec, context = rb.train(data, EVERY_MODEL[name]), [101, 106, 111]
    for placement in BUILT_IN:
        lists = rec.recommend([1, 2, 999], 3, placement=placement, context=context, explain=True)
        for _, listed in lists.group_by("user"):
            assert listed["item"].is_unique().all() and listed["item"].is_in(context).any() == (placement == "rerank")
        assert len(lists) == 9 or placement == "buy-again"
        parts = lists.select(pl.sum_horizontal("collaborative", "content", "popularity", "baseline")).to_series()
        np.testing.assert_allclose(parts, lists["score"], atol=2e-3, rtol=2e-3)
        alone = rec.recommend([2], 3, placement=placement, context=context)
        np.testing.assert_allclose(alone["score"], lists.filter(user=2)["score"], atol=2e-3, rtol=2e-3)
    audience = rec.audience([101, 148], k=5)
    assert audience["rank"].to_list() == [1, 2, 3, 4, 5] * 2 and audience["score"].is_finite().all()


@pytest.mark.parametrize("model", ["popular", "als", "content"])
def test_bought_together_finds_the_complement_under_any_model(shop, model):
    rec = rb.train(shop, model)
    things = [("teapot", "teacup"), ("grinder", "mug"), ("planter", "trowel")]
    for thing, complement in things:
        listed = rec.recommend(placement="bought-together", context=[f"{thing}-acme-red"], k=1)
        assert listed.select("item", "source").row(0) == (f"{complement}-acme-red", "baskets")


def test_a_basket_is_completed_for_each_of_its_items(rec):
    listed = rec.recommend(placement="basket", context=["teapot-acme-red", "planter-cove-blue"], k=2)
    assert set(items(listed)) == {"teacup-acme-red", "trowel-cove-blue"}


@pytest.mark.parametrize("placement", ["similar", "bought-together", "basket"])
def test_a_known_user_moves_the_list_toward_what_they_buy(rec, placement):
    users, asked = [user for user in BOUGHT if user][:60], {"placement": placement, "context": ["teapot-acme-red"]}
    anybodys, lists = items(rec.recommend(**asked)), rec.recommend(users, **asked)
    own = sum(item in BOUGHT[user] for user, item in lists.select("user", "item").iter_rows())
    assert own > sum(item in BOUGHT[user] for user in users for item in anybodys)


def test_a_context_table_gives_a_list_for_each_of_its_users(rec, recwarn):
    table = pl.DataFrame(
        {"user": ["page-1", "3", "page-1"], "item": ["teapot-acme-red", "ink-cove-red", "mug-dune-red"]}
    )
    lists = rec.recommend(placement="basket", context=table, k=3)
    assert lists["user"].unique(maintain_order=True).to_list() == ["page-1", "3"] and not recwarn
    assert items(lists)[3:] == items(rec.recommend([3], 3, placement="basket", context=["ink-cove-red"]))
    assert items(lists)[:3] == items(rec.recommend(placement="basket", context=table[::2].drop("user"), k=3))


def test_buy_again_lists_purchases_by_frequency_and_no_returns():
    events = [(1, "milk", "purchase", day) for day in (1, 8, 15)] + [(1, "pan", "purchase", 2), (1, "jam", "view", 15)]
    events += [(1, "hat", "purchase", 14), (1, "hat", "return", 15), (2, "jam", "purchase", 3)]
    log = pl.DataFrame(events, ["user", "item", "event", "timestamp"], orient="row")
    rec = rb.train(rb.load(log.with_columns(pl.col("timestamp") * 86_400 + 1_700_000_000)), "popular")
    listed = rec.recommend([1], placement="buy-again", explain=True)
    assert listed.select("item", "source", "reason").rows() == [
        ("milk", "repeat-purchases", "you bought it before"),
        ("pan", "repeat-purchases", "you bought it before"),
    ]
    assert rec.recommend(history=[], placement="buy-again").is_empty()


def test_trending_follows_the_latest_events_and_takes_a_filter():
    events = [(user, "old", user) for user in range(60)] + [(user, "new", 100 + user) for user in range(60, 70)]
    log = pl.DataFrame([*events, (99, "other", 171)], ["user", "item", "timestamp"], orient="row")
    rec = rb.train(rb.load(log), "popular")
    assert items(rec.recommend(history=[], k=1)) == ["old"]
    assert items(rec.recommend(history=[], k=1, placement="trending")) == ["new"]
    assert items(rec.recommend(history=[], k=1, placement="trending", filter="item <> 'new'")) == ["other"]


def test_rerank_returns_every_item_in_the_models_order(rec):
    given = ["no-such", *SHOP.products["sku"][:30], "nor-this", "no-such"]
    with pytest.warns(rb.RecblendWarning, match="listed last: 'no-such', 'nor-this'"):
        listed = rec.recommend([1], placement="rerank", context=given, explain=True)
    assert items(listed)[:30] == items(rec.recommend([1], 30, only=given[1:31], include_seen=True))
    assert listed[30:].select("item", "source", "reason_kind").rows() == [
        ("no-such", "fallback:given", "given"),
        ("nor-this", "fallback:given", "given"),
    ]


@pytest.mark.filterwarnings("ignore::recblend.RecblendWarning")
def test_unknown_items_obey_filters_and_need_not_be_numbers():
    rec = rb.train(sample_dataset(), "ease")
    asked = {"users": [1], "placement": "rerank", "context": [7, 101, "x"]}
    assert items(rec.recommend(**asked)) == ["101", "7", "x"]
    assert items(rec.recommend(**asked, k=2)) == items(rec.recommend(**asked, exclude=["x"])) == ["101", "7"]
    assert items(rec.recommend(**asked, filter="genres = 'Action'")) == ["101"]
    assert items(rec.recommend(**asked, filter="genres IS NULL", pin={101: 1})) == ["7", "x"]
    assert items(rec.recommend([1], placement="rerank", context=[7, 8])) == [7, 8]


@pytest.mark.parametrize(
    ("columns", "together", "again", "trending"),
    [
        ({"order_id": "basket", "order_date": "time"}, "baskets", "repeat-purchases", "trending"),
        ({"order_id": "session_id", "order_date": "time"}, "fallback:sessions", "repeat-purchases", "trending"),
        ({"order_date": "time"}, "fallback:same-day", "repeat-purchases", "trending"),
        ({}, "fallback:histories", "fallback:recent", "fallback:popular"),
    ],
)
def test_the_source_says_what_stood_in(columns, together, again, trending):
    log = SHOP.orders.drop_nulls().select("customer_id", "sku", *columns).rename(columns).unique(maintain_order=True)
    rec = rb.train(rb.load(log), "popular")
    page = rec.recommend([1], 1, placement=["bought-together", "buy-again", "trending"], context=["teapot-acme-red"])
    assert page["source"].to_list() == [together, again, trending]


def test_a_page_has_no_item_twice_and_every_list_full(rec):
    names, context = ["bought-together", "similar", "for-you", "trending"], ["teapot-acme-red"]
    page = rec.recommend([1, 2], 8, placement=names, context=context)
    assert page.select("user", "placement").unique(maintain_order=True).rows() == [
        (u, n) for u in (1, 2) for n in names
    ]
    taken = []
    for name in names:
        listed = items(page.filter(user=2, placement=name))
        assert listed == items(rec.recommend([2], 8, placement=name, context=context, exclude=taken))
        taken += listed


def test_a_placement_says_which_events_hide_an_item():
    events = [(1, "viewed", "view"), (1, "carted", "add_to_cart"), (1, "bought", "purchase"), (2, "other", "purchase")]
    rec = rb.train(rb.load(pl.DataFrame(events, ["user", "item", "event"], orient="row")), "popular")

    def hidden(**options):
        return {"viewed", "carted", "bought"} - set(items(rec.recommend([1], **options)))

    assert hidden() == {"bought"}
    assert hidden(seen=["purchase", "cart"]) == {"bought", "carted"}
    assert hidden(seen="view") == {"viewed"}
    assert hidden(seen=[]) == hidden(include_seen=True) == set()


def test_a_session_follows_the_history_in_the_order_given():
    events, *_ = sample_frames(ratings=False)
    rec, own = rb.train(rb.load(events), "sequence"), events.filter(user=1)
    first, second = sorted(set(events["item"]) - set(own["item"]))[:2]
    latest = events["timestamp"].max()
    later = pl.DataFrame({"user": 1, "item": [second, first], "timestamp": [latest + 1, latest + 2]})
    listed = rec.recommend([1], session=[second, first])
    assert items(listed) == items(rec.recommend(history=pl.concat([own, later], how="vertical_relaxed")))
    assert items(listed) != items(rec.recommend([1], session=[first, second]))


def test_a_visitors_list_keeps_its_order(rec):
    given = ["whisk-acme-red", "ink-cove-red", "mug-dune-red"]
    for history in given, pl.DataFrame({"item": given}):
        (batch,) = batches(rec.data, None, 3, {"history": history})
        assert rec.data.items.values.gather(batch.requests[0].histories.items).to_list() == given


def test_an_audience_is_those_who_go_on_to_buy():
    earlier = SHOP.orders.filter(pl.col("order_date").dt.month() <= 8)
    later = SHOP.orders.filter(pl.col("order_date").dt.month() > 8).drop_nulls()
    skus, buyers = (
        later["sku"].value_counts().sort("count", "sku").tail(40)["sku"],
        set(later["sku", "customer_id"].rows()),
    )
    for model in "popular", "als":
        rec = rb.train(rb.load(earlier, SHOP.products), model)
        found = rec.audience(skus, k=10).select("item", "user").rows()
        by_chance = sum(sku in skus for sku, _ in buyers) * 10 / rec.data.n_users
        assert len(buyers.intersection(found)) > 3 * by_chance


def test_an_audience_for_a_new_item_goes_by_its_content(rec):
    new = {"item": "kettle", "title": "Acme teapot, green", "category": "Tea", "brand": "Acme"}
    listed = rec.update(items=[new]).audience(["kettle"], k=10)
    assert set(listed["source"]) == {"ease"}
    tea_drinkers = {user for user, skus in BOUGHT.items() if sum(sku.startswith("tea") for sku in skus) > 2}
    assert listed["user"].is_in(tea_drinkers).mean() > 2 * len(tea_drinkers) / len(BOUGHT)
    with pytest.warns(rb.RecblendWarning, match="most active users: 'kettle'"):
        assert rec.audience("kettle", k=2)["source"].to_list() == ["fallback:active"] * 2


def test_an_audience_leaves_out_those_who_have_the_item_unless_they_buy_again(rec):
    events, *_ = sample_frames()
    films = rb.train(rb.load(events), "ease")
    rated, disliked = (set(events.filter(pl.col("rating") <= most, item=101)["user"]) for most in (5, 2))
    assert set(films.audience(101, k=999)["user"]) == set(events["user"]) - rated
    assert set(films.audience(101, k=999, include_seen=True)["user"]) == set(events["user"]) - disliked
    (best,) = rec.audience("ink-cove-red", k=1)["user"]
    assert "ink-cove-red" in BOUGHT[best] and best not in rec.audience("ink-cove-red", exclude_users=[best])["user"]


def test_the_commands_read_contexts_and_items_from_files(rec, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rec.save("shop.recblend")
    asked = pl.DataFrame({"user": [1, 2], "item": ["teapot-acme-red", "ink-cove-red"]})
    asked.write_csv("asked.csv")
    for words, expected in [
        ("audience shop.recblend mug-dune-red --for asked.csv", rec.audience(["mug-dune-red", *asked["item"]])),
        (
            "recommend shop.recblend --placement basket --context asked.csv",
            rec.recommend(placement="basket", context=asked),
        ),
    ]:
        with pytest.raises(SystemExit, match="0"):
            main([*words.split(), "--output", "lists.csv"])
        assert pl.read_csv("lists.csv").drop("score").equals(expected.drop("score"))


class Learned(rb.Scorer):
    """Has learned some placements and an audience: an item's score is its position, and a user's their events."""

    placements = frozenset({"for-you", "basket", "buy-again"})

    def _score(self, queries, items):
        return for_each_query(np.arange(queries.histories.n_items, dtype=np.float32), len(queries), items)

    def explain(self, query, item):
        return Explanation.whole("position", "popularity", item)

    def audience(self, users, items):
        return np.repeat(users.histories.lengths[:, None], len(items), axis=1).astype(np.float32)


def test_a_scorer_that_has_learned_a_placement_answers_it_within_the_placements_limits(rec):
    learned, skus = replace(rec, scorer=Learned()), sorted(SHOP.products["sku"], reverse=True)
    page = learned.recommend([1], 2, placement=["basket", "buy-again", "bought-together"], context=[skus[1]])
    assert items(page)[:4] == [skus[0], skus[2], *sorted(BOUGHT[1] - set(skus[:3]), reverse=True)[:2]]
    assert page["source"].to_list() == ["ease"] * 4 + ["baskets"] * 2
    most = sorted((len(own) for user, own in BOUGHT.items() if user), reverse=True)[:5]
    assert [len(BOUGHT[user]) for user in learned.audience(skus[0], k=5)["user"]] == most
    without_baskets = replace(rb.train(sample_dataset(times=False), "ease"), scorer=Learned())
    assert without_baskets.recommend([1], 1, placement="basket", context=[101])["source"][0] == "fallback:histories"
