"""The tests of live experiments, against known truth."""

from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from recblend.evaluation.experiments import verdict
from recblend.evaluation.sequential import ALPHA, SPLIT_ALPHA, SPLIT_PRIOR_USERS, USUAL_LIFT, Sample, is_split_off, lift
from recblend.rules.experiment import Experiment

LOOKS = range(200, 6001, 200)


def flags(users, takers):
    return Sample(np.array([0.0, 1.0]), np.array([users - takers, takers], float))


def experiment(*names, goal="clicks"):
    return Experiment.of("home", goal, {name: {} for name in names}, Path())


def test_the_interval_ends_where_the_mixtures_likelihood_ratio_reaches_one_over_alpha():
    found = lift(flags(200_000, 20_000), flags(200_000, 20_000))
    deviation, distance = np.sqrt(2 * 0.9 / 20_000), np.log1p(found.high)
    ratio = stats.norm.pdf(distance, 0, np.hypot(deviation, USUAL_LIFT)) / stats.norm.pdf(distance, 0, deviation)
    assert found.estimate == 0 and ratio == pytest.approx(1 / ALPHA, rel=0.01)


@pytest.mark.parametrize("true_lift", [0, 0.2])
def test_the_interval_holds_the_truth_at_every_look(true_lift):
    rng, misses, found_at_last = np.random.default_rng(0), 0, 0
    for _ in range(60):
        control, variant = (rng.poisson(rng.gamma(1, mean, LOOKS[-1])) for mean in (0.5, 0.5 * (1 + true_lift)))
        lifts = [lift(Sample.of(control[:users]), Sample.of(variant[:users])) for users in LOOKS]
        misses += any(not one.low <= true_lift <= one.high for one in lifts)
        found_at_last += lifts[-1].low > 0
    assert misses <= 3
    assert found_at_last >= 54 if true_lift else found_at_last <= 1


def test_one_crawler_neither_makes_a_difference_nor_hides_one():
    crawler = Sample(np.array([50_000.0]), np.ones(1))
    assert abs(lift(flags(9000, 900), flags(9000, 900).joined(crawler)).estimate) < 0.01
    assert lift(flags(9000, 900).joined(crawler), flags(9000, 1200)).low > 0


def test_the_split_is_off_where_scipys_bayes_factor_says_so():
    shares, answers = np.array([0.2, 0.3, 0.5]), set()
    for extra in range(0, 600, 20):
        users = [2000 + extra, 3000, 5000]
        mixed = stats.dirichlet_multinomial.logpmf(users, SPLIT_PRIOR_USERS * shares, sum(users))
        expected = mixed - stats.multinomial.logpmf(users, sum(users), shares) > -np.log(SPLIT_ALPHA)
        assert is_split_off(users, shares) == expected
        answers.add(expected)
    assert answers == {False, True}


@pytest.mark.parametrize(
    ("takers", "outcome", "words"),
    [
        (1300, "better", "“new” is better than “old”: 30% more clicks per user (between"),
        (700, "worse", "“new” is worse than “old”: 30% fewer clicks per user (between"),
        (0, "worse", "100% fewer clicks"),
        (1010, "unclear", "No clear difference yet: “new” may get anything from"),
    ],
)
def test_the_verdict_is_in_plain_words(takers, outcome, words):
    found = verdict(experiment("old", "new"), [flags(10_000, 1000), flags(10_000, takers)])
    assert found.comparisons[0].outcome == outcome and words in found.text and found.warning is None


def test_few_users_give_no_verdict_and_an_uneven_split_a_warning():
    assert "too early" in verdict(experiment("a", "b"), [flags(99, 0), flags(99, 99)]).text
    warning = verdict(experiment("a", "b"), [flags(5500, 500), flags(4500, 500)]).warning
    assert "“a” has 55.0% of the users for a share of 50.0%" in warning


def test_more_variants_widen_each_interval():
    two, five = (verdict(experiment(*names), [flags(5000, 500)] * len(names)) for names in ("ab", "abcde"))
    assert five.comparisons[0].lift.high > two.comparisons[0].lift.high
