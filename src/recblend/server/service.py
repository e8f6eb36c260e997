"""One worker: batches its reads and writes, and runs its background work."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from anyio import CapacityLimiter, to_thread

from recblend.rules import Config, Rules
from recblend.server import metrics
from recblend.server.batching import Batcher
from recblend.server.follower import READ_TIMEOUT, Follower
from recblend.server.health import StoreHealth
from recblend.server.list_requests import ListRequest
from recblend.server.listing import Answer, Job, lists_job
from recblend.server.live import Live
from recblend.server.logs import log
from recblend.server.meter import Meter
from recblend.server.scoring import Result, Scoring
from recblend.server.stats import Stats
from recblend.server.store import Change, Store, StoreDownError, Write
from recblend.server.store.attribution import Attribution
from recblend.server.store.figures import ignored_by
from recblend.server.store.rows import ITEM_KINDS
from recblend.server.trial_counts import TrialReader
from recblend.server.variant_models import VariantModels

TICK = 0.25  # seconds, as is the next
WRITE_TIMEOUT = 8.0
LISTS_A_BATCH, WRITES_A_BATCH = 128, 64
DEEPEST_IN_A_BATCH = 100
LONG_JOBS_AT_ONCE = 4
SESSION_EVENTS = 500  # the latest so many of a session count


class Service:
    def __init__(
        self,
        model: Path,
        store: Store,
        cores: int = 1,
        config: Path | None = None,
        writes_fail: Any = None,
        last_good_config: Path | None = None,
    ) -> None:
        self.store, self.health = store, StoreHealth(store, writes_fail)
        self._variants, self._trials = VariantModels(store, self.health), TrialReader(store)
        self.follower = Follower(model, store, config, self.health, self._variants.load, last_good_config)
        self.meter = Meter(store, self.health)
        self._impressions = Batcher(self._read_impressions, LISTS_A_BATCH)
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
        measuring = [
            self.meter.write_when_due,
            lambda: self.meter.tidy_when_due([one.key for one in self.config.experiments.values()]),
            lambda: self._trials.read_when_due(self.config, self.live.served),
            lambda: self._variants.keep_up(self.config),
        ]
        chores = [asyncio.create_task(_repeat(one)) for one in (*self.follower.chores, self.health.check, *measuring)]
        try:
            yield
        finally:
            await self.meter.write()
            for chore in chores:
                chore.cancel()

    async def recommend(self, request: ListRequest) -> list[Answer]:
        """An answer for each of its pages."""
        for page in request.pages:
            if page.needs_more_than_the_model:
                request = await self._with_variants_and_showings(request)
                break
        if request.session is not None and self.health.is_readable:
            with suppress(StoreDownError, TimeoutError):  # Reads go on without the store.
                events = await asyncio.wait_for(self._sessions.submit(request.session), READ_TIMEOUT)
                request = request._replace(session_events=events)
        has_several_models = len(request.pages) > 1 and len({page.model_file for page in request.pages}) > 1
        answers = await (self._answer_in_turn(request) if has_several_models else self._answer(request))
        for page in request.pages:
            if page.spec.kind != "for-you" or page.spec.rules.expressions or page.spec.rules.caps:
                self.follower.note_use(page)
        return answers

    async def _with_variants_and_showings(self, request: ListRequest) -> ListRequest:
        pages = tuple([page.for_user(request.who) for page in request.pages])
        request = request._replace(pages=pages, trials=self._trials.counts)
        if request.who is not None and self.health.is_readable and any(page.spec.max_impressions for page in pages):
            with suppress(StoreDownError, TimeoutError):
                impressions = await asyncio.wait_for(self._impressions.submit(request), READ_TIMEOUT)
                return request._replace(impressions=impressions)
        return request

    async def _answer(self, request: ListRequest) -> list[Answer]:
        if not any(page.explain or page.depth > DEEPEST_IN_A_BATCH for page in request.pages):
            return await self._lists.submit(request)
        follower = self._follower_for(request)
        await follower.refresh([request.user])
        (answers,) = await to_thread.run_sync(lists_job(follower.live, [request]), limiter=self._long_jobs)
        self.meter.count(request, answers, self.live.position)
        return answers

    async def _answer_in_turn(self, request: ListRequest) -> list[Answer]:
        """For pages that different models answer. No item comes twice."""
        answers: list[Answer] = []
        for page in request.pages:
            listed = Rules.of(exclude=[card["item"] for answer in answers for card in answer["items"]])
            answers += await self._answer(request._replace(pages=(replace(page, spec=page.spec.under(listed)),)))
        return answers

    async def stats(self) -> Stats:
        with suppress(TimeoutError):  # Another writer may hold the store.
            await asyncio.wait_for(asyncio.shield(self.meter.write()), READ_TIMEOUT)
        return Stats(self.store, self.config, self.live)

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
        if added:  # Duplicates alone need no room on the disk.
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
        if not self._variants.followers:
            return await self._answer_batch(self.follower, requests)
        places_by_model: dict[Follower, list[int]] = defaultdict(list)
        for place, request in enumerate(requests):
            places_by_model[self._follower_for(request)].append(place)
        results: dict[int, Result] = {}
        for follower, places in places_by_model.items():
            answers = await self._answer_batch(follower, [requests[place] for place in places])
            results.update(zip(places, answers, strict=True))
        return [results[place] for place in range(len(requests))]

    async def _answer_batch(self, follower: Follower, requests: list[ListRequest]) -> list[Result]:
        await follower.refresh([request.user for request in requests])
        results = await self._scoring.answers(follower.live, requests)
        # In one loop this takes a fraction of the time that it would between the sending of answers.
        for request, answers in zip(requests, results, strict=True):
            if not isinstance(answers, Exception):
                self.meter.count(request, answers, self.live.position)
        return results

    def _follower_for(self, request: ListRequest) -> Follower:
        file = request.pages[0].model_file
        return self.follower if file is None else self._variants.followers.get(file, self.follower)

    async def _read_impressions(self, requests: list[ListRequest]) -> list[dict[str, int]]:
        def read() -> list[dict[str, int]]:
            with self.store.database.reading() as connection:
                return [ignored_by(connection, request.user, request.session) for request in requests]

        return await to_thread.run_sync(read)

    async def _read_sessions(self, ids: list[str]) -> list[list[Change]]:
        return await to_thread.run_sync(partial(self.store.sessions, ids, SESSION_EVENTS))

    async def _write_all(self, writes: list[Write]) -> list[list[Change]]:
        attribution = Attribution(self.meter.ids, self.live.data, self.config.measuring)
        before, added = await to_thread.run_sync(self.store.append, writes, attribution)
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
