"""The same list for everybody: what is liked most, ever or lately."""

from dataclasses import dataclass
from functools import partial
from typing import Annotated, Self

import numpy as np

from recblend.arrays import Floats, Ints
from recblend.data.dataset import Dataset
from recblend.data.splits import require_times
from recblend.errors import DataError
from recblend.models.totals import item_totals
from recblend.scoring.explanation import Explanation
from recblend.scoring.protocol import Model, Scorer, for_each_query
from recblend.scoring.queries import Queries, Weighting
from recblend.scoring.settings import setting

DAY, MOST_DAYS = 86_400.0, 1e6


@dataclass(frozen=True)
class Popular(Model):
    """Adds up everybody's preference for an item, so dislikes count against it."""

    name = "popular"

    def fit(self, data: Dataset) -> "Tally":
        return Tally(self, item_totals(data, partial(Weighting().matrix, feedback=data.feedback)))


@dataclass(frozen=True)
class Trending(Model):
    """Popularity in which an event counts for less the older it is."""

    name = "trending"
    half_life_days: float | None = setting(
        None,
        "Age at which an event counts half; by default that of the newest 5% of events",
        1e-6,
        MOST_DAYS,
        (1, 365),
        True,
    )
    beta: float = setting(0.0, "Power of popularity that divides a score", 0, 2, (0.0, 0.8))

    def fit(self, data: Dataset) -> "Tally":
        if not data.has_times:
            raise DataError("The model 'trending' needs times, and the data has none. Try 'popular'.")
        times = require_times(data.histories, self.name)
        half_life = self.half_life_days or days_of_newest(data, 0.05)
        likes = Weighting().matrix(data.histories, data.feedback)
        recent = likes.with_values(likes.values * np.exp2((times - times.max(initial=0)) / (half_life * DAY)))
        return Tally(self, recent.column_sums() / (data.histories.item_counts + 1).astype(np.float32) ** self.beta)


def days_of_newest(data: Dataset, share: float) -> float:
    """How far back that share of the events reaches: a second at least."""
    times = require_times(data.histories, Trending.name)
    seconds = float(times.max() - np.quantile(times, 1 - share)) if len(times) else 0.0
    return min(max(seconds, 1.0) / DAY, MOST_DAYS)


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
