"""The highest dot products, exactly, without working out most of them.

No product exceeds the product of its vectors' lengths, and in a long-tailed catalogue most vectors are short.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from recblend.arrays import Flags, Floats, Ints, Longs
from recblend.kernels.jit import kernel, subroutine
from recblend.kernels.lanes import aligned_zeros
from recblend.kernels.products import MANY_ROWS, dot_four
from recblend.kernels.select import offer, order_key, score_of, select_among, write_in_order
from recblend.kernels.sparse import entries_of_rows

FIRST_SHARE, GROWTH = 16, 8  # The longest vectors, one in this many, set the first score to beat.
HEAD = 4096
FILTERS_KEPT = 64
NARROW = 20  # A filter is narrow if it lets through at most one in so many.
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
            return _best_by_rows(rows, self.vectors, *self._scanned(allowed), allowed, indptr, barred, k)
        count, open_ = max(len(self.order) // FIRST_SHARE, 8 * k), np.arange(len(rows), dtype=np.int32)
        chosen, best = np.empty((len(rows), k), np.int32), np.empty((len(rows), k), np.float32)
        while len(open_):  # Rows drop out as their lists are settled.
            which = open_ if len(open_) < len(rows) else slice(None)
            some, (bounds, entries) = rows[which], entries_of_rows(indptr, which)
            products = some @ self._in_order[:count].T
            wanted = allowed[self.order[:count]]
            found = select_among(products, self.order[None], self.slots, wanted, bounds, barred[entries], k)
            (chosen[open_], best[open_]), needs = found, _long_enough(self.lengths, some, found[1])
            open_, enough = open_[needs > count], int(needs.max())
            # Another pass over most of what is enough would cost more than it could spare.
            count = GROWTH * count if 3 * GROWTH * count < enough else enough
        return chosen, best

    def _scanned(self, allowed: Flags) -> tuple[Ints, Floats, Ints, Floats]:
        """The order, the head, its rows and the lengths. Under a narrow filter they are of the allowed vectors only."""
        head, straight = self._head
        if NARROW * np.count_nonzero(allowed) > len(allowed):
            return self.order, head, straight, self.lengths
        key = np.packbits(allowed).tobytes()
        if (narrowed := self._narrowed.get(key)) is None:
            if len(self._narrowed) >= FILTERS_KEPT:
                self._narrowed.clear()
            places = np.sort(self.slots[allowed.nonzero()])
            narrowed = self._narrowed[key] = self.order[places], head[:0], straight[:0], self.lengths[places]
        return narrowed

    @cached_property
    def _narrowed(self) -> dict[bytes, tuple[Ints, Floats, Ints, Floats]]:
        return {}

    @cached_property
    def _head(self) -> tuple[Floats, Ints]:
        """The longest vectors side by side, where they take less of the processor's cache, and their rows."""
        head = aligned_zeros(min(HEAD, len(self.order)), self.vectors.shape[1])
        return self.vectors.take(self.order[:HEAD], axis=0, out=head), np.arange(len(head), dtype=np.int32)

    @cached_property
    def _in_order(self) -> Floats:
        """A copy, which only batches wait for."""
        return self.vectors[self.order]


@kernel
def _best_by_rows(
    rows: Floats,
    vectors: Floats,
    order: Ints,
    head: Floats,
    straight: Ints,
    lengths: Floats,
    allowed: Flags,
    indptr: Longs,
    barred: Ints,
    k: int,
) -> tuple[Ints, Floats]:
    """For too few rows to share a matrix product."""
    chosen, best = np.full((len(rows), k), -1, np.int32), np.full((len(rows), k), np.nan, np.float32)
    heap, is_open = np.empty(k, np.int64), allowed.copy()
    for row in range(len(rows)):
        vector, seen = rows[row], barred[indptr[row] : indptr[row + 1]]
        reach, floor, size = _reach(vector), np.float32(-np.inf), np.int64(0)
        for item in seen:
            is_open[item] = False
        for first in range(0, len(order), 4):
            if not lengths[first] * reach >= floor:
                break
            # Under a narrow filter the scan goes far, and reading a vector costs much more than this test.
            if first >= len(head) and not _any_open(is_open, order, first):
                continue
            scores = (
                dot_four(vector, head, straight, first)
                if first < len(head)
                else dot_four(vector, vectors, order, first)
            )
            for place, score in enumerate(scores, first):
                if score >= floor and place < len(order) and is_open[order[place]]:
                    size = offer(heap, size, order_key(score, order[place]))
                    floor = score_of(heap[0]) if size == k else floor
        for item in seen:
            is_open[item] = allowed[item]
        write_in_order(heap, size, chosen[row], best[row])
    return chosen, best


@subroutine
def _any_open(is_open: Flags, order: Ints, first: int) -> bool:
    found = False
    for place in range(first, min(first + 4, len(order))):
        found |= is_open[order[place]]
    return found


@subroutine
def _reach(row: Floats) -> float:
    """A little more than its length."""
    square = 0.0
    for cell in row:
        square += np.float64(cell) ** 2
    return ROUNDING * np.sqrt(square)


@kernel
def _long_enough(lengths: Floats, rows: Floats, best: Floats) -> Longs:
    """How many vectors could reach the last of each row's best."""
    needs = np.zeros(len(rows), np.int64)
    for row in range(len(rows)):
        reach = _reach(rows[row])
        shortest, high = best[row, -1] / reach, 0 if np.isnan(reach) else len(lengths)
        while needs[row] < high:
            middle = (needs[row] + high) // 2
            needs[row], high = (needs[row], middle) if lengths[middle] < shortest else (middle + 1, high)
    return needs
