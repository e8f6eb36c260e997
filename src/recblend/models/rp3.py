"""Random walks from an item, through a user, to another item (RP3beta; Paudel et al., 2016)."""

from dataclasses import dataclass

import numpy as np

from recblend.data.dataset import Dataset
from recblend.kernels.neighbours import strongest_products
from recblend.kernels.products import without_zeros
from recblend.scoring.links import LinkScorer, SparseLinks
from recblend.scoring.protocol import Model
from recblend.scoring.queries import Weighting
from recblend.scoring.settings import setting


@dataclass(frozen=True)
class RP3(Model):
    """The chance that a walk ends on an item, divided by a power of the item's popularity."""

    name = "rp3"
    neighbours: int = setting(100, "Links kept towards each item", 1, 100_000, (20, 1000), True)
    alpha: float = setting(0.5, "Power of each step's chance; lower lets heavy users count for more", 0, 2, (0.2, 1.0))
    beta: float = setting(0.3, "Power of popularity that divides a score", 0, 2, (0.0, 0.8))

    def fit(self, data: Dataset) -> LinkScorer:
        likes = without_zeros(Weighting("positive").matrix(data.histories, data.feedback))
        popularity, activity = likes.column_sums(), likes.row_sums()
        likes = likes.with_values(likes.values**self.alpha)
        # Each item keeps the links that lead to it, which ranks far better than keeping those that leave it.
        inward = strongest_products(
            likes.transposed(),
            likes.scaled(rows=np.where(activity > 0, activity, 1) ** -self.alpha),
            self.neighbours,
            row_norms=popularity**self.beta,
            column_norms=popularity**self.alpha,
            label="Walking between items",
        )
        return LinkScorer(self.name, "collaborative", SparseLinks(inward.transposed()), Weighting(), popularity > 0)
