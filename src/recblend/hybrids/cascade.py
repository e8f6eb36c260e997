"""The cascade hybrid: one member makes a shortlist, and another puts it in order."""

from dataclasses import dataclass

import numpy as np

from recblend.arrays import Floats, Ints
from recblend.data.dataset import Dataset
from recblend.hybrids.members import below_any_place, first_prediction, shared_among, with_places
from recblend.models.content import Content
from recblend.models.item_knn import ItemKNN
from recblend.scoring.explanation import Explanation
from recblend.scoring.protocol import Model, Scorer, picked
from recblend.scoring.queries import Queries
from recblend.scoring.settings import setting
from recblend.scoring.topk import MAX_K, best_eligible


@dataclass(frozen=True)
class Cascade(Model):
    """`second` orders the best items of `first`. The order of `first` breaks ties, and holds after the shortlist."""

    name = "cascade"
    first: Model = ItemKNN()
    second: Model = Content()
    shortlist: int = setting(30, "The items that the second member orders", 1, MAX_K, (10, 1000), log=True)

    def fit(self, data: Dataset) -> "CascadeScorer":
        return CascadeScorer(self.first.fit(data), self.second.fit(data), self.shortlist)


@dataclass(frozen=True, eq=False)
class CascadeScorer(Scorer):
    """A score is 1 over the item's place. Only eligible items are shortlisted, so no filter empties the shortlist."""

    first: Scorer
    second: Scorer
    shortlist: int

    def _score(self, queries: Queries, items: Ints | None) -> Floats:
        scores = self.first.score(queries)
        lists, _ = best_eligible(scores, queries, min(self.shortlist, scores.shape[1]))
        refined = np.where(lists >= 0, self.second.score(queries, np.maximum(lists, 0)), np.nan)
        order = np.argsort(-refined, axis=1, kind="stable")  # NaN goes last.
        return picked(with_places(below_any_place(scores), np.take_along_axis(lists, order, axis=1)), items)

    def similar(self, queries: Queries) -> Floats:
        return self.first.similar(queries)

    def _predict(self, queries: Queries, items: Ints | None) -> Floats:
        return first_prediction((self.second, self.first), queries, items)

    @property
    def predicts_ratings(self) -> bool:
        return self.first.predicts_ratings or self.second.predicts_ratings

    def explain(self, query: Queries, item: int) -> Explanation:
        score = self.score(query, np.array([item], np.int32)).item()
        return shared_among((self.first, self.second) if score > 0 else (self.first,), query, item, score, Cascade.name)

    def is_sound(self) -> bool:
        return self.shortlist > 0
