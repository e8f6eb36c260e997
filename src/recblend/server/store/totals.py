"""Writes the totals that measuring keeps, and erases what they hold of a user."""

import time
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from itertools import batched
from typing import Any

import sqlalchemy as sql
import xxhash
from sqlalchemy.dialects import postgresql, sqlite

from recblend.server.list_ids import Label, ListIds, Participant
from recblend.server.store.schema import ABOUT, CHANGES, CREDITS, LISTED_ITEMS, PARTICIPANTS, TOTALS, TRIALS

DAY = 86_400  # seconds
WHOLE_LIST = 0  # the position under which lists themselves are counted
KEYS_A_STATEMENT = 1000
IDLE_EXPERIMENT_DAYS = 30  # after which the users of one that no longer runs are dropped

type VariantAndDay = tuple[str, int]
type Sums = dict[tuple[Any, ...], Counter[str]]  # what to add to some columns, for each primary key of a table


def new_sums() -> Sums:
    return defaultdict(Counter)


@dataclass(slots=True)
class ListCounts:
    """Of one placement and variant on one day."""

    lists: int = 0
    items: int = 0
    fallbacks: int = 0
    distinct: set[int | str] = field(default_factory=set)


@dataclass
class Tally:
    """What one worker has served, and not written yet."""

    position: int  # of the store before the first of these lists
    counts: dict[tuple[int, Label], ListCounts] = field(default_factory=lambda: defaultdict(ListCounts))
    trials: Sums = field(default_factory=new_sums)
    participants: dict[Participant, VariantAndDay] = field(default_factory=dict)

    def absorb(self, other: Tally) -> None:
        self.position = min(self.position, other.position)
        self.participants |= other.participants
        for key, sums in other.trials.items():
            self.trials[key].update(sums)
        for day_and_label, counts in other.counts.items():
            own = self.counts[day_and_label]
            own.lists += counts.lists
            own.items += counts.items
            own.fallbacks += counts.fallbacks
            own.distinct |= counts.distinct


def list_ids_of(connection: sql.Connection) -> ListIds:
    return ListIds(connection.execute(sql.select(ABOUT.c.secret)).scalar_one())


def write_tally(connection: sql.Connection, tally: Tally, ids: ListIds) -> None:
    totals = new_sums()
    for (day, label), counts in tally.counts.items():
        distinct = _mark_listed(connection, day, label, counts.distinct)
        figures = {"lists": counts.lists, "items": counts.items, "fallbacks": counts.fallbacks, "covered": distinct}
        totals[day, *label, WHOLE_LIST].update(figures)
    add(connection, TOTALS, totals)
    add(connection, TRIALS, tally.trials)
    if tally.participants:
        # Another worker may have deleted a user who was still waiting here.
        deletions = sql.select(CHANGES.c.user).where(
            CHANGES.c.position > tally.position, CHANGES.c.kind == "delete user"
        )
        deleted = set(map(ids.pseudonym, connection.scalars(deletions)))
        enrol(connection, {one: entry for one, entry in tally.participants.items() if one.pseudonym not in deleted})


def add(connection: sql.Connection, table: sql.Table, sums: Sums) -> None:
    """Adds to the rows with these keys, and makes those that are missing."""
    if not sums:
        return
    keys, columns = table.primary_key.columns.keys(), sorted({name for row in sums.values() for name in row})
    insert = insert_into(connection, table)
    added = {name: table.c[name] + insert.excluded[name] for name in columns}
    rows = [dict(zip(keys, key, strict=True)) | {name: row[name] for name in columns} for key, row in sums.items()]
    connection.execute(insert.on_conflict_do_update(index_elements=keys, set_=added), rows)


def insert_into(connection: sql.Connection, table: sql.Table) -> Any:
    """An INSERT that can say what to do on a conflict."""
    return (sqlite if connection.dialect.name == "sqlite" else postgresql).insert(table)


def _mark_listed(connection: sql.Connection, day: int, label: Label, items: Iterable[int | str]) -> int:
    """Returns how many of them no worker has listed yet on that day."""
    column, insert, count = LISTED_ITEMS.c, insert_into(connection, LISTED_ITEMS), 0
    is_known = column.placement == label.placement, column.variant == label.variant, column.last_day >= day
    upsert = insert.on_conflict_do_update(index_elements=LISTED_ITEMS.primary_key.columns, set_={"last_day": day})
    for some in batched(
        {xxhash.xxh3_64_intdigest(str(item).encode()) >> 1 for item in items}, KEYS_A_STATEMENT, strict=False
    ):
        known = connection.scalars(sql.select(column.item).where(*is_known, column.item.in_(some)))
        if fresh := set(some).difference(known):
            connection.execute(upsert, [label._asdict() | {"item": item, "last_day": day} for item in fresh])
            count += len(fresh)
    return count


def enrol(connection: sql.Connection, participants: Mapping[Participant, VariantAndDay]) -> None:
    rows = [
        {"experiment": key, "pseudonym": who, "variant": variant, "day": day}
        for (who, key), (variant, day) in participants.items()
    ]
    if rows:
        connection.execute(insert_into(connection, PARTICIPANTS).on_conflict_do_nothing(), rows)


def drop_old_experiments(connection: sql.Connection, running: Collection[int]) -> None:
    """Not at once: the config may be put back, or another server may have a newer one."""
    column, limit = PARTICIPANTS.c, time.time() // DAY - IDLE_EXPERIMENT_DAYS
    ended = sql.select(column.experiment).where(column.experiment.not_in(running)).group_by(column.experiment)
    connection.execute(
        PARTICIPANTS.delete().where(column.experiment.in_(ended.having(sql.func.max(column.day) < limit)))
    )


def erase_user(connection: sql.Connection, user: str, sessions: Collection[str]) -> None:
    """Also what is kept under their sessions, and under guests who were merged into them. Totals name nobody."""
    ids = list_ids_of(connection)
    connection.execute(CREDITS.delete().where(CREDITS.c.user == user))
    connection.execute(PARTICIPANTS.delete().where(PARTICIPANTS.c.merged_into == ids.pseudonym(user)))
    for some in batched([user, *sessions], KEYS_A_STATEMENT, strict=False):
        connection.execute(PARTICIPANTS.delete().where(PARTICIPANTS.c.pseudonym.in_(list(map(ids.pseudonym, some)))))
        connection.execute(CREDITS.delete().where(CREDITS.c.session.in_(some), CREDITS.c.user.is_(None)))


def merge_guest(connection: sql.Connection, guest: str, user: str, is_session: bool) -> None:
    """The guest's clicks become the user's. In an experiment the guest stays in their own variant."""
    ids, column = list_ids_of(connection), PARTICIPANTS.c
    is_guests = (
        sql.and_(CREDITS.c.session == guest, CREDITS.c.user.is_(None)) if is_session else CREDITS.c.user == guest
    )
    connection.execute(CREDITS.update().where(is_guests).values(user=user))
    was_guest = sql.or_(column.pseudonym == ids.pseudonym(guest), column.merged_into == ids.pseudonym(guest))
    connection.execute(PARTICIPANTS.update().where(was_guest).values(merged_into=ids.pseudonym(user)))
