"""Finds users' tastes from their ratings, given the items: Bayesian linear regression, one user at a time."""

from typing import Any

import numpy as np

from recblend.arrays import Floats, Ints, Longs
from recblend.kernels.descent import dot
from recblend.kernels.jit import kernel, subroutine
from recblend.kernels.lanes import LANES, load, repeated, store

# Keeps the system solvable in single precision, however weak the prior.
JITTER = 1e-5


@kernel
def fold_in(
    indptr: Longs,
    items: Ints,
    ratings: Floats,
    loadings: Floats,
    trust: Floats,
    blur: Floats,
    noise: float,
    steadiness: float,
    tastes: Floats,
) -> Floats:
    """Moves each row of `tastes` from its prior mean m to the x that minimises

        Σ trust ((rating - loading·x)² + blur·x²) / v + |x - m|²

    It leaves the residuals in `ratings`, and returns `v + Σ trust blur`, the stiffness of each column of x.

    `blur` is the variance of a loading: none in column 0, then one figure for column 1 and one for the rest.
    The user's noise v starts at `noise`. It is then estimated from what is left unexplained, with `steadiness` imagined
    ratings at that level. Noisy users also have stronger tastes, so v moves only half way there, on a log scale.
    """
    height, width = tastes.shape
    stiffness = np.empty((height, width), np.float32)
    gram, inverse = np.empty((width, width), np.float32), np.empty((width, width), np.float32)
    pull, move, blurs = np.empty(width, np.float32), np.empty(width, np.float32), np.empty(width, np.float32)
    for row in range(height):
        taste, start, stop = tastes[row], indptr[row], indptr[row + 1]
        for at in range(0, width * width, LANES):
            store(gram, at, repeated(0))
        for at in range(0, width, LANES):
            store(pull, at, repeated(0))
        unexplained = first_blur = other_blur = 0.0
        for entry in range(start, stop):
            item: Any = np.int64(items[entry])  # As wide as a loop's index, or subroutines would compile twice.
            miss, trusted = ratings[entry] - dot(taste, loadings, item), trust[item]
            for column in range(width):
                loading = loadings[item, column]
                _add_row(gram, column, trusted * loading, loadings, item)
                pull[column] += trusted * miss * loading
            unexplained += trusted * miss * miss
            first_blur += trusted * blur[item, 0]
            other_blur += trusted * blur[item, 1]
        for column in range(width):
            blurred, mean = np.float32(0 if column == 0 else first_blur if column == 1 else other_blur), taste[column]
            blurs[column] = blurred
            gram[column, column] += blurred
            pull[column] -= blurred * mean
            unexplained += blurred * (mean * mean)
        level = _settle(gram, pull, noise, inverse, move)
        if steadiness < np.inf:
            for column in range(width):
                moved = move[column]
                unexplained -= moved * (pull[column] + level * moved)
                unexplained += level * (1 - level * inverse[column, column])
            own = (steadiness * noise + max(unexplained, 0.0)) / (steadiness + (stop - start))
            level = _settle(gram, pull, np.sqrt(own * noise), inverse, move)
        for column in range(width):
            taste[column] += move[column]
            stiffness[row, column] = level + blurs[column]
        for entry in range(start, stop):
            item = np.int64(items[entry])
            ratings[entry] -= dot(taste, loadings, item)
    return stiffness


@subroutine
def _settle(gram: Floats, pull: Floats, level: float, inverse: Floats, move: Floats) -> float:
    """Solves `(gram + level) move = pull` by Gauss-Jordan elimination, which leaves the inverse behind."""
    width = len(pull)
    for at in range(0, width * width, LANES):
        store(inverse, at, load(gram, at))
    for column in range(width):
        level = max(level, JITTER * gram[column, column])
    for column in range(width):
        inverse[column, column] += level
    for pivot in range(width):
        scale, inverse[pivot, pivot] = np.float32(1) / inverse[pivot, pivot], 1
        for at in range(pivot * width, (pivot + 1) * width, LANES):
            store(inverse, at, load(inverse, at) * repeated(scale))
        # Clearing the column first spares each row's vector load a wait for that store.
        for other in range(width):
            cell = inverse[other, pivot]
            move[other], inverse[other, pivot] = (cell, np.float32(0)) if other != pivot else (np.float32(0), cell)
        for other in range(width):
            _add_row(inverse, other, -move[other], inverse, pivot)
    for column in range(width):
        move[column] = dot(pull, inverse, column)
    return level


@subroutine
def _add_row(out: Floats, row: int, factor: float, matrix: Floats, source: int) -> None:
    width = out.shape[1]
    for at in range(0, width, LANES):
        store(out, row * width + at, load(out, row * width + at) + repeated(factor) * load(matrix, source * width + at))
