"""Scores as sparse rows, so that an answer costs the items that it touches and not the catalogue."""

from typing import NamedTuple, Self

import numpy as np

from recblend.arrays import Flags, Floats, Ints, Longs
from recblend.kernels.jit import kernel
from recblend.kernels.lanes import LANES
from recblend.kernels.select import highest_keys, in_order_of_merit, write_in_order
from recblend.kernels.sparse import Sparse


def sparse_product(left: Sparse, right: Sparse) -> Sparse:
    return Sparse(*_product(*left.arrays, *right.arrays, right.width), right.width)


@kernel
def _product(
    indptr: Longs, indices: Ints, values: Floats, bounds: Longs, columns: Ints, cells: Floats, width: int
) -> tuple[Longs, Ints, Floats]:
    height, room = len(indptr) - 1, 1
    for row in range(height):
        work = 0
        for entry in range(indptr[row], indptr[row + 1]):
            work += bounds[indices[entry] + 1] - bounds[indices[entry]] if values[entry] != 0 else 0
        room += min(work, width)
    ends, kept, sums = np.zeros(height + 1, np.int64), np.empty(room, np.int32), np.empty(room, np.float32)
    # Needs no clearing: a slot counts only if the row's column at that slot points back to it.
    slots = np.empty(width, np.uint32)
    for row in range(height):
        own, totals, size = kept[ends[row] :], sums[ends[row] :], np.uint32(0)
        for entry in range(indptr[row], indptr[row + 1]):
            source, weight = indices[entry], values[entry]
            if weight == 0:
                continue
            for cell in range(np.uint64(bounds[source]), np.uint64(bounds[source + 1])):
                column = columns[cell]
                slot = slots[np.uint32(column)]
                if slot < size and own[slot] == column:
                    totals[slot] += weight * cells[cell]
                else:
                    slots[np.uint32(column)], own[size], totals[size] = size, column, weight * cells[cell]
                    size = np.uint32(size + 1)
        ends[row + 1] = ends[row] + size
    return ends, kept[: ends[-1]], sums[: ends[-1]]


class Base(NamedTuple):
    """Scores that are the same for every row."""

    scores: Floats
    order: Ints  # of the columns, from the highest down

    @classmethod
    def of(cls, scores: Floats) -> Self:
        return cls(scores, in_order_of_merit(scores))


NO_BASE = Base(np.empty(0, np.float32), np.empty(0, np.int32))


def select_touched(
    rows: Sparse, base: Base, allowed: Flags, indptr: Longs, barred: Ints, k: int
) -> tuple[Ints, Floats]:
    """What `select_best` picks from the rows plus the base. With NO_BASE, only a row's own entries can be picked."""
    return _select(*rows.arrays, base.scores, base.order, allowed, indptr, barred, k)


@kernel
def _select(
    bounds: Longs,
    columns: Ints,
    cells: Floats,
    base: Floats,
    order: Ints,
    allowed: Flags,
    indptr: Longs,
    barred: Ints,
    k: int,
) -> tuple[Ints, Floats]:
    height, longest = len(bounds) - 1, 0
    for row in range(height):
        longest = max(longest, bounds[row + 1] - bounds[row])
    chosen, best = np.empty((height, k), np.int32), np.empty((height, k), np.float32)
    found, places = np.empty(longest + k + LANES, np.float32), np.empty(longest + k, np.int32)
    keys, is_open = np.empty(longest + k, np.int64), allowed.copy()
    for row in range(height):
        own, seen, count = columns[bounds[row] : bounds[row + 1]], barred[indptr[row] : indptr[row + 1]], 0
        for column in seen:
            is_open[column] = False
        for place, column in enumerate(own):
            found[count] = cells[bounds[row] + place] + (base[column] if len(base) else np.float32(0))
            places[count] = column
            count += is_open[column]
            is_open[column] = False
        enough = count + k
        for column in order:
            if count == enough:
                break
            found[count], places[count] = base[column], column
            count += is_open[column]
        for columns_closed in own, seen:
            for column in columns_closed:
                is_open[column] = allowed[column]
        size = highest_keys(keys, k, found, count, places, np.float32(-np.inf))
        write_in_order(keys, size, chosen[row], best[row])
    return chosen, best
