"""Boosted trees of one depth, held as arrays: node n has the children 2n + 1 and 2n + 2."""

from typing import Any

import numpy as np

from recblend.arrays import Floats, Ints
from recblend.kernels.jit import kernel
from recblend.kernels.lanes import LANES, load, repeated, store, where_below

DEPTH = 5
FORKS = 2**DEPTH - 1


@kernel
def add_trees(features: Floats, tested: Ints, thresholds: Floats, values: Floats, scores: Floats) -> None:
    """`features` is queries by features by items.

    Works out every node of a tree for some items at once, from the leaves up. That is more arithmetic than a walk
    down, but it never branches.
    """
    count, width = features.shape[1:]
    cells, outcomes = np.zeros(count * LANES, np.float32), np.empty(8 * LANES, np.float32)
    for query in range(len(features)):
        for start in range(0, width, LANES):
            used = min(LANES, width - start)
            for feature in range(count):
                for lane in range(used):
                    cells[feature * LANES + lane] = features[query, feature, start + lane]
            total = repeated(np.float32(0))
            for tree in range(len(tested)):
                forks = cells, tested[tree], thresholds[tree]
                leaves = values[tree]
                for node in range(7, 15):
                    left, right = 2 * node + 1, 2 * node + 2
                    low = _fork(forks, left, repeated(leaves[2 * left + 1]), repeated(leaves[2 * left + 2]))
                    high = _fork(forks, right, repeated(leaves[2 * right + 1]), repeated(leaves[2 * right + 2]))
                    store(outcomes, (node - 7) * LANES, _fork(forks, node, low, high))
                for first in 3, 1, 0:
                    for place in range(first + 1):
                        low, high = load(outcomes, 2 * place * LANES), load(outcomes, (2 * place + 1) * LANES)
                        store(outcomes, place * LANES, _fork(forks, first + place, low, high))
                total = total + load(outcomes, 0)
            store(outcomes, 0, total)
            for lane in range(used):
                scores[query, start + lane] += outcomes[lane]


@kernel
def _fork(forks: tuple[Floats, Ints, Floats], node: int, low: Any, high: Any) -> Any:
    cells, tested, thresholds = forks
    return where_below(load(cells, tested[node] * LANES), repeated(thresholds[node]), low, high)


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
