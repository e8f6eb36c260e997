"""Numbers as overlapping bins, so that a linear model can bend."""

from recblend.arrays import Doubles, Floats, Longs
from recblend.kernels.jit import kernel


@kernel
def mean_bins(indptr: Longs, numbers: Doubles, knots: Doubles, out: Floats, first_column: int) -> None:
    """Shares each number between the knots on either side of it, and adds each row's mean shares to `out`."""
    for row in range(len(out)):
        weight = 1 / max(indptr[row + 1] - indptr[row], 1)
        for number in numbers[indptr[row] : indptr[row + 1]]:
            below = 0
            for knot in knots[1:-1]:
                below += knot <= number
            share = min(max((number - knots[below]) / (knots[below + 1] - knots[below]), 0.0), 1.0)
            out[row, first_column + below] += weight * (1 - share)
            out[row, first_column + below + 1] += weight * share
