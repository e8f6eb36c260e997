"""`als` keeps the vectors of long histories. They must never answer for any other history."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from samples import sample_frames

import recblend as rb
from recblend.kernels.hashing import row_hashes
from recblend.kernels.sparse import Sparse
from recblend.scoring.queries import Queries, Weighting


@pytest.fixture(scope="module")
def rec():
    events, _, _ = sample_frames()
    return rb.train(rb.load(events), rb.ALS(factors=4))


def dense_profiles(scorer, data):
    factors = np.nan_to_num(scorer.factors).astype(float)
    for row in Weighting().matrix(data.histories, data.feedback).dense():
        extra = scorer.model.alpha * np.abs(row)
        system = np.diag(scorer.diagonal) + factors.T @ (extra[:, None] * factors)
        yield np.linalg.solve(system, factors.T @ ((1 + extra) * (row > 0)))


def test_kept_and_changed_histories_both_get_the_exact_solution(rec, tmp_path):
    rec.save(tmp_path / "model")
    users, items = rec.data.users.values, rec.data.items.values
    events = pl.DataFrame({"user": users[[0, 3]], "item": items[[5, 9]], "rating": [5.0, 4.0], "timestamp": 1.75e9})
    later = rb.Recommender.load(tmp_path / "model").update(events)
    queries = Queries.of(later.data)
    _, found = later.scorer.solved.find(queries.weights(Weighting()))
    assert np.flatnonzero(~found).tolist() == [0, 3]
    expected = list(dense_profiles(later.scorer, later.data))
    np.testing.assert_allclose(np.nan_to_num(later.scorer.profiles(queries)), expected, atol=2e-5)


def test_lists_are_those_of_solving_afresh(rec):
    afresh = replace(rec, scorer=replace(rec.scorer, solved=None))
    assert rec.recommend().equals(afresh.recommend())


def test_vectors_that_would_outweigh_the_events_are_not_kept(rec):
    assert rb.ALS(factors=128).fit(rec.data).solved is None


def test_rows_hash_alike_only_if_they_are_alike():
    rows = np.random.default_rng(0).choice(np.array([0, 1, -1, 0.5], np.float32), (20_000, 8))
    hashes = row_hashes(Sparse.of(rows))
    distinct = len(np.unique(rows, axis=0))
    assert len(set(hashes)) == distinct == len({*zip(hashes, map(bytes, rows), strict=True)})
