"""`auto` in live use, where each session has a theme of its own, and one hit follows another."""

import numpy as np
import polars as pl
import pytest

import recblend as rb

HOUR, START, SESSIONS = 3600, 1_700_000_000, 2400
END, CLASSIC, HIT = START + SESSIONS * HOUR, 900, 1000


QUICK = rb.Auto(shortlist=60, lists=3000)


@pytest.fixture(scope="module")
def log():
    """A session takes five items of one of 12 themes. Nobody takes a theme twice."""
    rng, rows = np.random.default_rng(0), []
    themes = [iter(rng.permutation(12)) for _ in range(600)]
    for number, user in enumerate(rng.permutation(SESSIONS) % 600):
        items = (12 * rng.choice(12, 5, replace=False) + next(themes[user])).tolist()
        items += [HIT + (SESSIONS - 1 - number) // 80] * (number % 2) + [CLASSIC] * (number % 3 == 0)
        rows += [(user, item, START + number * HOUR + 60 * n) for n, item in enumerate(items)]
    events = pl.DataFrame(rows, schema=["user", "item", "timestamp"], orient="row")
    return events.unique(["user", "item"], keep="first")


@pytest.fixture(scope="module")
def trained(log):
    return rb.train(rb.load(log), QUICK)


def session(user, moment, theme=3):
    return {"user": [user] * 2, "item": [theme, theme + 12], "timestamp": [moment, moment + 60]}


def on_theme(lists, theme=3):
    return int(((lists["item"] % 12 == theme) & (lists["item"] < CLASSIC)).sum())


def test_a_session_under_way_gets_more_of_its_theme_and_one_that_is_over_does_not(trained):
    during = trained.update(session(9001, END))
    assert on_theme(during.recommend([9001])) >= 8
    assert on_theme(during.update(session(9002, END + 600, 5)).recommend([9001])) >= 8
    assert on_theme(during.update(session(9002, END + 2 * HOUR, 5)).recommend([9001])) <= 3


def test_a_visitor_with_times_is_answered_as_after_an_update(trained):
    updated = trained.update(session(9001, END)).recommend([9001])
    assert on_theme(trained.recommend(history=session(9001, END))) == pytest.approx(on_theme(updated), abs=1)


def test_users_in_and_out_of_sessions_get_together_what_they_get_alone(trained, tmp_path):
    trained.update(session(9001, END)).save(tmp_path / "model")
    rec, users = rb.Recommender.load(tmp_path / "model"), [1, 9001, 2]
    together, alone = rec.recommend(users, explain=True), pl.concat([rec.recommend([user]) for user in users])
    assert together["item"].equals(alone["item"])
    parts = together.select(pl.sum_horizontal("collaborative", "content", "popularity", "baseline")).to_series()
    np.testing.assert_allclose(parts, alone["score"], atol=1e-3)


@pytest.mark.filterwarnings("ignore:Unknown user")
def test_an_unknown_user_gets_what_is_popular_now_and_what_always_was(trained):
    listed = trained.recommend([9001, 1], k=2, explain=True).filter(user=9001)
    assert set(listed["item"]) == {HIT, CLASSIC} and set(listed["source"]) == {"fallback:auto"}
    np.testing.assert_allclose(listed["popularity"] + listed["baseline"], listed["score"], rtol=1e-5)
    rush = {"user": range(200), "item": [902] * 200}
    assert trained.update(rush).recommend([9001], k=1)["item"].item() == 902


def test_a_new_user_with_attributes_gets_what_is_trending_too(log):
    users = pl.DataFrame({"user": range(601), "town": [f"town {user % 3}" for user in range(601)]})
    listed = rb.train(rb.load(log, user_features=users), QUICK).recommend([600], k=3, explain=True)
    assert {HIT, CLASSIC} <= set(listed["item"]) and set(listed["source"]) == {"auto"}
    parts = listed.select(pl.sum_horizontal("collaborative", "content", "popularity", "baseline")).to_series()
    np.testing.assert_allclose(parts, listed["score"], atol=1e-3)


def test_where_times_count_days_a_session_also_ends(log):
    days = log.with_columns(timestamp=(pl.col("timestamp") - START) // (24 * HOUR))
    rec = rb.train(rb.load(days.filter(pl.col("timestamp") < 90)), QUICK)
    during = rec.update({"user": [9001] * 2, "item": [3, 15], "timestamp": [90] * 2})
    assert on_theme(during.recommend([9001])) >= 8
    assert on_theme(during.update(days.filter(pl.col("timestamp") >= 90)).recommend([9001])) <= 4
