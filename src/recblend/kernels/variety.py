"""Maximal marginal relevance: each next place goes to the item that is good and least like those above it."""

import numpy as np

from recblend.arrays import Floats, Ints, Longs
from recblend.kernels.jit import kernel


@kernel
def varied_order(
    pool: Ints, picks: int, diversity: float, indptr: Longs, indices: Ints, values: Floats, width: int
) -> Longs:
    """Places in `pool`, a list with the best first; the sparse rows, one an item, have unit length."""
    size = len(pool)
    order, likeness = np.arange(size), np.zeros(size)
    merit = 1 - np.log(np.arange(1, size + 1)) / np.log(size + 1)
    latest = np.zeros(width, np.float32)
    for place in range(1, min(picks, size)):
        above = pool[order[place - 1]]
        for entry in range(indptr[above], indptr[above + 1]):
            latest[indices[entry]] = values[entry]
        best, best_gain = place, -np.inf
        for other in range(place, size):
            candidate, cosine = order[other], 0.0
            for entry in range(indptr[pool[candidate]], indptr[pool[candidate] + 1]):
                cosine += latest[indices[entry]] * values[entry]
            likeness[candidate] = max(likeness[candidate], cosine)
            gain = (1 - diversity) * merit[candidate] - diversity * likeness[candidate]
            if gain > best_gain:
                best, best_gain = other, gain
        for entry in range(indptr[above], indptr[above + 1]):
            latest[indices[entry]] = 0
        for other in range(best, place, -1):
            order[other], order[other - 1] = order[other - 1], order[other]
    return order
