"""The ranker's forward pass. A library's product of matrices this small would mostly wait for its threads."""

import numpy as np

from recblend.arrays import Floats
from recblend.kernels.jit import kernel
from recblend.kernels.lanes import LANES, higher, load, repeated, store

UNITS_AT_ONCE = 8


@kernel
def forward(
    features: Floats,
    centres: Floats,
    weights: Floats,
    scales: Floats,
    limits: Floats,
    inward: Floats,
    biases: Floats,
    outward: Floats,
) -> Floats:
    """`weights @ x + outward @ relu(inward.T @ clip(scales * x, *limits) + biases)` for each item.

    x is its centred features, from queries by features by items. The number of units is a multiple of UNITS_AT_ONCE.
    """
    height, count, width = features.shape
    span, zero = -(-width // LANES) * LANES, repeated(0)
    scores = np.empty((height, width), np.float32)
    inputs, totals = np.zeros((count, span), np.float32), np.empty(span, np.float32)
    seen, n_seen = np.empty(count, np.int64), 0  # the features that the network sees
    for feature in range(count):
        seen[n_seen] = feature
        n_seen += scales[feature] != 0
    for query in range(height):
        totals[:] = 0
        for feature in range(count):
            row, scaled = features[query, feature], inputs[feature]
            centre, weight, scale = centres[feature], weights[feature], scales[feature]
            low, high = limits[0, feature], limits[1, feature]
            for place in range(width if weight != 0 or scale != 0 else 0):
                totals[place] += weight * (row[place] - centre)
                scaled[place] = min(max(scale * (row[place] - centre), low), high)
        for at in range(0, span, LANES):
            total = load(totals, at)
            for unit in range(0, len(biases), UNITS_AT_ONCE):
                a = b = c = d = e = f = g = h = zero
                for feature in seen[:n_seen]:
                    x, first = load(inputs, feature * span + at), np.uint64(feature * len(biases) + unit)
                    w = inward.flat
                    a, b = a + x * repeated(w[first]), b + x * repeated(w[first + np.uint64(1)])
                    c, d = c + x * repeated(w[first + np.uint64(2)]), d + x * repeated(w[first + np.uint64(3)])
                    e, f = e + x * repeated(w[first + np.uint64(4)]), f + x * repeated(w[first + np.uint64(5)])
                    g, h = g + x * repeated(w[first + np.uint64(6)]), h + x * repeated(w[first + np.uint64(7)])
                for own, sums in enumerate((a, b, c, d, e, f, g, h), unit):
                    total = total + higher(zero, sums + repeated(biases[own])) * repeated(outward[own])
            store(totals, at, total)
        for place in range(width):
            scores[query, place] = totals[place]
    return scores
