"""Loops over histories: rows of events, oldest first."""

import numpy as np

from recblend.arrays import Doubles, Floats, Longs
from recblend.kernels.jit import kernel


@kernel
def decay_by_order(indptr: Longs, times: Doubles, half_life: float) -> Floats:
    """Halves every `half_life` events back from each row's latest. Events at one moment share their mean weight."""
    weights = np.empty(len(times), np.float32)
    step = 0.5 ** (1 / half_life)
    for row in range(len(indptr) - 1):
        stop, weight = indptr[row + 1], 1.0
        while stop > indptr[row]:
            start, total = stop, 0.0
            while start == stop or (start > indptr[row] and times[start - 1] == times[stop - 1]):
                start -= 1
                total += weight
                weight *= step
            weights[start:stop] = total / (stop - start)
            stop = start
            if weight < 1e-3:  # An exact 0 lets products skip the rest.
                weight = 0.0
    return weights
