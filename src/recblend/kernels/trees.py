"""Boosted trees of one depth, held as arrays: node n has the children 2n + 1 and 2n + 2."""

from typing import Any

import numpy as np

from recblend.arrays import Floats, Ints
from recblend.kernels.jit import kernel
from recblend.kernels.lanes import LANES, load, repeated, store, where_below

DEPTH = 5
FORKS = 2**DEPTH - 1
Forks = tuple[Floats, Ints, Floats]  # the items' features, and one tree's tested features and thresholds


@kernel
def add_trees(features: Floats, tested: Ints, thresholds: Floats, values: Floats, scores: Floats) -> None:
    """`features` is queries by features by items.

    Works out every node of a tree for some items at once, from the leaves up. That is more arithmetic than a walk
    down, but it never branches.
    """
    count, width = features.shape[1:]
    span = -(-width // LANES) * LANES
    cells, totals = np.zeros((count, span), np.float32), np.empty(span, np.float32)
    for query in range(len(features)):
        for feature in range(count):
            for place in range(width):
                cells[feature, place] = features[query, feature, place]
        totals[:] = 0
        for tree in range(len(tested)):
            forks = cells, tested[tree], thresholds[tree]
            leaves = values[tree]
            for at in range(0, span, LANES):
                low, high = _four_levels(forks, leaves, 1, at), _four_levels(forks, leaves, 2, at)
                store(totals, at, load(totals, at) + _fork(forks, 0, at, low, high))
        for place in range(width):
            scores[query, place] += totals[place]


@kernel
def _four_levels(forks: Forks, leaves: Floats, node: int, at: int) -> Any:
    left, right = 2 * node + 1, 2 * node + 2
    low = _fork(
        forks, left, at, _two_levels(forks, leaves, 2 * left + 1, at), _two_levels(forks, leaves, 2 * left + 2, at)
    )
    high = _fork(
        forks, right, at, _two_levels(forks, leaves, 2 * right + 1, at), _two_levels(forks, leaves, 2 * right + 2, at)
    )
    return _fork(forks, node, at, low, high)


@kernel
def _two_levels(forks: Forks, leaves: Floats, node: int, at: int) -> Any:
    left, right = 2 * node + 1, 2 * node + 2
    low = _fork(forks, left, at, repeated(leaves[2 * left + 1]), repeated(leaves[2 * left + 2]))
    high = _fork(forks, right, at, repeated(leaves[2 * right + 1]), repeated(leaves[2 * right + 2]))
    return _fork(forks, node, at, low, high)


@kernel
def _fork(forks: Forks, node: int, at: int, low: Any, high: Any) -> Any:
    cells, tested, thresholds = forks
    return where_below(load(cells, tested[node] * cells.shape[1] + at), repeated(thresholds[node]), low, high)


@kernel
def credit_features(features: Floats, tested: Ints, thresholds: Floats, values: Floats) -> Floats:
    """For features by items: each step down a tree changes the expected value, and credits the feature tested."""
    credits = np.zeros(features.shape, np.float32)
    for item in range(features.shape[1]):
        for tree in range(len(tested)):
            node = 0
            while node < FORKS:
                feature = tested[tree, node]
                child = 2 * node + (1 if features[feature, item] < thresholds[tree, node] else 2)
                credits[feature, item] += values[tree, child] - values[tree, node]
                node = child
    return credits
