"""ease, slim, rp3, svd, topics and als, each against its dense formula."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from samples import GENRES, dataset_of, sample_dataset, sample_frames
from scipy.optimize import nnls

import recblend as rb
from recblend import memory
from recblend.kernels.lanes import aligned_zeros
from recblend.kernels.least_squares import improve_ridge, solve_rows
from recblend.kernels.sparse import Sparse
from recblend.models import slim
from recblend.scoring.queries import Queries, Weighting

MODELS = [rb.EASE(5), rb.SLIM(5), rb.RP3(), rb.SVD(4), rb.Topics(4), rb.ALS(factors=8)]
each_model = pytest.mark.parametrize("model", MODELS, ids=lambda model: model.name)


def preferences(data, values="preference"):
    return Weighting(values).matrix(data.histories, data.feedback).dense().astype(float)


def ease_links(rows, regularization):
    """One ridge regression for each item, with no use of the closed form."""
    links = np.zeros((rows.shape[1],) * 2)
    for item in range(len(links)):
        others = np.arange(len(links)) != item
        gram = rows[:, others].T @ rows[:, others] + regularization * np.eye(others.sum())
        links[others, item] = np.linalg.solve(gram, rows[:, others].T @ rows[:, item])
    return links


def assert_scores(scorer, data, expected, least_opinions=0.6, atol=2e-5):
    scores = scorer.score(Queries.of(data))
    given = ~np.isnan(scores)
    assert given.mean() > least_opinions
    np.testing.assert_allclose(scores[given], expected[given], atol=atol)


@pytest.mark.parametrize("n_users", [30, 200], ids=["through users", "among items"])
def test_ease_links_run_the_right_way_also_to_seen_items(n_users):
    data = sample_dataset(n_users=n_users)
    rows = preferences(data)
    links = ease_links(rows, 5)
    assert np.abs(links - links.T).max() > 0.02
    assert_scores(rb.EASE(regularization=5).fit(data), data, rows @ links)


@pytest.mark.parametrize("n_users", [20, 200])
def test_ease_with_damping_and_a_head(n_users):
    data = sample_dataset(n_users=n_users)
    rows = preferences(data, "seen")
    lengths = rows.sum(axis=1, keepdims=True)
    head = np.argsort(-preferences(data, "positive").sum(axis=0).round(4), kind="stable")[:40]
    links = ease_links(rows[:, head] * np.sqrt(lengths**-0.5 * lengths.sum() / (lengths**0.5).sum()), 5)
    expected = np.full(rows.shape, np.nan)
    expected[:, head] = rows[:, head] @ links
    assert_scores(rb.EASE(5, "seen", damping=0.5, head=40).fit(data), data, expected)


def test_ease_with_content_reaches_items_without_events():
    data = sample_dataset()
    rows, features = preferences(data), data.catalogue.features.unit_rows().dense().T
    assert_scores(rb.EASE(5, content=4).fit(data), data, rows @ ease_links(np.vstack([rows, 2 * features]), 5), 0.95)


def test_ease_refuses_what_cannot_fit(monkeypatch):
    monkeypatch.setattr(memory, "available_bytes", lambda: 8e9)
    ids = np.arange(500_000)
    with pytest.raises(rb.LimitError, match=r"500,000 by 500,000.*GB.*head"):
        rb.EASE().fit(dataset_of(pl.DataFrame({"user": ids, "item": ids})))


@pytest.mark.parametrize("n_items", [50, 900], ids=["dense rows", "sparse rows"])
@pytest.mark.parametrize(("values", "content"), [("seen", 0), ("preference", 0), ("preference", 4)])
def test_slim_regresses_each_item_on_the_neighbours_nearest_to_it(values, content, n_items):
    data = sample_dataset(n_users=200, n_items=n_items)
    features = data.catalogue.features.unit_rows().dense().T * (data.histories.item_counts > 0)
    rows = np.vstack([preferences(data, values), content**0.5 * features])
    scorer = rb.SLIM(5, values, content=content, neighbours=6, iterations=60).fit(data)
    gram, links, clear = rows.T @ rows, np.zeros((data.n_items,) * 2), np.ones(data.n_items, bool)
    alone = np.maximum(gram / (gram.diagonal() + 5) ** 0.75, 0) * (1 - np.eye(len(gram)))
    for item, merits in enumerate(alone):
        *near, next_best = np.argsort(-merits)[:7]
        clear[item] = merits[near[-1]] - merits[next_best] > 1e-5 or not merits[next_best]
        if near := [one for one in near if merits[one] > 1e-7]:
            penalised = np.vstack([rows[:, near], 5**0.5 * np.eye(len(near))])
            links[near, item] = nnls(penalised, np.append(rows[:, item], np.zeros(len(near))))[0]
    assert links[:, clear].any(axis=0).sum() > 30
    np.testing.assert_allclose(scorer.links.matrix.dense()[:, clear], links[:, clear], atol=2e-5)


def test_slim_leaves_out_the_commonest_features(monkeypatch):
    events = pl.DataFrame({"user": [1, *range(1, 40)], "item": range(40)})
    tags = ["all|rare" if item in (0, 9) else "all|other" if item % 2 else "all|x" for item in range(40)]
    data = rb.load(events, pl.DataFrame({"item": range(40), "tags": tags}))
    monkeypatch.setattr(slim, "PAIRS_AN_ITEM", 1)
    assert rb.SLIM(content=1).fit(data).links.matrix.row(0)[0].tolist() == [1, 9]


def test_rp3_is_a_walk_divided_by_popularity():
    data = sample_dataset()
    likes = preferences(data, "positive")
    popularity, activity = np.maximum(likes.sum(axis=0), 1e-9), np.maximum(likes.sum(axis=1), 1e-9)
    links = (likes / popularity).T ** 0.7 @ (likes / activity[:, None]) ** 0.7 / popularity**0.4
    np.fill_diagonal(links, 0)
    assert_scores(rb.RP3(1000, 0.7, 0.4).fit(data), data, preferences(data) @ links)
    pruned = rb.RP3(3, 0.7, 0.4).fit(data).links.matrix.dense()
    np.testing.assert_allclose(pruned.sum(axis=0), np.sort(links, axis=0)[-3:].sum(axis=0), atol=1e-5)


@pytest.mark.parametrize("factors", [4, 500])
def test_svd_rebuilds_the_matrix_from_its_strongest_directions(factors):
    data = sample_dataset()
    directions = np.linalg.svd(preferences(data))[2][:factors]
    assert_scores(rb.SVD(factors).fit(data), data, preferences(data) @ directions.T @ directions, atol=2e-3)


def test_svd_predicts_better_than_the_biases():
    events = sample_frames(n_users=400, most_events=40)[0].sample(fraction=1, shuffle=True, seed=0)
    data, test = dataset_of(events[500:]), events[:500].filter(pl.col("user").is_in(events[500:]["user"].implode()))
    svd, bias = (rb.train(data, model).predict(test)["prediction"] - test["rating"] for model in (rb.SVD(4), rb.Bias()))
    assert (svd**2).mean() < 0.8 * (bias**2).mean()


def test_topics_are_chances_and_find_the_genres():
    data = sample_dataset(n_users=400)
    scorer = rb.Topics(8).fit(data)
    scores = scorer.score(Queries.of(data))
    answered = scores[preferences(data, "positive").any(axis=1)]
    np.testing.assert_allclose(np.nansum(answered, axis=1), 1, atol=1e-4)
    assert np.nanmin(answered) > 0
    by_genre = np.nansum(scorer.chances.reshape(15, 4, 8), axis=0)
    assert set(by_genre.argmax(axis=0)) == {0, 1, 2, 3}
    assert np.median(by_genre.max(axis=0)) > 0.9


def als_solution(rows, factors, alpha, penalty):
    """The best vector for each row, with every cell spelled out."""
    confidences, ridge = 1 + alpha * np.abs(rows), penalty * np.eye(factors.shape[1])
    return np.array(
        [
            np.linalg.solve((factors.T * weights) @ factors + ridge, factors.T @ (weights * (row > 0)))
            for row, weights in zip(rows, confidences, strict=True)
        ]
    )


@pytest.mark.parametrize(("factors", "penalty", "alpha"), [(5, 3, 2), (16, 10, 0), (40, 0.1, 40)])
def test_als_folds_in_exactly_and_explains_exactly(factors, penalty, alpha):
    data = sample_dataset(n_users=150)
    scorer = rb.ALS(factors, 5, penalty, alpha, content=0).fit(data)
    items = np.nan_to_num(scorer.factors).astype(float)
    expected = als_solution(preferences(data), items, alpha, penalty) @ items.T
    assert_scores(scorer, data, expected, atol=2e-4)
    for user in range(10):
        assert scorer.explain(Queries.of(data, slice(user, user + 1)), 7).total == pytest.approx(
            expected[user, 7], abs=2e-4
        )


def test_als_reaches_the_loss_of_exact_alternation():
    data = sample_dataset(n_users=150)
    rows = preferences(data)

    def loss(items):
        users = als_solution(rows, items, 4, 5)
        misfit = (1 + 4 * np.abs(rows)) * ((rows > 0) - users @ items.T) ** 2
        return misfit.sum() + 5 * ((users**2).sum() + (items**2).sum())

    exact = np.random.default_rng(0).normal(0, 0.1, (data.n_items, 6))
    for _ in range(15):
        exact = als_solution(rows.T, als_solution(rows, exact, 4, 5), 4, 5)
    assert loss(np.nan_to_num(rb.ALS(6, 15, 5, 4, content=0).fit(data).factors).astype(float)) < 1.01 * loss(exact)


def test_a_half_sweep_is_the_same_in_shards():
    data, rng = sample_dataset(), np.random.default_rng(0)
    rows, items = Weighting().matrix(data.histories, data.feedback), rng.standard_normal((60, 16), np.float32)
    whole, shard = aligned_zeros(80, 16), aligned_zeros(30, 16)
    solve_rows(rows, whole, items, np.full(16, 70, np.float32), 3)
    solve_rows(rows.take(slice(50, 80)), shard, items, np.full(16, 70, np.float32), 3)
    assert shard.any()
    np.testing.assert_array_equal(shard, whole[50:])


def test_ridge_steps_end_at_the_regression():
    rng = np.random.default_rng(0)
    features, targets = Sparse.of(rng.random((50, 9)) < 0.3), rng.standard_normal((50, 4), np.float32)
    weights, dense = np.zeros((9, 4), np.float32), features.dense()
    for _ in range(20):
        improve_ridge(weights, features, features.transposed(), targets, 2.0)
    np.testing.assert_allclose(weights, np.linalg.solve(dense.T @ dense + 2 * np.eye(9), dense.T @ targets), atol=1e-4)


def test_als_places_new_items_and_new_users_by_their_features():
    events, items, users = sample_frames(n_users=300)
    trained = rb.train(dataset_of(events, items, users), rb.ALS(factors=8)).update(
        items=pl.DataFrame({"item": [900], "title": ["The ghost crypt (1999)"], "genres": ["Horror"]}),
        user_features=pl.DataFrame({"user": [900], "club": ["Comedy club"]}),
    )
    alike, listed = trained.similar(900, k=5), trained.recommend(users=[900], k=5)
    assert {GENRES[(item - 101) % 4] for item in alike["item"]} == {"Horror"}
    assert {GENRES[(item - 101) % 4] for item in listed["item"]} == {"Comedy"}
    assert set(alike["source"]) == set(listed["source"]) == {"als"}
    assert trained.explain(900, listed["item"][0])["amount"].sum() == pytest.approx(listed["score"][0], abs=1e-5)


@each_model
def test_what_everybody_hates_is_not_recommended(model):
    events = sample_frames(n_users=200, times=False)[0]
    hated = pl.DataFrame({"user": np.arange(1, 201), "item": 999, "rating": 1.0})
    lists = rb.train(dataset_of(pl.concat([events, hated], how="vertical_relaxed")), model)
    assert lists.recommend(history=[101, 105, 109], k=100)["item"][-1] == 999


@each_model
@pytest.mark.parametrize("pairs", [[(1, 1)], [(1, 1), (1, 2)], [(1, 1), (2, 1)], [(1, 1), (2, 2), (3, 3)]])
def test_tiny_data_gives_a_finite_model(model, pairs):
    data = dataset_of(pl.DataFrame(pairs, schema=["user", "item"], orient="row"))
    for part in data, data.without(np.ones(len(pairs), bool)):
        scores = model.fit(part).score(Queries.of(data))
        assert scores.shape == data.histories.shape
        assert not np.isinf(scores).any()


@pytest.mark.parametrize(
    "settings", [{"regularization": 0}, {"regularization": 0, "factors": 200}, {"alpha": 1e6}, {"iterations": 300}]
)
def test_als_has_opinions_at_the_ends_of_its_settings(settings):
    data = sample_dataset(ratings=False)
    assert np.isfinite(rb.ALS(**settings).fit(data).score(Queries.of(data))).all()


@each_model
def test_several_blocks_give_the_same_on_any_number_of_threads(model):
    data = replace(sample_dataset(n_users=600, n_items=300), seed=4)
    one, two = (rb.train(data, model, threads=count).recommend() for count in (1, 2))
    assert one.equals(two)
