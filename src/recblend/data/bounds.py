"""Keeps a crawler, or a shared account, from costing and teaching more than any real user does."""

from dataclasses import replace

import numpy as np

from recblend.arrays import Flags, Longs
from recblend.data.dataset import Dataset

TIMES_A_HEAVY_USER = 20
HEAVY = 0.95  # the quantile of users' lengths
LOWEST_LIMIT, HIGHEST_LIMIT = 500, 20_000


def bounded(data: Dataset) -> Dataset:
    """What models learn from: of a user far longer than all the others, only the latest items and events."""
    if (kept := _latest_entries(data.histories.indptr)) is not None:
        data = data.without(~kept)
    if data.log is not None and (kept := _latest_entries(data.log.indptr)) is not None:
        data = data.with_events(data.log.where(kept))
    if (kept := _latest_entries(data.anonymous.indptr)) is not None:
        data = replace(data, anonymous_log=data.anonymous.where(kept))
    return data


def length_limit(lengths: Longs) -> int:
    active = lengths[lengths > 0]
    heavy = np.quantile(active, HEAVY, method="lower") if len(active) else 0
    return int(np.clip(TIMES_A_HEAVY_USER * heavy, LOWEST_LIMIT, HIGHEST_LIMIT))


def _latest_entries(indptr: Longs) -> Flags | None:
    """None where no row is over the limit."""
    lengths = np.diff(indptr)
    limit = length_limit(lengths)
    if lengths.max(initial=0) <= limit:
        return None
    kept = np.ones(indptr[-1], np.bool_)
    for row in np.flatnonzero(lengths > limit):
        kept[indptr[row] : indptr[row + 1] - limit] = False
    return kept
