"""The steps of implicit ALS. Each works on any shard of rows, given the other side's factors.

Factors are kept in the eigenbasis of the other side's Gram matrix. There the term for all unseen items is a diagonal,
which also preconditions conjugate gradients so well that two warm steps a sweep are enough.
"""

from itertools import pairwise

import numpy as np

from recblend.arrays import Doubles, Floats, Ints, Longs
from recblend.kernels.jit import kernel, subroutine
from recblend.kernels.lanes import LANES, load, repeated, store, to_cache_line, total
from recblend.kernels.misfits import GROUP, SPARE, add_misfits
from recblend.kernels.pool import run_blocks, run_each
from recblend.kernels.products import sparse_times_dense
from recblend.kernels.sparse import Sparse

WARM_STEPS = 2
EXACT_STEPS = 1000  # The search ends long before, at TOLERANCE.
TOLERANCE = 2e-6
WORK_A_ROW, WORK_A_BLOCK = 8, 2**15  # in entries
DENSE_ROWS_A_BLOCK = 2048
RIDGE_STEPS = 2


def gram_of(factors: Floats) -> Doubles:
    """Those of shards add up to that of the whole."""
    parts = run_blocks(lambda start, stop: factors[start:stop].T @ factors[start:stop], len(factors), 8192)
    return np.sum([np.zeros((factors.shape[1],) * 2), *parts], axis=0)


def eigenbasis(gram: Doubles, rank: int, regularization: float) -> tuple[Floats, Floats]:
    """The turn that makes `gram + regularization` diagonal, and that diagonal. Columns past `rank` are padding."""
    strengths, turn = np.zeros(len(gram)), np.eye(len(gram), dtype=np.float32)
    strengths[:rank], turn[:rank, :rank] = np.linalg.eigh(gram[:rank, :rank])
    turn *= np.sign(turn[np.abs(turn).argmax(axis=0), np.arange(len(turn))])  # Rounding must not flip a vector.
    return turn, np.maximum(strengths + regularization, 1e-6 * strengths.max() + 1e-12).astype(np.float32)


def rotate(factors: Floats, turn: Floats) -> None:
    def multiply(start: int, stop: int) -> None:
        factors[start:stop] = factors[start:stop] @ turn

    run_blocks(multiply, len(factors), DENSE_ROWS_A_BLOCK)


def solve_rows(
    preferences: Sparse,
    own: Floats,
    other: Floats,
    diagonal: Floats,
    alpha: float,
    pull: Floats | None = None,
    steps: int = WARM_STEPS,
    aim: float = 1.0,
) -> None:
    """Moves each row x of `own` towards the solution of `(diagonal + Σ w y y') x = pull + aim Σ c y`.

    Sums run over the row's entries, each with its row y of `other`, the extra confidence w = alpha |preference|,
    and c = 1 + w if the preference is positive, else 0. With EXACT_STEPS, rows y that are NaN are passed over.
    """
    pull = own[:0] if pull is None else pull
    given = *preferences.arrays, own, other, diagonal, pull, np.float32(alpha), np.float32(aim), steps
    run_each(lambda span: _solve(*given, *span), _even_spans(preferences.indptr))


def _even_spans(indptr: Longs) -> list[tuple[int, int]]:
    """Runs of rows with about the same work: a popular item has thousands of times the entries of a rare one."""
    height = len(indptr) - 1
    if (work := int(indptr[-1]) + WORK_A_ROW * height) <= WORK_A_BLOCK:
        return [(0, height)]
    cuts = np.searchsorted(indptr + WORK_A_ROW * np.arange(height + 1), np.arange(0, work, WORK_A_BLOCK))
    return list(pairwise(np.unique([*cuts, height]).tolist()))


def improve_ridge(weights: Floats, features: Sparse, transposed: Sparse, targets: Floats, penalty: float) -> None:
    """Moves `weights` towards the ridge regression of `targets` on `features`, by a few conjugate gradient steps."""
    inverse = 1 / (transposed.with_values(transposed.values**2).row_sums()[:, None] + penalty)
    residual = sparse_times_dense(transposed, targets - sparse_times_dense(features, weights)) - penalty * weights
    direction, before = np.zeros_like(weights), np.inf
    for _ in range(RIDGE_STEPS):
        size = float(np.vdot(residual, inverse * residual))
        if size < 1e-20:
            break
        direction = inverse * residual + size / before * direction
        change = sparse_times_dense(transposed, sparse_times_dense(features, direction)) + penalty * direction
        length, before = size / float(np.vdot(direction, change)), size
        weights += length * direction
        residual -= length * change


@kernel
def _solve(
    indptr: Longs,
    indices: Ints,
    values: Floats,
    own: Floats,
    other: Floats,
    diagonal: Floats,
    pull: Floats,
    alpha: np.float32,
    aim: np.float32,
    steps: int,
    start: int,
    stop: int,
) -> None:
    width, longest = len(diagonal), 0
    for row in range(start, stop):
        longest = max(longest, indptr[row + 1] - indptr[row])
    cells = np.empty(4 * width + LANES, np.float32)
    first = to_cache_line(cells)
    residual, direction = _part(cells, first, width), _part(cells, first + width, width)
    change, inverse = _part(cells, first + 2 * width, width), _part(cells, first + 3 * width, width)
    for column in range(width):
        inverse[column], direction[column] = 1 / diagonal[column], 0
    places = np.empty(longest + SPARE, np.int64)
    extras, targets = np.empty(longest + SPARE, np.float32), np.empty(longest + SPARE, np.float32)
    for row in range(start, stop):
        solution, count = own[row], 0
        for entry in range(indptr[row], indptr[row + 1]):
            item, value = indices[entry], values[entry]
            extra = alpha * abs(value)
            places[count], extras[count], targets[count] = item * width, extra, aim * (1 + extra) if value > 0 else 0
            count += steps < EXACT_STEPS or not np.isnan(other[item, 0])
        for place in range(count, count + GROUP - 1):
            places[place], extras[place], targets[place] = places[0], 0, 0
        for at in range(0, width, LANES):
            pulled = load(pull, row * width + at) if len(pull) else repeated(0)
            store(residual, at, pulled + repeated(-1) * load(diagonal, at) * load(solution, at))
        add_misfits(other, places, extras, targets, count, np.float32(1), solution, residual, True)
        size, kept = _weighted_square(residual, inverse), np.float32(0)
        enough = size * np.float32(TOLERANCE**2) + np.float32(1e-30)
        for step in range(steps):
            if not size > enough:
                break
            curvature = repeated(0)
            for at in range(0, width, LANES):
                heading = load(inverse, at) * load(residual, at) + repeated(kept) * load(direction, at)
                stiffness = load(diagonal, at)
                store(direction, at, heading)
                store(change, at, repeated(-1) * stiffness * heading)
                curvature = curvature + stiffness * heading * heading
            more = step + 1 < steps  # The last step needs no new residual.
            bend = add_misfits(other, places, extras, targets, count, np.float32(0), direction, change, more)
            length = repeated(size / (total(curvature) + bend))
            for at in range(0, width, LANES):
                store(solution, at, load(solution, at) + length * load(direction, at))
                store(residual, at, load(residual, at) + length * load(change, at))
            before, size = size, _weighted_square(residual, inverse)
            kept = size / before


@subroutine
def _part(cells: Floats, start: int, length: int) -> Floats:
    return cells[start : start + length]


@subroutine
def _weighted_square(vector: Floats, weights: Floats) -> np.float32:
    squares = repeated(0)
    for at in range(0, len(vector), LANES):
        lanes = load(vector, at)
        squares = squares + lanes * lanes * load(weights, at)
    return total(squares)
