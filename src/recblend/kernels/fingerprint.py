"""A digest of everything that goes into a kernel's machine code.

numba copies into a kernel the constants that it names and the kernels that it calls, so the digest follows the same
names. It is taken from the loaded code, which files replaced under a running process cannot change.
"""

import hashlib
import inspect
import sys
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any, cast

import llvmlite
import numba
import numpy as np
from numba.extending import is_jitted

from recblend.kernels import lanes

# Intrinsics and operators reach a kernel through numba's registries, where no name leads.
_LANES_SOURCE = hashlib.sha256(Path(lanes.__file__).read_bytes()).hexdigest()
_TOOLS = sys.implementation.cache_tag, numba.__version__, llvmlite.__version__, np.__version__
_SETTINGS = "BOUNDSCHECK", "DEBUGINFO_DEFAULT", "OPT"
_LIBRARIES = {"numpy", "numba", "math", "operator"}
SUBROUTINES: set[Any] = set()


class UnknownValueError(Exception):
    """A kernel uses a value whose changes the digest would miss."""


def fingerprint(kernel: Any, argument_types: Any, processor: Any) -> str:
    settings = [getattr(numba.config, name) for name in _SETTINGS]
    types = [_describe_type(kind) for kind in argument_types]
    options = _describe(sorted(kernel.targetoptions.items()))
    return _digest((_TOOLS, _LANES_SOURCE, settings, options, processor, types, describe_function(kernel.py_func)))


@cache
def describe_function(function: Any) -> str:
    named = {name: function.__globals__[name] for name in _names(function.__code__) if name in function.__globals__}
    used = [value for value in named.values() if getattr(value, "py_func", value) is not function]
    enclosed = [cell.cell_contents for cell in function.__closure__ or ()]
    parts = function.__code__, function.__defaults__, list(named), used, enclosed
    return _digest((function.__module__, function.__qualname__, _describe(parts)))


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)


def _describe(value: Any) -> Any:
    if is_jitted(value):
        return describe_function(value.py_func), _describe(sorted(value.targetoptions.items()))
    match value:
        case FunctionType() if value in SUBROUTINES:
            return describe_function(value)
        case None | int() | float() | str() | bytes() | slice() | np.dtype():
            return repr(value)
        case np.ndarray() | np.generic():
            return repr(value.dtype), value.shape, value.strides, value.tobytes()
        case tuple() | list():
            return getattr(value, "_fields", None), [_describe(part) for part in value]
        case set() | frozenset():
            return sorted(map(repr, value))
        case CodeType():
            body = value.co_code, value.co_exceptiontable, value.co_names, value.co_varnames, value.co_argcount
            return body, _describe(value.co_consts)
        case type() if issubclass(value, tuple):
            return value.__module__, value.__qualname__, _describe(tuple(inspect.signature(value).parameters.items()))
        case inspect.Parameter():
            return None if value.default is value.empty else [_describe(value.default)]
    home = value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", "")
    if home == lanes.__name__ or (home.partition(".")[0] in _LIBRARIES and _is_plain(value)):
        return home, value.__name__
    raise UnknownValueError(repr(value))


def _is_plain(value: Any) -> bool:
    """Whether it is a library's own module, class or function, and not an object that wraps other code."""
    return isinstance(value, ModuleType | type | FunctionType | np.ufunc) or inspect.isbuiltin(value)


def _describe_type(kind: Any) -> Any:
    """The name of a named tuple's type leaves out its fields, whose order the machine code relies on."""
    if isinstance(kind, numba.types.BaseTuple):
        return str(kind), getattr(kind, "fields", None), [_describe_type(part) for part in cast(Any, kind)]
    return str(kind)


def _digest(description: Any) -> str:
    return hashlib.sha256(repr(description).encode()).hexdigest()[:32]
