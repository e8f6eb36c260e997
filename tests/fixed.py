"""Members whose answers are given, so that a hybrid's own arithmetic can be checked by hand."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from samples import dataset_of

from recblend.scoring.explanation import Explanation
from recblend.scoring.protocol import Model, Scorer, for_each_query
from recblend.scoring.queries import Queries


@dataclass(frozen=True)
class Fixed(Model, Scorer):
    """Gives everybody the same scores and ratings."""

    scores: tuple
    ratings: tuple = ()
    label: str = "fixed"

    @property
    def name(self):
        return self.label

    def fit(self, data):
        return self

    def _score(self, queries, items):
        return for_each_query(np.array(self.scores, np.float32), len(queries), items)

    def _predict(self, queries, items):
        return for_each_query(np.array(self.ratings, np.float32), len(queries), items)

    @property
    def predicts_ratings(self):
        return bool(self.ratings)

    def explain(self, query, item):
        return Explanation.whole(self.label, "content", self.scores[item])


def world(n_items, *histories):
    """A data set of these histories of items from 0, rated on a scale of 1 to 5, and a query for each history."""
    pairs = [(user, item) for user, items in enumerate(histories) for item in items]
    events = pl.DataFrame(pairs, schema=["user", "item"], orient="row")
    events = events.with_columns(rating=pl.Series([1.0] + [5.0] * (len(pairs) - 1)))
    data = dataset_of(events, pl.DataFrame({"item": range(n_items), "genres": "Drama"}))
    return data, Queries.of(data)
