"""A product of two sparse matrices that is pruned row by row, so that it is never held whole."""

from typing import Any

import numpy as np

from recblend.arrays import Floats, Ints, Longs
from recblend.kernels.jit import kernel
from recblend.kernels.lanes import LANES, prefetch
from recblend.kernels.pool import run_blocks
from recblend.kernels.products import add_row, lean
from recblend.kernels.select import column_of, fill_heap
from recblend.kernels.sparse import Sparse, bounds_of
from recblend.memory import require_memory

ROWS_A_BLOCK = 128
AHEAD = 4
LEAST = np.finfo(np.float32).tiny


def strongest_products(
    left: Sparse,
    right: Sparse,
    k: int,
    *,
    row_norms: Any = None,
    column_norms: Any = None,
    shrinkage: float = 0.0,
    diagonal: bool = False,
    first_row: int = 0,
    label: str = "",
) -> Sparse:
    """Each row's k highest positive cells of `(left @ right) / (outer(row_norms, column_norms) + shrinkage)`.

    Norms default to 1. For a shard of a larger `left`, `first_row` says where the diagonal lies.
    """
    k = min(k, right.width)
    require_memory(16 * k * len(left), f"Keeping {k:,} neighbours for each of {len(left):,}", "Ask for fewer.")
    norms = _norms(row_norms, len(left)), _norms(column_norms, right.width)
    columns, cells, scales = lean(right)

    def prune(start: int, stop: int) -> tuple[Longs, Ints, Floats]:
        rows = left.take(slice(start, stop)).scaled(columns=scales).arrays
        first_own = -1 if diagonal else first_row + start
        return _prune(
            *rows, right.indptr, columns, cells, norms[0][start:stop], norms[1], np.float32(shrinkage), first_own, k
        )

    if not k or not len(left):
        return Sparse.empty(len(left), right.width)
    lengths, kept, values = map(np.concatenate, zip(*run_blocks(prune, len(left), ROWS_A_BLOCK, label), strict=True))
    return Sparse(bounds_of(lengths), kept, values, right.width)


def _norms(given: Any, length: int) -> Floats:
    return np.ones(length, np.float32) if given is None else np.where(given > 0, given, 1).astype(np.float32)


@kernel
def _prune(
    indptr: Longs,
    indices: Ints,
    values: Floats,
    bounds: Longs,
    columns: Ints,
    cells: Floats | None,
    row_norms: Floats,
    column_norms: Floats,
    shrinkage: np.float32,
    first_own: int,
    k: int,
) -> tuple[Longs, Ints, Floats]:
    height, width = len(row_norms), len(column_norms)
    lengths = np.empty(height, np.int64)
    kept_columns, kept_bits = np.empty(height * k, np.int32), np.empty(height * k, np.int32)
    totals = np.zeros(width, np.float32)
    found, found_columns = np.empty(width + LANES, np.float32), np.empty(width, np.int32)
    heap, used = np.empty(k, np.int64), 0
    for row in range(height):
        work, norm = 0, row_norms[row]
        for entry in range(indptr[row], indptr[row + 1]):
            source, weight = indices[entry], values[entry]
            work += bounds[source + 1] - bounds[source]
            prefetch(columns, bounds[indices[min(entry + AHEAD, len(indices) - 1)]])
            add_row(totals, weight, columns, cells, bounds[source], bounds[source + 1])
        if first_own >= 0 and first_own + row < width:
            totals[first_own + row] = 0
        if 8 * work > width:
            for column in range(width):
                found[column] = totals[column] / (norm * column_norms[column] + shrinkage)
                totals[column] = 0
            size = fill_heap(heap, found, width, found_columns[:0], LEAST)
        else:  # Walking the same cells again is quicker than a pass over every column.
            count = 0
            for entry in range(indptr[row], indptr[row + 1]):
                for column in columns[bounds[indices[entry]] : bounds[indices[entry] + 1]]:
                    found[count] = totals[column] / (norm * column_norms[column] + shrinkage)
                    found_columns[count] = column
                    count += totals[column] > 0
                    totals[column] = 0
            size = fill_heap(heap, found, count, found_columns, LEAST)
        for place in range(size):
            kept_columns[used + place], kept_bits[used + place] = column_of(heap[place]), heap[place] >> 32
        lengths[row] = size
        used += size
    return lengths, kept_columns[:used].copy(), kept_bits[:used].copy().view(np.float32)
