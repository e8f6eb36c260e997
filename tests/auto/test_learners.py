import json

import numpy as np
import pytest
import xgboost
from scipy.special import expit, log_expit, log_softmax, softmax
from sklearn.linear_model import LogisticRegression

from recblend.auto.learners import (
    RIDGE,
    Examples,
    forest_of,
    learn_blend,
    learn_forest,
    learn_network,
    learn_odds,
    learn_odds_forest,
)
from recblend.auto.ranker import Network, Ranker
from recblend.kernels.evidence import add_standardised, compress
from recblend.kernels.trees import DEPTH

LISTS, LENGTH, FEATURES = 1500, 12, 4
ZEROS, ONES = np.zeros(FEATURES, np.float32), np.ones(FEATURES, np.float32)


def choices(merit, seed=0):
    """In each list one item is liked, drawn by a softmax of its merit."""
    rng = np.random.default_rng(seed)
    features = rng.standard_normal((LISTS, LENGTH, FEATURES), np.float32)
    liked = np.eye(LENGTH, dtype=np.float32)[(merit(features) + rng.gumbel(size=(LISTS, LENGTH))).argmax(axis=1)]
    rows, bounds = features.reshape(-1, FEATURES), np.arange(LISTS + 1) * LENGTH
    return Examples(rows, liked.ravel(), np.zeros(len(rows), np.float32), bounds, np.ones(LISTS, np.float32))


def test_the_loss_and_its_slope_are_those_of_a_weighted_softmax():
    rng = np.random.default_rng(0)
    scores, counts, liked = rng.normal(size=(5, 9)), rng.random((5, 9)), rng.random((5, 9)) < 0.3
    counts[liked], weights = 0, rng.random(5)
    arrays = (np.asarray(array, np.float32).ravel() for array in (liked, counts))
    examples = Examples(np.empty((45, 0), np.float32), *arrays, np.arange(6) * 9, weights.astype(np.float32))
    loss, _, first, _ = examples.gradients(scores.astype(np.float32).ravel())
    assert loss == pytest.approx(-weights @ (liked * log_softmax(scores + counts, axis=1)).sum(axis=1), rel=1e-5)
    slopes = weights[:, None] * (softmax(scores + counts, axis=1) * liked.sum(axis=1, keepdims=True) - liked)
    np.testing.assert_allclose(first, slopes.ravel(), atol=1e-5)


def test_the_blend_finds_planted_weights_and_leaves_barred_features_alone():
    planted = np.array([1.0, -0.5, 0.0, 0.0])
    weights = learn_blend(choices(lambda x: x @ planted), ZEROS, np.array([1, 1, 1, 0], np.float32), ZEROS)
    np.testing.assert_allclose(weights, planted, atol=0.1)
    assert weights[3] == 0


@pytest.mark.parametrize("learner", ["forest", "network"])
def test_a_correction_learns_what_no_blend_can(learner):
    seen, unseen = (choices(lambda x: -2 * np.abs(x[..., 0]), seed) for seed in (0, 1))
    if learner == "forest":
        ranker = Ranker(ZEROS, ZEROS, forest=learn_forest(seen, ZEROS, ONES, 40, 0))
    else:
        network, weights = learn_network(seen, ZEROS, ONES, np.random.default_rng(0))
        ranker = Ranker(weights, ZEROS, network=network)
    chance, best = LISTS * np.log(LENGTH), unseen.loss(-2 * np.abs(unseen.features[:, 0]))
    assert unseen.loss(ranker.score(unseen.features.T[None])[0]) < chance - 0.75 * (chance - best)


def test_the_odds_are_a_logistic_regression_and_trees_bend_them():
    rng = np.random.default_rng(3)
    rows = rng.standard_normal((6000, FEATURES), np.float32)
    truth = rows[:, 0] - 2 * np.abs(rows[:, 1]) + 0.5
    liked = rng.random(len(rows)) < expit(truth)
    weights, level = learn_odds(rows, liked, ONES)
    theirs = LogisticRegression(C=1 / RIDGE).fit(rows, liked)
    np.testing.assert_allclose([*weights, level], [*theirs.coef_[0], *theirs.intercept_], atol=0.02)
    plain = rows @ weights + level
    bent = Ranker(weights, ZEROS, level, learn_odds_forest(rows, liked, plain, ONES, 150, 0)).score(rows.T[None])[0]
    assert np.std(bent - truth) < 0.5 * np.std(plain - truth)


def test_the_chance_of_a_like_multiplies_that_of_meeting_and_its_credits_leave_a_constant():
    rows = 20 * np.random.default_rng(4).standard_normal((50, FEATURES), np.float32)
    ranker = Ranker(ONES, ZEROS, liking=Ranker(np.arange(FEATURES, dtype=np.float32), ZEROS, -1.0))
    scores = ranker.score(rows.T[None])[0]
    np.testing.assert_allclose(scores, rows.sum(axis=1) + log_expit(rows @ np.arange(FEATURES) - 1), atol=1e-4)
    np.testing.assert_allclose(scores - ranker.credits(rows.T).sum(axis=0), log_expit(-1), atol=1e-3)


def boosted(rng):
    rows = rng.standard_normal((777, FEATURES), np.float32)
    settings = {"max_depth": DEPTH, "min_child_weight": 40, "base_score": 0, "nthread": 1}
    booster = xgboost.train(settings, xgboost.DMatrix(rows, rows[:, 0] * rows[:, 1] + rows[:, 2]), 7)
    trees = json.loads(booster.save_raw("json"))["learner"]["gradient_booster"]["model"]["trees"]
    return rows, booster, forest_of(trees, np.arange(FEATURES, dtype=np.int32))


def test_trees_score_and_give_credit_as_xgboost_does():
    rows, booster, forest = boosted(np.random.default_rng(0))
    ranker, matrix = Ranker(ZEROS, ZEROS, forest=forest), xgboost.DMatrix(rows)
    np.testing.assert_allclose(ranker.score(rows.T[None])[0], booster.predict(matrix), atol=1e-5)
    theirs = booster.predict(matrix, pred_contribs=True, approx_contribs=True)[:, :-1]
    np.testing.assert_allclose(ranker.credits(rows.T).T, theirs, atol=1e-4)


def test_a_mean_of_rankers_scores_their_mean_and_its_credits_leave_a_constant():
    rng = np.random.default_rng(1)
    rows, _, forest = boosted(rng)
    network = Network(*(rng.standard_normal(shape, np.float32) for shape in [(6, FEATURES), 6, 6]))
    members = Ranker(ONES, ONES / 3, forest=forest), Ranker(-ONES / 2, ONES / 3, network=network)
    mean = Ranker.mean(members)
    scores = mean.score(rows.T[None])[0]
    np.testing.assert_allclose(scores, np.mean([one.score(rows.T[None])[0] for one in members], axis=0), atol=1e-5)
    assert np.ptp(scores - mean.credits(rows.T).sum(axis=0)) < 1e-4


def test_signals_are_scaled_as_the_formulas_say():
    scores = np.random.default_rng(2).standard_cauchy((2, 1, 50)).astype(np.float32)
    scores[0, 0, 3] = np.nan
    plain = np.nan_to_num(scores[:, 0])
    totals, features = np.zeros((2, 50), np.float32), np.empty((2, 1, 30), np.float32)
    add_standardised(totals, np.ascontiguousarray(scores[:, 0]), 2.0)
    np.testing.assert_allclose(totals.T, 2 * (plain.T - plain.mean(axis=1)) / plain.std(axis=1), atol=1e-4)
    compress(scores, np.array([20, 20]), features)
    sizes = 0.3 * np.sqrt((plain[:, :20] ** 2).mean(axis=1, keepdims=True))
    logarithms = np.sign(plain[:, 20:]) * np.log2(1 + np.abs(plain[:, 20:]) / sizes)
    np.testing.assert_allclose(features[:, 0], logarithms, atol=0.087)  # the most that a chord strays from log2
