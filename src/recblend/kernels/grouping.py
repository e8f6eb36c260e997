"""Sorts loose events into rows: a counting sort by user, then each row merged and ordered within the cache."""

from itertools import pairwise
from typing import Any

import numpy as np

from recblend.arrays import Doubles, Floats, Ints, Longs
from recblend.kernels.jit import kernel
from recblend.kernels.pool import run_each
from recblend.kernels.sparse import bounds_of

EVENTS_A_BLOCK = 1 << 18
RUN = 8  # sorted by insertion, before merging starts
CANCELLED = 1e-6  # What is left of 0.1 + 0.2 - 0.3 is rounding, and must not count as a like.


def grouped_events(
    users: Ints, items: Ints, values: Floats, times: Doubles | None, shape: tuple[int, int], keep_last: bool
) -> tuple[Longs, Ints, Floats, Doubles | None]:
    """Bounds, items, values and times, each row by time, then item. A pair's values add up, unless `keep_last`."""
    users, items = (np.require(ids, np.int32, "CW") for ids in (users, items))
    moments = np.empty(0) if times is None else np.require(times, np.float64, "CW")
    events = items, np.require(values, np.float32, "CW"), moments
    if not len(users) == len(items) == len(values) or (times is not None and len(times) != len(users)):
        raise ValueError("The events' arrays differ in length.")
    bounds, order = _by_user(users, items, *shape)
    merged = tuple(np.empty_like(array) for array in events)
    lengths = np.empty(shape[0], np.int64)

    def merge(rows: tuple[int, int]) -> slice:
        start, stop = rows
        end = _merge_rows(bounds[start : stop + 1], order, *events, shape[1], keep_last, lengths[start:stop], *merged)
        return slice(bounds[start], end)

    cuts = np.searchsorted(bounds, np.arange(EVENTS_A_BLOCK, len(users), EVENTS_A_BLOCK)).tolist()
    filled = 0
    for span in run_each(merge, list(pairwise([0, *cuts, shape[0]]))):
        if span.start > filled:  # Repeats have left a gap before this block.
            for array in merged:
                array[filled : filled + span.stop - span.start] = array[span]
        filled += span.stop - span.start
    kept = [array[:filled].copy() if 2 * filled < len(array) else array[:filled] for array in merged]
    return bounds_of(lengths), kept[0], kept[1], None if times is None else kept[2]


@kernel
def _by_user(users: Ints, items: Ints, height: int, width: int) -> tuple[Longs, Any]:
    """The rows' bounds, and which event lies at each place. A user's events keep their order."""
    bounds = np.zeros(height + 2, np.int64)
    for event in range(len(users)):
        if not (0 <= users[event] < height and 0 <= items[event] < width):
            raise ValueError("An event lies outside the matrix.")
        bounds[np.uint32(users[event]) + 2] += 1
    for row in range(height):
        bounds[row + 2] += bounds[row + 1]
    order = np.empty(len(users), np.uint32)
    for event in range(len(users)):
        cursor = np.uint32(users[event] + 1)
        order[np.uint64(bounds[cursor])] = event
        bounds[cursor] += 1
    return bounds[:-1], order


@kernel
def _merge_rows(
    bounds: Longs,
    order: Any,
    items: Ints,
    values: Floats,
    times: Doubles,
    width: int,
    keep_last: bool,
    lengths: Longs,
    out_items: Ints,
    out_values: Floats,
    out_times: Doubles,
) -> int:
    """Writes the rows side by side from `bounds[0]` on, and returns where they end. No times is an empty array."""
    longest, has_times = 0, len(times) > 0
    for row in range(len(lengths)):
        longest = max(longest, bounds[row + 1] - bounds[row])
    # Needs no clearing: a slot counts only if the row's item at that slot points back to it.
    slots = np.empty(width, np.uint32)
    own, spare = np.empty(longest, np.int32), np.empty(longest, np.int32)
    when, spare_when = np.empty(longest, np.float64), np.empty(longest, np.float64)
    sums, sizes = np.empty(longest, np.float64), np.empty(longest, np.float64)
    end = bounds[0]
    for row in range(len(lengths)):
        events = order[bounds[row] : bounds[row + 1]]
        for place in range(len(events)):  # A loop of nothing but loads lets their cache misses overlap.
            event = events[place]
            own[place], sums[place], when[place] = items[event], values[event], times[event] if has_times else 0.0
        size = 0
        for place in range(len(events)):
            item, value, time = own[place], sums[place], when[place]
            slot = slots[np.uint32(item)]
            if slot >= size or own[slot] != item:
                slots[np.uint32(item)] = size
                own[size], sums[size], sizes[size], when[size] = item, value, abs(value), time
                size += 1
            elif not keep_last:
                sums[slot] += value
                sizes[slot] += abs(value)
                when[slot] = max(when[slot], time)
            elif time >= when[slot]:
                sums[slot], sizes[slot], when[slot] = value, abs(value), time
        ordered, moments = _sorted(own, when, spare, spare_when, size)
        for place in range(size):
            slot = slots[np.uint32(ordered[place])]
            out_items[end + place] = ordered[place]
            out_values[end + place] = 0.0 if abs(sums[slot]) < CANCELLED * sizes[slot] else sums[slot]
            if has_times:
                out_times[end + place] = moments[place]
        lengths[row] = size
        end += size
    return end


@kernel
def _sorted(items: Ints, times: Doubles, spare: Ints, spare_times: Doubles, size: int) -> tuple[Ints, Doubles]:
    """A merge sort by time and item. Returns whichever pair of arrays the result ends up in."""
    for place in range(1, size):
        item, time, to = items[place], times[place], place
        while to % RUN and _is_before(time, item, times[to - 1], items[to - 1]):
            items[to], times[to] = items[to - 1], times[to - 1]
            to -= 1
        items[to], times[to] = item, time
    span = RUN
    while span < size:
        for start in range(0, size, 2 * span):
            middle, stop = np.uint64(min(start + span, size)), np.uint64(min(start + 2 * span, size))
            left, right, out = np.uint64(start), middle, np.uint64(start)
            while left < middle and right < stop:
                # With no branch on the comparison, which no predictor could learn.
                is_right = _is_before(times[right], items[right], times[left], items[left])
                taken = right if is_right else left
                spare[out], spare_times[out] = items[taken], times[taken]
                left, right, out = left + np.uint64(not is_right), right + np.uint64(is_right), out + np.uint64(1)
            for taken in range(left if left < middle else right, middle if left < middle else stop):
                spare[out], spare_times[out] = items[taken], times[taken]
                out += np.uint64(1)
        items, spare, times, spare_times = spare, items, spare_times, times
        span *= 2
    return items, times


@kernel
def _is_before(time: float, item: int, other_time: float, other_item: int) -> bool:
    return (time < other_time) | ((time == other_time) & (item < other_item))
