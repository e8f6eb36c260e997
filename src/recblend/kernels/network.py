"""The ranker's forward pass. A library's product of matrices this small would mostly wait for its threads."""

from typing import Any

import numpy as np

from recblend.arrays import Floats
from recblend.kernels.jit import kernel, subroutine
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
    if not width:
        return scores
    inputs, totals = np.empty((count, span), np.float32), np.empty(span, np.float32)
    seen, n_seen = np.empty(count, np.int64), 0  # the features that the network sees
    for feature in range(count):
        seen[n_seen] = feature
        n_seen += scales[feature] != 0
        store(inputs, (feature + 1) * span - LANES, zero)  # The lanes past the last item are never written again.
    for query in range(height):
        for at in range(0, span, LANES):
            store(totals, at, zero)
        for feature in range(count):
            row, scaled = features[query, feature], inputs[feature]
            centre, weight, scale = centres[feature], weights[feature], scales[feature]
            low, high = limits[0, feature], limits[1, feature]
            for place in range(width if weight != 0 or scale != 0 else 0):
                centred = row[place] - centre
                totals[place] += weight * centred
                scaled[place] = low if scale * centred < low else high if scale * centred > high else scale * centred
        for at in range(0, span, LANES):
            total = load(totals, at)
            for unit in range(0, len(biases), UNITS_AT_ONCE):
                a = b = c = d = e = f = g = h = zero
                for position in range(n_seen):
                    feature = seen[position]
                    x = load(inputs, feature * span + at)
                    a, b = a + x * _cell(inward, feature, unit), b + x * _cell(inward, feature, unit + 1)
                    c, d = c + x * _cell(inward, feature, unit + 2), d + x * _cell(inward, feature, unit + 3)
                    e, f = e + x * _cell(inward, feature, unit + 4), f + x * _cell(inward, feature, unit + 5)
                    g, h = g + x * _cell(inward, feature, unit + 6), h + x * _cell(inward, feature, unit + 7)
                sums = a, b, c, d, e, f, g, h
                for own in range(UNITS_AT_ONCE):
                    active = higher(zero, sums[own] + repeated(biases[unit + own]))
                    total = total + active * repeated(outward[unit + own])
            store(totals, at, total)
        for place in range(width):
            scores[query, place] = totals[place]
    return scores


@subroutine
def _cell(matrix: Floats, row: int, column: int) -> Any:
    """In every lane. Unsigned positions spare numba's test for counting from the end."""
    return repeated(matrix[np.uint64(row), np.uint64(column)])
