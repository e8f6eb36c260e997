"""What each kind of write does to the log.

Writers take turns and number their rows themselves, so positions rise in the order of commits: whoever has read up
to a position has missed nothing before it. A database's own sequence gives no such promise. A position is at least
the time in microseconds, so a store that is restored from a backup gives none out twice.
"""

import hashlib
import time
from collections.abc import Iterable, Iterator, Sequence
from itertools import batched, groupby
from typing import Any

import sqlalchemy as sql

from recblend.server.store import totals
from recblend.server.store.attribution import Attribution
from recblend.server.store.rows import FORGETTING_KINDS, ITEM_KINDS, Change, Merge, Write
from recblend.server.store.schema import CHANGES, ERASED_EVENTS, HAS_SESSION, IS_NO_EVENT, SAMPLE

LATEST = f"SELECT coalesce(max(position), 0) FROM {CHANGES.name}"
ROWS_A_STATEMENT = 1000
MOST_AWAITED = 100  # A feed of so few items is stored as puts, which count in the very next answer of every server.
column = CHANGES.c


class Writer:
    """For one transaction."""

    def __init__(self, connection: sql.Connection, attribution: Attribution | None = None) -> None:
        self._connection, self._attribution = connection, attribution
        self._uncredited: list[Change] = []
        self.start = int(connection.exec_driver_sql(LATEST).scalar_one())
        self._position = max(self.start, time.time_ns() // 1000)
        self._unsent: list[Change] = []
        self._known_ids: set[str] = set()

    def write_all(self, writes: Sequence[Write]) -> list[list[Change]]:
        """Returns the rows that each one added."""
        changes = [change for write in writes if not isinstance(write, Merge) for change in write]
        self._look_up_ids([change.event_id for change in changes if change.event_id])
        added = [self._merge(write) if isinstance(write, Merge) else self._write(write) for write in writes]
        self._send()
        self._credit()
        return added

    def _write(self, changes: Sequence[Change]) -> list[Change]:
        added: list[Change] = []
        for kind, run in groupby(changes, lambda change: change.kind):
            if kind in ITEM_KINDS or kind == "put user":
                added += self._upsert(list(run), "user" if kind == "put user" else "item")
            elif kind == "delete user":
                added += map(self._delete_user, run)
            else:
                events = [self._add(event) for event in run if self._is_new(event)]
                added += events
                self._uncredited += events
        return added

    def _credit(self) -> None:
        """Also before a user is deleted or merged, so that it covers what these events earn."""
        if self._attribution is not None:
            self._attribution.credit(self._connection, self._uncredited)
        self._uncredited = []

    def _look_up_ids(self, ids: Sequence[str]) -> None:
        for some in batched(ids, ROWS_A_STATEMENT, strict=False):
            hashed = {_hash(one): one for one in some}
            stored = sql.select(column.event_id).where(column.event_id.in_(some))
            erased = ERASED_EVENTS.select().where(ERASED_EVENTS.c.hash.in_(hashed))
            self._known_ids.update(self._connection.scalars(stored))
            self._known_ids.update(hashed[one] for one in self._connection.scalars(erased))

    def _is_new(self, event: Change) -> bool:
        if event.event_id in self._known_ids:
            return False
        if event.event_id is not None:
            self._known_ids.add(event.event_id)
        return True

    def _upsert(self, changes: Sequence[Change], key: str) -> list[Change]:
        """Replaces the row of each item or user by one that has the change in it."""
        ids = [getattr(change, key) for change in changes]
        is_theirs = IS_NO_EVENT if key == "item" else column.kind == "put user"
        rows: dict[str, Change] = {}
        for some in batched(ids, ROWS_A_STATEMENT, strict=False):
            for row in self._remove(is_theirs, column[key].in_(some)):
                rows[getattr(row, key)] = row.on_top_of(rows.get(getattr(row, key)))
        for one, change in zip(ids, changes, strict=True):
            position = self._next_position()
            origins = {name: (position, base) for name, (_, base) in change.all_origins().items()}
            rows[one] = change._replace(position=position, origins=origins).on_top_of(rows.get(one))
        added = sorted(rows.values(), key=lambda row: row.position)
        if len(added) <= MOST_AWAITED:
            added = [row._replace(kind="put item") if row.kind == "update item" else row for row in added]
        self._unsent += added
        return added

    def _delete_user(self, deletion: Change) -> Change:
        self._credit()
        rows = self._remove(column.user == deletion.user)
        totals.erase_user(self._connection, str(deletion.user), {row.session for row in rows if row.session})
        erased = [{"hash": _hash(row.event_id)} for row in rows if row.event_id]
        if erased:
            self._connection.execute(ERASED_EVENTS.insert(), erased)
        self._connection.execute(SAMPLE.delete().where(SAMPLE.c.user == deletion.user))
        return self._add(deletion)

    def _merge(self, merge: Merge) -> list[Change]:
        """The guest's events get new positions, so that to every reader they are the user's new events."""
        self._credit()
        in_session = sql.and_(HAS_SESSION, column.session == merge.guest)
        # The row that an earlier merge of the session left counts too, so a retry is read the same way.
        if merge.is_session or self._has(in_session, column.user.is_distinct_from(merge.guest)):
            rows = self._remove(in_session, column.user.is_(None))
            totals.merge_guest(self._connection, merge.guest, merge.user, is_session=True)
            added = [self._add(Change("merge guest", session=merge.guest)), *self._moved(rows, merge.user)]
            # One cookie may have been sent as the session of some events and as the user of others.
            if merge.guest == merge.user or not self._has(in_session, column.user == merge.guest):
                return added
            return added + self._merge_user(merge)
        return [] if merge.guest == merge.user else self._merge_user(merge)

    def _merge_user(self, merge: Merge) -> list[Change]:
        rows = self._remove(column.user == merge.guest)
        totals.merge_guest(self._connection, merge.guest, merge.user, is_session=False)
        self._connection.execute(SAMPLE.delete().where(SAMPLE.c.user == merge.guest))
        was_forgotten = any(row.kind in FORGETTING_KINDS for row in rows)
        from_files = [] if was_forgotten else list(_not_among(merge.trained, rows))
        return [self._add(Change("merge guest", user=merge.guest)), *self._moved([*from_files, *rows], merge.user)]

    def _moved(self, rows: Iterable[Change], user: str) -> list[Change]:
        return [self._add(row._replace(user=user)) for row in rows if row.kind == "event"]

    def _add(self, change: Change) -> Change:
        self._unsent.append(change._replace(position=self._next_position()))
        return self._unsent[-1]

    def _next_position(self) -> int:
        self._position += 1
        return self._position

    def _has(self, *conditions: Any) -> bool:
        self._send()
        return self._connection.scalar(sql.select(column.position).where(*conditions).limit(1)) is not None

    def _remove(self, *conditions: Any) -> list[Change]:
        """Deletes rows, and returns them in order."""
        self._send()
        found = self._connection.execute(CHANGES.select().where(*conditions)).all()
        self._connection.execute(CHANGES.delete().where(*conditions))
        return sorted(map(Change._make, found), key=lambda row: row.position)

    def _send(self) -> None:
        for some in batched(self._unsent, ROWS_A_STATEMENT, strict=False):
            # Most columns are empty in every row, and each that is sent costs time.
            columns = zip(Change._fields, zip(*some, strict=True), strict=True)
            used = {name: cells for name, cells in columns if cells.count(None) < len(some)}
            rows = [dict(zip(used, cells, strict=True)) for cells in zip(*used.values(), strict=True)]
            self._connection.execute(CHANGES.insert(), rows)
        self._unsent = []


def _not_among(trained: Iterable[Change], stored: Sequence[Change]) -> Iterator[Change]:
    """Those of a model's events that did not come from the store. One without a time is told by its item alone."""
    known = {(row.item, moment) for row in stored for moment in (row.time, None)}
    for event in trained:
        if (event.item, event.time) not in known:
            yield event._replace(time=time.time()) if event.time is None else event


def _hash(event_id: str) -> bytes:
    return hashlib.blake2b(event_id.encode(), digest_size=16).digest()
