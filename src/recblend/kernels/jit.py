"""How every kernel is compiled."""

from collections.abc import Callable
from typing import Any, cast

import numba

from recblend.kernels.cache import KernelCache

# Lets sums be vectorised, and leaves NaN and infinity their meaning.
FAST_MATH = {"reassoc", "contract", "arcp", "nsz"}


def kernel[F: Callable[..., Any]](function: F) -> F:
    """Compiles on first use, unless the cache has the machine code."""
    compiled: Any = numba.njit(nogil=True, fastmath=FAST_MATH, error_model="numpy", no_cfunc_wrapper=True)(function)
    compiled._cache = KernelCache(compiled)
    return cast(F, compiled)
