"""The same list for everybody: what is liked most, ever or lately."""

from dataclasses import dataclass
from functools import partial
from typing import Annotated, Self

import numpy as np

from recblend.arrays import Floats, Ints
from recblend.data.clock import ages_in_log
from recblend.data.dataset import Dataset
from recblend.data.windows import require_times
from recblend.errors import DataError
from recblend.models.totals import item_totals
from recblend.scoring.explanation import Explanation
from recblend.scoring.protocol import Model, Scorer, for_each_query
from recblend.scoring.queries import Queries, Weighting
from recblend.scoring.settings import setting

DAY = 86_400.0


@dataclass(frozen=True)
class Popular(Model):
    """Adds up everybody's preference for an item, so dislikes count against it."""

    name = "popular"

    def fit(self, data: Dataset) -> Tally:
        return Tally(self, item_totals(data, partial(Weighting().matrix, feedback=data.feedback)))


@dataclass(frozen=True)
class Trending(Model):
    """Popularity in which an event counts for less the older it is."""

    name = "trending"
    half_life_days: float | None = setting(None, "Age at which an event counts half, by the calendar", 1e-6, 1e6)
    half_life_share: float = setting(
        0.05, "Without that: the share of the log after which an event counts half", 0.002, 100, (0.005, 0.5), True
    )
    beta: float = setting(0.0, "Power of popularity that divides a score", 0, 2, (0.0, 0.8))

    def fit(self, data: Dataset) -> Tally:
        if not data.has_times:
            raise DataError("The model 'trending' needs times, and the data has none. Try 'popular'.")
        times = require_times(data.histories, self.name)
        if self.half_life_days:
            halvings = np.maximum((data.latest_time or 0) - times, 0) / (self.half_life_days * DAY)
        else:  # By the calendar, one event after a pause would outweigh all before it.
            halvings = np.divide(ages_in_log(times), self.half_life_share)
        likes = Weighting().matrix(data.histories, data.feedback)
        recent = likes.with_values(likes.values * np.exp2(-halvings)).column_sums()
        return Tally(self, recent / (data.histories.item_counts + 1).astype(np.float32) ** self.beta)


@dataclass(frozen=True, eq=False)
class Tally(Scorer):
    model: Model
    totals: Annotated[Floats, "items"]

    def _score(self, queries: Queries, items: Ints | None) -> Floats:
        return for_each_query(self.totals, len(queries), items)

    def explain(self, query: Queries, item: int) -> Explanation:
        return Explanation.whole(self.model.name, "popularity", self.totals[item])

    def extend(self, data: Dataset) -> Self:
        """Counts again, so that new events count too."""
        return self.model.fit(data)  # type: ignore[return-value]
