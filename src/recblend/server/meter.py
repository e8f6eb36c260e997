"""Gives each list its id, and counts it. Counts wait in memory, and go to the store together."""

import asyncio
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import lru_cache
from operator import itemgetter

from anyio import to_thread

from recblend.recommender.placements import FALLBACK
from recblend.recommender.response import AS_GIVEN, EXPLORED
from recblend.server.health import StoreHealth
from recblend.server.list_ids import MOST_POSITIONS, Label, Participant
from recblend.server.list_requests import ListRequest, Page
from recblend.server.listing import Answer
from recblend.server.store import Store, StoreDownError
from recblend.server.store.attribution import drop_old_credits
from recblend.server.store.totals import DAY, Tally, drop_old_experiments, list_ids_of, write_tally

# A write takes as long as dozens of answers, so a busy worker waits longer between two.
WRITE_EVERY, BUSY_WRITE_EVERY = 0.2, 2.0  # seconds, as is the next
TIDY_EVERY = 3600
BUSY_LISTS = 50  # waiting to be written
MOST_WAITING = 500_000  # users of experiments, while the store is down
_item_of, _source_of = itemgetter("item"), itemgetter("source")


class Meter:
    """Only the event loop may touch one."""

    def __init__(self, store: Store, health: StoreHealth) -> None:
        self._store, self._health = store, health
        with store.database.reading() as connection:
            self.ids = list_ids_of(connection)
        self.clock: Callable[[], float] = time.time
        self._tally: Tally | None = None
        self._written_items: dict[tuple[int, Label], set[int | str]] = {}
        self._writing = asyncio.Lock()
        self._written_at = self._tidied_at = time.monotonic()

    def count(self, request: ListRequest, answers: list[Answer], position: int) -> None:
        """Also puts each list's id and variant in its answer. `position` is how far the store has been read."""
        for page, answer in zip(request.pages, answers, strict=True):
            answer["recommendation"] = self._count(page, answer, request, position) if page.measure else None
            if page.spec.variant:
                answer["variant"] = page.spec.variant

    def _count(self, page: Page, answer: Answer, request: ListRequest, position: int) -> str:
        tally = self._tally = self._tally or Tally(position)
        now, label = int(self.clock()), page.label
        items, sources = list(map(_item_of, answer["items"])), tuple(map(_source_of, answer["items"]))
        fallbacks, trials, known = _summary_of(sources) if len(sources) <= MOST_POSITIONS else _summarised(sources)

        counts = tally.counts[now // DAY, label]
        counts.lists += 1
        counts.items += len(items)
        counts.fallbacks += fallbacks
        counts.distinct.update(items if known == len(items) else items[:known])
        for place in trials:
            tally.trials[label.placement, str(items[place])]["showings"] += 1
        participant = None
        if page.experiment is not None and (user := request.who) is not None:
            participant = Participant(self.ids.pseudonym(user), page.experiment.key)
            if len(tally.participants) < MOST_WAITING:
                tally.participants[participant] = label.variant, now // DAY
        return self.ids.make(label, items, now, len(page.shown) + page.offset + 1, participant, trials)

    async def write_when_due(self) -> None:
        lists = 0 if self._tally is None else sum(counts.lists for counts in self._tally.counts.values())
        if time.monotonic() - self._written_at >= (BUSY_WRITE_EVERY if lists >= BUSY_LISTS else WRITE_EVERY):
            await self.write()

    async def write(self) -> None:
        """While the store is down, the counts go on waiting."""
        async with self._writing:
            if self._tally is None or not self._health.is_up:
                return
            tally, self._tally, self._written_at = self._tally, None, time.monotonic()
            for key, counts in tally.counts.items():
                counts.distinct = counts.distinct.difference(self._written_items.get(key, ()))
            try:
                await to_thread.run_sync(self._write, tally)
            except StoreDownError:
                if self._tally is not None:
                    tally.absorb(self._tally)
                self._tally = tally
            else:
                self._note_written(tally)

    async def tidy_when_due(self, experiments: Collection[int]) -> None:
        """`experiments` are the keys of those that are running."""

        def tidy() -> None:
            if self._store.claim("tidy", TIDY_EVERY):
                with self._store.database.writing() as connection:
                    drop_old_credits(connection)
                    drop_old_experiments(connection, experiments)

        if time.monotonic() - self._tidied_at >= TIDY_EVERY:
            self._tidied_at = time.monotonic()
            with suppress(StoreDownError):
                await to_thread.run_sync(tidy)

    def _write(self, tally: Tally) -> None:
        with self._store.database.writing() as connection:
            write_tally(connection, tally, self.ids)

    def _note_written(self, tally: Tally) -> None:
        today = int(self.clock()) // DAY
        for key, counts in tally.counts.items():
            self._written_items.setdefault(key, set()).update(counts.distinct)
        self._written_items = {key: items for key, items in self._written_items.items() if key[0] == today}


def _summarised(sources: tuple[str, ...]) -> tuple[int, bytes, int]:
    """How many of a list's items are fallbacks, the places of those on trial, and how many the catalogue has."""
    trials = bytes(place for place, source in enumerate(sources[:MOST_POSITIONS]) if source == EXPLORED)
    return sum(source.startswith(FALLBACK) for source in sources), trials, len(sources) - sources.count(AS_GIVEN)


_summary_of = lru_cache(1024)(_summarised)
