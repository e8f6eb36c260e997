"""Loops over histories: rows of events, oldest first."""

import numpy as np

from recblend.arrays import Doubles, Flags, Floats, Ints, Longs
from recblend.kernels.jit import kernel
from recblend.kernels.lanes import prefetch

AHEAD = 4
LINE = 8  # times in a line of the cache


@kernel
def decay_by_order(indptr: Longs, times: Doubles, half_life: float) -> Floats:
    """Halves every `half_life` events back from each row's latest. Events at one moment share their mean weight."""
    weights = np.empty(len(times), np.float32)
    step = 0.5 ** (1 / half_life)
    for row in range(len(indptr) - 1):
        stop, weight = indptr[row + 1], 1.0
        while stop > indptr[row]:
            start, total = stop, 0.0
            while start == stop or (start > indptr[row] and times[start - 1] == times[stop - 1]):
                start -= 1
                total += weight
                weight *= step
            for event in range(start, stop):
                weights[event] = total / (stop - start)
            stop = start
            if weight < 1e-3:  # An exact 0 lets products skip the rest.
                weight = 0.0
    return weights


@kernel
def events_by_item(items: Ints, bounds: Longs) -> Longs:
    """A stable argsort, given where each item's events start."""
    order, cursors = np.empty(len(items), np.int64), bounds.copy()
    for event, item in enumerate(items):
        prefetch(order, cursors[items[min(event + 4 * AHEAD, len(items) - 1)]])
        order[cursors[item]] = event
        cursors[item] += 1
    return order


@kernel
def events_near(
    events: Longs, users: Ints, indptr: Longs, items: Ints, times: Doubles, likes: Floats, window: int, backward: float
) -> tuple[Ints, Floats]:
    """For each event, the `window` items before and after it in its history, weighted by nearness and liking.

    Places past the end of a history have weight 0. Events at one moment are as much before as after each other.
    """
    near, weights = np.zeros((len(events), 2 * window), np.int32), np.zeros((len(events), 2 * window), np.float32)
    for row, event in enumerate(events):
        coming = events[min(row + AHEAD, len(events) - 1)]
        prefetch(users, coming)
        for other in range(max(coming - window, 0), min(coming + window + LINE, len(items)), LINE):
            prefetch(items, other)
            prefetch(times, other)
            prefetch(likes, other)
        user = users[event]
        start = max(indptr[user], event - window)
        for other in range(start, min(indptr[user + 1], event + window + 1)):
            if other != event:
                gap = times[other] - times[event]
                direction = 1.0 if gap > 0 else backward if gap < 0 else (1 + backward) / 2
                place = other - start - (other > event)
                near[row, place] = items[other]
                weights[row, place] = likes[event] * likes[other] * direction * (1 - (abs(other - event) - 1) / window)
    return near.ravel(), weights.ravel()


@kernel
def are_among(indptr: Longs, items: Ints, other_indptr: Longs, other_items: Ints, n_items: int) -> Flags:
    found = np.zeros(len(items), np.bool_)
    last_row = np.full(n_items, -1, np.int64)
    for row in range(min(len(indptr), len(other_indptr)) - 1):
        for entry in range(other_indptr[row], other_indptr[row + 1]):
            last_row[other_items[entry]] = row
        for entry in range(indptr[row], indptr[row + 1]):
            found[entry] = last_row[items[entry]] == row
    return found
