"""One step of alternating descent on a ridge regression for each row."""

import numpy as np

from recblend.arrays import Floats, Ints, Longs
from recblend.kernels.jit import kernel, subroutine
from recblend.kernels.lanes import LANES, load, repeated, to_cache_line, total
from recblend.kernels.misfits import GROUP, SPARE, add_misfits


@kernel
def descend(
    indptr: Longs,
    indices: Ints,
    targets: Floats,
    own: Floats,
    other: Floats,
    ridge: Floats,
    ridge_per_entry: Floats,
    squares: Floats,
    fixed: int,
    start: int,
    stop: int,
) -> None:
    """Moves each row x of `own` to the lowest `Σ (target - x·y)² + (ridge + entries ridge_per_entry)·x²` on one line.

    The sum runs over the row's entries, each with its row y of `other`. The line is the gradient, scaled by `squares`,
    the mean of y² over all entries. Column `fixed` stays as it is.
    """
    width, longest = len(ridge), 0
    for row in range(start, stop):
        longest = max(longest, indptr[row + 1] - indptr[row])
    cells = np.empty(width + LANES, np.float32)
    heading = cells[to_cache_line(cells) :][:width]
    places = np.zeros(longest + SPARE, np.int64)
    weights, aims = np.zeros(longest + SPARE, np.float32), np.zeros(longest + SPARE, np.float32)
    for row in range(start, stop):
        first, entries, vector = indptr[row], indptr[row + 1] - indptr[row], own[row]
        count = np.float32(entries)
        row_indices, row_targets = indices[first:], targets[first:]
        for place in range(entries):
            places[place], weights[place], aims[place] = row_indices[place] * width, 1, row_targets[place]
        for place in range(entries, entries + GROUP - 1):
            weights[place] = aims[place] = 0
        for column in range(width):
            heading[column] = -(ridge[column] + count * ridge_per_entry[column]) * vector[column]
        add_misfits(other, places, weights, aims, entries, np.float32(1), vector, heading, True)
        heading[fixed] = 0
        slope = curvature = np.float32(0)
        for column in range(width):
            penalty, gradient = ridge[column] + count * ridge_per_entry[column], heading[column]
            heading[column] = gradient / (penalty + count * squares[column])
            slope += gradient * heading[column]
            curvature += penalty * heading[column] ** 2
        curvature += add_misfits(other, places, weights, aims, entries, np.float32(0), heading, heading, False)
        if curvature > 1e-20:
            for column in range(width):
                vector[column] += slope / curvature * heading[column]


@subroutine
def dot(vector: Floats, matrix: Floats, row: int) -> float:
    """With one row of a matrix, whose width is a whole number of lanes."""
    products = repeated(0)
    for at in range(0, len(vector), LANES):
        products = products + load(vector, at) * load(matrix, row * len(vector) + at)
    return total(products)
