"""A recommender, and the changes that it has not taken in yet.

Taking changes in costs time in proportion to the whole log. So events and deletions first lie on top of it, where
they count at once and cost only their own user's history, and are folded in from time to time.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from recblend.arrays import Flags
from recblend.data.histories import Histories
from recblend.data.updating import with_events
from recblend.kernels.sparse import bounds_of
from recblend.recommender import Recommender
from recblend.scoring.queries import Queries
from recblend.server.changes import Change, Digest, columns_of, digested
from recblend.server.shelf import Shelf

FOLD_EVERY = 60_000_000  # positions, which is a minute
MOST_RECENT = 20_000  # changes on top
NOBODY = np.full(1, -1, np.int32)

Asker = str | Histories  # a user's id, or a visitor's one row


class Live:
    """Only the event loop may touch one. `recommender`, `shelf` and queries never change, so threads may use those."""

    def __init__(self, recommender: Recommender, shelf: Shelf | None = None) -> None:
        data = recommender.data
        assert data.mark is not None
        self.recommender, self.data = recommender, data
        self.shelf = shelf if shelf is not None and shelf.suits(data) else Shelf(data)
        self.available: Flags | None = data.available
        self.position = self.folded = data.mark.position
        self.puts: set[int] = set()  # their positions; a put counts only once it is folded in
        self.recent: list[Change] = []
        self._last_urgent = 0
        self._events: dict[str, list[Change]] = defaultdict(list)  # of each user, not in their row yet
        self._rows: dict[str, Histories] = {}
        self.erased: set[str] = set()

    def apply(self, changes: Sequence[Change]) -> None:
        """The store's next changes, in order. Those that it has had already are passed over."""
        deleted = []
        for change in changes:
            if change.position <= self.position:
                continue
            self.position = change.position
            self.recent.append(change)
            user = str(change.user)
            if change.kind == "event":
                self._events[user].append(change)
            elif change.kind == "delete item":
                deleted.append(change.item)
            elif change.kind == "put item":
                self._last_urgent = change.position
                self.puts.add(change.position)
            else:
                self._last_urgent = change.position
                self.erased.add(user)
                self._events.pop(user, None)
                self._rows[user] = self.data.histories.take(NOBODY)
        if deleted:
            items = self.data.items.find(deleted)
            self.available = np.ones(self.data.n_items, np.bool_) if self.available is None else self.available.copy()
            self.available[items[items >= 0]] = False

    @property
    def due(self) -> int:
        """The position to fold up to. It follows from the log alone, so all servers of a store answer alike."""
        if len(self.recent) > MOST_RECENT:
            return self.position
        return max(self._last_urgent, self.position - self.position % FOLD_EVERY)

    @property
    def needs_folding(self) -> bool:
        return bool(self.recent) and self.recent[0].position <= self.due

    def due_changes(self) -> list[Change]:
        due = self.due
        return [change for change in self.recent if change.position <= due]

    def history(self, user: str, position: int) -> Histories:
        row = self._rows.get(user)
        if row is None:
            row = self.data.histories.take(slice(position, position + 1) if position >= 0 else NOBODY)
        if user in self._events:
            row = self._rows[user] = self.extended(row, self._events.pop(user))
        return row

    def extended(self, row: Histories, events: Sequence[Change]) -> Histories:
        """Events on unknown items are left out. They count once they are folded in, which makes the items known."""
        items, values, times = columns_of(events, self.data)
        known = items >= 0
        rows = np.zeros(np.count_nonzero(known), np.int32)
        if not len(rows):
            return row
        return with_events(row, rows, items[known], values[known], times[known], self.data.feedback.has_ratings)

    def visitor(self, events: Sequence[Change], timed: bool) -> Histories:
        nothing = self.data.histories.take(NOBODY)
        return self.extended(nothing if timed else replace(nothing, times=None), events)

    def queries(self, askers: Sequence[Asker], allowed: Flags | None = None, include_seen: bool = False) -> Queries:
        """Either all of their histories have times, or none has."""
        data = self.data
        users = [one if isinstance(one, str) and one not in self.erased else None for one in askers]
        positions = data.users.find(users)
        rows = [
            self.history(one, position) if isinstance(one, str) else one
            for one, position in zip(askers, positions.tolist(), strict=True)
        ]
        attributes = data.attributes.features.take(positions) if data.attributes.has_content else None
        return Queries(_stacked(rows), data.feedback, attributes, allowed, include_seen)


def folded(recommender: Recommender, digest: Digest) -> Recommender:
    return recommender.with_data(digested(recommender.data, digest)) if digest.position else recommender


def _stacked(rows: Sequence[Histories]) -> Histories:
    if len(rows) == 1:
        return rows[0]
    return Histories(
        bounds_of([len(row.items) for row in rows]),
        np.concatenate([row.items for row in rows]),
        np.concatenate([row.values for row in rows]),
        None if rows[0].times is None else np.concatenate([row.times for row in rows]),
        rows[0].n_items,
    )
