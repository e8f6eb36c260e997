"""Ridge regressions of each item on its own few neighbours, with no weight below 0, by coordinate descent.

A step on neighbour i, for any item, needs only row i of the Gram matrix. So a sweep makes each row once, takes that
step for every item that has i, and never holds the matrix.
"""

from itertools import pairwise
from typing import Any

import numpy as np

from recblend.arrays import Floats, Ints, Longs
from recblend.kernels.jit import kernel
from recblend.kernels.lanes import LANES, prefetch
from recblend.kernels.pool import run_each, thread_count
from recblend.kernels.products import add_row, fetch_row, lean, without_zeros
from recblend.kernels.sparse import Sparse, row_of_entries
from recblend.progress import track

AHEAD = 4


def ridge_on_neighbours(rows: Sparse, columns: Sparse, neighbours: Sparse, penalty: float, sweeps: int) -> Sparse:
    """The `neighbours` that get any weight, with that as their value. `columns` is `rows` transposed."""
    weights, (reached, cells, scales) = np.zeros_like(neighbours.values), lean(rows)
    gram = *columns.scaled(columns=scales).arrays, rows.indptr, reached, cells
    order = np.argsort(-columns.lengths, kind="stable").astype(np.int32)
    places = (np.arange(len(weights)) - neighbours.indptr[row_of_entries(neighbours.indptr)]).astype(np.float32)
    # Items do not affect each other, so any division of them gives the same result.
    cuts = np.searchsorted(neighbours.indptr, np.linspace(0, len(weights), thread_count() + 1)).tolist()
    shares = run_each(
        lambda span: (span[0], *neighbours.with_values(places).take(slice(*span)).transposed().arrays),
        list(pairwise(cuts)),
    )
    lists = neighbours.indptr, neighbours.indices, weights
    for _ in track(range(sweeps), "Weighing neighbours"):
        run_each(lambda share: _sweep(*gram, order, *share, *lists, np.float32(penalty)), shares)
    return without_zeros(neighbours.with_values(weights))


@kernel
def _sweep(
    indptr: Longs,
    indices: Ints,
    values: Floats,
    bounds: Longs,
    reached: Any,
    cells: Floats | None,
    order: Ints,
    first_item: int,
    item_bounds: Longs,
    items: Ints,
    places: Floats,
    starts: Longs,
    neighbours: Ints,
    weights: Floats,
    penalty: np.float32,
) -> None:
    """`items` are those that have each neighbour, counted from `first_item`, and `places` says where they have it."""
    gram = np.zeros(len(order), np.float32)
    for source in order:
        if item_bounds[source] == item_bounds[source + 1]:
            continue
        work = 0
        for entry in range(indptr[source], indptr[source + 1]):
            fetch_row(indices, entry, bounds, reached, cells)
            start, stop = bounds[indices[entry]], bounds[indices[entry] + 1]
            add_row(gram, values[entry], reached, cells, start, stop)
            work += stop - start
        curvature, gram[source] = gram[source] + penalty, 0
        for entry in range(item_bounds[source], item_bounds[source + 1]):
            later = first_item + items[min(entry + AHEAD, len(items) - 1)]
            for at in range(starts[later], starts[later + 1], LANES):
                prefetch(neighbours, at)
                prefetch(weights, at)
            item = first_item + items[entry]
            left = gram[item]
            for at in range(np.uint64(starts[item]), np.uint64(starts[item + 1])):
                left -= weights[at] * gram[np.uint32(neighbours[at])]
            weights[starts[item] + np.int64(places[entry])] = max(left, np.float32(0)) / curvature
        if 8 * work > len(gram):
            gram[:] = 0
            continue
        for row in indices[indptr[source] : indptr[source + 1]]:
            for cell in range(np.uint64(bounds[row]), np.uint64(bounds[row + 1])):
                gram[np.uint32(reached[cell])] = 0
