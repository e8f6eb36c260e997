"""What the two nearest-neighbour models share: how alike two histories, or two items' audiences, are."""

from abc import ABC
from dataclasses import dataclass
from typing import Literal

import numpy as np

from recblend.arrays import Floats
from recblend.data.dataset import Dataset
from recblend.kernels.products import without_zeros
from recblend.kernels.sparse import Sparse
from recblend.models.bias import Biases, usual_biases
from recblend.scoring.protocol import Model
from recblend.scoring.queries import Weighting
from recblend.scoring.settings import setting


@dataclass(frozen=True)
class Neighbourhood(Model, ABC):
    neighbours: int = setting(100, "Nearest neighbours that count", 1, 100_000, (10, 1000), True)
    similarity: Literal["cosine", "centred"] = setting(
        "cosine", "Cosine of preferences, or of ratings less each user's mean"
    )
    shrinkage: float = setting(
        10.0, "Added to the divisor of a cosine, so that little evidence counts for little", 0, 1e9, (0.1, 1000), True
    )

    @property
    def weighting(self) -> Weighting:
        return Weighting("centred" if self.similarity == "centred" else "positive")

    def compared(self, data: Dataset) -> Sparse:
        """The users by items that cosines are taken over."""
        if self.similarity == "centred":
            self.require_ratings(data)
        return without_zeros(self.weighting.matrix(data.histories, data.feedback))


def norms_of(rows: Sparse) -> Floats:
    return np.sqrt(rows.with_values(rows.values**2).row_sums())


def biases_of(data: Dataset) -> Biases | None:
    return usual_biases(data) if data.feedback.has_ratings else None
