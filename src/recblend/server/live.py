"""A served model, and the changes that it has not taken in yet.

Folding events in costs time in proportion to the whole log. So events and deletions first lie on top of it, where
they count at once and cost only their own user's history, and are folded in from time to time.
"""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from recblend.arrays import Flags, Ints
from recblend.data.event_log import EventLog
from recblend.data.updating import appended, unseen
from recblend.scoring.queries import Queries
from recblend.server.changes import events_of
from recblend.server.served import Served, without_items
from recblend.server.store.rows import FORGETTING_KINDS, Change, Kind

USER_KINDS: tuple[Kind, ...] = "event", "put user", *FORGETTING_KINDS
URGENT_KINDS = "put user", "delete user"  # folded in at once
FOLD_EVERY = 60_000_000  # positions, which is a minute
MOST_RECENT = 20_000  # changes on top


class Live:
    """Only the event loop may touch one. `served` and what it returns never change, so threads may use those."""

    available: Flags | None

    def __init__(self, served: Served) -> None:
        self.position = served.position
        self.recent: list[Change] = []  # events and changes of users, after `served.position`
        self.puts: set[int] = set()  # the positions of items' puts that are not in `served` yet
        self.latest_time = served.latest_time
        self._deleted_items: dict[str, int] = {}  # after `served.item_position`
        self._take_over(served)
        self._lay_on_top([])

    def apply(self, changes: Sequence[Change], up_to: int = 0) -> None:
        """The store's next changes, in order. Those that it has had already are passed over."""
        deleted = []
        for change in changes:
            if change.position <= self.position:
                continue
            if change.kind in USER_KINDS:
                self._add(change)
            elif change.position <= self.served.item_position:
                continue
            elif change.kind == "put item":
                self.puts.add(change.position)
            elif change.kind == "delete item":
                self._deleted_items[str(change.item)] = change.position
                deleted.append(str(change.item))
        self.available = without_items(self.data, self.available, deleted)
        self.position = max(self.position, up_to, changes[-1].position if changes else 0)

    def move_to(self, served: Served) -> None:
        """`served` is the same model with more of the changes in it."""
        has_same_users = served.position == self.served.position and served.data.histories is self.data.histories
        self._take_over(served)
        if not has_same_users:
            self._lay_on_top([change for change in self.recent if change.position > served.position])

    def _take_over(self, served: Served) -> None:
        self.served, self.recommender, self.data, self.view = served, served.recommender, served.data, served.view
        self.puts = {position for position in self.puts if position > served.item_position}
        self._deleted_items = {item: at for item, at in self._deleted_items.items() if at > served.item_position}
        self.available = without_items(self.data, served.available, list(self._deleted_items))

    def _lay_on_top(self, changes: list[Change]) -> None:
        self.recent = []
        self.erased: set[str] = set()
        self.users_with_puts: set[str] = set()  # Attributes count only once they are folded in.
        self._events: dict[str, list[Change]] = defaultdict(list)  # of each user, not in their row yet
        self._rows: dict[str, EventLog] = {}
        for change in changes:
            self._add(change)

    def _add(self, change: Change) -> None:
        self.recent.append(change)
        if change.kind == "event":
            self.latest_time = max(self.latest_time or self.data.latest_time or 0.0, change.time or 0.0)
        if change.user is None:
            return
        if change.kind == "event":
            self._events[change.user].append(change)
        elif change.kind == "put user":
            self.users_with_puts.add(change.user)
        else:
            self.erased.add(change.user)
            self._events.pop(change.user, None)
            self._rows.pop(change.user, None)

    def due_changes(self) -> list[Change]:
        return self.recent[: count_due(self.recent)]

    @property
    def shows_erased_remarks(self) -> bool:
        """Whether the catalogue still has tags by a user who has been deleted."""
        return bool(self.erased) and not self.erased.isdisjoint(self.served.authors)

    def positions(self, users: Sequence[str | None]) -> Ints:
        """In the data; -1 for a user who is unknown or has been deleted."""
        return self.data.users.find([None if user in self.erased else user for user in users] if self.erased else users)

    def has_events_on_top(self, users: Sequence[str | None]) -> bool:
        return any(user in self._rows or user in self._events for user in users)

    def events(self, users: Sequence[str | None], positions: Ints) -> EventLog:
        """A row for each."""
        places = [place for place, user in enumerate(users) if user in self._rows or user in self._events]
        rows = [self._row(str(users[place]), positions[place : place + 1]) for place in places]
        if len(places) == len(users):
            return EventLog.stacked(rows)
        order = np.arange(len(users), dtype=np.int32)
        order[places] = len(users) + np.arange(len(places))
        return EventLog.stacked([self.data.events.take(positions), *rows]).take(order)

    def _row(self, user: str, position: Ints) -> EventLog:
        row = self._rows[user] if user in self._rows else self.data.events.take(position)
        if user in self._events:
            events = events_of(self.data, posted := self._events[user])
            # Only an event with a time that the row has can be in the training files too.
            is_trained = position[0] >= 0 and user not in self.served.forgotten
            if is_trained and row.times is not None and np.isin(row.times, [one.time or 0 for one in posted]).any():
                events = unseen(self.served.trained, events)
            # Events on unknown items are left out. They count once they are folded in, which makes the items known.
            row = self._rows[user] = appended(self.data, row, events, users=position)
            del self._events[user]
        return row

    def queries(self, users: Sequence[str]) -> Queries:
        positions, attributes = self.positions(users), self.data.attributes
        features = attributes.features.take(positions) if attributes.has_content else None
        return Queries.of_events(self.data, self.events(users, positions), features)

    def without_deleted(self, items: Sequence[str]) -> tuple[str, ...]:
        pairs = zip(items, self.served.withdrawn.find(list(items)).tolist(), strict=True)
        return tuple(item for item, withdrawn_at in pairs if withdrawn_at < 0 and item not in self._deleted_items)


def count_due(changes: Sequence[Change]) -> int:
    """How many of them to fold in. It follows from the log alone, so all servers of a store answer alike."""
    if not changes or len(changes) > MOST_RECENT:
        return len(changes)
    minute = changes[-1].position // FOLD_EVERY * FOLD_EVERY
    count = len(changes)
    while count and changes[count - 1].position > minute and changes[count - 1].kind not in URGENT_KINDS:
        count -= 1
    return count
