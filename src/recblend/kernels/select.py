"""Picks the best eligible columns of each row of scores."""

from typing import Any

import numpy as np

from recblend.arrays import Flags, Floats, Ints, Longs
from recblend.kernels.jit import inlined, kernel, subroutine
from recblend.kernels.lanes import LANES, at_least, higher, load, lowest_lane, repeated, store, total, where_below

GROUPS_A_PLACE = 4
HALVINGS = 12
MINUS_ZERO = -(2**31)
IN_PLACE, NO_SLOTS = np.empty((1, 0), np.int32), np.empty(0, np.int32)  # where a score's place is its column


def select_best(scores: Floats, allowed: Flags, indptr: Longs, barred: Ints, k: int) -> tuple[Ints, Floats]:
    """Each row's k highest columns, best first, padded with -1 and NaN.

    Passes over NaN, columns that are not `allowed`, and the row's own `barred` columns (rows as in `Sparse`).
    """
    return select_among(scores, IN_PLACE, NO_SLOTS, allowed, indptr, barred, k)


def select_listed(
    columns: Ints, scores: Floats, allowed: Flags, indptr: Longs, barred: Ints, k: int
) -> tuple[Ints, Floats]:
    """The same where each row has scores for its own `columns` only. Column -1 is passed over, and so is a repeat."""
    eligible = np.empty(scores.shape, np.float32)
    _copy_eligible(columns, scores, allowed, indptr, barred, np.empty(len(allowed), np.bool_), eligible)
    return select_among(eligible, columns, NO_SLOTS, allowed[:0], indptr[:0], barred, k)


@kernel
def _copy_eligible(
    columns: Ints, scores: Floats, allowed: Flags, indptr: Longs, barred: Ints, is_open: Flags, out: Floats
) -> None:
    """Only the listed cells of `is_open` are ever set, so its length costs nothing."""
    height, width = scores.shape
    for row in range(height):
        for place in range(width):
            column = columns[row, place]
            is_open[column] = allowed[column]
        for entry in range(indptr[row], indptr[row + 1]):
            is_open[barred[entry]] = False
        for place in range(width):
            column, score = columns[row, place], np.float32(np.nan)
            if column >= 0 and is_open[column]:
                score, is_open[column] = scores[row, place], False
            out[row, place] = score


@kernel
def select_among(
    scores: Floats, columns: Ints, slots: Ints, wanted: Flags, indptr: Longs, barred: Ints, k: int
) -> tuple[Ints, Floats]:
    """The same where `columns`, with a row for each row or one for all, has the column of each place in `scores`.

    `wanted` goes by place, and `slots` gives the place of a barred column. Each filter is off if it is empty.
    """
    height, width = scores.shape
    chosen, best = np.empty((height, k), np.int32), np.empty((height, k), np.float32)
    eligible, keys = np.empty(width + LANES, np.float32), np.empty(width, np.int64)
    for row in range(height):
        for slot in range(width):
            eligible[slot] = scores[row, slot] if not len(wanted) or wanted[slot] else np.float32(np.nan)
        if len(indptr):
            for entry in range(indptr[row], indptr[row + 1]):
                column = barred[entry]
                eligible[min(np.int64(slots[column]), width) if len(slots) else column] = np.nan
        size = highest_keys(keys, k, eligible, width, columns[min(row, len(columns) - 1)], np.float32(-np.inf))
        write_in_order(keys, size, chosen[row], best[row])
    return chosen, best


@inlined
def highest_keys(keys: Longs, k: int, values: Floats, count: int, columns: Ints, floor: np.float32) -> int:
    """Puts first in `keys`, in any order, those of the k highest of `count` values that reach `floor`. Says how many.

    `values` has LANES spare cells after those. `columns` gives each value's column; if empty, its position does.
    """
    store(values, count, repeated(np.nan))
    size = _keys_reaching(_reached_by(k, values, count, floor), values, count, columns, keys)
    _put_highest_first(keys, size, k)
    return min(size, k)


@subroutine
def _keys_reaching(floor: np.float32, values: Floats, count: int, columns: Ints, keys: Longs) -> int:
    size = 0
    for start in range(0, count, LANES):
        contenders = at_least(load(values, start), repeated(floor))
        while contenders:
            cell = np.uint64(start + lowest_lane(contenders))
            contenders &= contenders - 1
            keys[np.uint64(size)] = order_key(values[cell], columns[cell] if len(columns) else np.int32(cell))
            size += 1
    return size


@subroutine
def _put_highest_first(keys: Longs, size: int, k: int) -> None:
    """Quickselect, with no branch to mispredict."""
    low, high = 0, size
    while low < k < high:
        first, middle, last = keys[low], keys[(low + high) // 2], keys[high - 1]
        pivot, edge = max(min(first, middle), min(max(first, middle), last)), np.uint64(low)
        is_least = pivot == min(min(first, middle), last)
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
    """Best first, by a heap sort. The places left over get -1 and NaN."""
    for place in range(size, len(columns)):
        columns[place], scores[place] = -1, np.nan
    for place in range(size):
        push(keys, place, keys[place])
    for place in range(size - 1, -1, -1):
        least = keys[0]
        columns[place], scores[place] = column_of(least), score_of(least)
        replace_least(keys, place, keys[place])


@subroutine
def _reached_by(k: int, values: Floats, count: int, floor: np.float32) -> np.float32:
    """A value that k of them reach, and seldom many more: about the kth highest of the maxima of some groups.

    It is never below `floor`.
    """
    if count <= 6 * k:
        return floor
    groups = LANES * (GROUPS_A_PLACE * k // LANES + 4)
    maxima = np.empty(groups, np.float32)
    for at in range(0, groups, LANES):
        store(maxima, at, repeated(-np.inf))
    for start in range(0, count, groups):
        for at in range(0, min(groups, count - start), LANES):
            store(maxima, at, higher(load(maxima, at), load(values, start + at)))
    low, high = np.float32(np.inf), np.float32(-np.inf)
    for group in range(groups):
        one = maxima[group]
        low, high = one if -np.inf < one < low else low, one if one > high else high
    guess = low
    for _ in range(HALVINGS):
        reaching = repeated(0)
        for at in range(0, groups, LANES):
            reaching = reaching + where_below(load(maxima, at), repeated(guess), repeated(0), repeated(1))
        if total(reaching) >= k:
            floor, low = guess if guess > floor else floor, guess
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
