"""Binary searches for many values at once, a halving at a time, so that no lookup waits for the one before."""

import numpy as np

from recblend.arrays import Ints, Longs
from recblend.kernels.jit import kernel

AT_ONCE = 256


@kernel
def count_up_to(rising: np.ndarray, wanted: np.ndarray) -> Ints:
    """How many of `rising` are at most each wanted value."""
    counts = np.empty(len(wanted), np.int32)
    for start in range(0, len(wanted), AT_ONCE):
        span, size = range(np.uint64(start), np.uint64(min(start + AT_ONCE, len(wanted)))), len(rising)
        for one in span:
            counts[one] = 0
        while size > 0:
            # The last step looks at the one place that is left.
            step, probe = max(size // 2, 1), size // 2
            for one in span:
                low = counts[one]
                counts[one] = low + step * (rising[np.uint32(low + probe)] <= wanted[one])
            size -= step
    return counts


@kernel
def look_up(rising: Longs, positions: Ints, wanted: Longs) -> Ints:
    """The position beside each wanted number, or -1."""
    found = count_up_to(rising, wanted)
    for one, count in enumerate(found):
        found[one] = positions[count - 1] if count and rising[count - 1] == wanted[one] else -1
    return found
