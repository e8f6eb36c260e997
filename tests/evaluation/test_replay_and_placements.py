"""Replays and placements, against the same questions put to a model through its public methods."""

from itertools import pairwise

import numpy as np
import polars as pl
import pytest
from orders import orders
from samples import sample_frames

import recblend as rb

TIME = pl.col("timestamp")
PLACEMENTS = ["similar", "bought-together", "basket", "buy-again", "trending", "rerank", "audience"]

pytestmark = pytest.mark.filterwarnings("ignore::recblend.RecblendWarning")


@pytest.fixture(scope="module")
def shop():
    return rb.load(orders())


def by(frame, key="user", column="item"):
    return dict(frame.group_by(pl.col(key).cast(pl.String), maintain_order=True).agg(column).rows())


def recalls(lists, relevant):
    return [rb.metrics.recall_at_k(lists.get(key, []), items, k=10) for key, items in relevant.items()]


@pytest.mark.parametrize("name", ["ease", "trending"])
def test_a_replay_asks_a_model_that_update_has_fed_all_earlier_steps(name):
    log, _, _ = sample_frames(n_users=200, ratings=False)
    moments = np.quantile(log["timestamp"], np.linspace(0.8, 1, 5))
    model, expected = rb.train(rb.load(log.filter(TIME.le(moments[0]))), name), []
    for start, end in pairwise(moments):
        step = log.filter(TIME.gt(start), TIME.le(end))
        returning = step.filter(pl.col("user").is_in(model.data.users.values.implode()))
        expected += recalls(by(model.recommend(returning["user"])), by(returning))
        model = model.update(step)
    results = rb.evaluate(rb.load(log), name, split="replay", steps=4)
    assert results.value(name, "recall") == pytest.approx(np.mean(expected))
    assert results.protocol["steps"] == 4 and results.counts.held_out_rows == len(log.filter(TIME.gt(moments[0])))


def test_a_replay_follows_short_lived_items_where_one_cut_cannot():
    rng = np.random.default_rng(0)
    hours = np.sort(rng.uniform(0, 300, 6000))
    articles = (hours - rng.uniform(0, 8, len(hours))).astype(int)
    news = rb.load(
        pl.DataFrame({"user": rng.integers(400, size=6000), "item": articles, "timestamp": 1.6e9 + hours * 3600})
    )
    once, replayed = (rb.evaluate(news, "trending", split=split) for split in ("future", "replay"))
    assert replayed.value("trending", "recall") > 2 * once.value("trending", "recall")
    for fold in replayed.folds:
        latest = news.items.values.gather(fold.truth.held_out.items).max()
        assert news.items.values.gather(fold.answers["trending"].lists.ravel()).max() <= latest + 1


@pytest.mark.parametrize("placement", PLACEMENTS)
def test_a_placement_is_measured_on_the_lists_that_it_gives(shop, placement, tmp_path):
    results = rb.evaluate(shop, "ease", placement=placement)
    tables, log = results.split_tables(), orders()
    model = rb.train(
        rb.load(log.filter(TIME.le(log["timestamp"].quantile(0.9))), items=log.select("item").unique()), "ease"
    )
    test, context = tables["test"], tables.get("context")
    if placement == "audience":
        expected = recalls(by(model.audience(test["item"]), "item", "user"), by(test, "item", "user"))
    else:
        if placement in ("similar", "bought-together", "trending"):
            test, context = (
                one if one is None else one.with_columns(user="page " + pl.col("user")) for one in (test, context)
            )
        asked = {"users": test["user"]} if context is None else {"context": context}
        expected = recalls(by(model.recommend(placement=placement, **asked)), by(test))
    assert results.value("ease", "recall") == pytest.approx(np.mean(expected), abs=0.005)
    assert results.protocol["placement"] == placement and results.to_json()
    if placement in ("bought-together", "basket", "audience"):
        results.report(tmp_path / "report.html")
        assert f"For {placement}, " in (tmp_path / "report.html").read_text("utf-8")


@pytest.mark.parametrize("options", [{"split": "random", "folds": 2}, {"split": "replay", "steps": 2}, {"folds": 2}])
def test_placements_take_folds_and_replays(shop, options):
    results = rb.evaluate(shop, "ease", placement="basket", **options)
    assert len(results.folds) == 2 and results.value("ease", "recall") > 4 * 10 / shop.n_items  # four times chance


def test_a_named_placement_is_measured_under_its_rules(shop, tmp_path):
    (tmp_path / "shop.toml").write_text('[placements.cart]\nplacement = "basket"\npin = { "101" = 1 }')
    results = rb.evaluate(shop, "ease", placement="cart", config=tmp_path / "shop.toml")
    assert np.mean(results.folds[0].answers["ease"].lists[:, 0] == shop.items.find([101])[0]) > 0.9


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"split": "replay"}, "has no times"),
        ({"split": "replay", "folds": 2}, "steps in place of folds"),
        ({"split": "replay", "steps": 0}, "steps"),
        ({"steps": 5}, "Steps belong"),
        ({"placement": "baskte"}, "basket"),
        ({"placement": "basket", "split": "new-items"}, "takes the split"),
        ({"placement": "basket", "metric": "rmse"}, "cannot decide"),
        ({"placement": "buy-again"}, "no examples for 'buy-again'"),
    ],
)
def test_mistakes_are_named(options, complaint):
    with pytest.raises(rb.RecblendError, match=complaint):
        rb.evaluate(rb.load(sample_frames(times=False)[0]), "popular", **options)
