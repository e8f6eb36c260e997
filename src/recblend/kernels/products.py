"""The matrix products that scoring is made of, for all items or for each user's own shortlist."""

from functools import lru_cache
from typing import Any

import numpy as np

from recblend.arrays import Floats, Ints, Longs
from recblend.kernels.jit import kernel, subroutine
from recblend.kernels.lanes import LANES, load, prefetch, repeated, store, to_cache_line
from recblend.kernels.lanes import total as sum_of
from recblend.kernels.pool import run_blocks
from recblend.kernels.sparse import Sparse

ROWS_A_BLOCK = 1024
MANY_ROWS = 8
AHEAD, ROWS_AHEAD, CELLS_AHEAD = 8, 2, 128
NO_SHORTLIST = np.empty((0, 0), np.int32)  # In place of None, which would compile a kernel twice.


def without_zeros(matrix: Sparse) -> Sparse:
    return matrix if matrix.values.all() else matrix.where(matrix.values != 0)


def sparse_times_sparse(left: Sparse, right: Sparse, items: Ints | None = None) -> Floats:
    """All of each row of the product, or only the columns in that row of `items`."""
    if items is None:
        product = totals = np.zeros((len(left), right.width), np.float32)
    else:
        product, totals = np.empty(items.shape, np.float32), np.empty((1, right.width), np.float32)
    _add_sparse_rows(*left.arrays, *right.arrays, totals, NO_SHORTLIST if items is None else items, product)
    return product


def sparse_times_dense(left: Sparse, right: Floats) -> Floats:
    product = np.zeros((len(left), right.shape[1]), np.float32)
    right = np.ascontiguousarray(right, np.float32)
    if len(product) <= ROWS_A_BLOCK:
        _add_dense_rows(left.indptr, left.indices, left.values, right, product)
        return product

    def multiply(start: int, stop: int) -> None:
        _add_dense_rows(left.indptr[start : stop + 1], left.indices, left.values, right, product[start:stop])

    run_blocks(multiply, len(left), ROWS_A_BLOCK)
    return product


def mostly_zero_times_dense(left: Floats, right: Floats) -> Floats:
    """`left @ right`, which reads only the rows of `right` that it needs, if those are few."""
    if len(left) == 1:
        used = left[0].nonzero()[0].astype(np.int32)
        return sparse_times_dense(Sparse(np.array([0, len(used)]), used, left[0].take(used), len(right)), right)
    used = np.flatnonzero(left.any(axis=0))
    return left[:, used] @ right[used] if 4 * len(used) < len(right) else left @ right


def dot_rows(left: Floats, right: Floats | Sparse, items: Ints | None) -> Floats:
    """`left @ right.T`, or of each of its rows only the columns in that row of `items`."""
    if isinstance(right, Sparse) and items is None and len(left) >= MANY_ROWS:
        return _dot_sparse_rows_in_lanes(left, *right.arrays)
    if isinstance(right, Sparse):
        return _dot_sparse_rows(left, *right.arrays, every_column(len(right)) if items is None else items)
    if items is None and len(left) != 1:
        return left @ right.T
    # BLAS would share one row among its threads, and wait milliseconds for them whenever the cores are busy.
    items = every_column(len(right)) if items is None else items
    return _dot_dense_rows(np.ascontiguousarray(left, np.float32), np.ascontiguousarray(right, np.float32), items)


@lru_cache(4)
def every_column(count: int) -> Ints:
    """As a shortlist of one row. Do not write to it."""
    return np.arange(count, dtype=np.int32)[None]


def cosines(left: Floats, right: Floats) -> Floats:
    """Between each row of one and each row of the other; NaN for a row of zeros."""
    norms = np.sqrt(np.outer(np.einsum("ij,ij->i", left, left), np.einsum("ij,ij->i", right, right)))
    return left @ right.T / np.where(norms > 0, norms, np.float32(np.nan))


def lean(matrix: Sparse) -> tuple[Any, Floats | None, Floats | None]:
    """Columns, cells and row scales in as few bytes as will do, for a product that reads each row many times.

    Where every row holds one value only, as without ratings, there are scales in place of cells.
    """
    columns = matrix.indices.astype(np.uint16) if matrix.width <= 2**16 else matrix.indices
    scales = _sole_values(matrix.indptr, matrix.values)
    return (columns, None, scales) if len(scales) else (columns, matrix.values, None)


@subroutine
def add_row(totals: Floats, weight: float, columns: Any, cells: Floats | None, start: int, stop: int) -> None:
    # Unsigned positions spare numba's test for counting from the end.
    for cell in range(np.uint64(start), np.uint64(stop)):
        totals[np.uint32(columns[cell])] += weight if cells is None else weight * cells[cell]


@subroutine
def fetch_row(indices: Ints, entry: int, bounds: Longs, columns: Any, cells: Floats | None) -> None:
    """Asks for the start of a row that is added a little after this entry's, since most are not in the cache."""
    prefetch(bounds, indices[min(entry + 2 * ROWS_AHEAD, len(indices) - 1)])
    source = indices[min(entry + ROWS_AHEAD, len(indices) - 1)]
    for cell in range(bounds[source], min(bounds[source + 1], bounds[source] + CELLS_AHEAD), LANES):
        prefetch(columns, cell)
        if cells is not None:
            prefetch(cells, cell)


@kernel
def _sole_values(indptr: Longs, values: Floats) -> Floats:
    """Empty unless each row has one."""
    sole = np.zeros(len(indptr) - 1, np.float32)
    for row in range(len(sole)):
        for entry in range(indptr[row], indptr[row + 1]):
            sole[row] = values[indptr[row]]
            if values[entry] != sole[row]:
                return sole[:0]
    return sole


@kernel
def blanked(matrix: Floats) -> Floats:
    """Turns each row of zeros into NaN, in place."""
    height, width = matrix.shape
    for row in range(height):
        place = 0
        while place < width and matrix[row, place] == 0:
            place += 1
        for column in range(width if place == width else 0):
            matrix[row, column] = np.nan
    return matrix


@kernel
def pick_columns(matrix: Floats, columns: Ints) -> Floats:
    """Row by row, or one row of columns for all; column -1 gives NaN."""
    picked = np.empty((len(matrix), columns.shape[1]), np.float32)
    for row in range(len(matrix)):
        own = min(row, len(columns) - 1)
        for place in range(columns.shape[1]):
            column = columns[own, place]
            picked[row, place] = matrix[row, column] if column >= 0 else np.nan
    return picked


@kernel
def _add_sparse_rows(
    indptr: Longs,
    indices: Ints,
    values: Floats,
    bounds: Longs,
    columns: Ints,
    cells: Floats,
    totals: Floats,
    items: Ints,
    out: Floats,
) -> None:
    """With a shortlist, `totals` is one row that all use. Only the wanted ones are cleared, so its width is free."""
    for row in range(len(out)):
        total = totals[min(row, len(totals) - 1)]
        for place in range(items.shape[1]):
            total[items[row, place]] = 0
        for entry in range(indptr[row], indptr[row + 1]):
            source, weight = indices[entry], values[entry]
            if weight != 0:
                fetch_row(indices, entry, bounds, columns, cells)
                add_row(total, weight, columns, cells, bounds[source], bounds[source + 1])
        for place in range(items.shape[1]):
            out[row, place] = total[items[row, place]]


@kernel
def _add_dense_rows(indptr: Longs, indices: Ints, values: Floats, matrix: Floats, out: Floats) -> None:
    """Four rows a pass, which reads memory in four streams and writes a quarter as often."""
    width = matrix.shape[1]
    in_lanes = width - width % LANES
    sources, weights = np.empty(4, np.int64), np.empty(4, np.float32)
    for row in range(len(out)):
        count, last = 0, indptr[row + 1] - 1
        for entry in range(indptr[row], last + 1):
            later = indices[min(entry + AHEAD, len(indices) - 1)] * width
            for at in range(0, min(width, AHEAD * LANES), LANES):
                prefetch(matrix, later + at)
            weight = values[entry]
            sources[count], weights[count] = indices[entry], weight
            count += weight != 0
            if count < 4 and (entry < last or count == 0):
                continue
            a = sources[0]
            for spare in range(count, 4):
                sources[spare], weights[spare] = a, 0
            b, c, d, count = sources[1], sources[2], sources[3], 0
            of_a, of_b, of_c, of_d = weights[0], weights[1], weights[2], weights[3]
            for at in range(0, in_lanes, LANES):
                some = repeated(of_a) * load(matrix, a * width + at) + repeated(of_b) * load(matrix, b * width + at)
                rest = repeated(of_c) * load(matrix, c * width + at) + repeated(of_d) * load(matrix, d * width + at)
                store(out, row * width + at, load(out, row * width + at) + (some + rest))
            for at in range(in_lanes, width):
                for one in range(4):
                    out[row, at] += weights[one] * matrix[sources[one], at]


@kernel
def sparse_times_dense_at(indptr: Longs, indices: Ints, values: Floats, matrix: Floats, columns: Ints) -> Floats:
    """Of each row of the product, only the columns in that row of `columns`; column -1 gives NaN."""
    out, wanted = np.empty(columns.shape, np.float32), np.empty(columns.shape[1], np.uint32)
    for row in range(len(out)):
        total = out[row]
        for place, column in enumerate(columns[row]):
            total[place], wanted[place] = 0 if column >= 0 else np.nan, max(column, 0)
        for entry in range(indptr[row], indptr[row + 1]):
            if values[entry] != 0:
                source, weight = matrix[indices[entry]], values[entry]
                for place in range(len(wanted)):
                    total[place] += weight * source[wanted[place]]
    return out


@kernel
def _dot_dense_rows(left: Floats, right: Floats, items: Ints) -> Floats:
    out = np.empty(items.shape, np.float32)
    for row in range(len(items)):
        vector, wanted = left[row], items[row]
        for first in range(0, len(wanted), 4):
            products = dot_four(vector, right, wanted, first)
            for place in range(first, min(first + 4, len(wanted))):
                out[row, place] = products[place - first]
    return out


@subroutine
def dot_four(vector: Floats, matrix: Floats, rows: Ints, first: int) -> tuple[np.float32, ...]:
    """With the rows `rows[first : first + 4]`, while later ones are fetched. The last stands for any more."""
    width, last = len(vector), len(rows) - 1
    a, b = _row_at(rows, first, last), _row_at(rows, first + 1, last)
    c, d = _row_at(rows, first + 2, last), _row_at(rows, first + 3, last)
    e, f = _row_at(rows, first + AHEAD, last), _row_at(rows, first + AHEAD + 1, last)
    g, h = _row_at(rows, first + AHEAD + 2, last), _row_at(rows, first + AHEAD + 3, last)
    of_a = of_b = of_c = of_d = repeated(0)
    for at in range(0, width - width % LANES, LANES):
        for later in e, f, g, h:
            prefetch(matrix, later * width + at)
        lanes = load(vector, at)
        of_a, of_b = of_a + lanes * load(matrix, a * width + at), of_b + lanes * load(matrix, b * width + at)
        of_c, of_d = of_c + lanes * load(matrix, c * width + at), of_d + lanes * load(matrix, d * width + at)
    sum_a, sum_b, sum_c, sum_d = sum_of(of_a), sum_of(of_b), sum_of(of_c), sum_of(of_d)
    for at in range(np.uint64(width - width % LANES), np.uint64(width)):
        factor = vector[at]
        sum_a, sum_b = sum_a + factor * matrix[a, at], sum_b + factor * matrix[b, at]
        sum_c, sum_d = sum_c + factor * matrix[c, at], sum_d + factor * matrix[d, at]
    return sum_a, sum_b, sum_c, sum_d


@subroutine
def _row_at(rows: Ints, place: int, last: int) -> Any:
    return rows[np.uint64(min(place, last))]


@kernel
def _dot_sparse_rows_in_lanes(left: Floats, indptr: Longs, indices: Ints, values: Floats) -> Floats:
    """Each of `left`'s rows has a lane, so one pass over the sparse matrix serves many."""
    out = np.empty((len(left), len(indptr) - 1), np.float32)
    step = LANES if len(left) <= LANES else 2 * LANES
    lanes, totals = np.zeros(left.shape[1] * step + LANES, np.float32), np.empty((LANES, 2 * LANES), np.float32)
    shift = to_cache_line(lanes)
    for first in range(0, len(left), step):
        count = min(step, len(left) - first)
        for column in range(left.shape[1]):
            for lane in range(count):
                lanes[shift + column * step + lane] = left[first + lane, column]
        for start in range(0, out.shape[1], LANES):
            length = min(LANES, out.shape[1] - start)
            for row in range(length):
                low = high = repeated(0)
                for entry in range(np.uint64(indptr[start + row]), np.uint64(indptr[start + row + 1])):
                    value, at = repeated(values[entry]), shift + step * indices[entry]
                    low = low + value * load(lanes, at)
                    if step > LANES:
                        high = high + value * load(lanes, at + LANES)
                store(totals, 2 * LANES * row, low)
                store(totals, 2 * LANES * row + LANES, high)
            for lane in range(count):
                for row in range(length):
                    out[first + lane, start + row] = totals[row, lane]
    return out


@kernel
def _dot_sparse_rows(left: Floats, indptr: Longs, indices: Ints, values: Floats, items: Ints) -> Floats:
    out = np.empty((len(left), items.shape[1]), np.float32)
    for row in range(len(left)):
        vector, wanted = left[row], items[min(row, len(items) - 1)]
        for place in range(len(wanted)):
            total = np.float32(0)
            if len(wanted) < len(indptr) - 1:
                fetch_row(wanted, place, indptr, indices, values)
            item = wanted[place]
            for entry in range(np.uint64(indptr[item]), np.uint64(indptr[item + 1])):
                total += vector[np.uint32(indices[entry])] * values[entry]
            out[row, place] = total
    return out
