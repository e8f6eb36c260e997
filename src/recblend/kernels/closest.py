"""The highest weighted product between an item's features and those of any item in a history."""

import numpy as np

from recblend.arrays import Floats, Ints, Longs
from recblend.kernels.jit import kernel
from recblend.kernels.sparse import Sparse, row_of_entries


def highest_of_all(weights: Sparse, features: Sparse, postings: Sparse) -> Floats:
    """`postings` is `features` transposed. An item in several histories is compared with the catalogue once."""
    order = np.argsort(weights.indices, kind="stable")
    events = row_of_entries(weights.indptr)[order], weights.indices[order], weights.values[order]
    best = np.zeros((len(weights), len(features)), np.float32)
    _raise_all(*events, *features.arrays, *postings.arrays, best)
    return best


def highest_of_some(weights: Sparse, features: Sparse, items: Ints) -> Floats:
    return _raise_some(*weights.arrays, *features.arrays, features.width, items)


@kernel
def _raise_all(
    users: Ints,
    sources: Ints,
    weights: Floats,
    indptr: Longs,
    indices: Ints,
    values: Floats,
    bounds: Longs,
    holders: Ints,
    cells: Floats,
    best: Floats,
) -> None:
    products = np.empty(best.shape[1], np.float32)
    for event in range(len(sources)):
        source = sources[event]
        if event == 0 or source != sources[event - 1]:
            products[:] = 0
            for entry in range(indptr[source], indptr[source + 1]):
                feature, value = indices[entry], values[entry]
                for cell in range(np.uint64(bounds[feature]), np.uint64(bounds[feature + 1])):
                    products[np.uint32(holders[cell])] += value * cells[cell]
        row, weight = best[users[event]], weights[event]
        for item in range(len(products)):
            product = weight * products[item]
            row[item] = product if product > row[item] else row[item]


@kernel
def _raise_some(
    starts: Longs, sources: Ints, weights: Floats, indptr: Longs, indices: Ints, values: Floats, width: int, items: Ints
) -> Floats:
    best, spread = np.zeros(items.shape, np.float32), np.zeros(width, np.float32)
    for row in range(len(items)):
        for event in range(starts[row], starts[row + 1]):
            own = range(indptr[sources[event]], indptr[sources[event] + 1])
            for entry in own:
                spread[indices[entry]] = weights[event] * values[entry]
            for place, item in enumerate(items[row]):
                product = np.float32(0)
                for cell in range(np.uint64(indptr[item]), np.uint64(indptr[item + 1])):
                    product += spread[np.uint32(indices[cell])] * values[cell]
                best[row, place] = max(best[row, place], product)
            for entry in own:
                spread[indices[entry]] = 0
    return best
