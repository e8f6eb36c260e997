"""Each numerical step against the formula that it stands for."""

from functools import reduce

import numpy as np
import pytest
from samples import sample_dataset

import recblend as rb
from recblend.kernels.bins import mean_bins
from recblend.kernels.descent import descend
from recblend.kernels.fold_in import fold_in
from recblend.kernels.gibbs import draw_dimension
from recblend.kernels.sparse import Sparse
from recblend.models.fm_summary import Summary
from recblend.scoring.queries import Queries


def floats(rng, *shape):
    return rng.standard_normal(shape, np.float32)


def test_bias_is_the_ridge_regression_on_users_and_items():
    data = sample_dataset()
    histories, mean = data.histories, data.histories.values.mean()
    design = np.hstack([np.eye(data.n_users)[histories.users], np.eye(data.n_items)[histories.items]])
    damping = np.repeat([7.0, 4.0], [data.n_users, data.n_items])
    biases = np.linalg.solve(design.T @ design + np.diag(damping), design.T @ (histories.values - mean))
    scores = rb.Bias(item_damping=4, user_damping=7).fit(data).score(Queries.of(data))
    assert np.allclose(scores, mean + biases[: data.n_users, None] + biases[data.n_users :], atol=2e-3)


@pytest.mark.parametrize(("count", "steadiness"), [(0, 10.0), (3, 10.0), (200, 10.0), (50, np.inf)])
def test_fold_in_solves_the_regression_and_estimates_the_noise(count, steadiness):
    rng = np.random.default_rng(count)
    loadings, ratings, prior = floats(rng, count, 32), floats(rng, count), floats(rng, 32)
    trust, blur = 0.5 + rng.random(count, np.float32), rng.random((count, 2), np.float32) / 10
    blurs = trust @ np.column_stack([np.zeros(count), blur[:, 0], *[blur[:, 1]] * 30])
    gram = (loadings.T * trust).astype(float) @ loadings + np.diag(blurs)

    def posterior(noise):
        inverse = np.linalg.inv(gram + noise * np.eye(32))
        return inverse @ (loadings.T @ (trust * ratings) + noise * prior), noise * inverse

    noise = 0.7
    mean, covariance = posterior(noise)
    if steadiness < np.inf:
        expected_squares = trust @ (ratings - loadings @ mean) ** 2 + blurs @ mean**2 + np.sum(gram * covariance)
        noise = np.sqrt(noise * (steadiness * noise + expected_squares) / (steadiness + count))
        mean = posterior(noise)[0]
    tastes, left = prior[None].copy(), ratings.copy()
    rows = np.array([0, count]), np.arange(count, dtype=np.int32), left
    stiffness = fold_in(*rows, loadings, trust, blur, 0.7, steadiness, tastes)
    assert np.allclose(tastes[0], mean, atol=1e-3)
    assert np.allclose(stiffness[0], noise + blurs, rtol=1e-3)
    assert np.allclose(left, ratings - loadings @ mean, atol=1e-3)


def test_descent_ends_at_the_ridge_solution_and_leaves_the_fixed_column():
    rng = np.random.default_rng(0)
    other, targets, own = floats(rng, 40, 16), floats(rng, 40), np.ones((1, 16), np.float32)
    ridge, per_entry, squares = (np.full(16, value, np.float32) for value in (2, 0.1, 1))
    for _ in range(100):
        descend(
            np.array([0, 40]), np.arange(40, dtype=np.int32), targets, own, other, ridge, per_entry, squares, 0, 0, 1
        )
    free = other[:, 1:]
    expected = np.linalg.solve(free.T @ free + 6 * np.eye(15), free.T @ (targets - other[:, 0]))
    assert np.allclose(own[0], [1, *expected], atol=1e-4)


def test_gibbs_draws_have_the_mean_and_spread_of_the_exact_posterior():
    rng = np.random.default_rng(0)
    features = floats(rng, 3, 6) * (rng.random((3, 6)) < 0.7)
    groups, precisions = np.array([1, 1, 2], np.int32), np.array([2, 1, 4], np.float32)
    scales, firmness = 0.5 + rng.random(6, np.float32), np.array([0, 0.5, 1, 2, 4, 8], np.float32)
    observed = floats(rng, 6)
    prior = features.T @ (features / precisions[groups, None]) + np.diag(1 / (precisions[0] * scales))
    covariance = np.linalg.inv(np.linalg.inv(prior) + np.diag(firmness))
    arrays, effects, state, draws = (
        Sparse.of(features).arrays,
        np.zeros(3, np.float32),
        np.zeros((4, 6), np.float32),
        [],
    )
    for normals in floats(rng, 20_000, 9):
        evidence = np.column_stack([firmness, firmness * (observed - state[0])])
        draw_dimension(evidence, *arrays, groups, precisions, scales, normals, effects, state)
        draws.append(state[0].copy())
    assert np.allclose(np.mean(draws, axis=0), covariance @ (firmness * observed), atol=0.03)
    assert np.allclose(np.cov(np.transpose(draws)), covariance, atol=0.04)
    assert np.allclose(state[1], effects @ features, atol=1e-2)


def test_a_summary_keeps_the_mean_prediction_of_draws_whose_factors_turn():
    rng = np.random.default_rng(0)
    loadings, pulls, draws = floats(rng, 6, 30), floats(rng, 6, 9), []
    for _ in range(12):
        turn = np.eye(6, dtype=np.float32)
        turn[2:, 2:] = np.linalg.qr(floats(rng, 4, 4))[0]
        draws.append(Summary(1, turn @ loadings, turn @ pulls, *[np.zeros(1)] * 3, 1.0))
    summary = reduce(lambda one, other: one.joined(other, 16, np.arange(30)), draws)
    kept = summary.mean_of(summary.loadings, 16)
    assert np.allclose(kept @ summary.mean_of(summary.pulls, 16).T, loadings.T @ pulls, atol=1e-3)
    assert np.allclose(kept @ kept.T, loadings.T @ loadings, atol=1e-3)


def test_bins_share_a_number_between_two_knots():
    out = np.zeros((3, 4), np.float32)
    mean_bins(np.array([0, 1, 1, 3]), np.array([1.5, -9, 99.0]), np.array([0, 1, 3.0]), out, 1)
    assert out.tolist() == [[0, 0, 0.75, 0.25], [0, 0, 0, 0], [0, 0.5, 0, 0.5]]
