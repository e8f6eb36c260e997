import doctest
import math

import numpy as np
import polars as pl
import pytest
import pytrec_eval

import recblend as rb
from recblend.kernels.sparse import Sparse
from recblend.scoring.quality import Hits

metrics = rb.metrics


def test_precision_divides_by_k():
    assert metrics.precision_at_k(list("abcde"), {"a"}, 5) == 0.2
    assert metrics.precision_at_k(["a"], {"a"}, 5) == 0.2
    assert metrics.recall_at_k(list("abcde"), {"a"}, 5) == 1


def test_ndcg_of_the_ideal_list_is_1():
    value = metrics.ndcg_at_k(list("bca"), {"a": 3, "b": 5, "c": 4}, 2)
    assert value == pytest.approx(1) and value <= 1


def test_the_ideal_list_counts_unlisted_items():
    grades = dict(zip("abcdefgh", [3, 2, 3, 0, 1, 2, 3, 2], strict=True))
    assert metrics.ndcg_at_k(list("abcdef"), grades, 6) == pytest.approx(0.785, abs=5e-4)


def test_no_list_scores_0_and_nothing_relevant_has_no_score():
    for metric in (metrics.precision_at_k, metrics.recall_at_k, metrics.ndcg_at_k, metrics.reciprocal_rank_at_k):
        assert metric([], {"a"}, 3) == 0
        assert math.isnan(metric(["a"], set(), 3))


def test_a_repeated_item_counts_once():
    assert metrics.recall_at_k(list("aaa"), {"a"}, 3) == 1
    assert metrics.precision_at_k(list("aaa"), {"a"}, 3) == pytest.approx(1 / 3)
    assert metrics.ndcg_at_k(list("aaa"), ["a", "a"], 3) == 1
    assert metrics.average_precision_at_k(list("aaa"), {"a"}, 3) == 1


@pytest.mark.parametrize("k", [1, 3, 10, 40])
def test_agrees_with_trec_eval(k):
    rng = np.random.default_rng(k)
    grades = rng.integers(1, 6, (200, 30)) * (rng.random((200, 30)) < rng.random((200, 1)) * 0.6)
    grades[:, 0] += grades.sum(axis=1) == 0
    lists = np.array([np.where(np.arange(20) <= rng.integers(20), rng.permutation(30)[:20], -1) for _ in grades])
    run = {str(u): {str(i): -float(rank) for rank, i in enumerate(row[row >= 0][:k])} for u, row in enumerate(lists)}

    def trec(measure, truth):
        judged = {str(u): {str(i): int(grade) for i, grade in enumerate(row)} for u, row in enumerate(truth)}
        trec = pytrec_eval.RelevanceEvaluator(judged, {measure}).evaluate(run)
        return [next(iter(trec[user].values())) for user in run]

    hits = Hits.of(lists, Sparse.of(grades))
    for ours, single, measure, truth in [
        (hits.precision, metrics.precision_at_k, f"P.{k}", grades),
        (hits.recall, metrics.recall_at_k, f"recall.{k}", grades),
        (hits.graded_ndcg, metrics.ndcg_at_k, f"ndcg_cut.{k}", grades),
        (hits.ndcg, metrics.ndcg_at_k, f"ndcg_cut.{k}", grades > 0),
        (hits.average_precision, metrics.average_precision_at_k, f"map_cut.{k}", grades),
        (hits.reciprocal_rank, metrics.reciprocal_rank_at_k, "recip_rank", grades),
        (hits.hit_rate, metrics.hit_rate_at_k, f"success.{k}", grades),
    ]:
        expected = trec(measure, truth)
        np.testing.assert_allclose(ours(k), expected, atol=1e-6)
        one_by_one = [single(row[row >= 0], dict(enumerate(truth[u])), k) for u, row in enumerate(lists[:20])]
        np.testing.assert_allclose(one_by_one, expected[:20], atol=1e-6)


def test_ids_match_however_they_are_typed():
    assert metrics.recall_at_k(pl.Series([7, 8]), {"7", 8.0, "007"}, 2) == pytest.approx(2 / 3)


def test_rating_errors():
    assert metrics.rmse([1, 2, 5], np.array([1, 5, 1])) == pytest.approx(math.sqrt(25 / 3))
    assert metrics.mae(pl.Series([1, 2, 5]), (rating for rating in (1, 5, 1))) == pytest.approx(7 / 3)


@pytest.mark.parametrize(
    "call",
    [
        lambda: metrics.rmse([1, 2], [1]),
        lambda: metrics.rmse([], []),
        lambda: metrics.mae([1, math.nan], [1, 2]),
        lambda: metrics.mae(["good"], [1]),
        lambda: metrics.precision_at_k(["a"], {"a"}, 0),
        lambda: metrics.precision_at_k(["ab"], "ab", 1),
        lambda: metrics.precision_at_k({"a", "b"}, {"a"}, 1),
        lambda: metrics.precision_at_k(pl.DataFrame({"item": [1]}), {1}, 1),
    ],
)
def test_bad_input_is_refused(call):
    with pytest.raises(rb.RecblendError):
        call()


def test_the_examples_in_docstrings_hold():
    assert doctest.testmod(metrics).failed == 0
