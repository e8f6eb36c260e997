from dataclasses import dataclass
from itertools import product

import numpy as np
import pytest
from fixed import Fixed, world
from numpy import nan
from numpy.testing import assert_allclose
from samples import sample_dataset
from scipy.stats import zscore

import recblend as rb
from recblend.data.splits import validation_cut
from recblend.hybrids.fusing import Fusion
from recblend.hybrids.weights import RankingTrial, Trial, weight_grid
from recblend.scoring.protocol import Model
from recblend.scoring.quality import Hits, Questions
from recblend.scoring.topk import top_k

A, B = np.array([1.0, 2, 3, 6]), np.array([400.0, 100, 300, 200])
DATA, QUERIES = world(4, [0], [0, 1, 2])


def blend(*members, **settings):
    return rb.Weighted([(Fixed(tuple(scores)), weight) for scores, weight in members], **settings).fit(DATA)


@pytest.mark.parametrize(
    ("normalise", "expected"),
    [
        ("standard", 0.6 * zscore(A) + 0.4 * zscore(B)),
        ("min-max", 0.6 * (A - 1) / 5 + 0.4 * (B - 100) / 300),
        ("none", 0.6 * A + 0.4 * B),
    ],
)
def test_a_score_is_the_weighted_mean_of_normalised_scores(normalise, expected):
    scorer = blend((A, 3), (B, 2), normalise=normalise)
    assert_allclose(scorer.score(QUERIES), [expected] * 2, rtol=1e-5)
    assert_allclose(scorer.score(QUERIES, np.array([3, 1]))[0], expected[[3, 1]], rtol=1e-5)


def test_a_silent_member_is_passed_over_and_a_constant_one_adds_nothing():
    assert_allclose(blend((A, 1), ([nan] * 4, 9)).score(QUERIES)[0], zscore(A), atol=1e-6)
    assert_allclose(blend((A, 1), ([0.1] * 4, 1)).score(QUERIES)[0], zscore(A) / 2, atol=1e-6)


def test_a_members_mean_stands_in_for_a_missing_opinion():
    scores = blend(([1, 3, nan, nan], 1), ([10, nan, 20, nan], 1), normalise="none").score(QUERIES)[0]
    assert_allclose(scores, [(1 + 10) / 2, (3 + 15) / 2, (2 + 20) / 2, nan])


@pytest.mark.parametrize("normalise", ["standard", "min-max"])
def test_items_that_one_member_knows_do_not_flood_the_list(normalise):
    data, queries = world(2000, [0, 1])
    behaviour, content = np.random.default_rng(1).normal(size=(2, 2000))
    behaviour[1000:] = nan
    model = rb.Weighted([(Fixed(tuple(behaviour)), 0.6), (Fixed(tuple(content)), 0.4)], normalise=normalise)
    assert (top_k(model.fit(data), queries, 50).items >= 1000).mean() < 0.25


def test_ramps_lower_the_first_weight_for_short_histories():
    by_user = blend((A, 1), (B, 1), user_ramp=1).score(QUERIES)
    for scores, trust in zip(by_user, (1 / 2, 3 / 4), strict=True):
        assert_allclose(scores, (trust * zscore(A) + zscore(B)) / (trust + 1), atol=1e-5)
    events = np.array([2, 1, 1, 0])
    by_item = blend((A, 1), (B, 1), item_ramp=2).score(QUERIES)[0]
    assert_allclose(by_item, (events / (events + 2) * zscore(A) + zscore(B)) / 2, atol=1e-5)


def test_ratings_are_averaged_over_the_members_that_predict_them():
    members = [(Fixed(tuple(A), (5, 4, nan, nan)), 3), (Fixed(tuple(A), (1, nan, 2, nan)), 1), (Fixed(tuple(A)), 7)]
    assert_allclose(rb.Weighted(members).fit(DATA).predict(QUERIES)[0], [4, 4, 2, nan], rtol=1e-6)
    assert not blend((A, 1)).predicts_ratings


def test_each_members_part_is_its_weight_times_its_scaled_score():
    scorer = rb.Weighted([(Fixed(tuple(A), label="a"), 0.6), (Fixed(tuple(B), label="b"), 0.4)]).fit(DATA)
    explanation = scorer.explain(QUERIES.take(slice(1)), 3)
    parts = {part.signal: part.amount for part in explanation.parts}
    assert_allclose([parts["a"], parts["b"]], [0.6 * 6 / A.std(), 0.4 * 200 / B.std()], rtol=1e-5)
    assert explanation.total == pytest.approx((0.6 * zscore(A) + 0.4 * zscore(B))[3], abs=1e-5)


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ([], "at least one member"),
        ([(rb.Popular(), 0)], "at least one member"),
        ([(rb.Popular(), -1)], "weight of popular"),
        ([(rb.Popular(), nan)], "weight of popular"),
        ([("als", 1)], "must be a model"),
        ([(rb.Popular, 1)], "must be a model"),
        (rb.Popular(), "must be a list"),
        ([rb.Popular()] * 17, "16 members at most"),
    ],
)
def test_bad_members_are_refused(members, message):
    with pytest.raises(rb.RecblendError, match=message):
        rb.Weighted(members)


class Peak(Trial):
    """Is best at one blend, and notes what is tried."""

    def __init__(self, weights, ramps=(0, 0)):
        self.peak, self.tried = np.array([*weights, *ramps]), set()

    def quality(self, fusion):
        self.tried.add(tuple(round(10 * weight) for weight in fusion.weights))
        return -((self.peak - [*fusion.weights, fusion.user_ramp, fusion.item_ramp]) ** 2).sum()


def test_all_66_blends_of_three_models_are_tried():
    trial = Peak([0.7, 0.2, 0.1])  # In floats these do not add up to 1.
    assert trial.best(Fusion((1.0, 0.0, 0.0))).weights == (0.7, 0.2, 0.1)
    assert trial.tried == {tenths for tenths in product(range(11), repeat=3) if sum(tenths) == 10}
    assert len(trial.tried) == len(weight_grid(3)) == 66


def test_the_search_climbs_for_many_members_and_finds_ramps():
    peak = [0.4, 0, 0.1, 0.3, 0, 0.2]
    best = Peak(peak, (8, 2)).best(Fusion((1 / 6,) * 6), ramps=True)
    assert_allclose(best.weights, peak, atol=0.07)
    assert (best.user_ramp, best.item_ramp) == (8, 2)


def test_a_trial_gives_a_blend_the_metrics_of_its_real_lists():
    cut = validation_cut(sample_dataset(n_users=150, n_items=300, seed=2))
    asked = Questions.of(cut)
    for weight in (0.1, 0.6, 1.0):
        scorer = rb.Weighted([(rb.SVD(factors=4), weight), (rb.Popular(), 1 - weight)], item_ramp=2).fit(cut.train)
        real = Hits.of(top_k(scorer, asked.queries, 5).items, asked.relevant).ndcg(5).mean()
        assert RankingTrial.of(scorer.members, cut, k=5).quality(scorer.for_scores) == pytest.approx(real, abs=0.005)


@dataclass(frozen=True)
class Noise(Model):
    name = "noise"

    def fit(self, data):
        scores, ratings = data.rng(9).uniform(1, 5, (2, data.n_items))
        return Fixed(tuple(scores), tuple(ratings))


def test_learning_moves_the_weight_to_the_useful_member():
    scorer = rb.Weighted([(Noise(), 0.9), (rb.ItemKNN(), 0.1)], learn=True).fit(sample_dataset(n_users=400, seed=3))
    assert scorer.for_scores.weights[1] >= 0.7
    assert scorer.for_ratings.weights[1] >= 0.7


def test_weights_are_learned_on_events_that_the_members_have_not_seen():
    data, sizes = sample_dataset(), []

    @dataclass(frozen=True)
    class Spy(Noise):
        def fit(self, data):
            sizes.append(len(data.histories.items))
            return super().fit(data)

    rb.Weighted([Spy(), rb.Popular()], learn_ramps=True).fit(data)
    events = len(data.histories.items)
    assert sizes == [events - np.minimum(data.histories.lengths // 2, 5).sum(), events]


def test_with_nothing_to_validate_on_the_given_weights_stay():
    data, _ = world(4, [0], [1])
    model = rb.Weighted([(Fixed(tuple(A)), 0.75), (Fixed(tuple(B)), 0.25)], learn_ramps=True)
    assert model.fit(data).for_scores == Fusion((0.75, 0.25))
