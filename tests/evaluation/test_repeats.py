"""Cuts of a log in which pairs repeat, against the same cuts made on its rows."""

import numpy as np
import polars as pl
import pytest

import recblend as rb
from recblend.data.loading import AS_IT_COMES, read_events
from recblend.data.splits import Folds, validation_cut
from recblend.data.updating import updated
from recblend.evaluation.truth import events_table

PAIR, TIME = ["user", "item"], pl.col("timestamp")


def log_of(seed):
    rng, count = np.random.default_rng(seed), 3000
    columns = {"user": rng.integers(40, size=count), "item": rng.zipf(1.3, count) % 200}
    return pl.DataFrame(columns | {"count": rng.integers(1, 9, count), "timestamp": 10**9 + rng.permutation(count)})


def totals(rows):
    return set(rows.group_by(PAIR).agg(pl.col("count").sum(), TIME.max()).rows())


def table(data, histories):
    return events_table(histories, data.users, data.items, data.feedback)


def pairs(rows):
    return set(rows.select(PAIR).rows())


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("fold", range(3))
def test_the_future_trains_on_the_log_as_it_stood_and_holds_out_what_is_new(seed, fold):
    log = log_of(seed)
    start, end = np.quantile(log["timestamp"], [0.9 - fold / 10, 1 - fold / 10])
    data, before = rb.load(log), log.filter(TIME.le(start))
    cut = Folds("future", 3).cut(data, fold)
    assert set(table(data, cut.train.histories).rows()) == totals(before)
    assert pairs(table(data, cut.held_out)) == pairs(log.filter(TIME.le(end))) - pairs(before)


@pytest.mark.parametrize("seed", range(3))
def test_next_holds_out_each_users_five_latest_new_items_and_trains_on_what_came_before(seed):
    log = log_of(seed)
    latest = log.sort(TIME).unique(PAIR, keep="first", maintain_order=True).group_by("user").tail(5)
    before = log.join(latest.group_by("user").agg(start=TIME.min()), on="user").filter(pl.col("start") > TIME)
    data = rb.load(log)
    cut = Folds("next").cut(data)
    assert pairs(table(data, cut.held_out)) == pairs(latest)
    assert set(table(data, cut.train.histories).rows()) == totals(before)


@pytest.mark.parametrize("split", ["random", "next", "future", "new-users", "new-items"])
def test_a_cut_of_a_cut_brings_no_held_out_pair_back(split):
    data = rb.load(log_of(0))
    train = Folds(split).cut(data).train
    inner = validation_cut(train, "future")
    assert pairs(table(data, inner.train.histories)) | pairs(table(data, inner.held_out)) == pairs(
        table(data, train.histories)
    )


def test_events_added_for_training_are_cut_as_if_they_had_been_in_the_file():
    log = log_of(0).sort(TIME)
    for known in log.head(2000), log.unique(PAIR, keep="first"):
        data = updated(rb.load(known), read_events(log.join(known, on="timestamp", how="anti"), AS_IT_COMES))
        assert set(table(data, Folds("future").cut(data).train.histories).rows()) == totals(log.head(2700))
