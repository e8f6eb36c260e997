"""Keeps one worker level with the store, the model file and the config file."""

import asyncio
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from anyio import to_thread

from recblend.errors import RecblendError
from recblend.server import metrics
from recblend.server.batching import Batcher
from recblend.server.config_file import ConfigFile, Prepare
from recblend.server.health import StoreHealth
from recblend.server.list_requests import Page
from recblend.server.live import USER_KINDS, Live
from recblend.server.logs import log
from recblend.server.served import Served
from recblend.server.snapshots import LAST_GOOD_MODEL, stamp_of
from recblend.server.starting import primed, started
from recblend.server.store import Change, Store, StoreDownError
from recblend.server.store.rows import ITEM_KINDS, Kind

READ_TIMEOUT = 2.0  # seconds for which a read waits for the store, or for another worker's put
RECENT_PAGES = 16
# Reads wait for these. A feed is taken in on the side.
AWAITED_KINDS: tuple[Kind, ...] = *USER_KINDS, "put item", "delete item"


class Follower:
    is_main = True  # and not a variant's
    _items_checked_to: int  # no item has changed between `item_position` and this one

    def __init__(
        self,
        model: Path,
        store: Store,
        config: Path | None,
        health: StoreHealth,
        prepare: Prepare | None = None,
        last_good_config: Path | None = None,
    ) -> None:
        self._store, self._health = store, health
        self._model, self._stamp = model, stamp_of(model)
        self._is_model_refused = False
        self._use(self._start())
        try:
            self.config = ConfigFile(config, self.live.data, prepare, last_good_config)
        except RecblendError as error:
            if last_good_config is None or not (old := last_good_config.with_name(LAST_GOOD_MODEL)).exists():
                raise
            log.error("Starting with the old model, because the new one cannot answer: %s", error)
            self._is_model_refused = True
            self._use(started(old, store))
            self.config = ConfigFile(config, self.live.data, prepare, last_good_config)
        self.own_puts: set[int] = set()  # not acknowledged yet, so that nobody need wait for them
        self._recent_pages: dict[Page, None] = {}
        self._moving = asyncio.Lock()  # held while items are taken in, so that a fold or a swap loses none
        self._syncs, self._item_updates, self._folds = map(_shared, (self._sync, self._update_items, self._fold))

    @property
    def chores(self) -> list[Callable[[], Any]]:
        """Each is to be done again and again."""
        return [self.follow, self.update_items, self.fold, self._reload]

    async def refresh(self, users: Collection[str | None] = ()) -> None:
        """Takes in whatever any server has acknowledged by now. If the store is down, answers go on without."""
        if self._health.is_readable and not self._is_level():
            await self.follow()
        live = self.live
        if live.puts and not live.puts <= self.own_puts:
            await _briefly(self.update_items())
        if live.shows_erased_remarks or (live.users_with_puts and not live.users_with_puts.isdisjoint(users)):
            await _briefly(self.fold())

    async def follow(self) -> None:
        try:
            async with asyncio.timeout(READ_TIMEOUT):
                await self._syncs.submit(None)
        except (StoreDownError, TimeoutError) as error:
            self._health.note_read(error)
        else:
            self._health.note_read(None)

    async def update_items(self) -> None:
        if self._health.is_readable and self.live.position > self._items_checked_to:
            with suppress(StoreDownError):  # `follow` reports it.
                await self._item_updates.submit(None)

    async def fold(self) -> None:
        if self.live.due_changes():
            await self._folds.submit(None)

    def take(self, after: int, changes: Sequence[Change], up_to: int = 0) -> bool:
        """Unless that would skip some."""
        if after > self.live.position:
            return False
        self.live.apply(changes, up_to)
        return True

    def note_use(self, page: Page) -> None:
        """The tables behind placements and rules that were used lately are built before changed data is served."""
        self._recent_pages[Page(page.spec)] = None
        if len(self._recent_pages) > RECENT_PAGES:
            del self._recent_pages[next(iter(self._recent_pages))]

    def _is_level(self) -> bool:
        """Where that can be seen without waiting."""
        try:
            return self._store.file is not None and self._store.latest() <= self.live.position
        except StoreDownError:
            return False

    async def _sync(self) -> None:
        while not self._is_level():
            after = self.live.position
            if self.take(after, *await to_thread.run_sync(self._news, after)):
                break

    def _news(self, after: int) -> tuple[list[Change], int]:
        if self._store.file is None and self._store.latest() <= after:
            return [], after
        return self._store.news(after, AWAITED_KINDS)

    async def _update_items(self) -> None:
        async with self._moving:
            live = self.live
            served, self._items_checked_to = await self._with_new_items(live.served, self._items_checked_to)
            if served is not live.served:
                live.move_to(served)

    async def _with_new_items(self, served: Served, after: int) -> tuple[Served, int]:
        pages = self._pages()

        def work() -> tuple[Served, int]:
            rows, position = self._store.news(after, ITEM_KINDS)
            return primed(served.with_item_rows(rows, position), pages) if rows else served, position

        return await to_thread.run_sync(work)

    async def _fold(self) -> None:
        while changes := (live := self.live).due_changes():
            served = await to_thread.run_sync(_folded, live.served, changes, self._pages())
            async with self._moving:
                if served.item_position < live.served.item_position:
                    served, _ = await self._with_new_items(served, served.item_position)
                    self._items_checked_to = max(self._items_checked_to, served.item_position)
                if self.live is live:  # Else the model was swapped meanwhile.
                    live.move_to(served)
                    return

    async def _reload(self) -> None:
        has_new_config = self.config.has_changed()
        if has_new_config:
            await to_thread.run_sync(self.config.reload, self.live.data)
        stamp = stamp_of(self._model)
        is_worth_a_try = stamp != self._stamp or (has_new_config and self._is_model_refused)
        if stamp is None or not is_worth_a_try or not self._health.is_readable:
            return
        try:
            await self._swap()
        except StoreDownError:
            return  # The next tick tries again.
        except Exception as error:
            self._is_model_refused = True
            metrics.SWAPS.labels("refused").inc()
            log.error("Keeping the old model, because the new one cannot answer: %s", error)
        self._stamp = stamp

    async def _swap(self) -> None:
        new = await to_thread.run_sync(self._start)
        config = await to_thread.run_sync(self.config.suiting, new.data)
        await to_thread.run_sync(primed, new.served, self._pages())
        async with self._moving:
            new.move_to((await self._with_new_items(new.served, new.served.item_position))[0])
            while new.position < self.live.position:
                changes, position = await to_thread.run_sync(self._store.news, new.position, AWAITED_KINDS)
                if position == new.position:  # The store was restored from a backup.
                    break
                new.apply(changes, position)
            self._use(new)
        self.config.current, self._is_model_refused = config, False
        metrics.SWAPS.labels("done").inc()
        log.info("Now serving the new model: %s on %s.", new.recommender.model.name, new.data.description)

    def _start(self) -> Live:
        return started(self._model, self._store)

    def _use(self, live: Live) -> None:
        self.live, self.loaded = live, datetime.now(UTC)
        self._items_checked_to = live.served.item_position
        if self.is_main:
            metrics.MODEL_LOADED.set(self.loaded.timestamp())

    def _pages(self) -> list[Page]:
        return [*self._recent_pages, *map(Page, self.config.current.placements.values())]


def _folded(served: Served, changes: list[Change], pages: list[Page]) -> Served:
    return primed(served.with_changes(changes), pages)


def _shared(work: Callable[[], Any]) -> Batcher[None, None]:
    """One run of the work serves all who asked for it before it began."""

    async def for_all(callers: list[None]) -> list[None]:
        await work()
        return callers

    return Batcher(for_all, 2**31)


async def _briefly(work: Any) -> None:
    with suppress(Exception):  # The chore logs a failure.
        await asyncio.wait_for(work, READ_TIMEOUT)
