import numpy as np
import polars as pl
import pytest

import recblend as rb
from recblend.auto.defaults import DEAD_STOCK_PENALTY
from recblend.auto.launches import dead_stock_penalties


def shop(counts, unmet, **columns):
    """Item n has counts[n] buyers, and the catalogue lists `unmet` more."""
    items = np.repeat(np.arange(len(counts)), counts)
    events = pl.DataFrame({"user": np.concatenate([np.arange(count) for count in counts]), "item": items})
    every = np.arange(len(counts) + unmet)
    return rb.load(events, pl.DataFrame({"item": every, "shelf": [f"s{n % 5}" for n in every], **columns}))


def test_where_every_item_sells_a_few_unmet_ones_are_launches():
    assert not dead_stock_penalties(shop([8] * 400, 15)).any()


def test_too_many_to_have_just_arrived_are_mostly_dead_stock():
    np.testing.assert_allclose(dead_stock_penalties(shop([8] * 400, 80))[400:], np.log(2), rtol=1e-5)
    np.testing.assert_allclose(dead_stock_penalties(shop([8] * 400, 4000))[400:], DEAD_STOCK_PENALTY, rtol=1e-5)


def test_items_that_a_long_tail_misses_by_chance_are_dead_stock():
    counts = np.random.default_rng(0).poisson(2.0, 1000)
    found = dead_stock_penalties(shop(counts[counts > 0], np.count_nonzero(counts == 0)))
    assert found.max() > 1.5 and np.count_nonzero(found) == np.count_nonzero(counts == 0)


def test_a_date_later_than_those_of_the_known_items_marks_a_launch():
    days = np.datetime64("2024-01-01") + np.array([*range(400), 3, 405])
    old, new = dead_stock_penalties(shop([1, 2] * 200, 2, released=days.astype(str)))[400:]
    assert (old, new) == (pytest.approx(DEAD_STOCK_PENALTY), 0)


def test_a_vast_dead_stock_crowds_out_no_launch_and_can_still_be_asked_for():
    rec = rb.train(shop([1, 2, 3] * 20, 300), rb.Auto(shortlist=10)).update(items=[{"item": 999, "shelf": "s1"}])

    def is_ranked(frame):
        return (frame["content"] != 0) | (frame["collaborative"] != 0) | (frame["popularity"] != 0)

    everything = rec.recommend(history=[1], k=400, explain=True)
    unmet = everything.filter(is_ranked(everything), pl.col("item") >= 60)["item"]
    assert len(everything) == 360 and unmet.to_list() == [999]
    assert is_ranked(rec.recommend(history=[1], only=range(60, 360), explain=True)).all()
