"""How every kernel is compiled."""

from collections.abc import Callable
from typing import Any, cast

import numba
from numba.extending import register_jitable

from recblend.kernels.cache import KernelCache
from recblend.kernels.fingerprint import SUBROUTINES

# Lets sums be vectorised, and leaves NaN and infinity their meaning.
FAST_MATH = {"reassoc", "contract", "arcp", "nsz"}
OPTIONS: dict[str, Any] = {"fastmath": FAST_MATH, "error_model": "numpy", "no_cfunc_wrapper": True}


def kernel[F: Callable[..., Any]](function: F) -> F:
    """Compiles on first use, unless the cache has the machine code."""
    compiled: Any = numba.njit(nogil=True, **OPTIONS)(function)
    compiled._cache = KernelCache(compiled)
    return cast(F, compiled)


def inlined[F: Callable[..., Any]](function: F) -> F:
    """For a few lines that only call subroutines. As a subroutine itself, it would compile all those once more."""
    return cast(F, numba.njit(inline="always", **OPTIONS)(function))


def subroutine[F: Callable[..., Any]](function: F) -> F:
    """For a function that only kernels call. It compiles faster than a kernel: it has no entry from Python, and no
    further copy for each constant that it is given."""
    SUBROUTINES.add(function)
    return register_jitable(**OPTIONS)(function)
