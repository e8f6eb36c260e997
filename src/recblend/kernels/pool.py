"""The one thread pool.

Work is cut into blocks whose size never depends on the number of threads, and BLAS runs on one thread inside
each, so results are identical on any number of threads.
"""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any

from recblend.errors import SettingError
from recblend.progress import bar

_threads: ContextVar[int | None] = ContextVar("threads", default=None)


@cache
def usable_cores() -> int:
    """The cores that this process may use, container limits included."""
    from joblib import cpu_count

    return int(cpu_count())


def thread_count() -> int:
    return min(_threads.get() or usable_cores(), usable_cores())


@contextmanager
def threads(count: int | None) -> Iterator[None]:
    """Runs the body on at most `count` threads; None keeps the present number, at first every usable core."""
    with at_most(count), _serial_blas:
        yield


@contextmanager
def at_most(count: int | None) -> Iterator[None]:
    """The same for the pool alone, which spares a job of one block the time that loading every BLAS takes."""
    if count is not None and (not isinstance(count, int) or count < 1):
        raise SettingError(f"threads must be a whole number of at least 1, not {count!r}.")
    token = _threads.set(count or _threads.get())
    try:
        yield
    finally:
        _threads.reset(token)


def run_each[T, R](work: Callable[[T], R], tasks: Sequence[T]) -> list[R]:
    """`work(task)` for every task, in order. A call made from inside a task runs on that task's thread."""
    if len(tasks) <= 1:
        return list(map(work, tasks))
    results: list[Any] = [None] * len(tasks)
    waiting = list(reversed(range(len(tasks))))

    def drain() -> None:
        token = _threads.set(1)
        try:
            while (position := _next_of(waiting)) is not None:
                results[position] = work(tasks[position])
        finally:
            waiting.clear()  # After an error or Ctrl-C the other threads stop too.
            _threads.reset(token)

    with _serial_blas:
        helpers = [_executor().submit(drain) for _ in range(min(thread_count(), len(tasks)) - 1)]
        try:
            drain()
        finally:
            started = [helper for helper in helpers if not helper.cancel()]
            wait(started)
    for helper in started:
        helper.result()
    return results


def run_blocks[R](work: Callable[[int, int], R], length: int, block: int, label: str = "") -> list[R]:
    """`work(start, stop)` for each run of `block` positions in `range(length)`; with a label, under a progress bar."""
    if 0 < length <= block:
        return [work(0, length)]
    starts = range(0, length, block)
    if not label:
        return run_each(lambda start: work(start, min(start + block, length)), starts)
    with bar(label, len(starts)) as advance:
        return run_blocks(lambda start, stop: (work(start, stop), advance())[0], length, block)


def _next_of(waiting: list[int]) -> int | None:
    try:
        return waiting.pop()
    except IndexError:
        return None


@cache
def _executor() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(usable_cores(), thread_name_prefix="recblend")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_executor.cache_clear)


class _SerialBlas:
    """Holds BLAS, whose thread count is global, at one thread until the last caller has left."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._callers = 0
        self._limit: Any = None

    def __enter__(self) -> None:
        with self._lock:
            if not self._callers:
                self._limit = _blas_libraries().limit(limits=1)
            self._callers += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._callers -= 1
            if not self._callers:
                self._limit.restore_original_limits()


@cache
def _blas_libraries() -> Any:
    import scipy.linalg  # noqa: F401  SciPy has a BLAS of its own, which must be loaded to be found.
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


_serial_blas = _SerialBlas()
