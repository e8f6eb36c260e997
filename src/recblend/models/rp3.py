"""Random walks from an item, through a user, to another item (RP3beta; Paudel et al., 2016)."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from recblend.arrays import Floats
from recblend.data.dataset import Dataset
from recblend.kernels.products import without_zeros
from recblend.kernels.sparse import Sparse
from recblend.models.cooccurrence import Cooccurrence, Sides
from recblend.scoring.links import LinkScorer, SparseLinks
from recblend.scoring.queries import Weighting
from recblend.scoring.settings import setting


@dataclass(frozen=True)
class RP3(Cooccurrence):
    """The chance that a walk ends on an item, divided by a power of the item's popularity."""

    name = "rp3"
    neighbours: int = setting(100, "Links kept towards each item", 1, 100_000, (20, 1000), True)
    alpha: float = setting(0.5, "Power of each step's chance; lower lets heavy users count for more", 0, 2, (0.2, 1.0))
    beta: float = setting(0.3, "Power of popularity that divides a score", 0, 2, (0.0, 0.8))

    def sides(self, data: Dataset) -> Sides:
        likes = without_zeros(Weighting("positive").matrix(data.histories, data.feedback))
        activity, steps = likes.row_sums(), likes.with_values(likes.values**self.alpha)
        return Sides(steps, steps.scaled(rows=np.where(activity > 0, activity, 1) ** -self.alpha), likes)

    def divisors(self, totals: Floats) -> dict[str, Any]:
        return {"row_norms": totals**self.beta, "column_norms": totals**self.alpha}

    def scorer(self, links: Sparse, totals: Floats, data: Dataset) -> LinkScorer:
        """Each item keeps the links that lead to it, which ranks far better than keeping those that leave it."""
        return LinkScorer(self.name, "collaborative", SparseLinks(links.transposed()), Weighting(), totals > 0)
