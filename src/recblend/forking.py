"""Turns a hang into an error. A child of `fork()` inherits Polars' thread pool without its threads, so a query that
hands work to the pool waits for ever, and Polars offers no way to start the pool again.

Small queries and plain lists still work in such a child. Which ones do depends on the data, so in that child, and only
there, Polars' entry points are watched for a wait that uses no processor time.
"""

import os
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from pathlib import Path
from typing import Any, NoReturn

from recblend.errors import ForkError

SAMPLE_SECONDS, IDLE_SAMPLES = 0.25, 4

_had_pool = False


def guard_forks() -> None:
    if sys.platform == "linux":  # Only it shows the names of threads.
        os.register_at_fork(before=_note_pool, after_in_child=_watch_polars)


def _note_pool() -> None:
    global _had_pool
    _had_pool = False
    for name in Path("/proc/self/task").glob("*/comm") if "polars" in sys.modules else ():
        with suppress(OSError):  # The thread has ended.
            _had_pool |= name.read_bytes() == b"polars-0\n"


def _watch_polars() -> None:
    if not _had_pool:
        return
    pl = sys.modules["polars"]
    for name in "read_csv", "read_ipc", "read_parquet":  # These always need the pool.
        setattr(pl, name, _refuse)
    for owner, name in (pl.InMemoryEngine, "collect"), (pl.LazyFrame, "collect"), (pl.DataFrame, "write_ipc"):
        setattr(owner, name, _watched(getattr(owner, name)))


def _refuse(*_: object, **__: object) -> NoReturn:
    raise ForkError(
        "This process was forked from one that had used Polars, whose threads do not survive a fork. Load the model "
        "in each worker (for gunicorn, leave out --preload), or start workers with 'spawn'."
    )


def _watched(function: Callable[..., Any]) -> Callable[..., Any]:
    import threading
    from concurrent.futures import Future, wait

    @wraps(function)
    def call(*arguments: Any, **options: Any) -> Any:
        outcome: Future[Any] = Future()
        clocks: list[int] = []

        def work() -> None:
            clocks.append(time.pthread_getcpuclockid(threading.get_ident()))
            try:
                outcome.set_result(function(*arguments, **options))
            except BaseException as error:
                outcome.set_exception(error)

        if threading.current_thread().name == __name__:  # One entry point has called another.
            return function(*arguments, **options)
        threading.Thread(target=work, name=__name__, daemon=True).start()
        used: list[int] = []
        while not wait([outcome], SAMPLE_SECONDS).done:
            with suppress(OSError):  # It has just ended.
                used += map(time.clock_gettime_ns, clocks)
            if len(used) >= IDLE_SAMPLES and used[-IDLE_SAMPLES] == used[-1]:
                _refuse()
        return outcome.result()

    return call
