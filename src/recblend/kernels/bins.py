"""Numbers as overlapping bins, so that a linear model can bend."""

from recblend.arrays import Doubles, Floats, Longs
from recblend.kernels.jit import kernel


@kernel
def mean_bins(indptr: Longs, numbers: Doubles, knots: Doubles, out: Floats, first_column: int) -> None:
    """Shares each number between the knots on either side of it, and adds each row's mean shares to `out`."""
    for row in range(len(out)):
        start, stop = indptr[row], indptr[row + 1]
        weight = 1 / max(stop - start, 1)
        for entry in range(start, stop):
            number, below = numbers[entry], 0
            for knot in range(1, len(knots) - 1):
                below += knots[knot] <= number
            low, high = knots[below], knots[below + 1]
            share = 0.0 if number < low else 1.0 if number > high else (number - low) / (high - low)
            out[row, first_column + below] += weight * (1 - share)
            out[row, first_column + below + 1] += weight * share
