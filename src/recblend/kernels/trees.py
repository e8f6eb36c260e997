"""Boosted trees of one depth, held as arrays: node n has the children 2n + 1 and 2n + 2."""

import numpy as np

from recblend.arrays import Floats, Ints
from recblend.kernels.jit import kernel


@kernel
def add_trees(features: Floats, tested: Ints, thresholds: Floats, values: Floats, scores: Floats) -> None:
    """`features` is queries by features by items.

    Works out every node for all items, from the leaves up. That is more arithmetic than a walk down, but it
    vectorises and never branches.
    """
    inner, width = tested.shape[1], features.shape[2]
    outcomes = np.empty((inner, width), np.float32)
    for query in range(len(features)):
        total = scores[query]
        for tree in range(len(tested)):
            for node in range(inner - 1, -1, -1):
                column, threshold, outcome = features[query, tested[tree, node]], thresholds[tree, node], outcomes[node]
                if 2 * node + 1 >= inner:
                    low, high = values[tree, 2 * node + 1], values[tree, 2 * node + 2]
                    for item in range(width):
                        outcome[item] = low if column[item] < threshold else high
                else:
                    lows, highs = outcomes[2 * node + 1], outcomes[2 * node + 2]
                    for item in range(width):
                        low, high = lows[item], highs[item]
                        outcome[item] = low if column[item] < threshold else high
            for item in range(width):
                total[item] += outcomes[0, item]


@kernel
def credit_features(features: Floats, tested: Ints, thresholds: Floats, values: Floats) -> Floats:
    """For features by items: each step down a tree changes the expected value, and credits the feature tested."""
    credits = np.zeros(features.shape, np.float32)
    for item in range(features.shape[1]):
        for tree in range(len(tested)):
            node = 0
            while node < tested.shape[1]:
                feature = tested[tree, node]
                child = 2 * node + (1 if features[feature, item] < thresholds[tree, node] else 2)
                credits[feature, item] += values[tree, child] - values[tree, node]
                node = child
    return credits
