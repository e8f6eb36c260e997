"""Adds events, users and items to a `Dataset`. Positions that were given out stay as they are."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from recblend.arrays import Doubles, Floats, Ints
from recblend.data.catalogue import Catalogue, Facts
from recblend.data.dataset import Dataset
from recblend.data.histories import Histories
from recblend.data.ids import Ids
from recblend.data.loading import Events


def updated(
    data: Dataset, events: Events | None = None, item_facts: Sequence[Facts] = (), user_facts: Sequence[Facts] = ()
) -> Dataset:
    """The result has no `log`, since answering needs none."""
    users, attributes = _grown(data.users, data.attributes, None if events is None else events.users, user_facts)
    items, catalogue = _grown(data.items, data.catalogue, None if events is None else events.items, item_facts)
    indptr = np.pad(data.histories.indptr, (0, len(users) - data.n_users), "edge")
    histories = replace(data.histories, indptr=indptr, n_items=len(items))
    if events is not None and events.users is not None:
        values = data.feedback.adopt(events.values, events.has_ratings, len(events.items))
        rows, columns = users.find(events.users), items.find(events.items)
        if events.has_types and not data.feedback.has_ratings and (values < 0).any():
            histories = _silenced(histories, rows[values < 0], columns[values < 0], -values[values < 0])
        histories = with_events(histories, rows, columns, values, events.times, data.feedback.has_ratings)
    return replace(
        data, users=users, items=items, histories=histories, catalogue=catalogue, attributes=attributes, log=None
    )


def for_training(data: Dataset, events: Events) -> Dataset:
    """As `updated`, but with a log. The events have users, times, and values in the data's own terms."""
    assert events.users is not None and events.values is not None
    grown, old = updated(data, events), data.histories if data.log is None else data.log
    return grown.with_log(
        np.concatenate([old.users, grown.users.find(events.users)]),
        np.concatenate([old.items, grown.items.find(events.items)]),
        np.concatenate([old.values, events.values]),
        _joined(old.times, events.times),
    )


def with_events(
    histories: Histories, rows: Ints, items: Ints, values: Floats, times: Doubles | None, has_ratings: bool
) -> Histories:
    """Events with no times count as the latest. Only the rows that they touch are sorted again."""
    touched, places = np.unique(rows, return_inverse=True)
    before = histories.take(touched)
    if times is None and histories.times is not None:
        times = np.full(len(rows), histories.times.max(initial=0) + 1)
    after = Histories.of_events(
        np.concatenate([before.users, places.astype(np.int32)]),
        np.concatenate([before.items, items]),
        np.concatenate([before.values, values]),
        _joined(before.times, times),
        before.shape,
        has_ratings,
    )
    if len(touched) == len(histories):
        return after
    both = Histories(
        np.concatenate([histories.indptr, after.indptr[1:] + histories.indptr[-1]]),
        np.concatenate([histories.items, after.items]),
        np.concatenate([histories.values, after.values]),
        _joined(histories.times, after.times),
        histories.n_items,
    )
    current = np.arange(len(histories), dtype=np.int32)
    current[touched] = len(histories) + np.arange(len(touched))
    return both.take(current)


def _silenced(histories: Histories, rows: Ints, items: Ints, rejections: Floats) -> Histories:
    """No pair stays stronger than its rejection, or the views that led to a returned purchase would be a like."""
    values = histories.values.copy()
    for row, item, rejection in zip(rows, items, rejections, strict=True):
        span = slice(*histories.indptr[row : row + 2])
        np.minimum(values[span], rejection, out=values[span], where=histories.items[span] == item)
    return replace(histories, values=values)


def _joined(earlier: Doubles | None, later: Doubles | None) -> Doubles | None:
    return None if earlier is None or later is None else np.concatenate([earlier, later])


def _grown(ids: Ids, catalogue: Catalogue, logged: pl.Series | None, facts: Sequence[Facts]) -> tuple[Ids, Catalogue]:
    grown = ids if logged is None else ids.extended(logged)
    for table in facts:
        grown = grown.extended(table.ids)
    return grown, catalogue if grown is ids and not facts else catalogue.updated(grown, facts)
