"""Hands functions to Dask.

Every task leaves its arguments as they are, and nothing is scattered, so Dask can redo whatever a lost worker held.
"""

import uuid
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextvars import ContextVar
from dataclasses import fields
from functools import cache
from typing import Any

import dask
import polars as pl
from dask.sizeof import sizeof
from distributed import Client, Future, KilledWorker, get_worker
from distributed.comm import CommClosedError

from recblend.errors import RecblendError, RecblendWarning
from recblend.kernels import pool
from recblend.record import Record

_notes: ContextVar[list[str] | None] = ContextVar("notes", default=None)


class Tasks:
    """One job's view of the cluster. It is planned for the workers that there are when it starts."""

    def __init__(self, client: Client, threads: int | None) -> None:
        self._client, self._threads = client, threads
        allotted = client.nthreads()
        # Addresses, because submitting to the number of a worker that has gone breaks the scheduler.
        self._addresses: list[str] = sorted(allotted)
        self.workers, self.slots = max(len(allotted), 1), max(sum(allotted.values()), 1)

    def submit(self, work: Callable[..., Any], *arguments: Any, on: int | None = None) -> Future:
        """Futures among the arguments arrive as their values. Tasks `on` one number prefer one worker."""
        key = f"{getattr(work, '__name__', 'task').strip('_<>')}-{uuid.uuid4().hex}"
        place = {}
        if on is not None and self._addresses:
            place = {"workers": [self._addresses[on % self.workers]], "allow_other_workers": True}
        with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 PB"}):
            return self._client.submit(_run, self._threads, work, *arguments, key=key, **place)

    def each(self, work: Callable[..., Any], *columns: Iterable[Any], common: tuple[Any, ...] = ()) -> list[Future]:
        """As `map` does, with the workers in turn. The `common` arguments come last."""
        return [self.submit(work, *row, *common, on=place) for place, row in enumerate(zip(*columns, strict=True))]

    def merged(self, merge: Callable[[list[Any]], Any], parts: Sequence[Future], at_once: int) -> Future:
        """In a tree, so that no task takes more than `at_once` parts."""
        while len(parts) > 1:
            parts = [self.submit(merge, parts[start : start + at_once]) for start in range(0, len(parts), at_once)]
        return parts[0]

    def share(self, value: Any, on: int | None = None) -> Future:
        """Sends a value once, however many tasks take it."""
        return self.submit(_shared, value, on=on)

    def result(self, future: Future) -> Any:
        try:
            value = future.result()
            self._replace_lost_workers()
        except KilledWorker as error:
            raise RecblendError(
                "One task ended several workers in a row, most likely for lack of memory. Give each worker more."
            ) from error
        except (CancelledError, CommClosedError) as error:
            raise RecblendError("The scheduler is gone, or has cancelled the job. Run the job again.") from error
        return value

    def in_order(self, work: Callable[..., Any], shared: Future, jobs: Iterable[Any]) -> Iterator[Any]:
        """`work(shared, job)` for each job, with its notes raised here. Few are under way at a time."""
        running: deque[Future] = deque()
        for place, job in enumerate(jobs):
            running.append(self.submit(noted, work, shared, job, on=place))
            if len(running) >= 3 * self.slots:
                yield self._with_notes(running.popleft())
        while running:
            yield self._with_notes(running.popleft())

    def _replace_lost_workers(self) -> None:
        alive = self._client.nthreads()
        new = iter(sorted(alive.keys() - self._addresses))
        self._addresses = [address if address in alive else next(new, address) for address in self._addresses]

    def _with_notes(self, future: Future) -> Any:
        value, notes = self.result(future)
        for note in notes:
            warnings.warn(note, RecblendWarning, stacklevel=2)
        return value


def noted(work: Callable[..., Any], *arguments: Any) -> tuple[Any, list[str]]:
    """The result, and the notes that would else end in a worker's log."""
    _divert_notes()
    notes: list[str] = []
    token = _notes.set(notes)
    try:
        return work(*arguments), notes
    finally:
        _notes.reset(token)


def _run(threads: int | None, work: Callable[..., Any], *arguments: Any) -> Any:
    allotted = get_worker().state.nthreads
    with pool.threads(min(threads or allotted, allotted)):
        return work(*arguments)


def _shared(value: Any) -> Any:
    return value


@cache
def _divert_notes() -> None:
    """Once for the process, because `catch_warnings` is not safe among a worker's threads."""
    show = warnings.showwarning

    def keep_or_show(message: Warning | str, category: type[Warning], *place: Any, **more: Any) -> None:
        notes = _notes.get()
        if notes is not None and issubclass(category, RecblendWarning):
            notes.append(str(message))
        else:
            show(message, category, *place, **more)

    warnings.showwarning = keep_or_show
    warnings.simplefilter("always", RecblendWarning)


def _size_of_fields(value: Any) -> int:
    return sum(sizeof(getattr(value, field.name)) for field in fields(value))


def sized[T](kind: T) -> T:
    """Dask places and spills values by their size, and would take a dataclass for a few bytes."""
    sizeof.register(kind, _size_of_fields)
    return kind


sized(Record)
sizeof.register((pl.Series, pl.DataFrame), lambda table: table.estimated_size())
