"""One worker's state: keeps it level with the store and the model file, and answers from it."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from anyio import CapacityLimiter, to_thread

from recblend.server import metrics
from recblend.server.answers import Answer, Job, Question, lists_job
from recblend.server.batching import Batcher
from recblend.server.changes import Change
from recblend.server.live import Live
from recblend.server.logs import log
from recblend.server.scoring import Scoring
from recblend.server.snapshots import stamp_of
from recblend.server.starting import advanced, started
from recblend.server.store import Store, StoreDownError

TICK = 0.25  # seconds, as are the next three
READ_PATIENCE = 2.0
WRITE_PATIENCE = 8.0
QUIET = 30.0  # between two complaints about the store
LISTS_A_BATCH, WRITES_A_BATCH = 128, 64
DEEPEST_IN_A_BATCH = 100
LONG_JOBS_AT_ONCE = 4


class Service:
    live: Live

    def __init__(self, model: Path, store: Store, cores: int = 1) -> None:
        self.store, self.store_is_up = store, True
        self._model, self._stamp = model, stamp_of(model)
        self._use(started(model, store))
        self._lists = Batcher(self._answer_all, LISTS_A_BATCH)
        self._writes = Batcher(self._write_all, WRITES_A_BATCH)
        self._syncs = Batcher(self._sync, 2**31)
        self._folds = Batcher(self._fold, 2**31)
        self._own_puts: set[int] = set()
        self._scoring, self._quiet_until = Scoring(cores), 0.0
        self._long_jobs = CapacityLimiter(LONG_JOBS_AT_ONCE)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        chores = [asyncio.create_task(_repeat(chore)) for chore in (self._follow, self._tidy, self._swap)]
        try:
            yield
        finally:
            for chore in chores:
                chore.cancel()

    async def recommend(self, question: Question) -> Answer:
        if question.wish.style.explain or question.wish.depth > DEEPEST_IN_A_BATCH:
            return (await self.run(lambda live: lists_job(live, [question])))[0]
        return await self._lists.submit(question)

    async def run(self, job_for: Callable[[Live], Job]) -> Any:
        """A job that may take long, on a thread."""
        await self._refresh()
        return await to_thread.run_sync(job_for(self.live), limiter=self._long_jobs)

    async def write(self, changes: list[Change]) -> list[Change]:
        """Returns those that were new, once they are durable and count in this worker's answers."""
        try:
            async with asyncio.timeout(WRITE_PATIENCE):
                stored = await self._writes.submit(changes)
        except (StoreDownError, TimeoutError) as error:
            if time.monotonic() > self._quiet_until:
                self._quiet_until = time.monotonic() + QUIET
                log.warning("Writes are refused. %s", str(error) or "The store does not answer.")
            raise StoreDownError from error
        puts = {change.position for change in stored if change.kind == "put item"}
        try:
            while puts & self.live.puts:
                await self._folds.submit(None)
        finally:
            self._own_puts -= puts
        return stored

    async def _answer_all(self, questions: list[Question]) -> list[Answer | Exception]:
        await self._refresh()
        return await self._scoring.answers(self.live, questions)

    async def _write_all(self, batches: list[list[Change]]) -> list[list[Change]]:
        before, stored = await to_thread.run_sync(self.store.append, batches)
        changes = [change for batch in stored for change in batch]
        metrics.count_changes(changes)
        self._own_puts |= {change.position for change in changes if change.kind == "put item"}
        if not self._take(before, changes):
            await self._follow()
        return stored

    async def _refresh(self) -> None:
        """Takes in whatever any server has acknowledged by now. If the store is down, answers go on without."""
        if self.store_is_up and not self._is_level():
            await self._follow()
        # This worker acknowledges its own puts only after folding them in, so nobody need wait for those.
        if self.live.puts - self._own_puts:
            with suppress(Exception):  # `_tidy` logs a failure.
                await asyncio.wait_for(self._folds.submit(None), READ_PATIENCE)

    def _is_level(self) -> bool:
        """Where that can be seen without waiting."""
        try:
            return self.store.file is not None and self.store.latest() <= self.live.position
        except StoreDownError:
            return False

    async def _follow(self) -> None:
        try:
            async with asyncio.timeout(READ_PATIENCE):
                await self._syncs.submit(None)
        except (StoreDownError, TimeoutError) as error:
            self._note_store(False, str(error) or "The store does not answer.")
        else:
            self._note_store(True, "The store is back.")

    async def _sync(self, askers: list[None]) -> list[None]:
        while not self._is_level():
            after = self.live.position
            if self._take(after, await to_thread.run_sync(self._news, after)):
                break
        return askers

    def _news(self, after: int) -> list[Change]:
        if self.store.file is None and self.store.latest() <= after:
            return []
        return self._changes(after)

    def _changes(self, after: int) -> list[Change]:
        return [change for run in self.store.changes(after) for change in run]

    def _take(self, after: int, changes: Sequence[Change]) -> bool:
        """Unless that would skip some."""
        if after > self.live.position:
            return False
        self.live.apply(changes)
        return True

    def _note_store(self, is_up: bool, news: str) -> None:
        if is_up != self.store_is_up:
            (log.info if is_up else log.warning)(news)
        self.store_is_up = is_up
        metrics.STORE_UP.set(is_up)

    async def _tidy(self) -> None:
        if self.live.needs_folding:
            await self._folds.submit(None)

    async def _fold(self, askers: list[None]) -> list[None]:
        while (old := self.live).needs_folding:
            new = await to_thread.run_sync(advanced, old, old.due_changes())
            if self.live is old:  # Else the model was swapped meanwhile.
                new.apply(old.recent)
                self.live = new
                break
        return askers

    async def _swap(self) -> None:
        stamp = stamp_of(self._model)
        if stamp in (self._stamp, None) or not self.store_is_up:
            return
        try:
            new = await to_thread.run_sync(started, self._model, self.store)
            while new.position < self.live.position and (news := await to_thread.run_sync(self._changes, new.position)):
                new.apply(news)
        except StoreDownError:
            return  # The next tick tries again.
        except Exception as error:
            metrics.SWAPS.labels("refused").inc()
            log.error("Keeping the old model, because the new one cannot answer: %s", error)
        else:
            self._use(new)
            metrics.SWAPS.labels("done").inc()
            log.info("Now serving the new model: %s on %s.", new.recommender.model.name, new.data.description)
        self._stamp = stamp

    def _use(self, live: Live) -> None:
        self.live, self.loaded = live, datetime.now(UTC)
        metrics.MODEL_LOADED.set(self.loaded.timestamp())
        metrics.STORE_UP.set(self.store_is_up)


async def _repeat(chore: Callable[[], Any]) -> None:
    while True:
        try:
            await chore()
        except Exception:
            log.exception("Background work failed, and will be tried again.")
            await asyncio.sleep(20 * TICK)
        await asyncio.sleep(TICK)
