"""A product of two sparse matrices that is pruned row by row, so that it is never held whole."""

from typing import Any

import numpy as np

from recblend.arrays import Floats, Ints, Longs
from recblend.kernels.jit import kernel, subroutine
from recblend.kernels.lanes import LANES, prefetch
from recblend.kernels.pool import run_blocks
from recblend.kernels.products import add_row, lean
from recblend.kernels.select import column_of, highest_keys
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
        divisors = norms[0][start:stop], norms[1], np.float32(shrinkage)
        return _prune(*rows, right.indptr, columns, cells, right.width, *divisors, first_own, k)

    if not k or not len(left):
        return Sparse.empty(len(left), right.width)
    lengths, kept, values = map(np.concatenate, zip(*run_blocks(prune, len(left), ROWS_A_BLOCK, label), strict=True))
    return Sparse(bounds_of(lengths), kept, values, right.width)


def highest_products(left: Sparse, right: Sparse, k: int) -> Sparse:
    """The same for the few rows of a request: undivided, on one thread, and with no pass over `right`."""
    lengths, kept, values = _prune(*left.arrays, *right.arrays, right.width, None, None, np.float32(0), -1, k)
    return Sparse(bounds_of(lengths), kept, values, right.width)


def _norms(given: Any, length: int) -> Floats:
    return np.ones(length, np.float32) if given is None else np.where(given > 0, given, 1).astype(np.float32)


@subroutine
def _divided(total: Any, norm: Any, column_norms: Floats | None, column: Any, shrinkage: np.float32) -> Any:
    return total if column_norms is None else total / (norm * column_norms[column] + shrinkage)


@kernel
def _prune(
    indptr: Longs,
    indices: Ints,
    values: Floats,
    bounds: Longs,
    columns: Ints,
    cells: Floats | None,
    width: int,
    row_norms: Floats | None,
    column_norms: Floats | None,
    shrinkage: np.float32,
    first_own: int,
    k: int,
) -> tuple[Longs, Ints, Floats]:
    height = len(indptr) - 1
    lengths = np.empty(height, np.int64)
    kept_columns, kept_bits = np.empty(height * k, np.int32), np.empty(height * k, np.int32)
    totals = np.zeros(width, np.float32)
    found, found_columns = np.empty(width + LANES, np.float32), np.empty(width, np.int32)
    keys, used = np.empty(width, np.int64), 0
    for row in range(height):
        work, count, norm = 0, 0, np.float32(1) if row_norms is None else row_norms[row]
        for source in indices[indptr[row] : indptr[row + 1]]:
            work += bounds[source + 1] - bounds[source]
        is_sparse = 4 * work < width  # Then noting the columns that are reached beats a pass over them all.
        for entry in range(indptr[row], indptr[row + 1]):
            source, weight = indices[entry], values[entry]
            prefetch(columns, bounds[indices[min(entry + AHEAD, len(indices) - 1)]])
            if not is_sparse:
                add_row(totals, weight, columns, cells, bounds[source], bounds[source + 1])
                continue
            for cell in range(np.uint64(bounds[source]), np.uint64(bounds[source + 1])):
                column = np.uint32(columns[cell])
                found_columns[np.uint64(count)] = column
                count += totals[column] == 0
                totals[column] += weight if cells is None else weight * cells[cell]
        if first_own >= 0 and first_own + row < width:
            totals[first_own + row] = 0
        if is_sparse:
            for place in range(count):
                column = np.uint32(found_columns[place])
                found[place], totals[column] = _divided(totals[column], norm, column_norms, column, shrinkage), 0
            size = highest_keys(keys, k, found, count, found_columns, LEAST)
        else:
            for place in range(width):
                found[place], totals[place] = _divided(totals[place], norm, column_norms, place, shrinkage), 0
            size = highest_keys(keys, k, found, width, found_columns[:0], LEAST)
        for place in range(size):
            kept_columns[used + place], kept_bits[used + place] = column_of(keys[place]), keys[place] >> 32
        lengths[row] = size
        used += size
    return lengths, kept_columns[:used].copy(), kept_bits[:used].copy().view(np.float32)
