"""Keeps a crawler, or a shared account, from costing or counting more in training than any real user."""

from dataclasses import replace

import numpy as np

from recblend.arrays import Flags, Longs
from recblend.data.dataset import Dataset
from recblend.data.event_log import EventLog

TIMES_A_HEAVY_USER = 20
HEAVY = 0.95  # the quantile of users' lengths
LOWEST_LIMIT, HIGHEST_LIMIT = 500, 20_000


def bounded(data: Dataset) -> Dataset:
    """What models learn from: of a user far longer than all the others, only the latest items and events."""
    data = with_latest_items(data, length_limit(data.histories.lengths))
    if data.log is not None and (log := _latest_events(data.log)) is not data.log:
        data = data.with_events(log)
    if (anonymous := _latest_events(data.anonymous)) is not data.anonymous:
        data = replace(data, anonymous_log=anonymous)
    return data


def with_latest_items(data: Dataset, limit: int) -> Dataset:
    """With at most this many for each user."""
    histories = data.histories
    return (
        data if histories.lengths.max(initial=0) <= limit else data.without(~_latest_entries(histories.indptr, limit))
    )


def length_limit(lengths: Longs) -> int:
    active = lengths[lengths > 0]
    heavy = np.quantile(active, HEAVY, method="lower") if len(active) else 0
    return int(np.clip(TIMES_A_HEAVY_USER * heavy, LOWEST_LIMIT, HIGHEST_LIMIT))


def _latest_events(log: EventLog) -> EventLog:
    limit = length_limit(log.lengths)
    return log if log.lengths.max(initial=0) <= limit else log.where(_latest_entries(log.indptr, limit))


def _latest_entries(indptr: Longs, limit: int) -> Flags:
    kept = np.ones(indptr[-1], np.bool_)
    for row in np.flatnonzero(np.diff(indptr) > limit):
        kept[indptr[row] : indptr[row + 1] - limit] = False
    return kept
