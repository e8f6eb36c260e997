"""Puts sparse matrices together."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from recblend.arrays import Flags, Floats, Ints, Longs
from recblend.kernels.jit import kernel
from recblend.kernels.sparse import Sparse, bounds_of, row_of_entries


def side_by_side(matrices: Sequence[Sparse], height: int) -> Sparse:
    if len(matrices) == 1:
        return matrices[0]
    indptr = sum((matrix.indptr for matrix in matrices), np.zeros(height + 1, np.int64))
    indices, values = np.empty(indptr[-1], np.int32), np.empty(indptr[-1], np.float32)
    starts, width = indptr[:-1].copy(), 0
    for matrix in matrices:
        places = np.repeat(starts - matrix.indptr[:-1], matrix.lengths) + np.arange(len(matrix.indices))
        indices[places], values[places] = matrix.indices + width, matrix.values
        starts += matrix.lengths
        width += matrix.width
    return Sparse(indptr, indices, values, width)


def with_rows(matrix: Sparse, height: int, rows: Ints, new: Sparse) -> Sparse:
    """Grown to `height`, with the rows of `new` at `rows`, which ascend. What lies between is copied in runs."""
    matrix = matrix.resized(height, new.width)
    if not len(rows):
        return matrix
    runs = [0, *(np.flatnonzero(np.diff(rows) > 1) + 1).tolist(), len(rows)]
    pieces, done = [], 0
    for first, stop in pairwise(runs):
        pieces += [(matrix, done, int(rows[first])), (new, first, stop)]
        done = int(rows[stop - 1]) + 1
    pieces.append((matrix, done, height))
    spans = [(part, slice(part.indptr[start], part.indptr[stop])) for part, start, stop in pieces]
    lengths = matrix.lengths.copy()
    lengths[rows] = new.lengths
    indices = np.concatenate([part.indices[span] for part, span in spans])
    return Sparse(bounds_of(lengths), indices, np.concatenate([part.values[span] for part, span in spans]), new.width)


def with_columns(matrix: Sparse, columns: Ints) -> Sparse:
    """Only these columns, in this order."""
    slots = np.full(matrix.width, -1, np.int32)
    slots[columns] = np.arange(len(columns))
    moved = slots[matrix.indices]
    return Sparse(matrix.indptr, moved, matrix.values, len(columns)).where(moved >= 0)


def rows_per_column(matrix: Sparse) -> Ints:
    return np.bincount(matrix.indices, minlength=matrix.width).astype(np.int32)


def crossed(left: Sparse, right: Sparse) -> Sparse:
    """Row by row, the product of each entry of one with each entry of the other."""
    partners = right.take(row_of_entries(left.indptr))
    indices = np.repeat(left.indices * right.width, partners.lengths) + partners.indices
    values = np.repeat(left.values, partners.lengths) * partners.values
    return Sparse(partners.indptr[left.indptr], indices, values, left.width * right.width)


def changed_rows(old: Sparse, new: Sparse) -> Ints:
    """The rows of `new` that `old`, which may be shorter, does not have just so."""
    return np.flatnonzero(_differ(*old.resized(len(new), old.width).arrays, *new.arrays)).astype(np.int32)


@kernel
def _differ(indptr: Longs, indices: Ints, values: Floats, bounds: Longs, columns: Ints, cells: Floats) -> Flags:
    differ = np.diff(indptr) != np.diff(bounds)
    for row in np.flatnonzero(~differ):
        shift = bounds[row] - indptr[row]
        for entry in range(indptr[row], indptr[row + 1]):
            differ[row] |= (indices[entry] != columns[entry + shift]) | (values[entry] != cells[entry + shift])
    return differ
