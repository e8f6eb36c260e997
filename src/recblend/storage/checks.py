"""Holds a record read from a file against its annotations, because kernels check no bounds."""

from types import UnionType
from typing import Any, Literal, Union, get_args, get_origin

import numpy as np
from numpy.typing import NDArray

from recblend.record import Record, layouts
from recblend.scoring.settings import LARGEST


def check_record(record: Record, n_items: int) -> None:
    """Raises ValueError for the first field of the wrong type or size, or that points outside its axis."""
    kind, lengths = type(record), {"items": n_items}
    fields = [(f"{kind.__name__}.{name}", getattr(record, name), layout) for name, layout in layouts(kind).items()]
    for label, value, layout in fields:
        if not _has_type(value, layout.type):
            raise ValueError(f"{label} has the wrong type")
        for array in _arrays_in(value) if layout.axes else ():
            sizes = zip(layout.axes, array.shape, strict=False)
            if len(array.shape) != len(layout.axes) or any(lengths.setdefault(a, size) != size for a, size in sizes):
                raise ValueError(f"{label} has the wrong size")
    for label, value, layout in fields:
        for array in _arrays_in(value) if layout.points_to else ():
            if array.size and not -layout.may_be_none <= array.min() <= array.max() < lengths[layout.points_to]:
                raise ValueError(f"{label} points outside {layout.points_to}")
    if not record.is_sound():
        raise ValueError(f"the parts of {kind.__name__} do not fit together")


def _arrays_in(value: Any) -> tuple[Any, ...]:
    return value if isinstance(value, tuple) else () if value is None else (value,)


def _has_type(value: Any, hint: Any) -> bool:
    origin, arguments = get_origin(hint), get_args(hint)
    if origin in (NDArray, np.ndarray):
        scalar = arguments[0] if origin is NDArray else get_args(arguments[1])[0]
        return isinstance(value, np.ndarray) and (scalar is Any or np.issubdtype(value.dtype, scalar))
    if origin in (Union, UnionType):
        return any(_has_type(value, one) for one in arguments)
    if origin is Literal:
        return value in arguments
    if origin is tuple:
        if not isinstance(value, tuple):
            return False
        hints = arguments[:1] * len(value) if arguments[-1] is ... else arguments
        return len(hints) == len(value) and all(map(_has_type, value, hints, strict=True))
    if hint is float and isinstance(value, int):
        return abs(value) < LARGEST
    return isinstance(value, hint)
