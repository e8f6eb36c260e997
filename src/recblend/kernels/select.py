"""Picks the best eligible columns of each row of scores."""

import numpy as np

from recblend.arrays import Flags, Floats, Ints, Longs
from recblend.kernels.jit import kernel

RUN = 64


@kernel
def select_best(scores: Floats, allowed: Flags, indptr: Longs, barred: Ints, k: int) -> tuple[Ints, Floats]:
    """Each row's k highest columns, best first, padded with -1 and NaN.

    Passes over NaN, columns that are not `allowed`, and the row's own `barred` columns (rows as in `Sparse`).
    """
    height, width = scores.shape
    columns, best = np.full((height, k), -1, np.int32), np.full((height, k), np.nan, np.float32)
    eligible = allowed.copy()
    heap = np.empty(k, np.int64)
    for row in range(height):
        own = barred[indptr[row] : indptr[row + 1]]
        for column in own:
            eligible[column] = False
        size, floor = 0, np.float32(-np.inf)
        for start in range(0, width, RUN):
            run = scores[row, start : start + RUN]
            # This count vectorises, and most runs end here.
            contenders = np.int32(0)
            for place in range(len(run)):
                contenders = np.int32(contenders + (run[place] >= floor))
            if contenders == 0:
                continue
            bits = run.view(np.int32)
            for place in range(len(run)):
                if run[place] >= floor and eligible[start + place]:
                    key = order_key(bits[place] if run[place] != 0 else 0, start + place)
                    if size < k:
                        push(heap, size, key)
                        size += 1
                    elif key > heap[0]:
                        replace_least(heap, size, key)
                    if size == k:
                        floor = scores[row, column_of(heap[0])]
        for place in range(size - 1, -1, -1):
            columns[row, place] = column_of(heap[0])
            best[row, place] = scores[row, columns[row, place]]
            replace_least(heap, place, heap[place])
        for column in own:
            eligible[column] = allowed[column]
    return columns, best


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
