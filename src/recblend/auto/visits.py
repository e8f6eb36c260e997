"""Tells who is in the middle of a visit. What goes with their latest events then counts for more than fashion."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from recblend.arrays import Flags
from recblend.auto.ranker import Ranker
from recblend.data.dataset import Dataset
from recblend.data.histories import Histories
from recblend.scoring.protocol import Learned

LONGEST_PAUSE = 1800.0  # seconds


@dataclass(frozen=True, eq=False)
class Visits(Learned):
    ranker: Ranker
    since: float  # Visits that ended by this time are over, and so are all that were trained on.

    @classmethod
    def of(cls, ranker: Ranker, data: Dataset) -> Self:
        return cls(ranker, _latest(data))

    def under_way(self, histories: Histories) -> Flags:
        """For histories with times, none of them empty."""
        assert histories.times is not None
        return histories.times[histories.indptr[1:] - 1] > self.since

    def extend(self, data: Dataset) -> Self:
        return replace(self, since=max(self.since, _latest(data) - LONGEST_PAUSE))


def _latest(data: Dataset) -> float:
    assert data.histories.times is not None
    return float(data.histories.times.max(initial=np.finfo(np.float32).min))
