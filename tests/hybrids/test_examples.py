"""The shipped specs, and hybrids nested in one another."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from samples import sample_dataset

import recblend as rb
from recblend.scoring.queries import Queries
from recblend.storage.specs import model_of, spec_of

EXAMPLES = sorted((Path(__file__).parents[2] / "examples").glob("*.toml"))


@pytest.mark.parametrize("spec", EXAMPLES, ids=lambda path: path.stem)
def test_an_example_recommends_each_users_own_genre(spec):
    data = sample_dataset(n_users=200)
    lists = rb.train(data, spec).recommend(history=[101, 105, 109, 113], k=4)
    assert ((lists["item"] - 101) % 4 == 0).mean() >= 0.75


def random_hybrid(rng, depth):
    if not depth:
        return [rb.Popular(), rb.Bias(), rb.Content(), rb.SVD(factors=3), rb.ItemKNN()][rng.integers(5)]
    one, other = random_hybrid(rng, depth - 1), random_hybrid(rng, rng.integers(depth))
    normalise = str(rng.choice(["standard", "min-max", "none"]))
    return [
        rb.Weighted([(one, 2), other], normalise=normalise, user_ramp=3, item_ramp=1),
        rb.Switching(one, other, user_events=8, item_events=5),
        rb.Mixed([(one, 2), other], places=10),
        rb.Cascade(one, other, shortlist=10),
        rb.TwoStep(one, other, power=2),
    ][rng.integers(5)]


@pytest.mark.parametrize("seed", range(20))
def test_any_nesting_keeps_the_laws(seed, tmp_path):
    rng, data = np.random.default_rng(seed), sample_dataset()
    model = random_hybrid(rng, 3)
    assert model_of(spec_of(model)) == model
    rb.train(data, model).save(tmp_path / "nested.recblend")
    trained = rb.Recommender.load(tmp_path / "nested.recblend")

    queries = Queries.of(data, np.array([0, 5, -1], np.int32))
    scores, shortlist = trained.scorer.score(queries), rng.integers(data.n_items, size=(3, 9))
    assert scores.dtype == np.float32
    assert not np.isinf(scores).any()
    assert_allclose(trained.scorer.score(queries, shortlist), np.take_along_axis(scores, shortlist, 1), 1e-4, 1e-5)

    lists = trained.recommend([1, 6], k=30, explain=True)
    parts = lists.select("collaborative", "content", "popularity", "baseline").sum_horizontal()
    assert len(lists) == 60
    assert_allclose(parts, lists["score"], 1e-3, 1e-4)


def test_two_step_reaches_its_published_recall(shared_data):
    folder = shared_data / "ml-latest-small"
    data = rb.load(folder / "ratings.csv", items=[folder / "movies.csv", folder / "tags.csv"], liked=5)
    assert rb.evaluate(data, "two-step", split="random", folds=5, k=20).value("two-step", "recall@20") >= 0.32
