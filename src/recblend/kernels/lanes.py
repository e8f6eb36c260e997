"""Sixteen floats as one value inside a kernel, for the few loops that numba does not vectorise well by itself.

LLVM maps them onto whatever vector registers the processor has. Positions count cells from an array's start, whatever
its shape, and are not checked. Every intrinsic belongs in this file, whose source is part of each kernel's fingerprint.
"""

import operator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import models, register_model

from recblend.arrays import Floats

# Its functions are called without their first parameter, which a type checker cannot know.
intrinsic: Any = extending.intrinsic

LANES = 16
_VECTOR = ir.VectorType(ir.FloatType(), LANES)
_INT = ir.IntType(32)


class _LanesType(types.Type):
    def __init__(self) -> None:
        super().__init__("Lanes")


_lanes = _LanesType()


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _VECTOR)


def padded(count: int) -> int:
    return -(-count // LANES) * LANES


@extending.register_jitable
def to_cache_line(cells: Floats) -> int:
    """How many cells lie before the first that starts one."""
    return int(-np.int64(cells.ctypes.data) // cells.itemsize % LANES)


def aligned_zeros(height: int, width: int) -> Floats:
    """Starts on a cache line, so that no load of lanes straddles two."""
    cells = np.zeros(height * width + LANES, np.float32)
    start = to_cache_line(cells)
    return cells[start : start + height * width].reshape(height, width)


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    cells = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    return builder.bitcast(builder.gep(cells, [arguments[1]]), _VECTOR.as_pointer())


def _call(builder: Any, name: str, result: Any, arguments: list[Any], **options: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments, **options)


@intrinsic
def load(_: Any, array: Any, position: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments), align=4)

    return _lanes(array, types.intp), emit


@intrinsic
def store(_: Any, array: Any, position: Any, lanes: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(context, builder, signature, arguments), align=4)

    return types.void(array, types.intp, _lanes), emit


@intrinsic
def prefetch(_: Any, array: Any, position: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = builder.bitcast(_address(context, builder, signature, arguments), cgutils.voidptr_t)
        _call(builder, "llvm.prefetch.p0", ir.VoidType(), [address, _INT(0), _INT(3), _INT(1)])

    return types.void(array, types.intp), emit


@intrinsic
def repeated(_: Any, number: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first = builder.insert_element(_VECTOR(None), arguments[0], _INT(0))
        return builder.shuffle_vector(first, first, ir.VectorType(_INT, LANES)(None))

    return _lanes(types.float32), emit


@intrinsic
def total(_: Any, lanes: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        name = f"llvm.vector.reduce.fadd.v{LANES}f32"
        return _call(builder, name, ir.FloatType(), [ir.FloatType()(-0.0), arguments[0]], fastmath=("reassoc",))

    return types.float32(_lanes), emit


@intrinsic
def higher(_: Any, kept: Any, other: Any) -> Any:
    """Lane by lane; a NaN in `other` loses."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", arguments[1], arguments[0]), arguments[1], arguments[0])

    return _lanes(_lanes, _lanes), emit


@intrinsic
def at_least(_: Any, lanes: Any, floor: Any) -> Any:
    """A bit for each lane that reaches the floor."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.zext(builder.bitcast(builder.fcmp_ordered(">=", *arguments), ir.IntType(LANES)), ir.IntType(64))

    return types.int64(_lanes, _lanes), emit


@intrinsic
def where_below(_: Any, lanes: Any, limit: Any, low: Any, high: Any) -> Any:
    """Lane by lane, `low` where `lanes` is below the limit, else `high`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", *arguments[:2]), *arguments[2:])

    return low(lanes, limit, low, high), emit


@intrinsic
def lowest_lane(_: Any, bits: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], cgutils.true_bit)

    return types.int64(types.int64), emit


def _define(symbol: Any, instruction: str) -> None:
    """Emits the instruction in place. Overloads made by one function would differ in name only by a counter of the
    process, so that machine code from the cache could link a sum where a product was meant."""

    @extending.type_callable(symbol)
    def result_type(_: Any) -> Any:
        return lambda left, right: _lanes if left == right == _lanes else None

    @extending.lower_builtin(symbol, _LanesType, _LanesType)
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return getattr(builder, instruction)(*arguments, flags=("contract",))


_define(operator.add, "fadd")
_define(operator.mul, "fmul")
