"""`popular`, `trending` and `sequence` against their formulas."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from samples import dataset_of, sample_frames

import recblend as rb
from recblend.scoring.queries import Queries

EVENTS = sample_frames()[0]
DATA = dataset_of(EVENTS)
ITEMS = DATA.items.find(EVENTS["item"])
# On a scale of 1 to 5, 2.2 is neutral and 4.5 is a plain like.
PREFERENCES = (EVENTS["rating"].to_numpy() - 2.2) / 2.3
AGES = (EVENTS["timestamp"].max() - EVENTS["timestamp"]).to_numpy() / 86_400


def scores_of(model, data=DATA):
    return model.fit(data).score(Queries.of(data))


def test_popular_adds_up_preferences():
    assert_allclose(scores_of(rb.Popular())[3], np.bincount(ITEMS, PREFERENCES), atol=1e-4)


def test_popular_counts_repeats_for_less_and_returns_against():
    log = pl.DataFrame({"user": [1, 2, 1, 1, 2], "item": [1, 1, 2, 3, 3], "quantity": [1, 1, 15, 1, -1]})
    assert_allclose(scores_of(rb.Popular(), rb.load(log))[0], [2, 2, 0], atol=1e-6)


@pytest.mark.parametrize("days", [3, 90])
def test_trending_halves_an_event_with_each_half_life(days):
    expected = np.bincount(ITEMS, PREFERENCES * 0.5 ** (AGES / days))
    assert_allclose(scores_of(rb.Trending(days))[0], expected, atol=1e-4)


@pytest.mark.parametrize("share", [0.05, 0.3])
def test_trending_halves_an_event_with_each_share_of_the_log(share):
    later = (AGES[:, None] > AGES).mean(axis=1)
    weights = PREFERENCES * 0.5 ** (later / share)
    errors = scores_of(rb.Trending(half_life_share=share))[0] - np.bincount(ITEMS, weights)
    assert (np.abs(errors) <= (2 ** (0.002 / share) - 1) * np.bincount(ITEMS, np.abs(weights))).all()


def test_trending_with_beta_puts_a_sudden_start_above_a_steady_seller():
    steady = pl.DataFrame({"user": range(100), "item": "steady", "timestamp": 86_400 * np.arange(-99, 1)})
    sudden = pl.DataFrame({"user": range(2), "item": "sudden", "timestamp": np.zeros(2, np.int64)})
    data = rb.load(pl.concat([steady, sudden]).with_columns(pl.col("timestamp") + 1_700_000_000))
    faded = (0.5 ** (np.arange(100) / 5)).sum()
    for beta, expected in (
        (0, {"steady": faded, "sudden": 2}),
        (0.5, {"sudden": 2 / 3**0.5, "steady": faded / 101**0.5}),
    ):
        listed = rb.train(data, rb.Trending(5, beta=beta)).recommend(users=[0], include_seen=True)
        assert listed["item"].to_list() == list(expected)
        assert_allclose(listed["score"], list(expected.values()), rtol=1e-4)


def test_trending_follows_an_update():
    rush = pl.DataFrame({"user": range(30), "item": 777, "rating": 5, "timestamp": EVENTS["timestamp"].max() + 60})
    assert rb.train(DATA, "trending").update(rush).recommend(history=[101], k=1)["item"].item() == 777


@pytest.mark.parametrize(
    "model",
    [rb.Sequence(), rb.Sequence(3, 0, 0, 0.8), rb.Sequence(2, 1, 1.5, 0, 5, "seen")],
    ids=["usual", "ahead", "few"],
)
def test_sequence_is_its_dense_formula(model, monkeypatch):
    monkeypatch.setattr("recblend.models.sequence.PAIRS_A_BLOCK", 500)
    weights = np.ones(len(EVENTS)) if model.values == "seen" else PREFERENCES
    log = EVENTS.with_columns(item=ITEMS, weight=weights).sort("user", "timestamp", "item")
    near, asked = np.zeros((DATA.n_items, DATA.n_items)), np.zeros(DATA.histories.shape)
    for user, history in enumerate(log.partition_by("user")):
        items, times, own = (history[name].to_numpy() for name in ("item", "timestamp", "weight"))
        places, likes = np.arange(len(items)), np.maximum(own, 0)
        apart = np.abs(places - places[:, None])
        direction = np.interp(np.sign(times - times[:, None]), [-1, 1], [model.backward, 1])
        closeness = np.maximum(1 - (apart - 1) / model.window, 0) * (apart > 0)
        near[np.ix_(items, items)] += np.outer(likes, likes) * direction * closeness
        decay = 0.5 ** (places[::-1] / (model.half_life or np.inf))
        asked[user, items] = own * [decay[times == time].mean() for time in times]
    totals = np.bincount(ITEMS, np.maximum(weights, 0))
    links = near / np.maximum(np.outer(totals**0.5, totals**model.beta), 1e-9)
    scorer = model.fit(DATA)
    found = scorer.links.matrix.dense()
    assert_allclose(np.sort(found)[:, -model.neighbours :], np.sort(links)[:, -model.neighbours :], atol=1e-5)
    assert_allclose(found[found > 0], links[found > 0], atol=1e-5)
    assert (found > 0).sum(axis=1).max() <= model.neighbours
    assert_allclose(np.nan_to_num(scorer.score(Queries.of(DATA))), asked @ found, atol=0.01)


def test_sequence_recommends_the_next_episode():
    log = pl.DataFrame(
        [(u, n, 1_600_000_000 + n) for u in range(9) for n in range(u, u + 6)],
        ["user", "item", "timestamp"],
        orient="row",
    )
    rec = rb.train(rb.load(log), "sequence")
    watched = pl.DataFrame({"item": [5, 6, 7], "timestamp": [1_700_000_001, 1_700_000_002, 1_700_000_003]})
    assert rec.recommend(history=watched, k=1)["item"].item() == 8
