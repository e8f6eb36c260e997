"""Turns any model's ranking into lists: boosts, then diversity, then caps and pins.

Rules see only the order of the eligible items, never the scale of their scores, so they mean the same for every model.
A further step that moves items, such as exploration, belongs in `_arranged`, before `fill_places`.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from recblend.arrays import Flags, Floats, Ints, Longs
from recblend.data.content.rows import side_by_side
from recblend.data.histories import Histories
from recblend.kernels.places import PINNED, fill_places
from recblend.kernels.sparse import Sparse
from recblend.rules.columns import item_groups
from recblend.rules.diversity import POOL, diverse_order, item_vectors
from recblend.rules.eligibility import BoundRules
from recblend.rules.rules import Rules
from recblend.scoring.cache import cached_for
from recblend.scoring.queries import Queries, item_rows
from recblend.scoring.topk import CELLS_A_BLOCK, Lists, every_item

SPARE_FOR_CAPS = 3  # times the places to fill: enough for most lists at the first try
DEEPER = 8  # times as far down the ranking at each further try
NO_RULE, PIN, DIVERSITY, FIRST_BOOST = -1, 0, 1, 2  # positions in `rule_names`


class Arranged(NamedTuple):
    """Lists with what the rules did to them. Each array has a row for each list."""

    items: Ints
    scores: Floats
    from_fallback: Flags
    model_ranks: Ints  # from 1, among the eligible items; 0 for a pinned item
    moved_by: Ints  # a position in `rule_names`, or NO_RULE


def rule_names(rules: Rules) -> list[str]:
    boosts = [f"boost {text} by {factor:g}" for text, factor in rules.boosts]
    return ["pin", "diversity", *boosts, *(f"at most {count} per {column}" for column, count in rules.caps)]


@dataclass(frozen=True, eq=False)
class Arranger:
    rank: Callable[[Queries, int], Lists]
    bound: BoundRules
    k: int

    def lists(self, queries: Queries, shown: Histories | None) -> Arranged:
        """The k items that follow those `shown`. It looks further down the ranking until they are certain."""
        shown = item_rows([()] * len(queries), queries.histories.n_items) if shown is None else shown
        rules = self.bound.rules
        places = self.k + int(shown.lengths.max(initial=0)) + len(rules.pins)
        places = max(places * (SPARE_FOR_CAPS if rules.caps else 1), POOL if rules.diversity else 0)
        has_demotions = any(factor < 1 for _, factor in rules.boosts)
        return self._from_depth(queries, shown, math.ceil(places * self._top_factor * (2 if has_demotions else 1)))

    def _from_depth(self, queries: Queries, shown: Histories, depth: int) -> Arranged:
        depth = min(depth, queries.histories.n_items)
        size = max(CELLS_A_BLOCK // max(depth, 1), 1)
        if len(queries) > size:
            spans = [slice(start, start + size) for start in range(0, len(queries), size)]
            blocks = [self._from_depth(queries.take(span), shown.take(span), depth) for span in spans]
            return Arranged(*map(np.concatenate, zip(*blocks, strict=True)))
        arranged, is_uncertain = self._arranged(queries, shown, self.rank(queries, depth))
        if np.count_nonzero(is_uncertain):
            rows = np.flatnonzero(is_uncertain).astype(np.int32)
            deeper = self._from_depth(queries.take(rows), shown.take(rows), depth * DEEPER)
            for array, better in zip(arranged, deeper, strict=True):
                array[rows] = better
        return arranged

    def _arranged(self, queries: Queries, shown: Histories, ranked: Lists) -> tuple[Arranged, Flags]:
        """Also says which lists could change with items from further down the ranking."""
        rules, rows = self.bound.rules, np.arange(len(queries))[:, None]
        has_more = (ranked.items[:, -1] >= 0) & (ranked.items.shape[1] < queries.histories.n_items)
        order, items = self._boosted(ranked.items, has_more)
        is_uncertain, is_raised = np.zeros_like(has_more), None
        if rules.diversity:
            is_uncertain = has_more & (np.count_nonzero(items >= 0, axis=1) < POOL)
            picks = POOL if rules.caps else self.k + len(rules.pins) + int(shown.lengths.max(initial=0))
            boosted = Lists(items, ranked.scores, ranked.from_fallback[rows, order])
            varied = diverse_order(boosted, picks, rules.diversity, item_vectors(self.bound.data))
            order, items, is_raised = order[rows, varied], items[rows, varied], varied > np.arange(varied.shape[1])
        groups, limits, caps = self._caps
        listed, columns, capped_by, wants_more = fill_places(
            items,
            self.k,
            *self._pins(queries),
            shown.indptr,
            shown.items,
            groups.indptr,
            groups.indices,
            limits,
            every_item(queries.histories.n_items) if queries.allowed is None else queries.allowed,
        )
        is_ranked, origins = columns != PINNED, order[rows, columns]
        moved_by = np.where(capped_by >= 0, caps[capped_by], np.int32(NO_RULE))
        if is_raised is not None:
            moved_by[is_raised[rows, columns]] = DIVERSITY
        for number, (text, factor) in enumerate(rules.boosts):
            has_moved = origins > columns if factor > 1 else origins < columns
            moved_by[has_moved & self.bound.matching(text)[listed]] = FIRST_BOOST + number
        arranged = Arranged(
            listed,
            np.where(is_ranked, ranked.scores[rows, origins], np.float32(0)),
            is_ranked & ranked.from_fallback[rows, origins],
            np.where(is_ranked, origins + 1, 0).astype(np.int32),
            np.where(is_ranked, moved_by, np.where(listed >= 0, np.int32(PIN), np.int32(NO_RULE))),
        )
        return arranged, is_uncertain | (has_more & wants_more)

    def _boosted(self, items: Ints, has_more: Flags) -> tuple[Longs, Ints]:
        """The places in order of rank divided by factor, and their items: -1 from where an unranked one might come."""
        height, depth = items.shape
        if not self.bound.rules.boosts:
            return np.broadcast_to(np.arange(depth), items.shape), items
        ranks = np.where(items >= 0, np.arange(1, depth + 1) / self.bound.boost_factors(items), np.inf)
        is_certain = ~has_more[:, None] | (ranks <= (depth + 1) / self._top_factor)
        order = np.argsort(ranks, axis=1, kind="stable")
        return order, np.where(is_certain, items, np.int32(-1))[np.arange(height)[:, None], order]

    @cached_property
    def _top_factor(self) -> float:
        return math.prod((factor for _, factor in self.bound.rules.boosts if factor > 1), start=1.0)

    def _pins(self, queries: Queries) -> tuple[Ints, Ints]:
        """A row of pinned items for each query, and their ranks. Filters hold for a pin, but it may have been seen."""
        pins = self.bound.rules.pins
        if not pins:
            return np.empty((len(queries), 0), np.int32), np.empty(0, np.int32)
        items = self.bound.data.items.find([item for item, _ in pins])
        ranks = np.array([rank for _, rank in pins], np.int32)
        is_open = items >= 0 if queries.allowed is None else (items >= 0) & queries.allowed[items]
        items, ranks = items[is_open], ranks[is_open]
        each = item_rows([items] * len(queries), queries.histories.n_items)
        is_open = np.ones(len(each.items), np.bool_) if queries.barred is None else ~each.are_among(queries.barred)
        if queries.placement == "rerank" and queries.context is not None:
            is_open &= each.are_among(queries.context)
        return np.where(is_open, each.items, np.int32(-1)).reshape(len(queries), len(items)), ranks

    @cached_property
    def _caps(self) -> tuple[Sparse, Ints, Ints]:
        """Items by the groups of every capped column, each group's limit, and the rule that each is of."""
        data, rules = self.bound.data, self.bound.rules

        def joined() -> tuple[Sparse, Ints, Ints]:
            groups = [item_groups(data, column) for column, _ in rules.caps]
            widths, first = [one.width for one in groups], FIRST_BOOST + len(rules.boosts)
            limits = np.repeat([count for _, count in rules.caps], widths).astype(np.int32)
            numbers = np.append(np.repeat(first + np.arange(len(groups)), widths), NO_RULE).astype(np.int32)
            return side_by_side(groups, data.n_items), limits, numbers

        if not rules.caps:
            return Sparse.empty(0, 0), np.empty(0, np.int32), np.full(1, NO_RULE, np.int32)
        return cached_for(data.catalogue, ("caps", rules.caps, len(rules.boosts)), joined)
