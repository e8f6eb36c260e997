from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from samples import dataset_of, sample_frames
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.linear_model import Ridge
from sklearn.preprocessing import normalize

import recblend as rb
from recblend.data.splits import new_items_cut
from recblend.errors import DataError, SettingError
from recblend.hybrids.meta_level import MetaLevel
from recblend.kernels.sparse import Sparse
from recblend.models.bias import Bias
from recblend.models.content import Content
from recblend.models.content_design import group_variances
from recblend.models.content_ridge import ContentRidge
from recblend.scoring.queries import Queries, Weighting
from recblend.storage.specs import model_of, spec_of

EVENTS, ITEMS, _ = sample_frames()
DATA = dataset_of(EVENTS, ITEMS)
QUERIES = Queries.of(DATA)
LIKES = Weighting().matrix(DATA.histories, DATA.feedback).dense()
GENRE_COUNTS = CountVectorizer().fit_transform(ITEMS["genres"]).toarray()
TITLE_COUNTS = CountVectorizer(stop_words=["the"]).fit_transform(ITEMS["title"]).toarray()


def test_profile_is_the_cosine_to_the_sum_of_the_history():
    titles = TfidfVectorizer(stop_words=["the"], sublinear_tf=True).fit_transform(ITEMS["title"]).toarray()
    columns = normalize(GENRE_COUNTS), titles
    items = normalize(np.hstack([one / np.linalg.norm((one**2).mean(axis=0)) ** 0.5 for one in columns]))
    scores = Content(columns=["genres:counts", "Title:tfidf"]).fit(DATA).score(QUERIES)
    np.testing.assert_allclose(scores, normalize(LIKES @ items) @ items.T, atol=1e-5)


def test_highest_is_the_best_cosine_to_anything_rated():
    items = normalize(np.hstack([GENRE_COUNTS, TITLE_COUNTS]))
    expected = np.array([(items @ items[rated].T).max(axis=1) for rated in LIKES != 0])
    scorer = Content("highest", numbers=False, balanced=False).fit(DATA)
    np.testing.assert_allclose(scorer.score(QUERIES), expected, atol=1e-5)
    np.testing.assert_allclose(scorer.score(QUERIES, np.array([7, 2])), expected[:, [7, 2]], atol=1e-5)


def test_predictions_beat_the_biases():
    cut = new_items_cut(DATA, np.arange(DATA.n_items) % 5 == 0)
    held = cut.held_out

    def error(model):
        predicted = model.fit(cut.train).predict(Queries.of(cut.train))
        return np.sqrt(np.mean((predicted[held.users, held.items] - held.values) ** 2))

    assert error(Content()) < 0.9 * error(Bias())


def test_columns_survive_a_spec_and_are_checked():
    model = Content(columns=["genres:counts", "title:tfidf"])
    assert model_of(spec_of(model)) == model
    with pytest.raises(SettingError, match="Name one of title"):
        Content(columns=["genres:binary"]).fit(DATA)
    with pytest.raises(SettingError, match="must be a list"):
        Content(columns=[3])


@pytest.mark.parametrize("model", [Content(), ContentRidge(), MetaLevel()], ids=lambda model: model.name)
def test_content_is_required(model):
    with pytest.raises(DataError, match="--items"):
        model.fit(dataset_of(EVENTS))


def test_ridge_agrees_with_scikit_learn():
    scorer = ContentRidge(regularization=2, prior=0).fit(DATA)
    features, seen = scorer.features.dense(), DATA.histories.item_counts > 0
    expected = Ridge(2, fit_intercept=False).fit(features[seen], LIKES.T[seen]).predict(features).T
    np.testing.assert_allclose(scorer.score(QUERIES), expected, atol=1e-4)


def test_features_past_the_head_are_regressed_one_by_one():
    scorer = ContentRidge(prior=0, head=10).fit(DATA)
    features = scorer.features.dense()
    seen = features[DATA.histories.item_counts > 0]
    gram = seen.T @ seen + np.eye(seen.shape[1])
    solved = np.diag(np.diag(gram))
    solved[:10, :10] = gram[:10, :10]
    expected = LIKES @ features @ np.linalg.solve(solved, features.T)
    np.testing.assert_allclose(scorer.score(QUERIES), expected, atol=1e-4)


def test_variances_that_were_planted_are_found():
    rng = np.random.default_rng(0)
    features = np.hstack([np.eye(30)[rng.integers(30, size=600)] for _ in range(3)])
    planted, groups = np.array([0.5, 0.1, 0]), np.repeat(np.arange(3), 30)
    users = features @ (rng.normal(size=(90, 300)) * np.sqrt(planted[groups, None])) + rng.normal(size=(600, 300))
    found = group_variances(Sparse.of(features), groups, Sparse.of(users), rng)
    np.testing.assert_allclose(found, planted, atol=0.03)


def test_random_columns_hardly_move_the_ridge():
    events, items, _ = sample_frames(n_users=300, n_items=200)
    rng = np.random.default_rng(0)
    noisy = items.with_columns(shelf=rng.choice(list("abcdefgh"), 200), weight=rng.random(200))
    plain, with_noise = (
        ContentRidge().fit(data).score(Queries.of(data))
        for data in (dataset_of(events, items), dataset_of(events, noisy))
    )
    assert np.corrcoef(plain.ravel(), with_noise.ravel())[0, 1] > 0.97


@pytest.mark.parametrize("model", [Content(), Content("highest"), ContentRidge()], ids=str)
def test_explanations_name_the_item_and_what_is_shared(model):
    query = Queries.of(dataset_of(pl.DataFrame({"user": [1, 1], "item": [101, 102], "rating": [5, 5]}), ITEMS))
    best = model.fit(DATA).explain(query, 5).parts[0]
    assert best.item == 1
    assert "Comedy" in best.shares


@pytest.mark.parametrize("mode", ["profile", "highest"])
def test_a_returned_purchase_is_no_like(mode):
    data = dataset_of(pl.DataFrame({"user": [1, 1], "item": [101, 102]}), ITEMS)
    data = replace(data, histories=replace(data.histories, values=np.array([1, -1], np.float32)))
    scores = Content(mode, columns=["genres"]).fit(data).score(Queries.of(data))[0]
    assert scores[5] <= 0 < scores[4]


def test_new_items_with_new_words_find_each_other():
    rec = rb.train(DATA, Content())
    rec.similar(101)
    for item, title in (900, "Zyzzyva quux"), (901, "Return of zyzzyva"):
        rec = rec.update(items=pl.DataFrame({"item": [item], "title": [title]}))
    assert rec.similar(900, k=1)["item"].to_list() == [901]
    assert rec.recommend(history=[901], k=1).select("item", "source").row(0) == (900, "content")


def test_the_ridge_sees_added_and_changed_items():
    copies = ITEMS[[3, 3]].with_columns(item=pl.Series([101, 900]))
    rec = rb.train(DATA, ContentRidge()).update(items=copies)
    listed = rec.recommend(history=[108], k=100)
    scores = dict(zip(listed["item"], listed["score"], strict=True))
    assert scores[900] == pytest.approx(scores[104]) == scores[101]


def test_meta_level_links_users_with_no_item_in_common():
    items = pl.DataFrame({"item": range(10), "genre": ["war"] * 4 + ["love"] * 4 + ["cartoon", "opera"]})
    events = pl.DataFrame({"user": [1, 1, 1, 2, 2, 2], "item": [0, 1, 8, 4, 5, 9]})
    rec = rb.train(dataset_of(events, items), MetaLevel())
    assert rec.recommend(history=[2, 3], only=[8, 9], k=1)["item"].to_list() == [8]
    assert rec.recommend(history=[6, 7], only=[8, 9], k=1)["item"].to_list() == [9]


def test_meta_level_is_a_vote_by_the_cosine_of_ridge_coefficients():
    features = ContentRidge().fit(DATA).features.dense()
    seen, voters = DATA.histories.item_counts > 0, DATA.histories.lengths > 1
    profiles = normalize(Ridge(1, fit_intercept=False).fit(features[seen], LIKES.T[seen]).coef_)[voters]
    cosines = profiles @ profiles.T
    weights = np.maximum(cosines - np.sort(cosines)[:, -5, None] + 0.01, 0)
    expected = weights @ LIKES[voters] / (weights.sum(axis=1, keepdims=True) + 0.01)
    np.testing.assert_allclose(MetaLevel(neighbours=5).fit(DATA).score(QUERIES)[voters], expected, atol=2e-3)
