"""Lets long jobs report their steps without knowing who, if anyone, is watching."""

from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar

# Given a label and a number of steps, opens a bar and yields the function that advances it by one.
Watcher = Callable[[str, int], AbstractContextManager[Callable[[], None]]]

_watcher: ContextVar[Watcher | None] = ContextVar("watcher", default=None)

# Each is called before a kernel is compiled, on whichever thread needs it.
compile_watchers: list[Callable[[], None]] = []


@contextmanager
def watching(watcher: Watcher | None) -> Iterator[None]:
    token = _watcher.set(watcher)
    try:
        yield
    finally:
        _watcher.reset(token)


def bar(label: str, steps: int) -> AbstractContextManager[Callable[[], None]]:
    watcher = _watcher.get()
    return watcher(label, steps) if watcher else nullcontext(lambda: None)


def track[T](steps: Collection[T], label: str) -> Iterator[T]:
    with bar(label, len(steps)) as advance:
        for step in steps:
            yield step
            advance()
