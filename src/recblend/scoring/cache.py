"""Results that follow from one frozen object, kept for as long as that object lives."""

from collections.abc import Callable, Hashable
from typing import Any
from weakref import finalize

MOST_ENTRIES = 256  # for one object: requests choose some of the keys

_caches: dict[int, dict[Hashable, Any]] = {}


def cached_for[T](owner: Any, key: Hashable, compute: Callable[[], T]) -> T:
    """The result must not refer to its owner, which could then never be freed. Do not write to it."""
    cache = _caches.get(id(owner))
    if cache is None:
        cache = _caches[id(owner)] = {}
        finalize(owner, _caches.pop, id(owner), None)
    try:
        value = cache[key] = cache.pop(key)  # The latest used comes last.
    except KeyError:
        value = cache[key] = compute()
        for stale in list(cache)[:-MOST_ENTRIES]:
            cache.pop(stale, None)
    return value
