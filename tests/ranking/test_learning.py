import numpy as np
import pytest
from scipy.special import log_softmax, softmax
from sklearn.metrics import ndcg_score

from recblend.kernels.ranking import add_standardised, compress
from recblend.ranking.fitting import Networks, Problem, Sample, fit_ranker
from recblend.ranking.learning import learn_blend
from recblend.ranking.ranker import Head, Ranker
from recblend.ranking.training_set import Lists, TrainingSet

LISTS, LENGTH, FEATURES = 1500, 12, 4
NAMES = tuple("abcd")
ZEROS, ONES = np.zeros(FEATURES, np.float32), np.ones(FEATURES, np.float32)


def choices(merit, seed=0, count=LISTS, length=LENGTH):
    """In each list one item is liked, drawn by a softmax of its merit."""
    rng = np.random.default_rng(seed)
    features = rng.standard_normal((count, FEATURES, length), np.float32)
    labels = np.eye(length, dtype=np.float32)[(merit(features) + rng.gumbel(size=(count, length))).argmax(axis=1)]
    return Lists(features, labels, np.ones(count, np.int64), np.arange(count, dtype=np.int32), np.zeros(count))


def sampled(lists):
    return TrainingSet.sampled(lists, lists.features[:, 0], np.random.default_rng(0))


def problem(name, lists, prior=ZEROS, fixed=ZEROS):
    return Problem(name, [Sample(sampled(lists), lists, LENGTH)], prior, fixed, fixed == 0)


def fitted(*problems):
    return fit_ranker(NAMES, problems, Networks(2, 16, 900), np.random.default_rng(0))


def loss(scores, lists):
    return -(lists.labels * log_softmax(scores, axis=1)).sum(axis=1).mean()


def test_the_loss_and_its_slope_are_those_of_a_weighted_softmax():
    rng = np.random.default_rng(0)
    scores, counts, liked = rng.normal(size=(5, 9)), rng.random((5, 9)), rng.random((5, 9)) < 0.3
    counts[liked], weights = 0, rng.random(5).astype(np.float32)
    arrays = (np.asarray(array, np.float32).ravel() for array in (liked, counts))
    examples = TrainingSet(np.empty((45, 0), np.float32), *arrays, np.arange(6) * 9, weights, np.zeros(5, np.int32))
    found, _, gradients = examples.gradients(scores.astype(np.float32).ravel())
    assert found == pytest.approx(-weights @ (liked * log_softmax(scores + counts, axis=1)).sum(axis=1), rel=1e-5)
    slopes = weights[:, None] * (softmax(scores + counts, axis=1) * liked.sum(axis=1, keepdims=True) - liked)
    np.testing.assert_allclose(gradients, slopes.ravel(), atol=1e-5)


@pytest.mark.parametrize("length", [LENGTH, 300], ids=["all negatives", "sampled negatives"])
def test_the_blend_finds_planted_weights_and_leaves_barred_features_alone(length):
    planted = np.array([1.0, -0.5, 0.0, 0.0])
    examples = sampled(choices(lambda x: planted @ x, length=length))
    weights = learn_blend(examples, ZEROS, np.array([1, 1, 1, 0], np.float32))
    np.testing.assert_allclose(weights, planted, atol=0.1)
    assert weights[3] == 0 and len(examples.labels) < 60 * LISTS


def test_one_ranker_learns_what_no_blend_can_and_tells_scenarios_apart():
    merits = {"near": lambda x: -2 * np.abs(x[:, 0]), "far": lambda x: 2 * np.abs(x[:, 0])}
    ranker, _ = fitted(*(problem(name, choices(merit)) for name, merit in merits.items()))
    for name, merit in merits.items():
        unseen = choices(merit, seed=1)
        chance, best = np.log(LENGTH), loss(merit(unseen.features), unseen)
        assert loss(ranker.score(name, unseen.features), unseen) < chance - 0.75 * (chance - best)


def test_quality_is_measured_on_lists_that_were_not_learned_from():
    noise = choices(lambda x: 0, count=300)
    rng = np.random.default_rng(0)
    noise = noise._replace(features=rng.standard_normal((300, 200, LENGTH), np.float32))
    nothing = np.zeros(200, np.float32)
    ranker, qualities = fit_ranker(
        list(map(str, range(200))), [problem("x", noise, nothing, nothing)], Networks(2, 16, 900), rng
    )
    by_chance = (1 / np.log2(np.arange(2, 12))).sum() / LENGTH
    assert qualities["x"].ranker == pytest.approx(by_chance, abs=0.05) and qualities["x"].lists == 300
    assert noise.ndcg(ranker.score("x", noise.features)).mean() > by_chance + 0.15


def test_too_few_lists_leave_the_prior_and_fixed_weights_are_never_learned():
    fixed = np.array([0, 0, 0, -7], np.float32)
    few, many = (choices(lambda x: x[:, 3], count=count) for count in (10, LISTS))
    ranker, qualities = fitted(problem("few", few, ONES, fixed), problem("many", many, ZEROS, fixed))
    np.testing.assert_allclose(ranker.score("few", few.features), (ONES + fixed) @ few.features, atol=1e-5)
    assert list(qualities) == ["many"] and ranker.scenarios["many"].weights[3] == -7


def test_ndcg_is_that_of_scikit_learn():
    lists = choices(lambda x: x[:, 0], count=50)
    assert lists.ndcg(lists.features[:, 0]).mean() == pytest.approx(
        ndcg_score(lists.labels, lists.features[:, 0], k=10)
    )


@pytest.mark.parametrize("width", [1, 16, 37])
def test_scores_follow_the_formula_and_credits_leave_a_constant(width):
    rng = np.random.default_rng(1)
    shapes = (FEATURES,) * 3 + (16, 16, (FEATURES, 16), (3, FEATURES, width))
    centres, weights, scales, biases, outward, inward, features = (
        rng.standard_normal(one, np.float32) for one in shapes
    )
    ranker = Ranker(
        NAMES, inward, (Head("x", centres, weights, scales, np.array([-ONES, 2 * ONES]), biases, outward, 0.5),)
    )
    centred = features.transpose(0, 2, 1) - centres
    expected = centred @ weights + np.maximum((centred * scales).clip(-1, 2) @ inward + biases, 0) @ outward + 0.5
    np.testing.assert_allclose(ranker.score("x", features), expected, atol=1e-4)
    assert np.ptp(expected[0] - ranker.credits("x", features[0]).sum(axis=0)) < 1e-4


def test_sources_are_scaled_as_the_formulas_say():
    scores = np.random.default_rng(2).standard_cauchy((2, 1, 50)).astype(np.float32)
    scores[0, 0, 3] = np.nan
    plain = np.nan_to_num(scores[:, 0])
    totals, features = np.zeros((2, 50), np.float32), np.empty((2, 1, 30), np.float32)
    add_standardised(totals, np.ascontiguousarray(scores[:, 0]), 2.0)
    np.testing.assert_allclose(totals.T, 2 * (plain.T - plain.mean(axis=1)) / plain.std(axis=1), atol=1e-4)
    compress(scores, np.zeros((2, 20), np.int32), np.zeros(1, np.bool_), features)
    sizes = 0.3 * np.sqrt((plain[:, :20] ** 2).mean(axis=1, keepdims=True))
    logarithms = np.sign(plain[:, 20:]) * np.log2(1 + np.abs(plain[:, 20:]) / sizes)
    np.testing.assert_allclose(features[:, 0], logarithms, atol=0.087)  # the most that a chord strays from log2
