"""Turns any model's ranking into lists: boosts, then diversity and exploration, then caps and pins.

Rules see only the order of the eligible items, never the scale of their scores, so they mean the same for every model.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from recblend.arrays import Flags, Ints
from recblend.data.content.rows import side_by_side
from recblend.data.histories import Histories
from recblend.kernels.places import DIVERSITY, FIRST_BOOST, NO_RULE, Arranged, Caps, boosted, boosted_ranks, filled
from recblend.rules.columns import item_groups
from recblend.rules.diversity import POOL, diverse_order, item_vectors
from recblend.rules.eligibility import BoundRules
from recblend.rules.exploration import Explorer
from recblend.rules.rules import Rules
from recblend.scoring.cache import cached_for
from recblend.scoring.queries import Queries, item_rows
from recblend.scoring.topk import CELLS_A_BLOCK, Lists, every_item

SPARE_FOR_CAPS = 3  # times the places to fill: enough for most lists at the first try
DEEPER = 8  # times as far down the ranking at each further try
NO_ITEMS = np.empty(0, np.int32)
NO_CAPS = Caps(np.zeros(1, np.int64), NO_ITEMS, NO_ITEMS, NO_ITEMS)


def rule_names(rules: Rules) -> list[str]:
    """By the rules' numbers."""
    boosts = [f"boost {text} by {factor:g}" for text, factor in rules.boosts]
    return ["pin", "diversity", *boosts, *(f"at most {count} per {column}" for column, count in rules.caps)]


@dataclass(frozen=True, eq=False)
class Arranger:
    rank: Callable[[Queries, int], Lists]
    bound: BoundRules
    k: int
    explorer: Explorer | None = None

    def lists(self, queries: Queries, shown: Histories | None) -> Arranged:
        """The k items that follow those `shown`. It looks further down the ranking until they are certain."""
        rules = self.bound.rules
        places = max(self._places(shown) * (SPARE_FOR_CAPS if rules.caps else 1), POOL if rules.diversity else 0)
        has_demotions = any(factor < 1 for _, factor in rules.boosts)
        return self._from_depth(queries, shown, math.ceil(places * self._top_factor * (2 if has_demotions else 1)))

    def _from_depth(self, queries: Queries, shown: Histories | None, depth: int) -> Arranged:
        depth = min(depth, queries.histories.n_items)
        size = max(CELLS_A_BLOCK // max(depth, 1), 1)
        if len(queries) > size:
            spans = [slice(start, start + size) for start in range(0, len(queries), size)]
            blocks = [self._for_rows(span, queries, shown, depth) for span in spans]
            return Arranged(*map(np.concatenate, zip(*blocks, strict=True)))
        arranged, is_uncertain = self._arranged(queries, shown, self.rank(queries, depth))
        if np.count_nonzero(is_uncertain):
            rows = np.flatnonzero(is_uncertain).astype(np.int32)
            deeper = self._for_rows(rows, queries, shown, depth * DEEPER)
            for array, better in zip(arranged, deeper, strict=True):
                array[rows] = better
        return arranged

    def _for_rows(self, rows: slice | Ints, queries: Queries, shown: Histories | None, depth: int) -> Arranged:
        arranger = self if self.explorer is None else replace(self, explorer=self.explorer.take(rows))
        return arranger._from_depth(queries.take(rows), shown and shown.take(rows), depth)

    def _arranged(self, queries: Queries, shown: Histories | None, lists: Lists) -> tuple[Arranged, Flags]:
        """Also says which lists could change with items from further down the ranking."""
        rules, n_items = self.bound.rules, queries.histories.n_items
        height, depth = lists.items.shape
        has_more = (lists.items[:, -1] >= 0) & (depth < n_items)
        ranked = self._boosted(lists, has_more)
        if rules.diversity:
            ranked = self._diversified(ranked, POOL if rules.caps else self._places(shown), rules.diversity)
        bounds, earlier = (np.zeros(height + 1, np.int64), NO_ITEMS) if shown is None else (shown.indptr, shown.items)
        allowed = every_item(n_items) if queries.allowed is None else queries.allowed
        explored = ranked
        if self.explorer is not None:
            explored = self.explorer.arranged(ranked, queries, shown, self.k - len(rules.pins), has_more)
        arranged, is_uncertain = filled(explored, self.k, *self._pins(queries), bounds, earlier, self._caps(), allowed)
        if rules.diversity:
            is_uncertain |= np.count_nonzero(ranked.items >= 0, axis=1) < POOL
        return arranged, is_uncertain & has_more

    def _boosted(self, lists: Lists, has_more: Flags) -> Arranged:
        """In order of rank divided by factor, as far as no item from further down could come first."""
        boosts, depth = self.bound.rules.boosts, lists.items.shape[1]
        factors, matches = np.array([factor for _, factor in boosts]), np.empty((len(boosts), *lists.items.shape), bool)
        for number, (text, _) in enumerate(boosts):
            matches[number] = self.bound.matching(text)[lists.items]
        ranks = boosted_ranks(lists.items, matches, factors)
        is_certain = (ranks <= (depth + 1) / self._top_factor) | ~has_more[:, None]
        return boosted(*lists, ranks.argsort(axis=1, kind="stable"), is_certain, matches, factors)

    def _diversified(self, ranked: Arranged, picks: int, diversity: float) -> Arranged:
        order = diverse_order(Lists(*ranked[:3]), picks, diversity, item_vectors(self.bound.data))
        varied = Arranged(*(np.take_along_axis(array, order, axis=1) for array in ranked))  # type: ignore[arg-type]
        varied.moved_by[(order > np.arange(order.shape[1])) & (varied.moved_by == NO_RULE)] = DIVERSITY
        return varied

    def _places(self, shown: Histories | None) -> int:
        """The most ranked items that filling a list can take, where no cap holds any back."""
        return self.k + len(self.bound.rules.pins) + (0 if shown is None else int(shown.lengths.max(initial=0)))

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

    def _caps(self) -> Caps:
        data, rules = self.bound.data, self.bound.rules

        def joined() -> Caps:
            groups = [item_groups(data, column) for column, _ in rules.caps]
            widths, together = [one.width for one in groups], side_by_side(groups, data.n_items)
            limits = np.repeat([count for _, count in rules.caps], widths)
            numbers = np.repeat(FIRST_BOOST + len(rules.boosts) + np.arange(len(groups)), widths)
            return Caps(together.indptr, together.indices, limits.astype(np.int32), numbers.astype(np.int32))

        return cached_for(data.catalogue, ("caps", rules.caps, len(rules.boosts)), joined) if rules.caps else NO_CAPS
