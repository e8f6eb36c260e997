"""The mean opinion of the nearest among those who rated an item."""

import numpy as np

from recblend.arrays import Floats, Ints, Longs
from recblend.kernels.jit import kernel
from recblend.kernels.select import column_of, order_key, push, replace_least


@kernel
def nearest_votes(
    closeness: Floats, indptr: Longs, raters: Ints, opinions: Floats, items: Ints, k: int, damping: float
) -> Floats:
    """`sum(closeness * opinion) / (sum(closeness) + damping)` over each item's k closest raters, if above 0."""
    votes = np.empty(items.shape, np.float32)
    heap = np.empty(k, np.int64)
    for row in range(len(items)):
        near, bits = closeness[row], closeness[row].view(np.int32)
        for place in range(items.shape[1]):
            start, size = indptr[items[row, place]], 0
            for rank in range(indptr[items[row, place] + 1] - start):
                if near[raters[start + rank]] > 0:
                    key = order_key(bits[raters[start + rank]], rank)
                    if size < k:
                        push(heap, size, key)
                        size += 1
                    elif key > heap[0]:
                        replace_least(heap, size, key)
            total, weight = 0.0, damping
            for key in heap[:size]:
                entry = start + column_of(key)
                total += near[raters[entry]] * opinions[entry]
                weight += near[raters[entry]]
            votes[row, place] = total / weight
    return votes
