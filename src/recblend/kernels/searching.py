"""Binary searches for many values at once, a halving at a time, so that no lookup waits for the one before."""

import numpy as np

from recblend.arrays import Ints, Longs
from recblend.kernels.jit import kernel

AT_ONCE = 256


@kernel
def count_up_to(rising: np.ndarray, wanted: np.ndarray) -> Ints:
    """How many of `rising` are at most each wanted value."""
    counts = np.zeros(len(wanted), np.int32)
    for start in range(0, len(wanted) if len(rising) else 0, AT_ONCE):
        low, values, size = counts[start : start + AT_ONCE], wanted[start : start + AT_ONCE], len(rising)
        while size > 1:
            for one in range(len(low)):
                low[one] += size // 2 * (rising[np.uint32(low[one] + size // 2)] <= values[one])
            size -= size // 2
        for one in range(len(low)):
            low[one] += rising[np.uint32(low[one])] <= values[one]
    return counts


@kernel
def look_up(rising: Longs, positions: Ints, wanted: Longs) -> Ints:
    """The position beside each wanted number, or -1."""
    found = count_up_to(rising, wanted)
    for one, count in enumerate(found):
        found[one] = positions[count - 1] if count and rising[count - 1] == wanted[one] else -1
    return found
