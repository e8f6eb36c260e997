"""Sorts loose events into rows: a counting sort by user, then each row merged and ordered within the cache."""

from itertools import pairwise

import numpy as np

from recblend.arrays import Doubles, Floats, Ints, Longs
from recblend.kernels.jit import kernel, subroutine
from recblend.kernels.pool import run_each
from recblend.kernels.sparse import bounds_of

EVENTS_A_BLOCK = 1 << 18
MOST_SHARES = 4  # Dealing is bound by memory, and each share needs a cursor for every user.
FEW = 24  # events, which insertion sorts sooner than buckets do
CANCELLED = 1e-6  # What is left of 0.1 + 0.2 - 0.3 is rounding, and must not count as a like.


def grouped_events(
    users: Ints, items: Ints, values: Floats, times: Doubles | None, shape: tuple[int, int], keep_last: bool
) -> tuple[Longs, Ints, Floats, Doubles | None]:
    """Bounds, items, values and times, each row by time, then item. A pair's values add up, unless `keep_last`."""
    if not len(users) == len(items) == len(values) or (times is not None and len(times) != len(users)):
        raise ValueError("The events' arrays differ in length.")
    users, items, values = _plain(users, np.int32), _plain(items, np.int32), _plain(values, np.float32)
    moments = np.empty(0) if times is None else _plain(times, np.float64)
    if len(users) <= EVENTS_A_BLOCK:
        bounds, items, values, moments = _group_few(users, items, values, moments, *shape, keep_last)
        return bounds, items, values, None if times is None else moments
    bounds, rows = _by_user(users, (items, values, moments), shape)
    lengths = np.empty(shape[0], np.int64)

    def merge(block: tuple[int, int]) -> slice:
        start, stop = block
        return slice(
            bounds[start], _merge_rows(bounds[start : stop + 1], *rows, shape[1], keep_last, lengths[start:stop])
        )

    cuts = np.searchsorted(bounds, np.arange(EVENTS_A_BLOCK, len(users), EVENTS_A_BLOCK)).tolist()
    filled = 0
    for span in run_each(merge, list(pairwise([0, *cuts, shape[0]]))):
        if span.start > filled:  # Repeats have left a gap before this block.
            for array in rows:
                array[filled : filled + span.stop - span.start] = array[span]
        filled += span.stop - span.start
    kept: list[np.ndarray] = [array[:filled].copy() if 2 * filled < len(array) else array[:filled] for array in rows]
    return bounds_of(lengths), kept[0], kept[1], None if times is None else kept[2]


def events_by_user(
    users: Ints, items: Ints, values: Floats, times: Doubles, shape: tuple[int, int]
) -> tuple[Longs, Ints, Floats, Doubles]:
    """The same with nothing merged or sorted."""
    events = _plain(items, np.int32), _plain(values, np.float32), _plain(times, np.float64)
    bounds, rows = _by_user(_plain(users, np.int32), events, shape)
    return bounds, *rows


def _plain(array: np.ndarray, kind: type) -> np.ndarray:
    """As the kernels were compiled for."""
    return array if array.dtype.type is kind and array.flags.carray else np.array(array, kind)


@kernel
def _group_few(
    users: Ints, items: Ints, values: Floats, times: Doubles, height: int, width: int, keep_last: bool
) -> tuple[Longs, Ints, Floats, Doubles]:
    """The same steps in one call, since those of a request take less time than calling them."""
    lengths, bounds = _tally(users, items, height, width), np.zeros(height + 1, np.int64)
    for row in range(height):
        bounds[row + 1] = bounds[row] + lengths[row]
    own, cells, when = np.empty_like(items), np.empty_like(values), np.empty_like(times)
    _deal(users, bounds.copy(), items, values, times, own, cells, when)
    end = _merge_rows(bounds, own, cells, when, width, keep_last, lengths)
    for row in range(height):
        bounds[row + 1] = bounds[row] + lengths[row]
    return bounds, own[:end], cells[:end], when[:end]


def _by_user(
    users: Ints, events: tuple[Ints, Floats, Doubles], shape: tuple[int, int]
) -> tuple[Longs, tuple[Ints, Floats, Doubles]]:
    """The rows' bounds, and the events with each user's side by side, in the order given."""
    count = min(MOST_SHARES, len(users) // EVENTS_A_BLOCK + 1)
    shares = [slice(len(users) * share // count, len(users) * (share + 1) // count) for share in range(count)]
    tallies = run_each(lambda share: _tally(users[share], events[0][share], *shape), shares)
    bounds = bounds_of(sum(tallies))
    cursors = np.cumsum([bounds[:-1], *tallies[:-1]], axis=0)
    dealt = np.empty_like(events[0]), np.empty_like(events[1]), np.empty_like(events[2])

    def deal(n: int) -> None:
        own = shares[n]
        _deal(users[own], cursors[n], events[0][own], events[1][own], events[2][own], *dealt)

    run_each(deal, range(count))
    return bounds, dealt


@kernel
def _tally(users: Ints, items: Ints, height: int, width: int) -> Longs:
    counts = np.zeros(height, np.int64)
    for event in range(len(users)):
        if not (0 <= users[event] < height and 0 <= items[event] < width):
            raise ValueError("An event lies outside the matrix.")
        counts[np.uint32(users[event])] += 1
    return counts


@kernel
def _deal(
    users: Ints,
    cursors: Longs,
    items: Ints,
    values: Floats,
    times: Doubles,
    to_items: Ints,
    to_values: Floats,
    to_times: Doubles,
) -> None:
    for event in range(len(users)):
        user = np.uint32(users[event])
        place = np.uint64(cursors[user])
        cursors[user] += 1
        to_items[place], to_values[place] = items[event], values[event]
        if len(times):
            to_times[place] = times[event]


@kernel
def _merge_rows(
    bounds: Longs, items: Ints, values: Floats, times: Doubles, width: int, keep_last: bool, lengths: Longs
) -> int:
    """In place: leaves the rows side by side from `bounds[0]` on, and returns where they end."""
    longest, has_times = 0, len(times) > 0
    for row in range(len(lengths)):
        longest = max(longest, bounds[row + 1] - bounds[row])
    # Needs no clearing: a slot counts only if the row's item at that slot points back to it.
    slots = np.empty(width, np.uint32)
    own, when = np.empty(longest, np.int32), np.empty(longest, np.float64)
    sums, sizes = np.empty(longest, np.float64), np.empty(longest, np.float64)
    spare, spare_when, work = np.empty_like(own), np.empty_like(when), np.empty((3, longest + 2), np.uint32)
    end = bounds[0]
    for row in range(len(lengths)):
        size = 0
        for event in range(np.uint64(bounds[row]), np.uint64(bounds[row + 1])):
            item, value, time = items[event], values[event], times[event] if has_times else 0.0
            slot = slots[np.uint32(item)]
            if (slot >= size) | (own[np.uint64(min(slot, size))] != item):
                slot = slots[np.uint32(item)] = np.uint32(size)
                own[slot], sums[slot], sizes[slot], when[slot] = item, value, abs(value), time
                size += 1
            elif not keep_last:
                sums[slot] += value
                sizes[slot] += abs(value)
                when[slot] = max(when[slot], time)
            elif time >= when[slot]:
                sums[slot], sizes[slot], when[slot] = value, abs(value), time
        if size > FEW:
            _sort_roughly(own, when, size, spare, spare_when, work)
        _sort_by_insertion(own, when, size)
        for place in range(size):
            slot, out = slots[np.uint32(own[place])], np.uint64(end + place)
            items[out], values[out] = own[place], 0.0 if abs(sums[slot]) < CANCELLED * sizes[slot] else sums[slot]
            if has_times:
                times[out] = when[place]
        lengths[row] = size
        end += size
    return end


@subroutine
def _sort_roughly(
    all_items: Ints, all_times: Doubles, size: int, spare: Ints, spare_times: Doubles, work: np.ndarray
) -> None:
    """Spreads events over as many buckets, by time or else by item, and again each bucket with more than a few."""
    buckets, starts, waiting = work[0], work[1], work[2]
    waiting[0], waiting[1], depth = 0, size, 2
    while depth:
        depth -= 2
        first, stop = waiting[depth], waiting[depth + 1]
        items, times = all_items[first:stop], all_times[first:stop]
        count, low, high = len(items), times[0], times[0]
        for place in range(count):
            low, high = min(low, times[place]), max(high, times[place])
        by_item = low == high
        if by_item:
            low = high = items[0]
            for place in range(count):
                low, high = min(low, items[place]), max(high, items[place])
        scale = (count - 1) / (high - low)
        if not 0 < scale < np.inf:
            continue
        starts[: count + 1] = 0
        for place in range(count):
            spare[place], spare_times[place] = items[place], times[place]
            buckets[place] = min(np.uint32(((items[place] if by_item else times[place]) - low) * scale), count - 1)
        for place in range(count):
            starts[buckets[place] + np.uint32(1)] += 1
        for bucket in range(count):
            held = starts[bucket + 1]
            if FEW < held < count:
                waiting[depth], waiting[depth + 1] = first + starts[bucket], first + starts[bucket] + held
                depth += 2
            starts[bucket + 1] = starts[bucket] + held
        for place in range(count):
            to = starts[buckets[place]]
            starts[buckets[place]] = to + 1
            items[to], times[to] = spare[place], spare_times[place]


@subroutine
def _sort_by_insertion(items: Ints, times: Doubles, size: int) -> None:
    one = np.uint64(1)
    for place in range(one, np.uint64(size)):
        item, time, to = items[place], times[place], np.uint64(place)
        while to and (time < times[to - one]) | ((time == times[to - one]) & (item < items[to - one])):
            items[to], times[to] = items[to - one], times[to - one]
            to -= one
        items[to], times[to] = item, time
