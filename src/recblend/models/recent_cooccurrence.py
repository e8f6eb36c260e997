"""What is trending among the users of each item."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from recblend.arrays import Floats
from recblend.data.clock import ages_in_log
from recblend.data.dataset import Dataset
from recblend.data.windows import require_times
from recblend.kernels.sparse import Sparse
from recblend.models.cooccurrence import Cooccurrence, Sides
from recblend.scoring.links import LinkScorer, SparseLinks
from recblend.scoring.queries import Weighting
from recblend.scoring.settings import setting

HALVINGS_KEPT = 6  # An older like would count for next to nothing.


@dataclass(frozen=True)
class RecentCooccurrence(Cooccurrence):
    """Links each item to what those who had it, at any time, have liked of late."""

    name = "recent-cooccurrence"
    neighbours: int = setting(120, "Links kept from each item", 1, 100_000)
    half_life_share: float = setting(0.04, "The share of the log after which a like counts half", 0.002, 100)

    def sides(self, data: Dataset) -> Sides:
        histories = data.histories
        halvings = ages_in_log(require_times(histories, self.name)) / self.half_life_share
        likes, seen = (Weighting(values).matrix(histories, data.feedback) for values in ("positive", "seen"))
        recent = likes.with_values(likes.values * np.exp2(-halvings)).where(halvings < HALVINGS_KEPT)
        seen = seen.scaled(rows=np.maximum(histories.lengths, 1) ** -0.5)
        return Sides(seen, recent, seen)

    def divisors(self, totals: Floats) -> dict[str, Any]:
        return {"row_norms": totals + 2}

    def scorer(self, links: Sparse, totals: Floats, data: Dataset) -> LinkScorer:
        return LinkScorer(self.name, "collaborative", SparseLinks(links), Weighting("seen", 6), totals > 0)
