"""The scores that choose a shortlist: a weighted sum of signals, each in units of its spread over the items."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, Self

import numpy as np

from recblend.arrays import Floats, Ints
from recblend.kernels.evidence import add_standardised
from recblend.kernels.sparse import Sparse
from recblend.kernels.touched import NO_BASE, Base, select_touched, sparse_product
from recblend.scoring.queries import Queries
from recblend.scoring.topk import best_eligible, filters_of


def standardised_sum(signals: Iterable[tuple[Floats, float]], shape: tuple[int, int]) -> Floats:
    totals = np.zeros(shape, np.float32)
    for scores, pull in signals:
        add_standardised(totals, scores, pull)
    return totals


class DenseRough(NamedTuple):
    scores: Floats

    def best(self, queries: Queries, k: int) -> tuple[Ints, Floats]:
        return best_eligible(self.scores, queries, k)

    def dense(self) -> Floats:
        return self.scores


class SparseRough(NamedTuple):
    """Picks the same items without a pass over all of them."""

    personal: Sparse
    common: Base = NO_BASE

    @classmethod
    def summed(cls, signals: Sequence[tuple[Sparse, float]], common: Base) -> Self:
        """Means are not taken off, since they move a user's items alike."""
        scores, pulls = zip(*signals, strict=True)
        rows, count = Sparse.stacked(scores), len(scores[0])
        squares = rows.with_values(rows.values**2).row_sums()
        variances = (squares - rows.row_sums() ** 2 / rows.width) / rows.width
        factors = np.divide(np.repeat(pulls, count), np.sqrt(np.maximum(variances, 1e-24)), dtype=np.float32)
        factors[variances <= 1e-4 * squares / rows.width + 1e-24] = 0
        own = np.arange(len(rows), dtype=np.int32).reshape(-1, count).T.ravel()
        return cls(
            sparse_product(Sparse(np.arange(count + 1) * len(scores), own, factors[own], len(rows)), rows), common
        )

    def best(self, queries: Queries, k: int) -> tuple[Ints, Floats]:
        return select_touched(self.personal, self.common, *filters_of(queries), k)

    def dense(self) -> Floats:
        return self.personal.dense() + (self.common.scores if len(self.common.scores) else np.float32(0))


Rough = DenseRough | SparseRough
