"""What exploration has learned, as each worker reads it from the store every few seconds."""

import time
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from anyio import to_thread

from recblend.rules import Config
from recblend.rules.exploration import Trials
from recblend.scoring.cache import cached_for
from recblend.server.served import Served
from recblend.server.store import Store, StoreDownError
from recblend.server.store.figures import trials_of

READ_EVERY = 2.0  # seconds
MOST_TIME_SHARE = 0.02  # With many items on record, they are read less often.


@dataclass(frozen=True, eq=False)
class TrialCounts:
    """Of one placement, by the items' ids."""

    items: tuple[str, ...] = ()
    showings: tuple[int, ...] = ()
    takes: tuple[int, ...] = ()

    def for_model(self, served: Served) -> Trials:
        return cached_for(self, served.data.items, lambda: self._by_position(served))

    def _by_position(self, served: Served) -> Trials:
        n_items, positions = served.data.n_items, served.data.items.find(list(self.items))
        counts, trained = np.zeros((2, n_items)), served.trained.histories.item_counts
        counts[:, positions[positions >= 0]] = np.array([self.showings, self.takes])[:, positions >= 0]
        return Trials(np.pad(trained, (0, n_items - len(trained))), *counts)


class TrialReader:
    def __init__(self, store: Store) -> None:
        self._store, self._due = store, 0.0
        self.counts: dict[str, TrialCounts] = {}  # by placement

    async def read_when_due(self, config: Config, served: Served) -> None:
        specs = [*config.placements.values(), *(spec for variants in config.variants.values() for spec in variants)]
        names, start = {spec.name for spec in specs if spec.explore}, time.monotonic()
        if names and start >= self._due:
            with suppress(StoreDownError):
                self.counts = await to_thread.run_sync(lambda: {name: self._read(name, served) for name in names})
            self._due = start + max(READ_EVERY, (time.monotonic() - start) / MOST_TIME_SHARE)

    def _read(self, placement: str, served: Served) -> TrialCounts:
        with self._store.database.reading() as connection:
            counts = TrialCounts(*zip(*trials_of(connection, placement), strict=True))
        _ = counts.for_model(served).by_promise  # so that no request waits for it
        return counts
