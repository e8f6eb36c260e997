"""Does the work of many requests at once: one matrix product for their lists, one commit for their writes."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence

# After a long batch of several, a short pause lets its answers go out and makes the next one fuller.
LONG_BATCH, LONGEST_PAUSE = 0.015, 0.01  # seconds
PAUSE_SHARE = 0.1


class Batcher[T, R]:
    """A batch is whatever arrived while the one before it ran, so a lone request never waits for company.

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
                start = time.perf_counter()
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
                if len(futures) > 1 and (taken := time.perf_counter() - start) > LONG_BATCH:
                    await asyncio.sleep(min(PAUSE_SHARE * taken, LONGEST_PAUSE))
        finally:
            self._runner = None
