"""Credits posted events to the lists that led to them, in the transaction that stores the events.

An item of a list earns at most one impression, one click and one purchase, so a retry never counts twice.
"""

import math
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import batched
from typing import Any, Literal, NamedTuple

import sqlalchemy as sql

from recblend.data.dataset import Dataset
from recblend.rules.measuring import MAX_WINDOW_DAYS, Measuring
from recblend.server.list_ids import ListIds, ServedList
from recblend.server.store.rows import Change
from recblend.server.store.schema import CREDITS, PARTICIPANTS, TOTALS, TRIALS
from recblend.server.store.totals import DAY, KEYS_A_STATEMENT, add, enrol, new_sums

Action = Literal["impressions", "clicks", "purchases"]  # the columns that count them

ID_LIFETIME = 30 * DAY
CREDIT_LIFETIME = ID_LIFETIME + MAX_WINDOW_DAYS * DAY
CLOCK_SLACK = 60  # seconds by which a purchase may seem to come before its click
column = CREDITS.c


class Click(NamedTuple):
    time: float
    list_id: str


class Credit(NamedTuple):
    event: Change
    action: Action
    list_id: str
    served: ServedList
    place: int

    @property
    def key(self) -> tuple[bytes, str, str]:
        return self.served.key, str(self.event.item), self.action


@dataclass(frozen=True)
class Attribution:
    ids: ListIds
    data: Dataset
    settings: Measuring

    def credit(self, connection: sql.Connection, events: Sequence[Change]) -> None:
        """`events` are new to the store."""
        carried, unclaimed = [], []
        for event in events:
            if action := self._action_of(event):
                if credit := self._by_id(event, action):
                    carried.append(credit)
                elif action == "purchases":
                    unclaimed.append(event)
        credits = _record(connection, carried)
        for some in batched(unclaimed, KEYS_A_STATEMENT, strict=False):
            credits += _record(connection, self._by_clicks(connection, some))
        if credits:
            self._add_up(connection, credits)

    def _action_of(self, event: Change) -> Action | None:
        """None for a dislike, a return and their like."""
        if (event.weight or 0) < 0 or (event.quantity is not None and event.quantity <= 0):
            return None
        if event.type is None:
            is_order = event.basket is not None or event.quantity is not None
            return None if not event.weight else "purchases" if is_order else "clicks"
        known = self.data.event_type(event.type)
        if known is not None and known.kind == "purchase":
            return "purchases"
        return "impressions" if known is not None and known.kind == "impression" else "clicks"

    def _by_id(self, event: Change, action: Action) -> Credit | None:
        if event.recommendation is None:
            return None
        credit = self._in_list(event, action, event.recommendation)
        return credit if credit and time.time() - credit.served.time <= ID_LIFETIME else None

    def _in_list(self, event: Change, action: Action, list_id: str) -> Credit | None:
        served = self.ids.read(list_id)
        place = None if served is None else served.place_of(str(event.item))
        return None if served is None or place is None else Credit(event, action, list_id, served, place)

    def _by_clicks(self, connection: sql.Connection, purchases: Sequence[Change]) -> list[Credit]:
        """Each purchase goes to the list of its user's or session's latest click on the item within the window."""
        clicks = {role: _clicks_by(connection, role, purchases) for role in ("user", "session")}
        credits, window = [], self.settings.window_days * DAY
        for event in purchases:
            own = clicks["user"][event.user, event.item] + clicks["session"][event.session, event.item]
            if recent := [click for click in own if -CLOCK_SLACK <= (event.time or 0) - click.time <= window]:
                credits.append(self._in_list(event, "purchases", max(recent).list_id))
        return [credit for credit in credits if credit]

    def _add_up(self, connection: sql.Connection, credits: Sequence[Credit]) -> None:
        totals, trials, participants = new_sums(), new_sums(), new_sums()
        variants, price_of = {}, self._prices([one.event for one in credits if one.action == "purchases"])
        for event, action, _, served, place in credits:
            earned: dict[str, Any] = {action: 1}
            if action == "purchases":
                earned["revenue"] = price_of(event.item) * (event.quantity or 1)
            totals[served.time // DAY, *served.label, served.first_rank + place].update(earned)
            if action != "impressions" and place in served.trials:
                trials[served.label.placement, event.item]["takes"] += 1
            if action != "impressions" and served.participant is not None:
                participants[served.participant].update(earned)
                variants[served.participant] = served.label.variant, served.time // DAY
        enrol(connection, variants)  # The worker that served the list may not have written its tally yet.
        for table, sums in (TOTALS, totals), (TRIALS, trials), (PARTICIPANTS, participants):
            add(connection, table, sums)

    def _prices(self, purchases: Sequence[Change]) -> Callable[[str | None], float]:
        """0 where the catalogue has none."""
        prices = self.settings.prices(self.data) if purchases else None
        if prices is None:
            return lambda item: 0.0
        items = [purchase.item for purchase in purchases]
        known = {
            item: prices[at] for item, at in zip(items, self.data.items.find(items).tolist(), strict=True) if at >= 0
        }
        return lambda item: float(price) if (price := known.get(item)) and 0 < price < math.inf else 0.0


def _clicks_by(connection: sql.Connection, role: str, events: Sequence[Change]) -> dict[tuple[Any, Any], list[Click]]:
    """The credited clicks by these events' users, or sessions, on their items."""
    owners, items = {getattr(event, role) for event in events} - {None}, {event.item for event in events}
    query = sql.select(column[role], column.item, column.time, column.list_id).where(column.action == "clicks")
    clicks = defaultdict(list)
    for owner, item, *click in connection.execute(query.where(column[role].in_(owners), column.item.in_(items))):
        clicks[owner, item].append(Click(*click))
    return clicks


def _record(connection: sql.Connection, credits: Sequence[Credit]) -> list[Credit]:
    """Returns those that had not been given before."""
    new = {credit.key: credit for credit in reversed(credits)}
    for some in batched({key[0] for key in new}, KEYS_A_STATEMENT, strict=False):
        for given in connection.execute(sql.select(*CREDITS.primary_key).where(column.list_key.in_(some))):
            new.pop(tuple(given), None)
    rows = [
        dict(zip(CREDITS.primary_key.columns.keys(), key, strict=True))
        | {"user": one.event.user, "session": one.event.session, "time": one.event.time, "served": one.served.time}
        | {"list_id": one.list_id if one.action == "clicks" else None}
        for key, one in new.items()
    ]
    if rows:
        connection.execute(CREDITS.insert(), rows)
    return list(new.values())


def drop_old_credits(connection: sql.Connection) -> None:
    """Those of lists that can earn nothing more."""
    connection.execute(CREDITS.delete().where(column.served < time.time() - CREDIT_LIFETIME))
