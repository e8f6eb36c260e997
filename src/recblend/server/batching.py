"""Does the work of many requests at once: one matrix product for their lists, one commit for their writes."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import Generic, TypeVar

T = TypeVar("T")
R = TypeVar("R")


class Batcher(Generic[T, R]):
    """Nothing waits for a batch to fill: a batch is whatever arrived while the one before it ran.

    `work` gives a result or an exception for each task. If it raises, so does every request of the batch.
    """

    def __init__(self, work: Callable[[list[T]], Awaitable[Sequence[R | Exception]]], most: int) -> None:
        self._work, self._most = work, most
        self._waiting: dict[asyncio.Future[R], T] = {}
        self._runner: asyncio.Task[None] | None = None

    async def submit(self, task: T) -> R:
        future: asyncio.Future[R] = asyncio.get_running_loop().create_future()
        self._waiting[future] = task
        if self._runner is None:
            self._runner = asyncio.create_task(self._run())
        try:
            return await future
        finally:
            self._waiting.pop(future, None)  # A request that gave up must not be served later.

    async def _run(self) -> None:
        try:
            while futures := list(self._waiting)[: self._most]:
                try:
                    results = await self._work([self._waiting.pop(future) for future in futures])
                except Exception as error:
                    results = [error] * len(futures)
                for future, result in zip(futures, results, strict=True):
                    if future.done():
                        continue
                    if isinstance(result, Exception):
                        future.set_exception(result)
                    else:
                        future.set_result(result)
        finally:
            self._runner = None
