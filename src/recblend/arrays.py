"""The array types that cross module borders. Kernels are compiled for exactly these."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Doubles = NDArray[np.float64]
Ints = NDArray[np.int32]
Longs = NDArray[np.int64]
Flags = NDArray[np.bool_]


def rounded_to_half(values: Floats) -> Floats:
    """Still float32, but with three digits' precision, so that a model file stores each value in two bytes."""
    limit = np.finfo(np.float16).max
    if np.any(np.abs(values) > limit):
        return values
    return values.astype(np.float16).astype(np.float32)
