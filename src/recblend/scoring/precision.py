"""Rounds what a model has learned to half floats, which a model file stores in half the space."""

from dataclasses import replace
from typing import Any

import numpy as np

from recblend.arrays import rounded_to_half
from recblend.kernels.lanes import aligned_zeros
from recblend.kernels.sparse import Sparse
from recblend.record import layouts
from recblend.scoring.protocol import Learned

SMALLEST_ROUNDED = 2048  # cells; a smaller array saves nothing


def with_half_floats[T](value: T) -> T:
    """A copy of a learned record. The data that it refers to, such as a catalogue, stays as it is."""
    if isinstance(value, Learned | Sparse):
        rounded: dict[str, Any] = {name: with_half_floats(getattr(value, name)) for name in layouts(type(value))}
        return replace(value, **rounded)
    if isinstance(value, tuple):
        return tuple(map(with_half_floats, value))  # type: ignore[return-value]
    if not isinstance(value, np.ndarray) or value.dtype != np.float32 or value.size < SMALLEST_ROUNDED:
        return value
    if value.ndim != 2:
        return rounded_to_half(value)  # type: ignore[return-value]
    aligned = aligned_zeros(*value.shape)
    aligned[:] = rounded_to_half(value)
    return aligned  # type: ignore[return-value]
