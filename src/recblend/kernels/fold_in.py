"""Finds users' tastes from their ratings, given the items: Bayesian linear regression, one user at a time."""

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
    width = loadings.shape[1]
    stiffness = np.empty_like(tastes)
    gram, inverse = np.empty((width, width), np.float32), np.empty((width, width), np.float32)
    pull, move, blurs = np.empty(width, np.float32), np.empty(width, np.float32), np.zeros(width, np.float32)
    for row in range(len(tastes)):
        taste, count = tastes[row], indptr[row + 1] - indptr[row]
        gram[:], pull[:] = 0, 0
        unexplained = first_blur = other_blur = 0.0
        for entry in range(indptr[row], indptr[row + 1]):
            item = items[entry]
            miss = ratings[entry] - dot(taste, loadings, item)
            for column in range(width):
                _add_row(gram, column, trust[item] * loadings[item, column], loadings, item)
                pull[column] += trust[item] * miss * loadings[item, column]
            unexplained += trust[item] * miss * miss
            first_blur += trust[item] * blur[item, 0]
            other_blur += trust[item] * blur[item, 1]
        blurs[1], blurs[2:] = first_blur, other_blur
        for column in range(width):
            gram[column, column] += blurs[column]
            pull[column] -= blurs[column] * taste[column]
            unexplained += blurs[column] * taste[column] ** 2
        level = _settle(gram, pull, noise, inverse, move)
        if steadiness < np.inf:
            for column in range(width):
                unexplained -= move[column] * (pull[column] + level * move[column])
                unexplained += level * (1 - level * inverse[column, column])
            own = (steadiness * noise + max(unexplained, 0)) / (steadiness + count)
            level = _settle(gram, pull, np.sqrt(own * noise), inverse, move)
        for column in range(width):
            taste[column] += move[column]
            stiffness[row, column] = level + blurs[column]
        for entry in range(indptr[row], indptr[row + 1]):
            ratings[entry] -= dot(taste, loadings, items[entry])
    return stiffness


@subroutine
def _settle(gram: Floats, pull: Floats, level: float, inverse: Floats, move: Floats) -> float:
    """Solves `(gram + level) move = pull` by Gauss-Jordan elimination, which leaves the inverse behind."""
    width = len(pull)
    for column in range(width):
        level = max(level, JITTER * gram[column, column])
    for column in range(width):
        for other in range(width):
            inverse[column, other] = gram[column, other]
        inverse[column, column] += level
    for pivot in range(width):
        scale, inverse[pivot, pivot] = np.float32(1) / inverse[pivot, pivot], 1
        for other in range(width):
            inverse[pivot, other] *= scale
        # Clearing the column first spares each row's vector load a wait for that store.
        for other in range(width):
            move[other] = inverse[other, pivot] if other != pivot else 0
            inverse[other, pivot] -= move[other]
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
