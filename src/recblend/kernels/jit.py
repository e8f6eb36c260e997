"""How every kernel is compiled."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba

F = TypeVar("F", bound=Callable[..., Any])

# Lets sums be vectorised, and leaves NaN and infinity their meaning.
FAST_MATH = {"reassoc", "contract", "arcp", "nsz"}


def kernel(function: F) -> F:
    """Compiles on first use. The cache lies beside the source or, where that is read-only, in the user's folder."""
    compiled = numba.njit(nogil=True, fastmath=FAST_MATH, error_model="numpy")(function)
    with suppress(RuntimeError):  # Neither place is writable, so each process compiles for itself.
        compiled.enable_caching()
    return cast(F, compiled)
