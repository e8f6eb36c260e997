"""`auto` on a log with repeats, where some items are used up and others last."""

import numpy as np
import polars as pl
import pytest

import recblend as rb
from recblend.scoring.queries import Queries

QUICK = rb.Auto(shortlist=60, lists=1500)
DAY, START, USERS = 86_400, 1_700_000_000, 300


@pytest.fixture(scope="module")
def log():
    """Users come back for three staples, all below 40. They buy other items once, and those by the dozen."""
    rng, rows = np.random.default_rng(0), []
    for user in range(USERS):
        staples = rng.choice(40, 3, replace=False)
        others = iter(40 + 2 * rng.permutation(60) + user % 2)
        for day in np.sort(rng.choice(100, 8, replace=False)):
            rows += [(user, item, 1, START + DAY * day) for item in staples[rng.random(3) < 0.7]]
            rows.append((user, next(others), 12, START + DAY * day))
    return pl.DataFrame(rows, schema=["user", "item", "quantity", "timestamp"], orient="row")


@pytest.fixture(scope="module")
def trained(log):
    return rb.train(rb.load(log), QUICK, split="future")


def test_lists_with_seen_items_start_with_the_staples_and_leave_out_what_lasts(trained, log):
    lists = trained.recommend(k=10, include_seen=True)
    had = lists.join(log.unique(["user", "item"]), on=["user", "item"])
    assert len(had.filter(pl.col("rank") <= 3, pl.col("item") < 40)) > 0.98 * 3 * USERS
    assert len(had.filter(pl.col("item") >= 40)) < 0.02 * len(lists)


def test_ordinary_lists_hold_what_is_bought_for_the_first_time_and_not_other_peoples_staples(trained):
    lists = trained.recommend(k=10)
    assert ((lists["item"] >= 40) & ((lists["item"] + lists["user"]) % 2 == 0)).mean() > 0.9


@pytest.mark.parametrize("k", [5, 100])
def test_lists_are_the_top_of_all_scores_with_filters_and_after_saving(trained, tmp_path, k):
    trained.save(tmp_path / "model")
    allowed = np.arange(trained.data.n_items) % 5 > 0
    queries = Queries.of(trained.data, slice(0, 40), allowed=allowed, include_seen=True)
    scores = np.where(allowed, trained.scorer.score(queries), -np.inf)
    listed = rb.Recommender.load(tmp_path / "model").lists(queries, k)
    np.testing.assert_allclose(listed.scores, -np.sort(-scores)[:, :k], atol=1e-4)


def test_explanations_add_up_and_say_that_it_was_had(trained):
    lists = trained.recommend(range(10), k=8, include_seen=True, explain=True)
    parts = lists.select(pl.sum_horizontal("collaborative", "content", "popularity", "baseline")).to_series()
    np.testing.assert_allclose(parts, lists["score"], atol=1e-3)
    # A staple that anybody would be shown is said to be popular.
    ranks = lists.filter(reason="you had it before")["rank"]
    assert ranks.max() == 3 and len(ranks) > 15


def test_a_returned_staple_is_not_offered_again_and_an_added_item_can_be(trained):
    staple = trained.recommend([0], k=1, include_seen=True)["item"][0]
    updated = trained.update({"user": [0] * 5, "item": [staple, 900, 900, 900, 900], "quantity": [-20, 1, 1, 1, 1]})
    with pytest.warns(rb.RecblendWarning):
        listed = updated.recommend([0, 9001], k=100, include_seen=True).filter(user=0)["item"]
    assert staple not in listed and 900 in listed


def test_a_history_without_times_is_still_answered(trained):
    assert set(trained.recommend(history=[3, 41], k=160, include_seen=True)["item"]) == set(range(160))


@pytest.mark.parametrize("rows", [2, 20, 200])
def test_a_few_rows_with_repeats_are_enough(log, rows):
    few = pl.concat([log.head(rows - 1), log.head(1).with_columns(pl.col("timestamp") + 1)])
    assert rb.train(rb.load(few)).recommend(k=3, include_seen=True)["score"].is_finite().all()


def test_a_log_of_one_moment_or_with_likes_only_at_its_end_is_enough(log):
    late = pl.when(pl.col("timestamp") > START + 96 * DAY).then(1).otherwise(-1)
    for odd in log.with_columns(timestamp=START), log.with_columns(quantity=late):
        assert rb.train(rb.load(odd.head(600)), QUICK).recommend(k=3, include_seen=True)["score"].is_finite().all()
