import numpy as np
import polars as pl
import pytest
from samples import dataset_of, sample_dataset

import recblend as rb
from recblend.data.histories import Histories
from recblend.models.likelihood_knn import OWN_ODDS
from recblend.models.recent_cooccurrence import RecentCooccurrence
from recblend.scoring.queries import Queries


def log_of(*histories):
    """Each history is its first moment and its items."""
    rows = [(user, item, start + n) for user, (start, items) in enumerate(histories) for n, item in enumerate(items)]
    return dataset_of(pl.DataFrame(rows, schema=["user", "item", "timestamp"], orient="row"))


def last_users_scores(scorer, data):
    return scorer.score(Queries.of(data, slice(data.n_users - 1, None)))[0]


def test_session_knn_follows_a_combination_that_pairs_cannot_tell():
    # Items 0 and 1 are each followed by 4 and by 5 equally often; only together do they mean 4.
    patterns = [[0, 1, 4], [2, 3, 4], [0, 2, 5], [3, 1, 5]]
    data = log_of(*[(0, [6] * (n % 2) + pattern) for n in range(9) for pattern in patterns], (0, [7, 0, 1]))
    scorer, query = rb.SessionKNN().fit(data), Queries.of(data, slice(data.n_users - 1, None))
    scores = last_users_scores(scorer, data)
    assert scores[4] > 1.5 * scores[5]
    assert scorer.explain(query, 4).total == pytest.approx(scores[4], rel=1e-4)


def test_session_knn_without_order_fills_a_gap_far_from_the_end_of_a_history():
    patterns = [[0, 4, 1], [2, 4, 3], [0, 5, 2], [3, 5, 1]]
    others = [(0, [6] * (n % 2) + pattern) for n in range(9) for pattern in patterns]
    data = log_of(*others, (0, [7, 0, 1, *range(8, 60)]))
    scorer, query = rb.SessionKNN(ordered=False).fit(data), Queries.of(data, slice(data.n_users - 1, None))
    scores = last_users_scores(scorer, data)
    assert scores[4] > 1.5 * scores[5] > 0
    parts = scorer.explain(query, 4)
    assert parts.total == pytest.approx(scores[4], rel=1e-4) and {part.item for part in parts.parts} == {0, 1}


def test_neighbours_vote_by_the_odds_that_the_history_is_theirs():
    data = sample_dataset(ratings=False)
    seen, told = data.histories.matrix().dense(), [3, 7, 11, 19]
    shares = seen / (seen.sum(axis=1, keepdims=True) + 2)
    odds = np.prod(1 + OWN_ODDS * shares[:, told] * len(seen) / (shares.sum(axis=0)[told] + 0.01), axis=1) ** 0.75
    second = np.sort(odds)[-2]
    history = Histories(np.array([0, 4]), np.array(told, np.int32), np.ones(4, np.float32), None, data.n_items)
    scorer, query = rb.LikelihoodKNN().fit(data), Queries(history, data.feedback)
    np.testing.assert_allclose(scorer.score(query)[0], (np.minimum(odds, second) - 1) / second @ seen, rtol=2e-3)
    assert scorer.explain(query, 15).total == pytest.approx(scorer.score(query)[0, 15], rel=1e-4)


def test_temporal_popularity_follows_the_time_of_the_user():
    early, late = [(n, [0, 1]) for n in range(60)], [(1000 + n, [0, 2]) for n in range(30)]
    model = rb.TemporalPopularity(0.02, 0.02, 0)
    then, now = (log_of(*early, *late, (start, [0])) for start in (20, 1020))
    then, now = (last_users_scores(model.fit(data), data) for data in (then, now))
    assert then[1] > 100 * then[2] and now[2] > 100 * now[1]


def test_pruned_ease_keeps_the_largest_links_of_the_dense_formula():
    data = sample_dataset(ratings=False)
    seen = data.histories.matrix().dense().astype(np.float64)
    inverse = np.linalg.inv(seen.T @ seen + 20 * np.eye(data.n_items))
    links = np.eye(data.n_items) - inverse / inverse.diagonal()
    links[np.abs(links) < np.sort(np.abs(links), axis=1)[:, [-5]]] = 0
    np.testing.assert_allclose(rb.EASE(20, neighbours=5).fit(data).links.matrix.dense(), links, atol=1e-5)


def test_recent_cooccurrence_follows_the_time_of_the_log():
    early, late = [(n, [0, 1]) for n in range(60)], [(1000 + n, [0, 2]) for n in range(30)]
    data = log_of(*early, *late, (20, [0]))
    scores = last_users_scores(RecentCooccurrence().fit(data), data)
    assert scores[2] > 100 * scores[1]
