"""Dense linear algebra in blocks of a fixed size, so that it uses every thread and the result depends on none."""

import ctypes
from functools import cache, partial
from typing import Any

import numpy as np

from recblend.arrays import Floats, Ints, Longs
from recblend.kernels.jit import kernel
from recblend.kernels.lanes import prefetch
from recblend.kernels.pool import run_blocks, run_each, threads
from recblend.kernels.products import lean, sparse_times_dense
from recblend.kernels.sparse import Sparse
from recblend.progress import track

PANEL = 256
AHEAD = 4
SPARE_DIRECTIONS = 12
POWER_STEPS = 8


def lower_gram(rows: Sparse) -> Floats:
    """The lower triangle of `rows @ rows.T`. Those of shards of the columns add up to that of the whole."""
    columns = rows.transposed()
    gram = np.zeros((len(rows), len(rows)), np.float32)
    sorted_rows, cells, _ = lean(columns)
    run_blocks(partial(_add_lower_products, *rows.arrays, columns.indptr, sorted_rows, cells, gram), len(rows), 32)
    return gram


def invert_in_place(matrix: Floats, label: str = "Inverting") -> None:
    """From the lower triangle of a positive definite matrix to the whole of its inverse.

    Symmetric Gauss-Jordan elimination by panels: as few operations as LAPACK's, and nearly all in large products.
    Raises LinAlgError if the matrix is not positive definite to float precision.
    """
    panels = [slice(start, min(start + PANEL, len(matrix))) for start in range(0, len(matrix), PANEL)]
    halves = np.empty((len(matrix), PANEL), np.float32)
    with threads(None):
        for pivot in track(panels, label):
            _eliminate(matrix, panels, pivot, halves[:, : pivot.stop - pivot.start])
    run_each(partial(_negate_and_mirror, matrix, panels), panels[::-1])


def _eliminate(matrix: Floats, panels: list[slice], pivot: slice, halves: Floats) -> None:
    from scipy.linalg import cholesky, lapack

    root = lapack.strtri(cholesky(matrix[pivot, pivot], lower=True, check_finite=False), lower=True)[0]

    def divide(panel: slice) -> None:
        tile = matrix[panel, pivot] if panel.start > pivot.start else matrix[pivot, panel].T
        np.matmul(tile, root.T, out=halves[panel])
        np.matmul(halves[panel], root, out=tile)

    def update(panel: slice) -> None:
        for span in slice(0, min(pivot.start, panel.stop)), slice(pivot.stop, panel.stop):
            _subtract_product(matrix[panel, span], halves[panel], halves[span])

    others = [panel for panel in reversed(panels) if panel != pivot]
    run_each(divide, others)
    run_each(update, others)
    matrix[pivot, pivot] = -(root.T @ root)


def _subtract_product(target: Floats, left: Floats, right: Floats) -> None:
    """`target -= left @ right.T`, in place on views. NumPy needs a temporary for this, and SciPy's wrapper copies."""

    def whole(number: int) -> Any:
        return ctypes.byref(ctypes.c_int(number))

    def view(array: Floats) -> tuple[Any, Any]:
        return array.ctypes.data, whole(array.strides[0] // array.itemsize)

    if target.size:
        minus_one, one = (ctypes.byref(ctypes.c_float(number)) for number in (-1, 1))
        sizes = whole(len(right)), whole(len(left)), whole(left.shape[1])
        _sgemm()(b"T", b"N", *sizes, minus_one, *view(right), *view(left), one, *view(target))


@cache
def _sgemm() -> Any:
    from numba.extending import get_cython_function_address

    address = get_cython_function_address("scipy.linalg.cython_blas", "sgemm")
    return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 13)(address)


def _negate_and_mirror(matrix: Floats, panels: list[slice], panel: slice) -> None:
    matrix[panel, : panel.stop] *= -1
    for other in panels[: panels.index(panel)]:
        matrix[other, panel] = matrix[panel, other].T


def right_singular_vectors(matrix: Sparse, rank: int, rng: np.random.Generator, steps: int = POWER_STEPS) -> Floats:
    """As columns, by subspace iteration. Those past the matrix's own rank are 0."""
    from scipy.linalg import lu, qr

    transposed = matrix.transposed()
    basis = rng.standard_normal((matrix.width, min(rank + SPARE_DIRECTIONS, matrix.width)), np.float32)
    with threads(None):
        for step in track(range(steps), "Finding singular vectors"):
            grown = sparse_times_dense(transposed, sparse_times_dense(matrix, basis))
            if step < steps - 1:  # LU keeps the columns apart for a quarter of the work.
                basis = np.ascontiguousarray(lu(grown, permute_l=True, check_finite=False)[0])
            else:
                basis = np.ascontiguousarray(qr(grown, mode="economic", check_finite=False)[0])
        image = sparse_times_dense(matrix, basis)
        strengths, turn = np.linalg.eigh(image.T @ image)
        turn = turn * (strengths > 1e-6 * strengths.max(initial=0))
        return basis @ np.ascontiguousarray(turn[:, ::-1][:, :rank])


@kernel
def _add_lower_products(
    indptr: Longs,
    indices: Ints,
    values: Floats,
    bounds: Longs,
    sorted_rows: Any,
    cells: Floats | None,
    gram: Floats,
    start: int,
    stop: int,
) -> None:
    for row in range(start, stop):
        total = gram[row]
        for entry in range(indptr[row], indptr[row + 1]):
            prefetch(sorted_rows, bounds[indices[min(entry + AHEAD, len(indices) - 1)]])
            weight, cell = values[entry], np.uint64(bounds[indices[entry]])
            # Each column holds this row, which ends the walk.
            while sorted_rows[cell] < row:
                total[np.uint32(sorted_rows[cell])] += weight * (weight if cells is None else cells[cell])
                cell += np.uint64(1)
            total[row] += weight * weight
