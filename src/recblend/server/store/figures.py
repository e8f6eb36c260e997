"""Reads what measuring has kept."""

import time
from collections.abc import Sequence
from typing import Any

import sqlalchemy as sql

from recblend.server.list_ids import Label
from recblend.server.store.schema import CHANGES, HAS_SESSION, LISTED_ITEMS, PARTICIPANTS, TOTALS, TRIALS
from recblend.server.store.totals import DAY

FIGURES = "lists", "items", "fallbacks", "covered", "impressions", "clicks", "purchases", "revenue"
IMPRESSION_DAYS = 14  # after which an ignored item gets another chance

type Figures = dict[str, Any]


def totals_by(connection: sql.Connection, since: int, *keys: str) -> dict[Label, list[Figures]]:
    """From that day on, for each placement and variant: a row for each value of further columns, in their order."""
    groups = [TOTALS.c[name] for name in (*Label._fields, *keys)]
    sums = [sql.cast(sql.func.sum(TOTALS.c[name]), TOTALS.c[name].type).label(name) for name in FIGURES]
    query = sql.select(*groups, *sums).where(TOTALS.c.day >= since).group_by(*groups).order_by(*groups)
    totals: dict[Label, list[Figures]] = {}
    for row in connection.execute(query).mappings():
        totals.setdefault(Label(row["placement"], row["variant"]), []).append(dict(row))
    return totals


def covered_since(connection: sql.Connection, since: int) -> dict[Label, int]:
    """How many different items have been listed from that day on."""
    groups = LISTED_ITEMS.c.placement, LISTED_ITEMS.c.variant
    query = sql.select(*groups, sql.func.count()).where(LISTED_ITEMS.c.last_day >= since).group_by(*groups)
    return {Label(placement, variant): count for placement, variant, count in connection.execute(query)}


def users_by_value(connection: sql.Connection, experiment: int, goal: str) -> Sequence[Any]:
    """Rows of a `variant`, a `value` of the goal, how many `users` have it, and the `first_day` of any of them."""
    column = PARTICIPANTS.c
    figures = column[goal].label("value"), sql.func.count().label("users"), sql.func.min(column.day).label("first_day")
    query = sql.select(column.variant, *figures).where(column.experiment == experiment)
    return connection.execute(query.group_by(column.variant, column[goal])).all()


def trials_of(connection: sql.Connection, placement: str) -> Sequence[Any]:
    query = sql.select(TRIALS.c.item, TRIALS.c.showings, TRIALS.c.takes).where(TRIALS.c.placement == placement)
    return connection.execute(query).all()


def ignored_by(connection: sql.Connection, user: str | None, session: str | None) -> dict[str, int]:
    """The items that a user, or else a session, has lately been shown and has not taken, with their impressions."""
    query = _IGNORED_IN_SESSION if user is None else _IGNORED_BY_USER
    values = {"owner": session if user is None else user, "since": time.time() - IMPRESSION_DAYS * DAY}
    return {item: count for item, count in connection.execute(query, values) if count}


def _ignored(*is_owners: Any) -> sql.Select[str, int]:
    column = CHANGES.c
    is_impression = sql.and_(column.weight == 0, column.rating.is_(None))
    query = sql.select(column.item, sql.func.count().filter(is_impression))
    recent = query.where(*is_owners, column.kind == "event", column.time >= sql.bindparam("since"))
    return recent.group_by(column.item).having(sql.func.max(column.weight) <= 0)


_IGNORED_BY_USER = _ignored(CHANGES.c.user == sql.bindparam("owner"))
_IGNORED_IN_SESSION = _ignored(HAS_SESSION, CHANGES.c.session == sql.bindparam("owner"))
