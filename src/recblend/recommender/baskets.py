"""Which items go together: counted over the data's baskets or, without any, over the nearest thing that it has."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np

from recblend.arrays import Doubles, Floats, Longs
from recblend.data.clock import ages_in_log
from recblend.data.dataset import Dataset
from recblend.data.event_log import EventLog
from recblend.data.histories import Histories
from recblend.kernels.products import sparse_times_sparse
from recblend.kernels.sparse import Sparse, row_of_entries
from recblend.kernels.touched import sparse_product
from recblend.models.popular import DAY
from recblend.recommender.purchases import are_purchases
from recblend.scoring.cache import cached_for

type Grouping = Literal["baskets", "sessions", "same-day", "histories"]

MOST_EVENTS = 2_000_000  # the latest, so that counting again after an update stays quick
BASKETS_AN_ITEM = 1_000  # the latest, which bounds the cost of a request
HALF_LIFE = 0.5  # as a share of the log
POPULARITY_DISCOUNT = 0.25  # a power; without it every list ends in the same best sellers
GROUPED_SHARE = 0.2  # of events that must have company, for a grouping to be of use


@dataclass(frozen=True, eq=False)
class Baskets:
    grouping: Grouping
    of_item: Sparse  # items by baskets; a row adds up to 1
    contents: Sparse  # baskets by items

    @classmethod
    def of(cls, data: Dataset) -> Baskets:
        return cached_for(data.histories, "baskets", lambda: cls._counted(data))

    @classmethod
    def _counted(cls, data: Dataset) -> Baskets:
        log = _latest_events(data)
        for grouping, keys in _groupings(data, log):  # noqa: B007
            groups = _grouped(log, keys)
            groups = groups.take(np.flatnonzero(groups.lengths > 1).astype(np.int32))
            if len(groups.items) > GROUPED_SHARE * np.count_nonzero(keys >= 0):
                break
        ages = np.zeros(len(groups)) if groups.times is None else ages_in_log(groups.times[groups.indptr[1:] - 1])
        oldest_first = np.argsort(-ages, kind="stable").astype(np.int32)
        contents = groups.matrix(np.ones(len(groups.items))).take(oldest_first)
        # Two items of a small basket have more to do with each other than two of a large one.
        weights = np.exp2(-ages[oldest_first] / HALF_LIFE) / np.sqrt(contents.lengths)
        of_item = contents.scaled(rows=weights).transposed()
        from_the_end = of_item.indptr[1:][row_of_entries(of_item.indptr)] - np.arange(len(of_item.indices))
        discounts = (of_item.lengths + 10.0) ** -POPULARITY_DISCOUNT
        of_item = of_item.where(from_the_end <= BASKETS_AN_ITEM)
        shares = of_item.scaled(rows=1 / np.maximum(of_item.row_sums(), 1e-30))
        return cls(grouping, shares, contents.scaled(columns=discounts))

    def scores(self, items: Sparse) -> Floats:
        """For each row of items: the share of their baskets that hold each other item, less for a popular one."""
        return sparse_times_sparse(sparse_product(items, self.of_item), self.contents)


def _latest_events(data: Dataset) -> EventLog:
    """The likes of users and of anonymous visitors."""
    log = EventLog.stacked([data.events, data.anonymous])
    is_kept = data.feedback.is_liked(log.values)
    if (excess := len(log.items) - MOST_EVENTS) > 0:
        order: Doubles = np.arange(len(log.items), dtype=np.float64) if log.times is None else log.times
        is_kept &= order >= np.partition(order, excess)[excess]
    return log.where(is_kept)


def _groupings(data: Dataset, log: EventLog) -> Iterator[tuple[Grouping, Longs]]:
    """Each event's group, or -1, from the most telling grouping to the least."""
    rows = log.users.astype(np.int64)
    if log.baskets is not None:
        yield "baskets", np.where(are_purchases(data, log), log.baskets, -1).astype(np.int64)
    if log.sessions is not None:
        yield "sessions", log.sessions.astype(np.int64)
    if log.times is not None:
        days, numbers = np.unique(log.times // DAY, return_inverse=True)
        yield "same-day", rows * len(days) + numbers
    yield "histories", rows


def _grouped(log: EventLog, keys: Longs) -> Histories:
    """A row for each group, with each of its items once."""
    log = log.where(keys >= 0)
    distinct, rows = np.unique(keys[keys >= 0], return_inverse=True)
    shape = len(distinct), log.n_items
    return Histories.of_events(rows.astype(np.int32), log.items, log.values, log.times, shape, has_ratings=False)
