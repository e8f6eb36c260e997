"""One worker: batches its reads and writes, and runs its background work."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

from anyio import CapacityLimiter, to_thread

from recblend.rules import Config
from recblend.server import metrics
from recblend.server.batching import Batcher
from recblend.server.follower import READ_TIMEOUT, Follower
from recblend.server.health import StoreHealth
from recblend.server.list_requests import ListRequest
from recblend.server.listing import Answer, Job, lists_job
from recblend.server.live import Live
from recblend.server.logs import log
from recblend.server.scoring import Result, Scoring
from recblend.server.store import Change, Store, StoreDownError, Write
from recblend.server.store.rows import ITEM_KINDS

TICK = 0.25  # seconds, as is the next
WRITE_TIMEOUT = 8.0
LISTS_A_BATCH, WRITES_A_BATCH = 128, 64
DEEPEST_IN_A_BATCH = 100
LONG_JOBS_AT_ONCE = 4
SESSION_EVENTS = 500  # the latest so many of a session count


class Service:
    def __init__(
        self, model: Path, store: Store, cores: int = 1, config: Path | None = None, writes_fail: Any = None
    ) -> None:
        self.store, self.health = store, StoreHealth(store, writes_fail)
        self.follower = Follower(model, store, config, self.health)
        self._lists = Batcher(self._answer_all, LISTS_A_BATCH)
        self._writes = Batcher(self._write_all, WRITES_A_BATCH)
        self._sessions = Batcher(self._read_sessions, LISTS_A_BATCH)
        self._scoring, self._long_jobs = Scoring(cores), CapacityLimiter(LONG_JOBS_AT_ONCE)

    @property
    def live(self) -> Live:
        return self.follower.live

    @property
    def config(self) -> Config:
        return self.follower.config.current

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        chores = [asyncio.create_task(_repeat(chore)) for chore in (*self.follower.chores, self.health.check)]
        try:
            yield
        finally:
            for chore in chores:
                chore.cancel()

    async def recommend(self, request: ListRequest) -> list[Answer]:
        """An answer for each of its pages."""
        if request.session is not None and self.health.is_readable:
            with suppress(StoreDownError, TimeoutError):  # Reads go on without the store.
                events = await asyncio.wait_for(self._sessions.submit(request.session), READ_TIMEOUT)
                request = request._replace(session_events=events)
        if any(page.explain or page.depth > DEEPEST_IN_A_BATCH for page in request.pages):
            answers = (await self.run(lambda live: lists_job(live, [request]), [request.user]))[0]
        else:
            answers = await self._lists.submit(request)
        for page in request.pages:
            if page.spec.kind != "for-you" or page.spec.rules.expressions or page.spec.rules.caps:
                self.follower.note_use(page)
        return answers

    async def run(self, job_for: Callable[[Live], Job], users: list[str | None] | None = None) -> Any:
        """A job that may take long, on a thread."""
        await self.follower.refresh(users or ())
        return await to_thread.run_sync(job_for(self.live), limiter=self._long_jobs)

    async def write(self, write: Write) -> list[Change]:
        """Returns the rows that it added, once they are durable and count in this worker's answers."""
        try:
            async with asyncio.timeout(WRITE_TIMEOUT):
                if not self.store.holds_any_text:
                    await to_thread.run_sync(self.store.check_text, write)
                added = await self._writes.submit(write)
        except (StoreDownError, TimeoutError) as error:
            self.health.note_write(error)
            raise StoreDownError from error
        self.health.note_write(None)
        kinds = {change.kind for change in added}
        if not kinds.isdisjoint(ITEM_KINDS):
            try:
                await self.follower.update_items()
            finally:
                self.follower.own_puts.difference_update(change.position for change in added)
        if "put user" in kinds or ("delete user" in kinds and self.live.shows_erased_remarks):
            await self.follower.fold()
        return added

    async def _answer_all(self, requests: list[ListRequest]) -> list[Result]:
        await self.follower.refresh([request.user for request in requests])
        return await self._scoring.answers(self.live, requests)

    async def _read_sessions(self, ids: list[str]) -> list[list[Change]]:
        return await to_thread.run_sync(partial(self.store.sessions, ids, SESSION_EVENTS))

    async def _write_all(self, writes: list[Write]) -> list[list[Change]]:
        before, added = await to_thread.run_sync(self.store.append, writes)
        changes = [change for rows in added for change in rows]
        metrics.count_changes(changes)
        self.follower.own_puts.update(change.position for change in changes if change.kind == "put item")
        if not self.follower.take(before, changes):
            await self.follower.follow()
        return added


async def _repeat(chore: Callable[[], Any]) -> None:
    while True:
        try:
            await chore()
        except Exception:
            log.exception("Background work failed, and will be tried again.")
            await asyncio.sleep(20 * TICK)
        await asyncio.sleep(TICK)
