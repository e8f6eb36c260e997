"""Temporal popularity: what others were choosing at the times when the user was active."""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Self

import numpy as np

from recblend.arrays import Doubles, Floats, Ints
from recblend.data.clock import TICKS, Clock
from recblend.data.dataset import Dataset
from recblend.errors import DataError
from recblend.kernels.products import dot_rows, sparse_times_dense
from recblend.kernels.searching import count_up_to
from recblend.kernels.sparse import Sparse
from recblend.scoring.explanation import Explanation
from recblend.scoring.protocol import Model, Scorer, once_for
from recblend.scoring.queries import Queries, Weighting
from recblend.scoring.settings import setting

PERIODS = 256


@dataclass(frozen=True)
class TemporalPopularity(Model):
    """Counts likes by period. A period weighs the less, the further it lies from the user's own events."""

    name = "temporal-popularity"
    before: float = setting(0.01, "Share of the log before an event after which a period counts half", 1e-4, 1e3)
    after: float = setting(0.05, "The same for periods after an event", 1e-4, 1e3, (0.002, 1), True)
    half_life: float = setting(2.0, "Events after which one counts half; 0 for never", 0, 1e9, (0.5, 50), True)

    def fit(self, data: Dataset) -> PeriodCounts:
        if data.histories.times is None:
            raise DataError("The model 'temporal-popularity' needs times, and the data has none. Try 'popular'.")
        clock = Clock.of(data.histories.times)
        return PeriodCounts(self, clock, once_for(data.histories, data, lambda _: _counts(data, clock)))


@dataclass(frozen=True, eq=False)
class PeriodCounts(Scorer):
    model: TemporalPopularity
    clock: Clock
    counts: Annotated[Sparse, "items periods"]

    def _score(self, queries: Queries, items: Ints | None) -> Floats:
        """A history without times is taken to be of the latest period."""
        weights, times = queries.weights(self._weighting), queries.histories.times
        if times is None:
            periods = np.full(len(weights.values), PERIODS - 1, np.int32)
        else:
            periods = count_up_to(self._period_ends, times)
        activity = sparse_times_dense(Sparse(weights.indptr, periods, weights.values, PERIODS), self._blur)
        return dot_rows(activity, self.counts, items)

    def explain(self, query: Queries, item: int) -> Explanation:
        return Explanation.whole(self.model.name, "popularity", self.score(query, np.array([item]))[0, 0])

    def extend(self, data: Dataset) -> Self:
        """Counts again, so that new events count too."""
        return self.model.fit(data)  # type: ignore[return-value]

    def is_sound(self) -> bool:
        return (self.counts.width, len(self.clock.ticks)) == (PERIODS, TICKS)

    @cached_property
    def _weighting(self) -> Weighting:
        return Weighting("seen", self.model.half_life)

    @cached_property
    def _period_ends(self) -> Doubles:
        return _period_ends(self.clock)

    @cached_property
    def _blur(self) -> Floats:
        """How much each period (column) counts for an event in each other (row)."""
        places = np.linspace(0, 1, PERIODS, dtype=np.float32)
        later = places - places[:, None]
        halvings = np.where(later > 0, later / self.model.after, -later / self.model.before)
        return np.exp2(-np.minimum(halvings, 30))


def _counts(data: Dataset, clock: Clock) -> Sparse:
    from scipy.sparse import coo_array

    histories = data.histories
    assert histories.times is not None
    likes = Weighting("positive").matrix(histories, data.feedback)
    likes = likes.scaled(rows=np.maximum(likes.lengths, 1) ** -0.3)
    cells = likes.values, (histories.items, count_up_to(_period_ends(clock), histories.times))
    return Sparse.of(coo_array(cells, shape=(data.n_items, PERIODS)).tocsr())


def _period_ends(clock: Clock) -> Doubles:
    """Of all but the last."""
    return clock.ticks[TICKS // PERIODS - 1 : -1 : TICKS // PERIODS].copy()
