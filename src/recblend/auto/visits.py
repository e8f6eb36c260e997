"""Tells who is in the middle of a visit. What goes with their latest events then counts for more than fashion."""

from dataclasses import dataclass, replace
from typing import Self

from recblend.arrays import Flags
from recblend.auto.ranker import Ranker
from recblend.data.clock import TICKS, Clock
from recblend.data.dataset import Dataset
from recblend.data.histories import Histories
from recblend.scoring.protocol import Learned

LONGEST_PAUSE, MOST_OF_LOG = 1800.0, 0.05  # in seconds, and in the share of all events


@dataclass(frozen=True, eq=False)
class Visits(Learned):
    ranker: Ranker
    since: float  # Visits that ended by this time are over, and so are all that were trained on.

    @classmethod
    def of(cls, ranker: Ranker, data: Dataset) -> Self:
        assert data.histories.times is not None
        return cls(ranker, float(data.histories.times.max(initial=0)))

    def under_way(self, histories: Histories) -> Flags:
        """For histories with times, none of them empty."""
        assert histories.times is not None
        return histories.times[histories.indptr[1:] - 1] > self.since

    def extend(self, data: Dataset) -> Self:
        assert data.histories.times is not None
        ticks = Clock.of(data.histories.times).ticks
        # Times may count days or orders, and then the pause would span the whole log.
        return replace(
            self, since=float(max(self.since, ticks[-1] - LONGEST_PAUSE, ticks[-round(MOST_OF_LOG * TICKS)]))
        )
