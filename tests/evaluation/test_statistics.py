"""Seeded simulations. Each rate has a standard error of about 0.005."""

import numpy as np
import pytest
from scipy import stats

from recblend.evaluation import statistics
from recblend.evaluation.statistics import Estimate, paired_p

RUNS = 2000


def mean_of(values, is_share=True):
    """A row for each user, and a column for each fold."""
    values = values.reshape(len(values), -1)
    users = np.repeat(np.arange(len(values)), values.shape[1])
    return Estimate.of_ratio(users, values.ravel(), np.ones(values.size), len(values), is_share)


def user_values(rng, chances):
    """As NDCG is: mostly 0, with a long tail. The mean is a third of the chance."""
    return (rng.random(chances.shape) < chances) * rng.beta(1, 2, chances.shape)


def covers(estimate, truth):
    low, high = estimate.interval()
    return low <= truth <= high


@pytest.mark.parametrize(("users", "folds"), [(25, 1), (100, 1), (600, 1), (200, 5)])
def test_intervals_cover_the_truth_95_times_in_100(users, folds):
    rng = np.random.default_rng(users)
    runs = (user_values(rng, np.repeat(rng.beta(1, 3, (users, 1)), folds, axis=1)) for _ in range(RUNS))
    rate = np.mean([covers(mean_of(values), 0.25 / 3) for values in runs])
    assert (0.93 if users >= 100 else 0.90) < rate < 0.97


def test_the_interval_of_rmse_allows_for_users_who_are_always_hard():
    rng, covered = np.random.default_rng(0), 0
    for _ in range(RUNS):
        users = np.repeat(np.arange(300), rng.geometric(0.1, 300))
        squares = rng.normal(0, np.sqrt(rng.uniform(0.2, 1.8, 300))[users]) ** 2
        covered += covers(Estimate.of_ratio(users, squares, np.ones(len(users)), 300, False).root(), 1.0)
    assert 0.93 < covered / RUNS < 0.97


@pytest.mark.parametrize(("models", "folds"), [(2, 1), (2, 5), (5, 1)])
def test_equal_models_are_called_different_5_times_in_100(models, folds):
    rng, called = np.random.default_rng(models), 0
    for _ in range(RUNS):
        ease = rng.beta(1, 3, (200, 1))
        # Each model suits some users better, in every fold.
        suited = [np.repeat(np.minimum(ease * rng.uniform(0, 2, ease.shape), 1), folds, axis=1) for _ in range(models)]
        estimates = {str(model): mean_of(user_values(rng, chances)) for model, chances in enumerate(suited)}
        best = max(estimates, key=lambda model: estimates[model].value)
        called += min(statistics.tests_against(best, estimates).values()) < 0.05
    assert (0.035 if models == 2 else 0.02) < called / RUNS < 0.065


def test_agrees_with_scipy():
    rng = np.random.default_rng(0)
    first = rng.random(40) + 1
    second = first + rng.normal(0.03, 0.1, 40)
    assert paired_p(mean_of(first, False), mean_of(second, False)) == pytest.approx(
        stats.ttest_rel(first, second).pvalue
    )
    assert mean_of(first, False).interval() == pytest.approx(stats.ttest_1samp(first, 0).confidence_interval())


def test_holm_corrects_over_all_pairs():
    rng = np.random.default_rng(1)
    values = {name: rng.normal(mean, 0.1, 50) for name, mean in {"a": 0.56, "b": 0.52, "c": 0.3}.items()}
    raw = {pair: stats.ttest_rel(values[pair[0]], values[pair[1]]).pvalue for pair in ("ac", "bc", "ab")}
    assert raw["ac"] < raw["bc"] < raw["ab"]
    corrected = statistics.tests_against("a", {name: mean_of(one) for name, one in values.items()})
    assert corrected == pytest.approx({"c": 3 * raw["ac"], "b": raw["ab"]}, rel=1e-6, abs=0)


def test_data_with_no_spread_claims_no_certainty():
    nothing, everything = mean_of(np.zeros(20)), mean_of(np.ones(20))
    assert nothing.interval()[0] == 0 and nothing.interval()[1] > 0.1
    assert paired_p(nothing, nothing) == 1 and paired_p(nothing, everything) < 1e-5
    assert paired_p(mean_of(np.zeros(2)), mean_of(np.ones(2))) == 0.5
    assert mean_of(np.ones(1)).interval() == (None, None)
