"""Picks the best eligible columns of each row of scores."""

import numpy as np

from recblend.arrays import Flags, Floats, Ints, Longs
from recblend.kernels.jit import kernel
from recblend.kernels.lanes import LANES, at_least, higher, load, lowest_lane, repeated, store

GROUPS_A_PLACE = 4
HALVINGS = 12
MINUS_ZERO = -(2**31)


@kernel
def select_best(scores: Floats, allowed: Flags, indptr: Longs, barred: Ints, k: int) -> tuple[Ints, Floats]:
    """Each row's k highest columns, best first, padded with -1 and NaN.

    Passes over NaN, columns that are not `allowed`, and the row's own `barred` columns (rows as in `Sparse`).
    """
    return select_among(scores, barred[:0], barred[:0], allowed, indptr, barred, k)


@kernel
def select_among(
    scores: Floats, columns: Ints, slots: Ints, allowed: Flags, indptr: Longs, barred: Ints, k: int
) -> tuple[Ints, Floats]:
    """The same where scores are for the first of `columns` only, and `slots` gives each column's place among those."""
    height, width = scores.shape
    chosen, best = np.full((height, k), -1, np.int32), np.full((height, k), np.nan, np.float32)
    eligible, heap = np.empty(width + LANES, np.float32), np.empty(k, np.int64)
    wanted = allowed[columns[:width]] if len(columns) else allowed
    for row in range(height):
        for slot in range(width):
            eligible[slot] = scores[row, slot] if wanted[slot] else np.float32(np.nan)
        for column in barred[indptr[row] : indptr[row + 1]]:
            eligible[min(slots[column], width) if len(slots) else column] = np.nan
        for place in range(fill_heap(heap, eligible, width, columns, np.float32(-np.inf)) - 1, -1, -1):
            column = chosen[row, place] = column_of(heap[0])
            best[row, place] = scores[row, slots[column] if len(slots) else column]
            replace_least(heap, place, heap[place])
    return chosen, best


@kernel
def fill_heap(heap: Longs, values: Floats, count: int, columns: Ints, floor: np.float32) -> int:
    """Puts the keys of the highest of `count` values that reach `floor` in the heap, and says how many there are.

    `values` has LANES spare cells after those. `columns` gives each value's column; if empty, its position does.
    """
    values[count : count + LANES] = np.nan
    floor = max(floor, _reached_by(len(heap), values, count))
    bits, size = values.view(np.int32), 0
    for start in range(0, count, LANES):
        contenders = at_least(load(values, start), repeated(floor))
        while contenders:
            place = start + lowest_lane(contenders)
            contenders &= contenders - 1
            key = order_key(bits[place] if bits[place] != MINUS_ZERO else 0, columns[place] if len(columns) else place)
            if size < len(heap):
                push(heap, size, key)
                size += 1
            elif key > heap[0]:
                replace_least(heap, size, key)
    return size


@kernel
def _reached_by(k: int, values: Floats, count: int) -> np.float32:
    """A value that k of them reach, and seldom many more: about the kth highest of the maxima of some groups."""
    floor, groups = np.float32(-np.inf), LANES * (GROUPS_A_PLACE * k // LANES + 4)
    if count <= 2 * k:
        return floor
    maxima = np.full(groups, floor, np.float32)
    for start in range(0, count, groups):
        for at in range(0, min(groups, count - start), LANES):
            store(maxima, at, higher(load(maxima, at), load(values, start + at)))
    low, high = np.float32(np.inf), floor
    for one in maxima:
        low, high = min(low, one if one > floor else low), max(high, one)
    guess = low
    for _ in range(HALVINGS):
        reaching = np.int32(0)
        for place in range(groups):
            reaching = np.int32(reaching + (maxima[place] >= guess))
        if reaching >= k:
            floor = low = guess
        else:
            high = guess
        guess = (low + high) / np.float32(2)
    return floor


# Ties go by a scrambled column, because ids in order often follow age or popularity. The two multipliers are
# each other's inverse modulo 2**32.
SCRAMBLE, UNSCRAMBLE, LOW_BITS = 0x9E3779B1, 0x0E8B2F51, 0xFFFFFFFF


@kernel
def order_key(bits: int, column: int) -> int:
    """One integer that orders as (score, scrambled column) does."""
    ordered = bits if bits >= 0 else bits ^ 0x7FFFFFFF
    return (ordered << 32) | ((column * SCRAMBLE) & LOW_BITS)


@kernel
def column_of(key: int) -> int:
    return ((key & LOW_BITS) * UNSCRAMBLE) & LOW_BITS


@kernel
def push(heap: Longs, size: int, key: int) -> None:
    place = size
    while place > 0 and heap[(place - 1) >> 1] > key:
        heap[place] = heap[(place - 1) >> 1]
        place = (place - 1) >> 1
    heap[place] = key


@kernel
def replace_least(heap: Longs, size: int, key: int) -> None:
    place = 0
    while 2 * place + 1 < size:
        child = 2 * place + 1
        child += child + 1 < size and heap[child + 1] < heap[child]
        if heap[child] >= key:
            break
        heap[place] = heap[child]
        place = child
    heap[place] = key


def highest_columns(scores: Floats, k: int) -> tuple[Ints, Floats]:
    """`select_best` where every column is eligible."""
    nothing_barred = np.zeros(len(scores) + 1, np.int64), np.empty(0, np.int32)
    return select_best(scores, np.ones(scores.shape[1], np.bool_), *nothing_barred, k)
