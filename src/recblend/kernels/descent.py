"""One step of alternating descent on a ridge regression for each row."""

import numpy as np

from recblend.arrays import Floats, Ints, Longs
from recblend.kernels.jit import kernel, subroutine
from recblend.kernels.lanes import LANES, load, repeated, store, total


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
    width = len(ridge)
    heading = np.empty(width, np.float32)
    for row in range(start, stop):
        first, last, vector = indptr[row], indptr[row + 1], own[row]
        count = np.float32(last - first)
        for column in range(width):
            heading[column] = -(ridge[column] + count * ridge_per_entry[column]) * vector[column]
        for entry in range(first, last):
            place = indices[entry] * width
            miss = repeated(targets[entry] - dot(vector, other, indices[entry]))
            for at in range(0, width, LANES):
                store(heading, at, load(heading, at) + miss * load(other, place + at))
        heading[fixed] = 0
        slope = curvature = np.float32(0)
        for column in range(width):
            penalty, gradient = ridge[column] + count * ridge_per_entry[column], heading[column]
            heading[column] = gradient / (penalty + count * squares[column])
            slope += gradient * heading[column]
            curvature += penalty * heading[column] ** 2
        for entry in range(first, last):
            curvature += dot(heading, other, indices[entry]) ** 2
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
