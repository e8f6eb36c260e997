"""The two-step hybrid (after Zhao et al., 2015): people first choose what to try, and only then rate it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from recblend.arrays import Flags, Floats, Ints
from recblend.data.dataset import Dataset
from recblend.errors import SettingError
from recblend.hybrids.members import Combined, shared_among
from recblend.kernels.blending import row_moments
from recblend.models.content import Content
from recblend.models.svd import SVD
from recblend.scoring.explanation import Explanation
from recblend.scoring.protocol import Model, Scorer
from recblend.scoring.queries import Queries
from recblend.scoring.settings import setting


@dataclass(frozen=True)
class TwoStep(Model):
    """The chance that the user rates the item, times the rating that they would give."""

    name = "two-step"
    chance: Model = Content(mode="highest", numbers=False)
    rating: Model = SVD()
    use_prediction: bool = setting(False, "Step two is the member's predicted rating, and not its score")
    power: float = setting(1.0, "The exponent of step two: higher lets it count for more", 0.1, 8, (0.5, 8), True)

    def fit(self, data: Dataset) -> TwoStepScorer:
        if self.use_prediction:
            self.require_ratings(data)
        chance, rating = self.chance.fit(data), self.rating.fit(data)
        if self.use_prediction and not rating.predicts_ratings:
            raise SettingError(f"two-step: '{self.rating.name}' predicts no ratings. Leave out use_prediction.")
        return TwoStepScorer(chance, rating, self.use_prediction, self.power)


@dataclass(frozen=True, eq=False)
class TwoStepScorer(Combined):
    """Where a step has no opinion on an item, its mean for the user stands in; where it has none at all, 1."""

    chance: Scorer
    rating: Scorer
    use_prediction: bool
    power: float

    @property
    def scorers(self) -> tuple[Scorer, ...]:
        return self.rating, self.chance

    def _score(self, queries: Queries, items: Ints | None) -> Floats:
        chances, no_chance = _filled(partial(self.chance.score, queries), items)
        ratings, no_rating = _filled(partial(self._step_two, queries), items)
        # Two scores below 0 would multiply to a high one. So what lies below 0 is added, which keeps the order.
        scores = np.maximum(chances, 0) * np.maximum(ratings, 0) ** np.float32(self.power)
        scores += np.minimum(chances, 0) + np.minimum(ratings, 0)
        scores[no_chance & no_rating] = np.nan
        return np.minimum(scores, np.finfo(np.float32).max, out=scores)

    def _step_two(self, queries: Queries, items: Ints | None) -> Floats:
        if self.use_prediction:
            return self.rating.predict(queries, items) - np.float32(min(queries.feedback.low, 0))
        return self.rating.score(queries, items)

    def similar(self, queries: Queries) -> Floats:
        return self.chance.similar(queries)

    def explain_each(self, query: Queries, items: Ints) -> list[Explanation]:
        steps = (self.chance, True), (self.rating, True)
        return shared_among(steps, query, items, self.score(query, items)[0], TwoStep.name)


def _filled(answer: Callable[[Ints | None], Floats], items: Ints | None) -> tuple[Floats, Flags]:
    """The answer with no gaps, and where they were."""
    values = answer(items)
    gaps = np.isnan(values)
    if gaps.any():
        means, _ = row_moments(values if items is None else answer(None))
        np.copyto(values, np.nan_to_num(means, nan=1).astype(np.float32)[:, None], where=gaps)
    return values, gaps
