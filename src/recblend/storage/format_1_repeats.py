"""Estimates the events behind the histories of a format 1 file, so that `auto` can learn repeat purchases again.

Such a file holds each pair once, with its summed strength and last time. For each item it holds the usual strength
of one event (`portions`) and how often the item was taken again (`loyalty`). That gives each item's number of
repeats. They go to the strongest pairs, at moments when other pairs show that the user was active.
"""

import numpy as np

from recblend.arrays import Doubles, Floats, Longs
from recblend.data.event_log import EventLog
from recblend.data.histories import Histories
from recblend.kernels.sparse import bounds_of, row_of_entries

ROUNDS = 4  # of telling users who take much at a time from those who come back often
USER_PRIOR = 3  # pairs of the usual size that each user is taken to have besides


def estimated_log(histories: Histories, portions: Floats, loyalty: Floats, rng: np.random.Generator) -> EventLog:
    """Each pair's events add up to its strength, and the last is at its time."""
    times = histories.times
    assert times is not None
    moments, own_moment, earlier = _moments(histories, times)
    counts = _event_counts(histories, portions, loyalty, earlier, rng)
    bounds = bounds_of(counts)
    pairs = row_of_entries(bounds)
    # The events before a pair's last take distinct moments, drawn from those that its user had before.
    steps_back = np.arange(len(pairs)) - bounds[pairs]
    draws = np.where(steps_back == 0, 0, rng.random(len(pairs)))
    draws = draws[np.lexsort((draws, pairs))]
    spare = (earlier - counts + 2).clip(0)
    moments_back = steps_back + (draws * spare[pairs]).astype(np.int64)
    is_known = moments_back <= earlier[pairs]
    event_times = moments[np.where(is_known, own_moment[pairs] - moments_back, 0)]
    event_times[~is_known] = _any_times_before(times[pairs[~is_known]], times, rng)
    values = (histories.values / counts).astype(np.float32)[pairs]
    one_row = EventLog(np.array([0, len(pairs)]), histories.items[pairs], values, event_times, histories.n_items)
    return one_row.regrouped(histories.users[pairs], len(histories))


def _moments(histories: Histories, times: Doubles) -> tuple[Doubles, Longs, Longs]:
    """Each user's distinct times; and for each pair, which of those it has and how many of its user's are earlier."""
    users = histories.users
    is_first = (np.diff(times, prepend=np.nan) != 0) | (np.diff(users, prepend=-1) != 0)
    own = np.cumsum(is_first) - 1
    return times[is_first], own, own - own[histories.indptr[users]]


def _event_counts(
    histories: Histories, portions: Floats, loyalty: Floats, earlier: Longs, rng: np.random.Generator
) -> Longs:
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
        shares = is_positive * np.log1p(earlier) * np.logaddexp(0, log_sizes - user_sizes[users]) ** 2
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
