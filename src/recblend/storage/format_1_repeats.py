"""Estimates the events behind the histories of a format 1 file, so that `auto` can learn repeat purchases again.

Such a file holds each pair once, with its summed strength and last time. For each item it holds the usual strength
of one event (`portions`) and how often the item was taken again (`loyalty`). That gives each item's number of
repeats. They go to the strongest pairs, at moments when other pairs show that the user was active and the item in
demand. Without the latter, seasonal items would spread over the whole year, and the ranker would ignore trends.
"""

import numpy as np

from recblend.arrays import Doubles, Floats, Longs
from recblend.data.clock import Clock
from recblend.data.event_log import EventLog
from recblend.data.histories import Histories

PERIODS = 24  # of the log, each with as many pairs, in which an item's demand is counted
FLOOR = 0.1  # pairs that every item is taken to have in every period besides
TRIES = 8  # earlier pairs of its user, among whose times an event's is chosen
ROUNDS = 4  # of telling users who take much at a time from those who come back often
USER_PRIOR = 3  # pairs of the usual size that each user is taken to have besides


def estimated_log(histories: Histories, portions: Floats, loyalty: Floats, rng: np.random.Generator) -> EventLog:
    """Each pair's events add up to its strength, and the last is at its time."""
    past = _Past(histories, rng)
    every_pair = np.arange(len(histories.items))
    _, demand = past.draw(every_pair)
    counts = _event_counts(histories, portions, loyalty, past.moments * demand, past.moments, rng)
    repeated = np.repeat(every_pair, counts - 1)
    pairs = np.concatenate([repeated, every_pair])
    times = np.concatenate([past.draw(repeated)[0], past.times])
    values = (histories.values / counts).astype(np.float32)[pairs]
    one_row = EventLog(np.array([0, len(pairs)]), histories.items[pairs], values, times, histories.n_items)
    return one_row.regrouped(histories.users[pairs], len(histories))


class _Past:
    """When a pair's earlier events may have been: while its user was active and its item in demand."""

    def __init__(self, histories: Histories, rng: np.random.Generator) -> None:
        assert histories.times is not None
        self.times, self._items, self._rng = histories.times, histories.items, rng
        users = histories.users
        is_first = (np.diff(self.times, prepend=np.nan) != 0) | (np.diff(users, prepend=-1) != 0)
        own_moment = np.cumsum(is_first) - 1
        self._starts, self._stops = histories.indptr[users], np.flatnonzero(is_first)[own_moment]
        self.moments = own_moment - own_moment[self._starts]  # at which each pair's user was active before
        self._periods = (Clock.of(self.times).read(self.times) * PERIODS).astype(np.int64).clip(max=PERIODS - 1)
        counts = np.zeros((histories.n_items, PERIODS), np.float32)
        np.add.at(counts, (self._items, self._periods), 1)
        self._demand = (counts + FLOOR) / (counts.max(axis=1, keepdims=True) + FLOOR)

    def draw(self, pairs: Longs) -> tuple[Doubles, Doubles]:
        """An earlier time for each of these pairs, and the mean demand for its item at the times that were tried."""
        starts, stops = self._starts[pairs], self._stops[pairs]
        chosen, total = pairs.copy(), np.zeros(len(pairs))
        for _ in range(TRIES):
            tried = starts + (self._rng.random(len(pairs)) * (stops - starts)).astype(np.int64)
            demand = self._demand[self._items[pairs], self._periods[tried]]
            total += demand
            chosen = np.where(self._rng.random(len(pairs)) * total < demand, tried, chosen)
        times = self.times[chosen]
        times[starts == stops] = _any_times_before(self.times[pairs[starts == stops]], self.times, self._rng)
        return times, total / TRIES


def _event_counts(
    histories: Histories, portions: Floats, loyalty: Floats, chances: Doubles, earlier: Longs, rng: np.random.Generator
) -> Longs:
    """A pair's share of its item's repeats grows with its strength, and with the `chances` that its user had."""
    users, items, is_positive = histories.users, histories.items, histories.values > 0
    portions = np.nan_to_num(portions, nan=1)  # Items that came after training have none.
    if (portions == 1).all():  # Then a strength is a count.
        return np.rint(histories.values).clip(1).astype(np.int64)
    repeats = _repeats_by_item(histories.item_counts, loyalty)
    log_sizes = np.log(np.where(is_positive, histories.values / portions[items], 1))
    pairs_by_user = np.bincount(users, is_positive, len(histories))
    extra = np.zeros(len(items))
    for _ in range(ROUNDS):
        user_sizes = np.bincount(users, log_sizes - np.log1p(extra), len(histories)) / (pairs_by_user + USER_PRIOR)
        shares = is_positive * np.log1p(chances) * np.logaddexp(0, log_sizes - user_sizes[users]) ** 2
        totals = np.bincount(items, shares, histories.n_items).clip(1e-9)
        extra = np.minimum(shares * (repeats / totals)[items], earlier)
    return 1 + np.floor(extra + rng.random(len(items))).astype(np.int64)


def _repeats_by_item(pairs: Longs, loyalty: Floats) -> Doubles:
    """Solves `loyalty = log((repeats + 2) / (rate * pairs + 2))`, where `rate` is all repeats over all pairs."""
    ratios = np.exp(np.nan_to_num(loyalty).astype(np.float64))
    # No item has fewer than 0 repeats, and in nearly every log some item has just that.
    rate = ((2 / ratios - 2) / pairs.clip(1)).max(initial=0)
    return (ratios * (rate * pairs + 2) - 2).clip(0)


def _any_times_before(limits: Doubles, times: Doubles, rng: np.random.Generator) -> Doubles:
    ordered = np.sort(times)
    return ordered[(rng.random(len(limits)) * np.searchsorted(ordered, limits)).astype(np.int64)]
