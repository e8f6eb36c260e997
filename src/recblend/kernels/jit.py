"""How every kernel is compiled."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, cast

import numba
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

# Lets sums be vectorised, and leaves NaN and infinity their meaning.
FAST_MATH = {"reassoc", "contract", "arcp", "nsz"}


class _QuickCache(FunctionCache):
    """Before it loads any machine code, numba's own imports its whole compiler and SciPy: a third of a second.

    Only the allocator is needed, as long as no kernel hashes (no dict or set). One that calls a reduction of NumPy's,
    such as `any` or `max`, still loads SciPy, so kernels that answer a request spell those loops out.
    """

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        rtsys.initialize(target_context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(sig, target_context)


def kernel[F: Callable[..., Any]](function: F) -> F:
    """Compiles on first use. The cache lies beside the source or, where that is read-only, in the user's folder."""
    compiled: Any = numba.njit(nogil=True, fastmath=FAST_MATH, error_model="numpy")(function)
    with suppress(RuntimeError):  # Neither place is writable, so each process compiles for itself.
        compiled._cache = _QuickCache(function)
    return cast(F, compiled)
