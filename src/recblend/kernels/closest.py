"""The highest weighted product between an item's features and those of any item in a history."""

import numpy as np

from recblend.arrays import Floats, Ints, Longs
from recblend.kernels.jit import kernel, subroutine
from recblend.kernels.lanes import LANES, higher, load, repeated, store
from recblend.kernels.sparse import Sparse, row_of_entries

ITEMS_AT_ONCE = 96


def highest_of_all(weights: Sparse, features: Sparse, postings: Sparse) -> Floats:
    """`postings` is `features` transposed. An item in several histories is compared with the catalogue once."""
    order = np.argsort(weights.indices, kind="stable")
    events = row_of_entries(weights.indptr)[order], weights.indices[order], weights.values[order]
    best = np.zeros((len(weights), len(features)), np.float32)
    _raise_all(*events, *features.arrays, *postings.arrays, best)
    return best


def highest_of_some(weights: Sparse, features: Sparse, items: Ints) -> Floats:
    parts = (
        np.ascontiguousarray(part)
        for part in np.split(items, range(ITEMS_AT_ONCE, items.shape[1], ITEMS_AT_ONCE), axis=1)
    )
    return np.hstack([_raise_some(*weights.arrays, *features.arrays, features.width, part) for part in parts])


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
    """Each listed item has a lane, so one pass over a history serves them all."""
    count, lanes = items.shape[1], -(-items.shape[1] // LANES) * LANES
    best, slots = np.zeros((len(items), lanes), np.float32), np.zeros(width, np.int32)
    listed = np.zeros((1, lanes), np.float32)
    for row in range(len(items)):
        same = 0
        while row and same < count and items[row, same] == items[row - 1, same]:
            same += 1
        if same < count:
            listed = _by_feature(items[row], indptr, indices, values, slots, lanes)
        for event in range(starts[row], starts[row + 1]):
            first, stop = indptr[sources[event]], indptr[sources[event] + 1]
            for at in range(0, lanes, LANES):
                products = repeated(0)
                for entry in range(first, stop):
                    products = products + repeated(values[entry]) * load(listed, slots[indices[entry]] * lanes + at)
                store(best, row * lanes + at, higher(load(best, row * lanes + at), repeated(weights[event]) * products))
    return best[:, :count].copy()


@subroutine
def _by_feature(items: Ints, indptr: Longs, indices: Ints, values: Floats, slots: Ints, lanes: int) -> Floats:
    """A row for each feature that the items have, which `slots` then points to. Row 0 serves all the others."""
    slots[:], count = 0, 1
    for item in items:
        for feature in indices[indptr[item] : indptr[item + 1]]:
            if not slots[feature]:
                slots[feature] = count
                count += 1
    listed = np.zeros((count, lanes), np.float32)
    for place, item in enumerate(items):
        for entry in range(indptr[item], indptr[item + 1]):
            listed[slots[indices[entry]], place] = values[entry]
    return listed
