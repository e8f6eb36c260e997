"""Every named model, and some variants and nested hybrids, with settings that fit quickly."""

from dataclasses import replace
from importlib.util import find_spec

import numpy as np
import polars as pl
from samples import sample_frames

import recblend as rb
from recblend.models.residuals import ResidualCorrection
from recblend.scoring.queries import Queries
from recblend.storage.names import MODELS, model_class

QUICK = {
    "fm": {"factors": 4, "iterations": 12},
    "topics": {"topics": 4, "iterations": 3},
    "sasrec": {"factors": 16, "epochs": 3, "negatives": 32},
}
# Without the extra `neural`, tests/models/test_sasrec.py is skipped, and says so.
TRAINABLE = [name for name in MODELS if name != "sasrec" or find_spec("jax")]

EVERY_MODEL = {name: model_class(name)(**QUICK.get(name, {})) for name in TRAINABLE} | {
    "ease-head": rb.EASE(head=40),
    "ease-content": rb.EASE(content=5, damping=0.3),
    "content-highest": rb.Content(mode="highest"),
    "nested-blend": rb.Weighted(
        [(rb.Switching(rb.EASE(), rb.Popular(), user_events=6), 2), (rb.TwoStep(rb.RP3(), rb.SVD(6)), 1)], learn=True
    ),
    "nested-turns": rb.Mixed(
        [(rb.Cascade(rb.ItemKNN(), rb.MF(6), 12), 1), (rb.Weighted([rb.Sequence(), rb.Content()], item_ramp=3), 1)]
    ),
}

# What the data must have.
NEEDS = {
    **dict.fromkeys(["bias", "mf", "fm"], frozenset({"ratings"})),
    **dict.fromkeys(["trending", "sequence", "session-knn", "temporal-popularity"], frozenset({"times"})),
    **dict.fromkeys(["content", "content-highest", "content-ridge", "meta-level"], frozenset({"content"})),
    **dict.fromkeys(["weighted", "switching", "two-step", "mixed", "cascade"], frozenset({"content"})),
    **({"sasrec": frozenset({"times"})} if "sasrec" in TRAINABLE else {}),
    "nested-turns": frozenset({"ratings", "times", "content"}),
}


def described_data(n_users=42, n_items=48):
    """With ratings, times, user attributes and every kind of content block. Users are fewer than items."""
    events, items, users = sample_frames(n_users, n_items, most_events=16)
    vectors = np.random.default_rng(0).normal(size=(n_items, 3)).round(2)
    tags = events.head(40).select("user", "item", tag=pl.format("mood {}", pl.col("item") % 3))
    return rb.load(events, [items.with_columns(look=pl.Series(vectors.tolist())), tags], users)


def with_every_part(auto, data):
    """On little data, auto's scorer does without a network and corrected ratings. This gives it made-up ones."""
    rng = np.random.default_rng(0)

    def noise(*shape):
        return rng.standard_normal(shape, np.float32) / 10

    heads = tuple(replace(head, biases=noise(8), outward=noise(8)) for head in auto.ranker.heads)
    ranker = replace(auto.ranker, inward=noise(len(auto.ranker.features), 8), heads=heads)
    corrected = ResidualCorrection.of(auto.ratings, data)
    return replace(auto, ranker=ranker, ratings=replace(corrected, weights=noise(len(corrected.weights))))


def scores_of_members(rec):
    """For each model in a blend of blends: some scores and, if it predicts them, ratings. No opinion is None."""
    queries, items = Queries.of(rec.data, np.array([0, 5, -1], np.int32)), np.arange(1, 30, 4, dtype=np.int32)
    for scorer in (member for team in rec.scorer.members for member in team.members):
        answers = [scorer.score, scorer.predict] if scorer.predicts_ratings else [scorer.score]
        scores = np.ravel([answer(queries, items) for answer in answers]).tolist()
        yield [None if np.isnan(score) else round(score, 5) for score in scores]
