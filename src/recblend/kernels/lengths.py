"""The highest dot products, exactly, without working out most of them.

No product exceeds the product of its vectors' lengths, and in a long-tailed catalogue most vectors are short.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from recblend.arrays import Flags, Floats, Ints, Longs
from recblend.kernels.jit import kernel
from recblend.kernels.products import AHEAD, MANY_ROWS, dot_ahead
from recblend.kernels.select import offer, order_key, score_of, select_among, write_in_order

FIRST_SHARE, GROWTH = 128, 8  # The longest vectors, one in this many, set the first score to beat.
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
        if len(rows) < MANY_ROWS:
            return _best_by_rows(rows, self.vectors, self.order, self.lengths, allowed, indptr, barred, k)
        count, needed = 0, max(len(self.order) // FIRST_SHARE, 256, 4 * k)
        while needed > count:
            count = min(needed, GROWTH * count or needed, len(self.order))
            found = select_among(rows @ self._in_order[:count].T, self.order, self.slots, allowed, indptr, barred, k)
            needed = _long_enough(self.lengths, rows, found[1])
        return found

    @cached_property
    def _in_order(self) -> Floats:
        """A copy, which only batches wait for."""
        return self.vectors[self.order]


@kernel
def _best_by_rows(
    rows: Floats, vectors: Floats, order: Ints, lengths: Floats, allowed: Flags, indptr: Longs, barred: Ints, k: int
) -> tuple[Ints, Floats]:
    """For too few rows to share a matrix product."""
    chosen, best = np.full((len(rows), k), -1, np.int32), np.full((len(rows), k), np.nan, np.float32)
    heap, is_open = np.empty(k, np.int64), allowed.copy()
    for row in range(len(rows)):
        vector, seen = rows[row], barred[indptr[row] : indptr[row + 1]]
        reach, floor, size = _reach(vector), np.float32(-np.inf), np.int64(0)
        for item in seen:
            is_open[item] = False
        for place, column in enumerate(order):
            if not lengths[place] * reach >= floor:
                break
            score = dot_ahead(vector, vectors, column, order[min(place + AHEAD, len(order) - 1)])
            if score >= floor and is_open[column]:
                size = offer(heap, size, order_key(score, column))
                floor = score_of(heap[0]) if size == k else floor
        for item in seen:
            is_open[item] = allowed[item]
        write_in_order(heap, size, chosen[row], best[row])
    return chosen, best


@kernel
def _reach(row: Floats) -> float:
    """A little more than its length."""
    square = 0.0
    for cell in row:
        square += np.float64(cell) ** 2
    return ROUNDING * np.sqrt(square)


@kernel
def _long_enough(lengths: Floats, rows: Floats, best: Floats) -> int:
    """How many vectors could reach the last of some row's best."""
    count = 0
    for row in range(len(rows)):
        reach = _reach(rows[row])
        shortest = best[row, -1] / reach
        while count < len(lengths) and not np.isnan(reach) and not lengths[count] < shortest:
            count += 1
    return count
