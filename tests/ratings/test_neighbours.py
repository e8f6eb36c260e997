import numpy as np
import pytest
from samples import sample_dataset

import recblend as rb
from recblend.models import item_knn, user_knn
from recblend.scoring.queries import Queries, Weighting

DATA = sample_dataset()
QUERIES = Queries.of(DATA)
RATINGS = DATA.histories.matrix().dense().astype(float)
SEEN = RATINGS > 0
PREFERENCES = Weighting().matrix(DATA.histories, DATA.feedback).dense()
COMPARED = {
    "cosine": np.maximum(PREFERENCES, 0),
    "centred": SEEN * (RATINGS - RATINGS.sum(axis=1, keepdims=True) / SEEN.sum(axis=1, keepdims=True)),
}


def cosines(rows, shrinkage):
    norms = np.linalg.norm(rows, axis=1)
    return np.maximum(rows @ rows.T / (np.outer(norms, norms) + shrinkage), 0)


def highest(matrix, k):
    """Each row's k highest cells, and whether a tie at the edge leaves the choice open."""
    ordered = -np.sort(-matrix, axis=1)
    return matrix * (matrix >= ordered[:, k - 1 : k]), (ordered[:, k - 1] - ordered[:, k] < 1e-6) & (ordered[:, k] > 0)


def baseline():
    return rb.Bias().fit(DATA).score(QUERIES)


@pytest.mark.parametrize("similarity", COMPARED)
def test_item_knn_follows_the_dense_formula(similarity):
    links = cosines(COMPARED[similarity].T, 2.0) * (1 - np.eye(DATA.n_items))
    links, tied = highest(links, 9)
    scorer = rb.ItemKNN(9, similarity, 2.0).fit(DATA)
    scores = scorer.score(QUERIES)
    compared = ~np.isnan(scores) & ~tied
    assert compared.mean() > 0.7
    assert np.allclose(scores[compared], (PREFERENCES @ links.T)[compared], atol=1e-5)
    expected = baseline() + (SEEN * (RATINGS - baseline())) @ links.T / (SEEN @ links.T + item_knn.DAMPING)
    assert np.allclose(scorer.predict(QUERIES)[:, ~tied], expected.clip(1, 5)[:, ~tied], atol=1e-4)


@pytest.mark.parametrize("similarity", COMPARED)
def test_user_knn_ranks_by_the_dense_formula(similarity):
    nearest, tied = highest(cosines(COMPARED[similarity], 2.0), 7)
    scores = rb.UserKNN(7, similarity, 2.0).fit(DATA).score(QUERIES)
    compared = ~np.isnan(scores) & ~tied[:, None]
    assert compared.mean() > 0.7
    assert np.allclose(scores[compared], (nearest**2 @ PREFERENCES)[compared], atol=1e-5)


def test_user_knn_predicts_from_the_nearest_who_rated_the_item():
    closeness, residuals = cosines(COMPARED["cosine"], 2.0) ** 2, RATINGS - baseline()
    predicted = rb.UserKNN(4, shrinkage=2.0).fit(DATA).predict(QUERIES)
    for item in range(DATA.n_items):
        weights, tied = highest(closeness * SEEN[:, item], 4)
        expected = baseline()[:, item] + weights @ residuals[:, item] / (weights.sum(axis=1) + user_knn.DAMPING)
        assert np.allclose(predicted[~tied, item], expected.clip(1, 5)[~tied], atol=1e-4)


def test_user_knn_answers_alike_when_users_are_too_many_for_one_pass(monkeypatch):
    scorer = rb.UserKNN().fit(DATA)
    whole = scorer.score(QUERIES), scorer.predict(QUERIES)
    monkeypatch.setattr(user_knn, "CELLS_AT_ONCE", 7 * DATA.n_users)
    np.testing.assert_array_equal(whole, (scorer.score(QUERIES), scorer.predict(QUERIES)))


@pytest.mark.parametrize("model", [rb.UserKNN, rb.ItemKNN])
def test_without_ratings_neighbours_rank_but_cannot_centre(model):
    clicks = sample_dataset(ratings=False)
    scorer = model().fit(clicks)
    assert not scorer.predicts_ratings
    assert np.nanmax(scorer.score(Queries.of(clicks))) > 0
    with pytest.raises(rb.DataError, match="ratings"):
        model(similarity="centred").fit(clicks)
