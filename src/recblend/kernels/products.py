"""The matrix products that scoring is made of, for all items or for each user's own shortlist."""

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


def without_zeros(matrix: Sparse) -> Sparse:
    return matrix if matrix.values.all() else matrix.where(matrix.values != 0)


def sparse_times_sparse(left: Sparse, right: Sparse, items: Ints | None = None) -> Floats:
    """All of each row of the product, or only the columns in that row of `items`."""
    if items is not None:
        return _add_and_pick(*left.arrays, *right.arrays, right.width, items)
    product = np.zeros((len(left), right.width), np.float32)
    _add_sparse_rows(*left.arrays, *right.arrays, product)
    return product


def sparse_times_dense(left: Sparse, right: Floats) -> Floats:
    product = np.zeros((len(left), right.shape[1]), np.float32)
    right = np.ascontiguousarray(right, np.float32)

    def multiply(start: int, stop: int) -> None:
        _add_dense_rows(left.indptr[start : stop + 1], left.indices, left.values, right, product[start:stop])

    run_blocks(multiply, len(left), ROWS_A_BLOCK)
    return product


def dot_rows(left: Floats, right: Floats | Sparse, items: Ints | None) -> Floats:
    """`left @ right.T`, or of each of its rows only the columns in that row of `items`."""
    if isinstance(right, Sparse) and items is None and len(left) >= MANY_ROWS:
        return _dot_sparse_rows_in_lanes(left, *right.arrays)
    if isinstance(right, Sparse):
        every = np.arange(len(right), dtype=np.int32)[None]
        return _dot_sparse_rows(left, *right.arrays, every if items is None else items)
    if items is None:
        return left @ right.T
    return _dot_dense_rows(np.ascontiguousarray(left, np.float32), np.ascontiguousarray(right, np.float32), items)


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
    for row in matrix:
        place = 0
        while place < len(row) and row[place] == 0:
            place += 1
        if place == len(row):
            row[:] = np.nan
    return matrix


@kernel
def pick_columns(matrix: Floats, columns: Ints) -> Floats:
    """Row by row, or one row of columns for all; column -1 gives NaN."""
    picked = np.empty((len(matrix), columns.shape[1]), np.float32)
    for row in range(len(matrix)):
        for place, column in enumerate(columns[min(row, len(columns) - 1)]):
            picked[row, place] = matrix[row, column] if column >= 0 else np.nan
    return picked


@kernel
def _add_sparse_rows(
    indptr: Longs, indices: Ints, values: Floats, bounds: Longs, columns: Ints, cells: Floats, out: Floats
) -> None:
    for row in range(len(out)):
        total = out[row]
        for entry in range(indptr[row], indptr[row + 1]):
            source, weight = indices[entry], values[entry]
            if weight != 0:
                fetch_row(indices, entry, bounds, columns, cells)
                add_row(total, weight, columns, cells, bounds[source], bounds[source + 1])


@kernel
def _add_and_pick(
    indptr: Longs, indices: Ints, values: Floats, bounds: Longs, columns: Ints, cells: Floats, width: int, items: Ints
) -> Floats:
    """Only the wanted totals are ever cleared, so the width costs nothing."""
    out, totals = np.empty(items.shape, np.float32), np.empty(width, np.float32)
    for row in range(len(out)):
        for item in items[row]:
            totals[item] = 0
        for entry in range(indptr[row], indptr[row + 1]):
            if values[entry] != 0:
                fetch_row(indices, entry, bounds, columns, cells)
                add_row(totals, values[entry], columns, cells, bounds[indices[entry]], bounds[indices[entry] + 1])
        for place, item in enumerate(items[row]):
            out[row, place] = totals[item]
    return out


@kernel
def _add_dense_rows(indptr: Longs, indices: Ints, values: Floats, matrix: Floats, out: Floats) -> None:
    """Four rows a pass, which reads memory in four streams and writes a quarter as often."""
    width, cells = matrix.shape[1], matrix.ravel()
    in_lanes = width - width % LANES
    places, weights = np.empty(4, np.int64), np.empty(4, np.float32)
    for row in range(len(out)):
        count, last = 0, indptr[row + 1] - 1
        for entry in range(indptr[row], last + 1):
            later = indices[min(entry + AHEAD, len(indices) - 1)] * width
            for at in range(0, min(width, AHEAD * LANES), LANES):
                prefetch(cells, later + at)
            places[count], weights[count] = indices[entry] * width, values[entry]
            count += values[entry] != 0
            if count < 4 and (entry < last or count == 0):
                continue
            for spare in range(count, 4):
                places[spare], weights[spare] = places[0], 0
            a, b, c, d, count = places[0], places[1], places[2], places[3], 0
            of_a, of_b, of_c, of_d = weights[0], weights[1], weights[2], weights[3]
            for at in range(0, in_lanes, LANES):
                some = repeated(of_a) * load(cells, a + at) + repeated(of_b) * load(cells, b + at)
                rest = repeated(of_c) * load(cells, c + at) + repeated(of_d) * load(cells, d + at)
                store(out, row * width + at, load(out, row * width + at) + (some + rest))
            for at in range(in_lanes, width):
                out[row, at] += (
                    of_a * cells[a + at] + of_b * cells[b + at] + of_c * cells[c + at] + of_d * cells[d + at]
                )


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
    for row in range(items.shape[0]):
        vector, wanted = left[row], items[row]
        for first in range(0, len(wanted), 4):
            for place, product in enumerate(dot_four(vector, right, wanted, first), first):
                if place < len(wanted):
                    out[row, place] = product
    return out


@subroutine
def dot_four(vector: Floats, matrix: Floats, rows: Ints, first: int) -> tuple[np.float32, ...]:
    """With the rows `rows[first : first + 4]`, while later ones are fetched. The last stands for any more."""
    width, last = len(vector), len(rows) - 1

    def start(place: int) -> int:
        return rows[np.uint64(min(first + place, last))] * width

    a, b, c, d = start(0), start(1), start(2), start(3)
    later = start(AHEAD), start(AHEAD + 1), start(AHEAD + 2), start(AHEAD + 3)
    of_a = of_b = of_c = of_d = repeated(0)
    for at in range(0, width - width % LANES, LANES):
        for one in later:
            prefetch(matrix, one + at)
        lanes = load(vector, at)
        of_a, of_b = of_a + lanes * load(matrix, a + at), of_b + lanes * load(matrix, b + at)
        of_c, of_d = of_c + lanes * load(matrix, c + at), of_d + lanes * load(matrix, d + at)
    sum_a, sum_b, sum_c, sum_d = sum_of(of_a), sum_of(of_b), sum_of(of_c), sum_of(of_d)
    for at in range(width - width % LANES, width):
        sum_a, sum_b = sum_a + vector[at] * matrix.flat[a + at], sum_b + vector[at] * matrix.flat[b + at]
        sum_c, sum_d = sum_c + vector[at] * matrix.flat[c + at], sum_d + vector[at] * matrix.flat[d + at]
    return sum_a, sum_b, sum_c, sum_d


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
            for entry in range(np.uint64(indptr[wanted[place]]), np.uint64(indptr[wanted[place] + 1])):
                total += vector[np.uint32(indices[entry])] * values[entry]
            out[row, place] = total
    return out
