"""Biased matrix factorisation of the ratings that were given."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from recblend.arrays import Floats, Longs
from recblend.data.dataset import Dataset
from recblend.kernels.descent import descend
from recblend.kernels.lanes import aligned_zeros, padded
from recblend.kernels.pool import run_blocks, threads
from recblend.kernels.sparse import Sparse
from recblend.memory import require_memory
from recblend.models.bias import standardised
from recblend.models.tastes import FIRST_FACTOR, Tastes
from recblend.progress import track
from recblend.scoring.protocol import Model
from recblend.scoring.settings import setting

# A user's vector is (bias, 1, factors) and an item's is (1, bias, factors), so their product is the whole model.
USER_BIAS, ITEM_BIAS = 0, 1
BIAS_DAMPING = 3.0
FIRST_DEVIATION = 0.1
ROWS_A_BLOCK = 256


@dataclass(frozen=True)
class MF(Model):
    """Least squares for `rating = mean + user's bias + item's bias + user's factors·item's factors`."""

    name = "mf"
    factors: int = setting(30, "Length of each user's and item's vector", 1, 1024, (4, 128), True)
    iterations: int = setting(15, "Sweeps over users and items", 1, 10_000, (5, 40))
    regularization: float = setting(8.0, "Ridge penalty on each vector", 1e-3, 1e9, (1, 50), True)
    decay: float = setting(0.04, "Further penalty for each rating that a vector has", 0, 1e3, (0.003, 0.2), True)

    def fit(self, data: Dataset) -> Tastes:
        self.require_ratings(data)
        width = padded(FIRST_FACTOR + self.factors)
        needed = 4 * width * (data.n_users + 3 * data.n_items) + 12 * len(data.histories.items)
        require_memory(needed, f"mf with {self.factors} factors", "Ask for fewer.")
        ratings, mean, deviation = standardised(data)
        by_user = data.histories.matrix(ratings)
        by_item = by_user.transposed()
        users, items = aligned_zeros(data.n_users, width), aligned_zeros(data.n_items, width)
        users[:, ITEM_BIAS] = items[:, USER_BIAS] = 1
        first = FIRST_DEVIATION * data.rng().standard_normal((data.n_items, self.factors), np.float32)
        items[:, FIRST_FACTOR : FIRST_FACTOR + self.factors] = first * (by_item.lengths > 0)[:, None]
        with threads(None):
            for _ in track(range(self.iterations), "Fitting factors"):
                self._improve(by_user, users, items, by_item.lengths, ITEM_BIAS)
                self._improve(by_item, items, users, by_user.lengths, USER_BIAS)
        return self._tastes(items, mean, deviation)

    def _improve(self, ratings: Sparse, own: Floats, other: Floats, counts: Longs, fixed: int) -> None:
        squares = np.einsum("i,ij,ij->j", counts.astype(np.float32), other, other) / np.float32(
            max(int(counts.sum()), 1)
        )
        step = partial(descend, *ratings.arrays, own, other, *self._penalties(own.shape[1]), squares, fixed)
        run_blocks(step, len(own), ROWS_A_BLOCK)

    def _penalties(self, width: int) -> tuple[Floats, Floats]:
        ridge, per_rating = np.full(width, self.regularization, np.float32), np.full(width, self.decay, np.float32)
        ridge[:FIRST_FACTOR], per_rating[:FIRST_FACTOR] = BIAS_DAMPING, 0
        return ridge, per_rating

    def _tastes(self, items: Floats, mean: float, deviation: float) -> Tastes:
        """The same ridge regression for a user, in the units of the ratings."""
        height, width = items.shape
        offsets = deviation * items[:, ITEM_BIAS]
        items[:, ITEM_BIAS] = 0
        items *= deviation / np.sqrt(self._penalties(width)[0])
        blur = np.full((height, 2), deviation**2 * self.decay / self.regularization, np.float32)
        trust, typical = np.ones(height, np.float32), np.zeros(width, np.float32)
        return Tastes(self.name, mean, offsets, items, trust, blur, typical, deviation**2, None)
