"""Fills the places of lists from ranked items, around pinned items and within caps on groups of items."""

import numpy as np

from recblend.arrays import Flags, Ints, Longs
from recblend.kernels.jit import kernel

PINNED = -1


@kernel
def fill_places(
    ranked: Ints,
    k: int,
    pins: Ints,
    pin_ranks: Ints,
    shown_bounds: Longs,
    shown: Ints,
    group_bounds: Longs,
    groups: Ints,
    limits: Ints,
    allowed: Flags,
) -> tuple[Ints, Ints, Ints, Flags]:
    """`ranked` has a row of items for each list, best first, and `pins` one by rising rank; both are padded with -1.

    Items that were `shown` already take the first ranks. They and the pins count toward each group's limit.
    Returns the lists; each listed item's column in `ranked`, or PINNED; the full group that last held back an item
    above it, or -1; and whether each list ran out of ranked items while another allowed item would fit.
    """
    height = len(ranked)
    items, columns = np.full((height, k), -1, np.int32), np.full((height, k), PINNED, np.int32)
    capped_by, wants_more = np.full((height, k), -1, np.int32), np.zeros(height, np.bool_)
    counts, is_placed = np.zeros(len(limits), np.int32), np.zeros(len(allowed), np.bool_)
    for row in range(height):
        earlier, own_pins = shown[shown_bounds[row] : shown_bounds[row + 1]], pins[row].copy()
        for item in earlier:
            _mark(item, True, is_placed, counts, group_bounds, groups)
        for pin in range(len(own_pins)):
            if own_pins[pin] >= 0 and is_placed[own_pins[pin]]:
                own_pins[pin] = -1
            _mark(own_pins[pin], True, is_placed, counts, group_bounds, groups)
        pin, column, full_group, ran_out = 0, 0, -1, False
        for place in range(k):
            while pin < len(own_pins) and own_pins[pin] < 0:
                pin += 1
            if not ran_out and (pin == len(own_pins) or pin_ranks[pin] > len(earlier) + place + 1):
                while column < ranked.shape[1] and ranked[row, column] >= 0 and items[row, place] < 0:
                    item = ranked[row, column]
                    if not is_placed[item]:
                        group = _full_group(item, counts, limits, group_bounds, groups)
                        if group >= 0:
                            full_group = group
                        else:
                            items[row, place], columns[row, place], capped_by[row, place] = item, column, full_group
                            _mark(item, True, is_placed, counts, group_bounds, groups)
                    column += 1
                ran_out = items[row, place] < 0
            if items[row, place] < 0 and pin < len(own_pins):  # In a list too short for its rank, a pin moves up.
                items[row, place] = own_pins[pin]
                pin += 1
        if ran_out:
            for item in range(len(allowed)):
                if (
                    allowed[item]
                    and not is_placed[item]
                    and _full_group(item, counts, limits, group_bounds, groups) < 0
                ):
                    wants_more[row] = True
                    break
        for item in np.concatenate((earlier, own_pins, items[row])):
            _mark(item, False, is_placed, counts, group_bounds, groups)
    return items, columns, capped_by, wants_more


@kernel
def _mark(item: int, placed: bool, is_placed: Flags, counts: Ints, group_bounds: Longs, groups: Ints) -> None:
    if 0 <= item < len(is_placed) and is_placed[item] != placed:
        is_placed[item] = placed
        if len(counts):
            for entry in range(group_bounds[item], group_bounds[item + 1]):
                counts[groups[entry]] += 1 if placed else -1


@kernel
def _full_group(item: int, counts: Ints, limits: Ints, group_bounds: Longs, groups: Ints) -> int:
    if len(counts):
        for entry in range(group_bounds[item], group_bounds[item + 1]):
            if counts[groups[entry]] >= limits[groups[entry]]:
                return int(groups[entry])
    return -1
