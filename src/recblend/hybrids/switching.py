"""The switching hybrid: one member where there is enough history, and another where there is not."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from recblend.arrays import Flags, Floats, Ints
from recblend.data.dataset import Dataset
from recblend.hybrids.members import Combined, Names, names_behind, predictions, reasons_of
from recblend.hybrids.normalising import Normalised
from recblend.models.als import ALS
from recblend.models.content import Content
from recblend.scoring.explanation import Explanation
from recblend.scoring.protocol import Model, Scorer
from recblend.scoring.queries import Queries
from recblend.scoring.settings import setting


@dataclass(frozen=True)
class Switching(Model):
    """Asks `warm` where both the user and the item have enough events, else `cold`. Each stands in for the other
    where that has no opinion."""

    name = "switching"
    warm: Model = ALS(content=0)
    cold: Model = Content()
    user_events: int = setting(3, "The events that a user needs for the warm member", search=(0, 30))
    item_events: int = setting(1, "The events that an item needs for the warm member", search=(0, 10))

    def fit(self, data: Dataset) -> SwitchingScorer:
        is_warm = data.histories.item_counts >= self.item_events
        names = self.warm.name, self.cold.name
        return SwitchingScorer(self.warm.fit(data), self.cold.fit(data), names, self.user_events, is_warm)


@dataclass(frozen=True, eq=False)
class SwitchingScorer(Combined):
    """Both members' scores are standardised for each user, because one list can hold items of both."""

    warm: Scorer
    cold: Scorer
    names: tuple[str, ...]
    user_events: int
    warm_items: Annotated[Flags, "items"]

    @property
    def scorers(self) -> tuple[Scorer, ...]:
        return self.warm, self.cold

    def _score(self, queries: Queries, items: Ints | None) -> Floats:
        warm, cold, uses_warm = self._answers(queries, items)
        return np.where(uses_warm, warm.values, cold.values)

    def similar(self, queries: Queries) -> Floats:
        """Here a history holds the items to match, whose events decide in place of the user's."""
        warm, cold = (Normalised.of(member.similar(queries), "standard").values for member in (self.warm, self.cold))
        histories = queries.histories
        warm_counts = np.bincount(histories.users, self.warm_items[histories.items], minlength=len(queries))
        have_enough = (warm_counts > 0)[:, None] & self.warm_items
        return np.where(_uses_warm(have_enough, warm, cold), warm, cold)

    def _predict(self, queries: Queries, items: Ints | None) -> Floats:
        warm, cold = predictions(self.warm, queries, items), predictions(self.cold, queries, items)
        return np.where(_uses_warm(self._have_enough(queries, items), warm, cold), warm, cold)

    def explain_each(self, query: Queries, items: Ints) -> list[Explanation]:
        warm, cold, (uses_warm,) = self._answers(query, items[None])
        of_warm = reasons_of(self.warm, query, items, uses_warm)
        of_cold = reasons_of(self.cold, query, items, ~uses_warm)
        scores = np.where(uses_warm, warm.values[0], cold.values[0])
        return [
            (one.scaled(warm.scales[0]) + other.scaled(cold.scales[0])).adding_up_to(score, Switching.name)
            for one, other, score in zip(of_warm, of_cold, scores, strict=True)
        ]

    def sources(self, queries: Queries, items: Ints) -> Names:
        choices = np.where(self._answers(queries, items)[2], 0, 1)
        return names_behind((self.warm, self.cold), self.names, choices, queries, items)

    def _answers(self, queries: Queries, items: Ints | None) -> tuple[Normalised, Normalised, Flags]:
        warm, cold = (Normalised.of(one.score(queries), "standard").of_items(items) for one in (self.warm, self.cold))
        return warm, cold, _uses_warm(self._have_enough(queries, items), warm.raw, cold.raw)

    def _have_enough(self, queries: Queries, items: Ints | None) -> Flags:
        warm_users = queries.histories.lengths[:, None] >= self.user_events
        return warm_users & (self.warm_items if items is None else self.warm_items[items])

    def is_sound(self) -> bool:
        return len(self.names) == 2


def _uses_warm(have_enough: Flags, warm: Floats, cold: Floats) -> Flags:
    return (have_enough & ~np.isnan(warm)) | np.isnan(cold)
