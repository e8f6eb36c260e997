"""The highest dot products, exactly, without working out most of them.

No product exceeds the product of its vectors' lengths, and in a long-tailed catalogue most vectors are short.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from recblend.arrays import Flags, Floats, Ints, Longs
from recblend.kernels.jit import kernel
from recblend.kernels.products import MANY_ROWS, dot_rows
from recblend.kernels.select import select_among

FIRST_SHARE = 16  # The longest vectors, one in this many, set the score to beat.
ROUNDING = 1.001


@dataclass(frozen=True, eq=False)
class ByLength:
    vectors: Floats
    order: Ints  # longest first, and NaN last
    slots: Ints  # each vector's place in that order
    lengths: Floats  # in that order

    @classmethod
    def of(cls, vectors: Floats) -> Self:
        lengths = np.nan_to_num(np.sqrt(np.einsum("ij,ij->i", vectors, vectors)))
        order, slots = np.argsort(-lengths).astype(np.int32), np.empty(len(vectors), np.int32)
        slots[order] = np.arange(len(order))
        return cls(vectors, order, slots, lengths[order])

    def best(self, rows: Floats, allowed: Flags, indptr: Longs, barred: Ints, k: int) -> tuple[Ints, Floats]:
        """What `select_best` gives for `rows @ vectors.T`."""
        count, needed = 0, max(len(self.order) // FIRST_SHARE, 8 * k)
        while needed > count:
            count = min(needed, len(self.order))
            found = select_among(self._products(rows, count), self.order, self.slots, allowed, indptr, barred, k)
            needed = _long_enough(self.lengths, rows, found[1])
        return found

    def _products(self, rows: Floats, count: int) -> Floats:
        if len(rows) >= MANY_ROWS:
            return rows @ self._in_order[:count].T
        return dot_rows(rows, self.vectors, self.order[None, :count].repeat(len(rows), axis=0))

    @cached_property
    def _in_order(self) -> Floats:
        """A copy, which only batches wait for."""
        return self.vectors[self.order]


@kernel
def _long_enough(lengths: Floats, rows: Floats, best: Floats) -> int:
    """How many vectors could reach the last of some row's best."""
    count = 0
    for row in range(len(rows)):
        square = 0.0
        for cell in rows[row]:
            square += np.float64(cell) ** 2
        shortest = best[row, -1] / (ROUNDING * np.sqrt(square))
        while count < len(lengths) and not np.isnan(square) and not lengths[count] < shortest:
            count += 1
    return count
