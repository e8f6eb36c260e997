"""Picks the best eligible columns of each row of scores."""

from typing import Any

import numpy as np

from recblend.arrays import Flags, Floats, Ints, Longs
from recblend.kernels.jit import kernel, subroutine
from recblend.kernels.lanes import LANES, at_least, higher, load, lowest_lane, repeated, store

GROUPS_A_PLACE = 4
HALVINGS = 12
MINUS_ZERO = -(2**31)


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
    eligible, keys = np.empty(width + LANES, np.float32), np.empty(width, np.int64)
    wanted = allowed[columns[:width]] if len(columns) else allowed
    for row in range(height):
        for slot in range(width):
            eligible[slot] = scores[row, slot] if wanted[slot] else np.float32(np.nan)
        for column in barred[indptr[row] : indptr[row + 1]]:
            eligible[min(slots[column], width) if len(slots) else column] = np.nan
        size = highest_keys(keys, k, eligible, width, columns, np.float32(-np.inf))
        write_in_order(keys, size, chosen[row], best[row])
    return chosen, best


@subroutine
def highest_keys(keys: Longs, k: int, values: Floats, count: int, columns: Ints, floor: np.float32) -> int:
    """Puts first in `keys`, in any order, those of the k highest of `count` values that reach `floor`. Says how many.

    `values` has LANES spare cells after those. `columns` gives each value's column; if empty, its position does.
    """
    values[count : count + LANES] = np.nan
    floor, size = max(floor, _reached_by(k, values, count)), 0
    for start in range(0, count, LANES):
        contenders = at_least(load(values, start), repeated(floor))
        while contenders:
            cell = np.uint64(start + lowest_lane(contenders))
            contenders &= contenders - 1
            keys[np.uint64(size)] = order_key(values[cell], columns[cell] if len(columns) else np.int32(cell))
            size += 1
    _put_highest_first(keys, size, k)
    return min(size, k)


@subroutine
def _put_highest_first(keys: Longs, size: int, k: int) -> None:
    """Quickselect, with no branch to mispredict."""
    low, high = 0, size
    while low < k < high:
        first, middle, last = keys[low], keys[(low + high) // 2], keys[high - 1]
        pivot, edge = max(min(first, middle), min(max(first, middle), last)), np.uint64(low)
        is_least = pivot == min(first, middle, last)
        for place in range(np.uint64(low), np.uint64(high)):
            key = keys[place]
            keys[place], keys[edge] = keys[edge], key
            edge += np.uint64(key >= pivot + is_least)
        split: Any = np.int64(edge)
        if split == low:  # Only equal keys can do that, and then any will serve.
            break
        low, high = (split, high) if split <= k else (low, split)


@subroutine
def offer(heap: Longs, size: Any, key: int) -> Any:
    """Keeps a key if it is among the highest. Returns the heap's new size."""
    if size < len(heap):
        push(heap, size, key)
        return size + 1
    if key > heap[0]:
        replace_least(heap, size, key)
    return size


@subroutine
def write_in_order(keys: Longs, size: Any, columns: Ints, scores: Floats) -> None:
    """Best first, by a heap sort."""
    for place in range(size):
        push(keys, place, keys[place])
    for place in range(size - 1, -1, -1):
        columns[place], scores[place] = column_of(keys[0]), score_of(keys[0])
        replace_least(keys, place, keys[place])


@subroutine
def _reached_by(k: int, values: Floats, count: int) -> np.float32:
    """A value that k of them reach, and seldom many more: about the kth highest of the maxima of some groups."""
    floor, groups = np.float32(-np.inf), LANES * (GROUPS_A_PLACE * k // LANES + 4)
    if count <= 6 * k:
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


@subroutine
def order_key(score: np.float32, column: Any) -> int:
    """One integer that orders as (score, scrambled column) does."""
    bits: Any = np.float32(score).view(np.int32)
    ordered = bits if bits >= 0 else 0 if bits == MINUS_ZERO else bits ^ 0x7FFFFFFF
    return (ordered << 32) | ((column * SCRAMBLE) & LOW_BITS)


@subroutine
def column_of(key: int) -> int:
    return ((key & LOW_BITS) * UNSCRAMBLE) & LOW_BITS


@subroutine
def score_of(key: int) -> np.float32:
    return np.int32(key >> 32 if key >= 0 else (key >> 32) ^ 0x7FFFFFFF).view(np.float32)


@subroutine
def push(heap: Longs, size: int, key: int) -> None:
    place = size
    while place > 0 and heap[(place - 1) >> 1] > key:
        heap[place] = heap[(place - 1) >> 1]
        place = (place - 1) >> 1
    heap[place] = key


@subroutine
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


def in_order_of_merit(scores: Floats) -> Ints:
    """Every column, in the order that `select_best` gives. The scores hold no NaN."""
    bits, columns = (scores + np.float32(0)).view(np.int32).astype(np.int64), np.arange(len(scores))
    keys = np.where(bits >= 0, bits, bits ^ 0x7FFFFFFF) << 32 | (columns * SCRAMBLE) & LOW_BITS
    return ((np.sort(keys)[::-1] & LOW_BITS) * UNSCRAMBLE & LOW_BITS).astype(np.int32)


def highest_columns(scores: Floats, k: int) -> tuple[Ints, Floats]:
    """`select_best` where every column is eligible."""
    nothing_barred = np.zeros(len(scores) + 1, np.int64), np.empty(0, np.int32)
    return select_best(scores, np.ones(scores.shape[1], np.bool_), *nothing_barred, k)
