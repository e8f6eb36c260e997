"""A reason is held to what happens when the request is made again without the item that it names."""

import numpy as np
import polars as pl
import pytest
from samples import sample_dataset

import recblend as rb
from recblend.demo.shop import generated

SHOP = generated(120)
FILMS = sample_dataset(n_users=200, n_items=120)


@pytest.fixture(scope="module")
def shop():
    return rb.train(rb.load(SHOP.orders, SHOP.products), "ease")


@pytest.mark.parametrize("model", ["ease", "als", "item-knn", "content", "weighted", "mixed"])
def test_an_item_is_named_just_where_the_listed_one_falls_away_without_it(model):
    rec, rng, named = rb.train(FILMS, model), np.random.default_rng(0), []
    for _ in range(6):
        likes = (rng.choice(110, 5, replace=False) + 101).tolist()
        without = {one: rec.recommend(history=[*filter(one.__ne__, likes)], exclude=[one])["item"] for one in likes}
        for row in rec.recommend(history=likes, explain=True).iter_rows(named=True):
            needed = {one for one in likes if row["item"] not in without[one]}
            because = {row["because"], row["also_because"]} - {None}
            assert because <= needed and len(because) == min(len(needed), 2)
            assert (row["reason_kind"] == "liked-item") == bool(needed) == row["reason"].startswith("because you liked")
            named.append(bool(needed))
    assert np.mean(named) > 0.4


def test_what_everybody_gets_is_popular_whatever_the_user_likes():
    pairs = [(user, "hit") for user in range(30)] + [(user, f"niche-{user % 10}") for user in range(30)]
    pairs += [(user, f"sequel-{user % 10}") for user in range(20)]
    log = pl.DataFrame(pairs, ["user", "item"], orient="row")
    rec = rb.train(rb.load(log), "item-knn")
    listed = rec.recommend(history=["niche-1"], k=2, explain=True).sort("item")
    assert listed.select("item", "reason").rows() == [
        ("hit", "popular with others"),
        ("sequel-1", "because you had niche-1"),
    ]
    assert listed["popularity"].to_list() == pytest.approx([listed["score"][0], 0])
    assert listed["collaborative"].to_list() == pytest.approx([0, listed["score"][1]])


def test_shares_are_measured_against_somebody_with_no_history():
    rec = rb.train(FILMS, "mf")
    row = rec.recommend([1], k=1, explain=True).row(0, named=True)
    anybodys = rec.recommend(history=[], only=[row["item"]], explain=True).row(0, named=True)
    assert row["popularity"] >= anybodys["score"] - anybodys["baseline"] - 1e-4


@pytest.mark.parametrize("model", ["ease", "als", "mf", "user-knn"])
def test_a_dislike_is_never_a_reason(model):
    rec = rb.train(FILMS, model)
    for history in {101: 1, 102: 2}, {101: 1, 102: 3, 103: 5}:
        listed = rec.recommend(history=history, k=30, include_seen=True, explain=True)
        assert {*listed["because"], *listed["also_because"]} <= {None, 103}
        assert not listed["reason"].str.contains("rated").any()


def test_the_verb_is_what_the_user_did():
    events = [(user, f"{thing}-{user % 15}", "purchase") for user in range(45) for thing in ("lamp", "bulb")]
    events += [(user, f"hit-{number}", "purchase") for user in range(50, 60) for number in range(20)]
    rec = rb.train(rb.load(pl.DataFrame(events, ["user", "item", "event"], orient="row")), "item-knn")

    def reasons(*types):
        history = [{"item": "lamp-3", "event": one} for one in types]
        return dict(rec.recommend(history=history, k=40, explain=True).select("item", "reason").rows())

    assert reasons("view", "purchase")["bulb-3"] == "because you bought lamp-3"
    assert reasons("view")["bulb-3"] == "because you looked at lamp-3"
    assert "lamp-3" not in " ".join(reasons("view", "purchase", "return").values())


def test_a_basket_names_the_item_that_each_goes_with(shop):
    listed = shop.recommend(placement="basket", context=["teapot-acme-red", "planter-cove-blue"], k=2, explain=True)
    assert listed.sort("item").select("reason_kind", "because", "reason").rows() == [
        ("bought-together", "teapot-acme-red", "often bought with Acme teapot, red"),
        ("bought-together", "planter-cove-blue", "often bought with Cove planter, blue"),
    ]
    assert shop.similar("teapot-acme-red", k=1, explain=True)["reason"][0].startswith("similar to Acme teapot, red")


def test_trending_and_new_items_say_so(shop):
    assert set(shop.recommend([1], placement="trending", explain=True)["reason_kind"]) == {"trending"}
    grown = shop.update(items=[{"item": "kettle", "title": "Kettle"}])
    assert grown.recommend([1], only=["kettle"], explain=True)["reason_kind"].to_list() == ["new"]


def test_the_rule_that_moved_an_item_is_named_apart_from_the_sentence(shop):
    plain = shop.recommend([1], k=60)["item"]
    boost = f"item = '{plain[39]}'"
    listed = shop.recommend([1], 4, boost={boost: 30}, pin={plain[50]: 4}, explain=True)
    assert listed["item"].to_list() == [plain[0], plain[39], plain[1], plain[50]]
    assert listed["rule"].to_list() == [None, f"boost {boost} by 30", None, "pin"]
    assert listed["reason"].eq("promoted").to_list() == [False, True, False, True]
    for options, rule in ({"at_most": {"category": 1}}, "at most 1 per category"), ({"diversity": 0.9}, "diversity"):
        listed = shop.recommend([1], 5, explain=True, **options)
        has_risen = [item not in plain[: place + 1] for place, item in enumerate(listed["item"])]
        assert any(has_risen) and listed["rule"].to_list() == [rule if risen else None for risen in has_risen]
