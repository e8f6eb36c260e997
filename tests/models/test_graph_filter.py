"""graph-filter against its dense formula."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from samples import sample_dataset

import recblend as rb
from recblend.scoring.queries import Queries, Weighting

DATA = sample_dataset()


def dense_links(model):
    """By an eigendecomposition, among the items that somebody liked."""
    likes = Weighting("positive").matrix(DATA.histories, DATA.feedback).dense().astype(float)
    liked = likes.any(axis=0)
    likes = likes[likes.any(axis=1)][:, liked]
    graph = likes / np.sqrt(np.outer(likes.sum(axis=1), likes.sum(axis=0)))
    strengths, vectors = np.linalg.eigh(graph.T @ graph)
    response = (1 - (1 - strengths) ** model.order) / max(model.order, 1)
    response[-model.factors :] += model.projection
    scales = likes.sum(axis=0) ** model.beta
    return (vectors * response) @ vectors.T * np.outer(1 / scales, scales), liked


@pytest.mark.parametrize("order", [0, 1, 2, 8])
def test_scores_and_explanations_follow_the_dense_formula(order):
    model = rb.GraphFilter(order, factors=5, projection=0.7, beta=0.2, iterations=60)
    scorer, queries = model.fit(DATA), Queries.of(DATA)
    links, liked = dense_links(model)
    preferences = queries.weights(Weighting()).dense()[:, liked]
    heard, scores = preferences.any(axis=1), scorer.score(queries)
    assert_allclose(scores[heard][:, liked], preferences[heard] @ links, atol=1e-4)
    assert np.isnan(scores[:, ~liked]).all() and np.isnan(scores[~heard]).all()

    user, amounts = int(DATA.histories.lengths.argmax()), np.zeros(DATA.n_items)
    for part in scorer.explain(queries.take(slice(user, user + 1)), int(np.flatnonzero(liked)[3])).parts:
        amounts[part.item] = part.amount
    assert_allclose(amounts[liked], preferences[user] * links[:, 3], atol=1e-4)


def test_the_projection_alone_keeps_no_events():
    assert not len(rb.GraphFilter(order=0).fit(DATA).links.audiences.indices)
