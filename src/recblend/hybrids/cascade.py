"""The cascade hybrid: one member makes a shortlist, and another puts it in order."""

from dataclasses import dataclass

import numpy as np

from recblend.arrays import Floats, Ints
from recblend.data.dataset import Dataset
from recblend.hybrids.members import Combined, below_any_place, shared_among, with_places
from recblend.models.als import ALS
from recblend.models.content import Content
from recblend.scoring.explanation import Explanation
from recblend.scoring.protocol import Model, Scorer, picked
from recblend.scoring.queries import Queries
from recblend.scoring.settings import setting
from recblend.scoring.topk import MAX_K, best_eligible


@dataclass(frozen=True)
class Cascade(Model):
    """`second` orders the best items of `first`. The order of `first` breaks ties, and holds after the shortlist."""

    name = "cascade"
    first: Model = ALS(content=0)
    second: Model = Content()
    shortlist: int = setting(30, "The items that the second member orders", 1, MAX_K, (10, 1000), log=True)

    def fit(self, data: Dataset) -> CascadeScorer:
        return CascadeScorer(self.first.fit(data), self.second.fit(data), self.shortlist)


@dataclass(frozen=True, eq=False)
class CascadeScorer(Combined):
    """A score is 1 over the item's place. Only eligible items are shortlisted, so no filter empties the shortlist."""

    first: Scorer
    second: Scorer
    shortlist: int

    @property
    def scorers(self) -> tuple[Scorer, ...]:
        return self.second, self.first

    def _score(self, queries: Queries, items: Ints | None) -> Floats:
        scores = self.first.score(queries)
        lists, _ = best_eligible(scores, queries, min(self.shortlist, scores.shape[1]))
        refined = np.where(lists >= 0, self.second.score(queries, np.maximum(lists, 0)), np.nan)
        order = np.argsort(-refined, axis=1, kind="stable")  # NaN goes last.
        return picked(with_places(below_any_place(scores), np.take_along_axis(lists, order, axis=1)), items)

    def similar(self, queries: Queries) -> Floats:
        return self.first.similar(queries)

    def explain_each(self, query: Queries, items: Ints) -> list[Explanation]:
        scores = self.score(query, items)[0]
        return shared_among([(self.first, True), (self.second, scores > 0)], query, items, scores, Cascade.name)

    def is_sound(self) -> bool:
        return self.shortlist > 0
