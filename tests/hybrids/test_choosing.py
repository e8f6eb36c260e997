"""The hybrids that choose among their members or chain them."""

from dataclasses import replace

import numpy as np
import pytest
from fixed import Fixed, world
from numpy import nan
from numpy.testing import assert_allclose
from samples import sample_dataset
from scipy.stats import zscore

import recblend as rb
from recblend.scoring.queries import Queries
from recblend.scoring.topk import top_k

UP, DOWN = Fixed(tuple(range(10)), label="up"), Fixed(tuple(range(10, 0, -1)), label="down")
DATA, QUERIES = world(10, [9], [0, 1, 9])
FIRST = QUERIES.take(slice(1))


def listed(model, queries=FIRST, k=10):
    scorer = model.fit(DATA)
    items = top_k(scorer, queries, k).items
    items = items[:, items[0] >= 0]
    sources = scorer.sources(queries, items)
    return items[0].tolist(), None if sources is None else sources[0].tolist()


def test_switching_goes_by_the_events_of_the_user_and_of_the_item():
    warm, cold = Fixed((0, 5, 1, 1, 1, 1, 1, 1, 1, 7), (5,) * 10, "warm"), Fixed(UP.scores, (2,) * 10, "cold")
    scorer = rb.Switching(warm, cold, user_events=3, item_events=1).fit(DATA)
    uses_warm = np.array([[False] * 10, np.isin(range(10), [0, 1, 9])])
    assert_allclose(scorer.score(QUERIES), np.where(uses_warm, zscore(warm.scores), zscore(cold.scores)), atol=1e-6)
    assert_allclose(scorer.predict(QUERIES), np.where(uses_warm, 5, 2))
    assert scorer.sources(QUERIES, np.array([[1, 2], [1, 2]], np.int32)).tolist() == [["cold"] * 2, ["warm", "cold"]]


def test_in_switching_each_member_stands_in_for_the_other():
    silent = Fixed((nan,) * 10, label="silent")
    assert listed(rb.Switching(UP, silent, user_events=99), k=2) == ([8, 7], ["up", "up"])
    assert listed(rb.Switching(silent, DOWN, user_events=0, item_events=0), k=2) == ([0, 1], ["down", "down"])


def test_mixed_takes_turns_by_share_and_repeats_nothing():
    assert listed(rb.Mixed([UP, DOWN])) == ([8, 0, 7, 1, 6, 2, 5, 3, 4], ["up", "down"] * 4 + ["up"])
    assert listed(rb.Mixed([(UP, 2), (DOWN, 1)]), k=6) == ([8, 0, 7, 6, 1, 5], ["up", "down", "up"] * 2)
    assert listed(rb.Mixed([UP, replace(UP, label="twin")]), k=4) == ([8, 7, 6, 5], ["up", "twin"] * 2)


def test_mixed_keeps_its_shares_under_a_filter():
    allowed = np.isin(range(10), [0, 1, 2, 3])
    assert listed(rb.Mixed([UP, DOWN]), replace(FIRST, allowed=allowed)) == ([3, 0, 2, 1], ["up", "down"] * 2)


def test_mixed_goes_on_when_a_member_or_the_turns_run_out():
    few = Fixed((1, 2) + (nan,) * 8, label="few")
    assert listed(rb.Mixed([few, UP]), k=6) == ([1, 8, 0, 7, 6, 5], ["few", "up", "few", "up", "up", "up"])
    assert listed(rb.Mixed([UP, DOWN], places=2), k=5) == ([8, 0, 7, 6, 5], ["up", "down", "up", "up", "up"])


def test_a_nested_hybrid_names_the_innermost_member():
    inner = rb.Switching(UP, DOWN, user_events=2)
    assert listed(rb.Mixed([inner, UP]), k=2) == ([0, 8], ["down", "up"])


def test_cascade_reorders_the_shortlist_and_keeps_the_rest():
    assert listed(rb.Cascade(UP, DOWN, shortlist=3))[0] == [6, 7, 8, 5, 4, 3, 2, 1, 0]
    only_low = replace(FIRST, allowed=np.arange(10) < 4)
    assert listed(rb.Cascade(UP, DOWN, shortlist=3), only_low)[0] == [1, 2, 3, 0]


def test_in_a_cascade_the_first_member_breaks_ties_and_fills_gaps():
    second = Fixed((9, 9, 9, 9, 1, 2, 1, nan, 1, 9))
    assert listed(rb.Cascade(UP, second, shortlist=5), k=6)[0] == [5, 8, 6, 4, 7, 3]


def two_step(chances, ratings, **settings):
    data, queries = world(len(chances), [0, 1])
    return rb.TwoStep(Fixed(chances), Fixed(ratings, ratings[::-1]), **settings).fit(data), queries


def test_two_step_multiplies():
    for settings, expected in [({}, [2, 2, 0]), ({"power": 2}, [8, 4, 0]), ({"use_prediction": True}, [2.5, 2, 0])]:
        scorer, queries = two_step((0.5, 1, 0), (4, 2, 5), **settings)
        assert_allclose(scorer.score(queries)[0], expected)


def test_in_two_step_a_higher_step_never_lowers_the_score():
    steps = np.linspace(-2, 2, 9)
    scorer, queries = two_step(tuple(np.repeat(steps, 9)), tuple(np.tile(steps, 9)))
    table = scorer.score(queries).reshape(9, 9)
    assert (np.diff(table, axis=0) >= 0).all()
    assert (np.diff(table, axis=1) >= 0).all()


def test_two_step_fills_gaps():
    scorer, queries = two_step((0.2, 0.6, nan, nan), (4, nan, 2, nan))
    assert_allclose(scorer.score(queries)[0], [0.2 * 4, 0.6 * 3, 0.4 * 2, nan], rtol=1e-6)
    assert_allclose(scorer.score(queries, np.array([2, 1]))[0], [0.4 * 2, 0.6 * 3], rtol=1e-6)


def test_step_one_is_1_for_a_user_with_no_history():
    data = sample_dataset()
    cold_user = Queries.of(data, np.array([-1], np.int32))
    assert_allclose(rb.TwoStep(rating=rb.Bias()).fit(data).score(cold_user), rb.Bias().fit(data).score(cold_user))


def test_two_step_refuses_a_prediction_that_its_member_cannot_make():
    with pytest.raises(rb.SettingError, match="predicts no ratings"):
        rb.TwoStep(UP, DOWN, use_prediction=True).fit(DATA)


@pytest.mark.parametrize("name", ["Weighted", "Switching", "TwoStep", "Mixed", "Cascade"])
def test_a_default_needs_content_but_no_ratings(name):
    model, data = getattr(rb, name)(), sample_dataset(ratings=False, times=False)
    assert (top_k(model.fit(data), Queries.of(data), 5).items >= 0).all()
    with pytest.raises(rb.DataError, match="--items"):
        model.fit(replace(data, catalogue=type(data.catalogue).of(data.items)))
