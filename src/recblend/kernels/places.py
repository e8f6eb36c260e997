"""Applies rules to ranked items: boosts reorder them, and lists are filled around pins and within caps."""

from typing import NamedTuple

import numpy as np

from recblend.arrays import Doubles, Flags, Floats, Ints, Longs
from recblend.kernels.jit import kernel, subroutine

NO_RULE, PIN, DIVERSITY, FIRST_BOOST = -1, 0, 1, 2  # the numbers of rules; those of caps follow the boosts
BEYOND_ANY_RANK = 1e300


class Arranged(NamedTuple):
    """Lists with what the rules did to them. Each array has a row for each list, and a short list ends in -1."""

    items: Ints
    scores: Floats
    from_fallback: Flags
    model_ranks: Ints  # from 1, among the eligible items; 0 for a pinned item
    moved_by: Ints  # the number of a rule


class Caps(NamedTuple):
    """The groups of each item, in rows as in `Sparse`; and of each group, its limit and the number of its rule."""

    indptr: Longs
    groups: Ints
    limits: Ints
    rules: Ints


@kernel
def boosted_ranks(items: Ints, matches: Flags, factors: Doubles) -> Doubles:
    """Each item's rank divided by its factors. `matches` has, for each factor, the items that it applies to."""
    ranks = np.empty(items.shape)
    for row in range(items.shape[0]):
        for place in range(items.shape[1]):
            factor = 1.0
            for boost in range(len(factors)):
                factor *= factors[boost] if matches[boost, row, place] else 1.0
            ranks[row, place] = (place + 1) / factor if items[row, place] >= 0 else BEYOND_ANY_RANK
    return ranks


@kernel
def boosted(
    items: Ints, scores: Floats, from_fallback: Flags, order: Longs, is_certain: Flags, matches: Flags, factors: Doubles
) -> Arranged:
    """Ranked lists in this order, up to the first item whose place is not certain."""
    height, depth = items.shape
    result = _empty(height, depth)
    for row in range(height):
        for place in range(depth):
            origin = order[row, place]
            if not is_certain[row, origin]:
                break
            result.items[row, place], result.scores[row, place] = items[row, origin], scores[row, origin]
            result.from_fallback[row, place], result.model_ranks[row, place] = from_fallback[row, origin], origin + 1
            for boost in range(len(factors)):
                if matches[boost, row, origin] and (place < origin if factors[boost] > 1 else place > origin):
                    result.moved_by[row, place] = FIRST_BOOST + boost
    return result


@kernel
def filled(
    ranked: Arranged, k: int, pins: Ints, pin_ranks: Ints, shown_indptr: Longs, shown: Ints, caps: Caps, allowed: Flags
) -> tuple[Arranged, Flags]:
    """Lists of k, and whether each ran out of ranked items while another allowed item would fit.

    `pins` has a row for each list, by rising rank, with -1 for a pin that does not apply. Items that were `shown`
    already take the first ranks. They and the pins count toward each group's limit.
    """
    height, depth = ranked.items.shape
    result, wants_more = _empty(height, k), np.zeros(height, np.bool_)
    counts, is_placed = np.zeros(len(caps.limits), np.int32), np.zeros(len(allowed), np.bool_)
    for row in range(height):
        earlier, own_pins = shown[shown_indptr[row] : shown_indptr[row + 1]], pins[row].copy()
        for item in earlier:
            _mark(item, True, is_placed, caps, counts)
        for pin in range(len(own_pins)):
            if own_pins[pin] >= 0 and is_placed[own_pins[pin]]:
                own_pins[pin] = -1
            _mark(own_pins[pin], True, is_placed, caps, counts)
        pin, column, capped_by, ran_out = 0, 0, NO_RULE, False
        for place in range(k):
            while pin < len(own_pins) and own_pins[pin] < 0:
                pin += 1
            if not ran_out and (pin == len(own_pins) or pin_ranks[pin] > len(earlier) + place + 1):
                while column < depth and ranked.items[row, column] >= 0 and result.items[row, place] < 0:
                    item = ranked.items[row, column]
                    if not is_placed[item]:
                        rule = _full_cap(item, caps, counts)
                        if rule == NO_RULE:
                            _copy(ranked, result, row, column, place, capped_by)
                            _mark(item, True, is_placed, caps, counts)
                        else:
                            capped_by = rule
                    column += 1
                ran_out = result.items[row, place] < 0
            if result.items[row, place] < 0 and pin < len(own_pins):  # In a list too short for its rank, it moves up.
                result.items[row, place], result.scores[row, place] = own_pins[pin], 0
                result.moved_by[row, place] = PIN
                pin += 1
        for item in range(len(allowed) if ran_out else 0):
            if allowed[item] and not is_placed[item] and _full_cap(item, caps, counts) == NO_RULE:
                wants_more[row] = True
                break
        for item in earlier:
            _mark(item, False, is_placed, caps, counts)
        for item in own_pins:
            _mark(item, False, is_placed, caps, counts)
        for item in result.items[row]:
            _mark(item, False, is_placed, caps, counts)
    return result, wants_more


@subroutine
def _empty(height: int, width: int) -> Arranged:
    return Arranged(
        np.full((height, width), -1, np.int32),
        np.full((height, width), np.nan, np.float32),
        np.zeros((height, width), np.bool_),
        np.zeros((height, width), np.int32),
        np.full((height, width), NO_RULE, np.int32),
    )


@subroutine
def _copy(ranked: Arranged, result: Arranged, row: int, column: int, place: int, capped_by: int) -> None:
    result.items[row, place], result.scores[row, place] = ranked.items[row, column], ranked.scores[row, column]
    result.from_fallback[row, place] = ranked.from_fallback[row, column]
    result.model_ranks[row, place] = ranked.model_ranks[row, column]
    result.moved_by[row, place] = capped_by if ranked.moved_by[row, column] == NO_RULE else ranked.moved_by[row, column]


@subroutine
def _mark(item: int, placed: bool, is_placed: Flags, caps: Caps, counts: Ints) -> None:
    """Counts an item in its groups, or takes it out again."""
    if 0 <= item < len(is_placed) and is_placed[item] != placed:
        is_placed[item] = placed
        if len(counts):
            for entry in range(caps.indptr[item], caps.indptr[item + 1]):
                counts[caps.groups[entry]] += 1 if placed else -1


@subroutine
def _full_cap(item: int, caps: Caps, counts: Ints) -> int:
    if len(counts):
        for entry in range(caps.indptr[item], caps.indptr[item + 1]):
            if counts[caps.groups[entry]] >= caps.limits[caps.groups[entry]]:
                return int(caps.rules[caps.groups[entry]])
    return NO_RULE
