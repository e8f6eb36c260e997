"""Arrays and tables as bytes. Nothing is lost: an array is narrowed only to a type that holds each of its values."""

import io
from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from recblend.errors import RecblendError

# Narrowest first. Of one size, integers come first because they are quicker to widen.
TYPE_NAMES = "bool", "uint8", "int8", "uint16", "int16", "float16", "int32", "uint32", "float32", "int64", "uint64"
TYPES = {name: np.dtype(name).newbyteorder("<") for name in (*TYPE_NAMES, "float64")}
CHUNK = 2**18  # values at a time, so that no step copies a large array whole


def checked_type(array: NDArray[Any]) -> str:
    if array.dtype.name not in TYPES:
        raise RecblendError(f"A model file cannot hold an array of {array.dtype.name}.")
    return array.dtype.name


def narrowest_type(array: NDArray[Any]) -> str:
    for name, dtype in TYPES.items():
        if dtype.itemsize >= array.itemsize or not array.size:
            break
        if dtype.kind in ("iuf" if array.dtype.kind == "f" else "iu") and _holds(dtype, array):
            return name
    return checked_type(array)


def _holds(dtype: np.dtype[Any], array: NDArray[Any]) -> bool:
    """Compares bits, so that the sign of a zero and each NaN count too."""
    bits = f"u{array.itemsize}"
    with np.errstate(all="ignore"):
        for chunk in _chunks(array):
            if not np.array_equal(chunk.astype(dtype).astype(array.dtype).view(bits), chunk.view(bits)):
                return False
    return True


def array_bytes(array: NDArray[Any], type_name: str) -> Iterator[memoryview]:
    """In C order, a piece at a time."""
    for chunk in _chunks(array):
        yield chunk.astype(TYPES[type_name], copy=False).view(np.uint8).data


def _chunks(array: NDArray[Any]) -> Iterator[NDArray[Any]]:
    flat = np.ascontiguousarray(array).reshape(-1)
    for start in range(0, len(flat), CHUNK):
        yield flat[start : start + CHUNK]


def array_from(content: NDArray[np.uint8], type_name: str, stored_type: str, shape: list[int]) -> NDArray[Any]:
    """A view of `content`, unless the array was narrowed."""
    return np.require(content.view(TYPES[stored_type]).reshape(shape), TYPES[type_name].name, "A")


def table_bytes(table: pl.Series | pl.DataFrame, compressed: bool) -> memoryview:
    arrow = io.BytesIO()
    # The oldest layout has no string views, whose buffers can keep text from rows that were removed.
    frame, level = pl.DataFrame(table).rechunk(), pl.CompatLevel.oldest()
    frame.write_ipc(arrow, compression="zstd" if compressed else "uncompressed", compat_level=level)
    return arrow.getbuffer()


def table_from(content: NDArray[np.uint8], is_series: bool) -> pl.Series | pl.DataFrame:
    table = pl.read_ipc(content.tobytes())
    return table.to_series() if is_series else table
