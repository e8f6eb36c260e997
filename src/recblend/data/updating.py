"""Adds events, users and items to a `Dataset`. Positions that were given out stay as they are.

Loading, `update`, a visitor's history and the server all come through here, so that events mean the same in each.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from recblend.arrays import Doubles, Flags, Floats, Ints
from recblend.data.catalogue import Catalogue, Facts
from recblend.data.dataset import Dataset
from recblend.data.event_log import EventLog, coded_words
from recblend.data.event_types import UNRATED, EventType
from recblend.data.groups import coded_groups, provisional_codes
from recblend.data.histories import Histories
from recblend.data.ids import Ids
from recblend.data.reading.events import Events
from recblend.errors import DataError


def updated(
    data: Dataset,
    events: Events | None = None,
    item_facts: Sequence[Facts] = (),
    user_facts: Sequence[Facts] = (),
    logged_facts: Sequence[Facts] = (),
) -> Dataset:
    """`logged_facts` is what a log says of its items. Unlike `item_facts`, it adds none to the catalogue's range."""
    events = None if events is None else _meaningful(data, events)
    users, attributes = _grown(data.users, data.attributes, None if events is None else events.users, user_facts)
    all_facts = [*item_facts, *logged_facts]
    items, catalogue = _grown(data.items, data.catalogue, None if events is None else events.items, all_facts)
    indptr = np.pad(data.histories.indptr, (0, len(users) - data.n_users), "edge")
    data = replace(
        data,
        users=users,
        items=items,
        attributes=attributes,
        catalogue=catalogue,
        catalogued=_catalogued(data, items, item_facts),
        histories=replace(data.histories, indptr=indptr, n_items=len(items)),
        log=None if data.log is None else data.log.resized(len(users), len(items)),
        anonymous_log=None if data.anonymous_log is None else replace(data.anonymous_log, n_items=len(items)),
    )
    if events is None or not len(events.items):
        return data
    rows = np.full(len(events.items), -1, np.int32) if events.users is None else users.find(events.users)
    return with_new_events(data, _in_terms_of(data, events), rows, items.find(events.items))


def with_new_events(data: Dataset, events: Events, rows: Ints, items: Ints, first_user: int = 0) -> Dataset:
    """For events in the data's own terms, with the position of each one's user (-1 for none) and item.

    Where the data is a run of users out of more, `first_user` is the position at which that run starts.
    """
    owners = rows + first_user if first_user else rows
    basket_keys, baskets = coded_groups(data.basket_keys, events.baskets, owners)
    session_keys, sessions = coded_groups(data.session_keys, events.sessions, owners)
    data = replace(data, basket_keys=basket_keys, session_keys=session_keys)
    new = _as_one_row(data, events, items, baskets, sessions)
    if (is_anonymous := rows < 0).any():
        data = _with_anonymous_events(data, new.where(is_anonymous))
        new, rows = new.where(~is_anonymous), rows[~is_anonymous]
    if not len(rows):
        return data
    if not len(data.events.items) and (new.times is not None) == data.has_times:
        return _with_first_events(data, new, rows)
    # Only the rows that the events touch are sorted and merged again.
    touched = np.unique(rows)
    before, places = data.events.take(touched), np.searchsorted(touched, rows).astype(np.int32)
    after = _extended(before, _dated(new, places, before, data), places)
    merged = after.histories(data.feedback.has_ratings)
    histories = _with_rows(data.histories, touched, merged)
    if data.log is None and not after.has_codes and len(after.items) == len(merged.items):
        return replace(data, histories=histories)
    return replace(data, histories=histories, log=_with_rows(data.events, touched, after))


def appended(
    data: Dataset, log: EventLog, events: Events, rows: Ints | None = None, users: Ints | None = None
) -> EventLog:
    """A few rows of events with these added, at a cost that does not depend on the size of the data.

    `rows` has each event's row in `log`, the first by default. `users` has each row's position in the data, by which
    its baskets and sessions are known; rows are visitors by default. Events on unknown items are left out.
    """
    rows = np.zeros(len(events.items), np.int32) if rows is None else rows
    owners = np.full(len(rows), -1, np.int32) if users is None else users[rows]
    baskets = provisional_codes(data.basket_keys, events.baskets, owners)
    sessions = provisional_codes(data.session_keys, events.sessions, owners)
    items = data.items.find(events.items)
    is_kept = (items >= 0) & (rows >= 0) & ~_are_nothing(data, events)
    if log.times is None:
        events = replace(events, times=None)
    new = _as_one_row(data, _in_terms_of(data, events), items, baskets, sessions)
    new, rows = new.where(is_kept), rows[is_kept]
    return _extended(log, _dated(new, rows, log, data), rows)


def visitors_events(data: Dataset, events: Events, rows: Ints | None = None, n_rows: int = 1) -> EventLog:
    """Rows that hold these events alone, and have times only if they do."""
    nothing = Histories.empty((n_rows, data.n_items), has_times=data.has_times and events.times is not None)
    return appended(data, EventLog.of_histories(nothing), events, rows)


def unseen(data: Dataset, events: Events) -> Events:
    """Less those that the data has already: by user, item and time. Each event of the data accounts for one."""
    if events.users is None or events.times is None or data.events.times is None:
        return events
    rows = data.users.find(events.users)
    touched = np.unique(rows[rows >= 0])
    old = data.events.take(touched)
    key = ["user", "item", "time"]
    known = pl.DataFrame({"user": touched[old.users], "item": old.items, "time": old.times})
    given = pl.DataFrame({"user": rows, "item": data.items.find(events.items), "time": events.times})
    given = given.join(known.group_by(key).len("known"), on=key, how="left", maintain_order="left")
    is_new = pl.int_range(pl.len()).over(key) >= pl.col("known").fill_null(0)
    return events.where(given.select(is_new).to_series().to_numpy())


def with_events(
    histories: Histories, rows: Ints, items: Ints, values: Floats, times: Doubles | None, has_ratings: bool
) -> Histories:
    """For histories that stand alone, as in a simulated request."""
    new = EventLog(np.array([0, len(items)]), items, values, times, histories.n_items)
    return _extended(EventLog.of_histories(histories), new, rows).histories(has_ratings)


def _catalogued(data: Dataset, items: Ids, facts: Sequence[Facts]) -> Flags | None:
    if data.catalogued is None:
        return None
    catalogued = np.pad(data.catalogued, (0, len(items) - data.n_items))
    for table in facts:
        if table.authors is None:
            catalogued[items.find(table.ids)] = True
    return catalogued


def _are_nothing(data: Dataset, events: Events) -> Flags:
    """An event of weight 0, such as an impression, neither trains nor hides. Nor does a 0 off the scale."""
    if events.values is None:
        return np.zeros(len(events.items), np.bool_)
    if events.has_ratings:
        return data.feedback.are_placeholders(events.values) & (data.reading.unrated != 0)
    return events.values == 0


def _meaningful(data: Dataset, events: Events) -> Events:
    is_nothing = _are_nothing(data, events)
    return events.where(~is_nothing) if is_nothing.any() else events


def _in_terms_of(data: Dataset, events: Events) -> Events:
    values = events.values
    if values is not None and events.has_ratings and data.reading.unrated is not None:
        values = np.where(values == data.reading.unrated, np.float32(np.nan), values)
    adopted = data.feedback.adopt(values, events.has_ratings, len(events.items))
    if values is not None:
        adopted = np.where(np.isnan(values), values, adopted)
    return replace(events, values=adopted, times=events.times if data.has_times else None)


def _as_one_row(data: Dataset, events: Events, items: Ints, baskets: Ints | None, sessions: Ints | None) -> EventLog:
    assert events.values is not None
    values, (types, event_types) = events.values, _coded_types(data, events)
    if (is_unrated := np.isnan(values)).any():
        types = np.where(is_unrated, len(event_types), -1 if types is None else types).astype(np.int32)
        values, event_types = np.nan_to_num(values), (*event_types, UNRATED)
    bounds = np.array([0, len(items)])
    return EventLog(bounds, items, values, events.times, data.n_items, types, baskets, sessions, event_types)


def _coded_types(data: Dataset, events: Events) -> tuple[Ints | None, tuple[EventType, ...]]:
    if events.types is None or not events.types.count():
        return None, ()
    given = {one.name: one for one in events.event_types}
    words, codes = coded_words(events.types)
    found = [given.get(word) or data.event_type(word) for word in words]
    if None in found:
        raise DataError(f"The type of event {words[found.index(None)]!r} has no weight in this model.")
    return codes, tuple(one for one in found if one is not None)


def _with_first_events(data: Dataset, new: EventLog, rows: Ints) -> Dataset:
    """Most logs say no more than their histories, and are then not sorted a second time."""
    if new.has_codes:
        return data.with_events(new.regrouped(rows, data.n_users))
    shape = data.histories.shape
    histories = Histories.of_events(rows, new.items, new.values, new.times, shape, data.feedback.has_ratings)
    log = None if len(histories.items) == len(rows) else new.regrouped(rows, data.n_users)
    return replace(data, histories=histories, log=log)


def _dated(new: EventLog, rows: Ints, log: EventLog, data: Dataset) -> EventLog:
    """Events with no times count as happening now, after all others of their row."""
    if new.times is not None or log.times is None:
        return new
    latest = np.full(len(log), data.latest_time or 0.0)
    np.maximum.at(latest, log.users, log.times)
    return replace(new, times=latest[rows] + 1)


def _extended(log: EventLog, new: EventLog, rows: Ints) -> EventLog:
    return EventLog.stacked([log, new]).regrouped(np.concatenate([log.users, rows]), len(log))


def _with_anonymous_events(data: Dataset, new: EventLog) -> Dataset:
    """A row for each session, and for each basket outside any. Events with neither are left out."""
    if new.times is None and data.has_times:
        new = replace(new, times=np.full(len(new.items), (data.latest_time or 0.0) + 1))
    log = EventLog.stacked([data.anonymous, new])
    nothing = np.full(len(log.items), -1, np.int32)
    sessions, baskets = (nothing if codes is None else codes for codes in (log.sessions, log.baskets))
    groups = np.where(sessions >= 0, 2 * sessions.astype(np.int64), 2 * baskets.astype(np.int64) + 1)
    distinct, rows = np.unique(groups[groups >= 0], return_inverse=True)
    return data.with_anonymous(log.where(groups >= 0).regrouped(rows.astype(np.int32), len(distinct)))


def _with_rows[Rows: (Histories, EventLog)](whole: Rows, rows: Ints, replacements: Rows) -> Rows:
    if len(rows) == len(whole):
        return replacements
    sources = np.arange(len(whole), dtype=np.int32)
    sources[rows] = len(whole) + np.arange(len(rows))
    return whole.stacked([whole, replacements]).take(sources)


def _grown(ids: Ids, catalogue: Catalogue, logged: pl.Series | None, facts: Sequence[Facts]) -> tuple[Ids, Catalogue]:
    grown = ids if logged is None else ids.extended(logged)
    for table in facts:
        grown = grown.extended(table.ids)
    return grown, catalogue if grown is ids and not facts else catalogue.updated(grown, facts)
