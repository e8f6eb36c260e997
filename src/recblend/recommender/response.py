"""Answers a request: the placement's ranking, under its rules."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl
from numpy.typing import NDArray

from recblend.arrays import Ints
from recblend.data.dataset import Dataset
from recblend.data.histories import Histories
from recblend.kernels.places import FIRST_BOOST, NO_RULE, PIN, Arranged
from recblend.kernels.sparse import bounds_of
from recblend.recommender.placements import FALLBACK, Ranker
from recblend.recommender.reasons import GIVEN, PROMOTED, Reason, Reasons
from recblend.recommender.request import Context, Request
from recblend.rules.eligibility import BoundRules, bound_rules
from recblend.rules.exploration import EXPLORATION, Explorer
from recblend.rules.ordering import Arranger, rule_names
from recblend.scoring.queries import Queries
from recblend.scoring.topk import Lists

PINNED, EXPLORED, AS_GIVEN = "pinned", "exploration", FALLBACK + "given"
ON_TRIAL = replace(PROMOTED, text="new or little known, so given a try", kind="new", rule=EXPLORED)

type Sources = str | NDArray[np.object_]  # of all listed items, or of each


@dataclass(frozen=True, eq=False)
class Response:
    """A list for each row of a request. In `rerank`, a position past the catalogue's end stands for an unknown id."""

    request: Request
    data: Dataset
    ranker: Ranker
    lists: Lists
    sources: Sources
    arranged: Arranged | None = None  # None where the lists are the model's own

    @classmethod
    def to(cls, request: Request, data: Dataset, ranker: Ranker) -> Response:
        k = min(request.length, data.n_items)
        explores = request.trials is not None or request.ignored is not None
        explorer = Explorer(data, request.trials, request.placement.explore, request.ignored) if explores else None
        is_plain = not request.placement.rules.reorders and request.shown is None and not explores
        parts = []
        for rows, bound, queries in _groups(request, data):
            if is_plain:
                arranged, lists = None, ranker.rank(queries, k)
            else:
                shown = request.shown if rows is None or request.shown is None else request.shown.take(rows)
                arranged = Arranger(ranker.rank, bound, k, explorer and explorer.take(rows)).lists(queries, shown)
                lists = Lists(*arranged[:3])
            sources = ranker.sources(queries, lists)
            if arranged is not None and bound.rules.pins:
                sources = np.where(arranged.moved_by == PIN, PINNED, _each(sources, lists))
            if arranged is not None and request.trials is not None:
                sources = np.where(arranged.moved_by == EXPLORATION, EXPLORED, _each(sources, lists))
            parts.append((rows, cls(request, data, ranker, lists, sources, arranged)))
        response = parts[0][1] if len(parts) == 1 else _joined(parts)
        return response if response.unknown is None else response._with_unknown_items()

    @property
    def unknown(self) -> pl.Series | None:
        """The ids that the positions past the catalogue's end stand for."""
        context = self.request.context
        return context.unknown if context is not None and self.request.placement.kind == "rerank" else None

    @property
    def listed(self) -> Histories:
        """The known items of each list."""
        is_listed = (self.lists.items >= 0) & (self.lists.items < self.data.n_items)
        indptr, items = bounds_of(is_listed.sum(axis=1)), self.lists.items[is_listed]
        return Histories(indptr, items, np.ones(len(items), np.float32), None, self.data.n_items)

    def reasons(self, row: int, places: Sequence[int] | None = None) -> list[Reason]:
        """One for each item of a list, or for each of these places in it."""
        items, request = self.lists.items[row], self.request.take(slice(row, row + 1))
        chosen = np.flatnonzero(items >= 0) if places is None else np.array(places, np.int64)
        ranks, moved_by = np.arange(1, len(items) + 1), np.full(len(items), NO_RULE)
        if self.arranged is not None:
            width = self.arranged.items.shape[1]
            ranks[:width], moved_by[:width] = self.arranged.model_ranks[row], self.arranged.moved_by[row]
        scored = chosen[(items[chosen] < self.data.n_items) & ~np.isin(moved_by[chosen], (PIN, EXPLORATION))]
        ((_, _, query),) = _groups(request, self.data)
        found = Reasons(self.data, self.ranker, query).of(
            items[scored], self.lists.from_fallback[row, scored], ranks[scored]
        )
        own, names = dict(zip(scored.tolist(), found, strict=True)), rule_names(request.placement.rules)
        last_rank = request.length + (0 if request.shown is None else len(request.shown.items))
        reasons = []
        for place in chosen.tolist():
            rule = int(moved_by[place])
            if rule == EXPLORATION:
                reasons.append(ON_TRIAL)
                continue
            reason = own.get(place) or (PROMOTED if rule == PIN else GIVEN)
            is_boosted = FIRST_BOOST <= rule < FIRST_BOOST + len(request.placement.rules.boosts)
            if is_boosted and ranks[place] > last_rank and request.placement.rules.boosts[rule - FIRST_BOOST][1] > 1:
                reason = replace(reason, kind=PROMOTED.kind, text=PROMOTED.text, because=())
            reasons.append(reason if rule == NO_RULE else replace(reason, rule=names[rule]))
        return reasons

    def _with_unknown_items(self) -> Response:
        """They follow the known ones in the order given, if they pass the filters."""
        context, unknown, k = self.request.context, self.unknown, self.request.length
        assert context is not None and unknown is not None
        padding = (0, 0), (0, max(min(k, int(context.given.lengths.max(initial=0))) - self.lists.items.shape[1], 0))
        items = np.pad(self.lists.items, padding, constant_values=-1)
        for rows, bound in _bound_rules(self.request, self.data):
            passes = bound.passes_unknown_items(unknown.to_list())
            for row in range(len(items)) if rows is None else rows.tolist():
                own, free = context.unknown_positions(row), items[row, np.count_nonzero(items[row] >= 0) :]
                own = own[passes[own - self.data.n_items]][: len(free)]
                free[: len(own)] = own
        is_given = items >= self.data.n_items
        scores = np.where(is_given, np.float32(0), np.pad(self.lists.scores, padding))
        lists = Lists(items, scores, np.pad(self.lists.from_fallback, padding) | is_given)
        sources = np.where(is_given, AS_GIVEN, np.pad(_each(self.sources, self.lists), padding))
        return replace(self, lists=lists, sources=sources)


def _bound_rules(request: Request, data: Dataset) -> Iterator[tuple[Ints | None, BoundRules]]:
    context: Context | None = request.context
    page = None if context is None else context.items
    return bound_rules(request.placement.rules, data, request.users, page, request.time)


def _groups(request: Request, data: Dataset) -> Iterator[tuple[Ints | None, BoundRules, Queries]]:
    """The rows for which the filters come to the same, with their queries. None stands for all rows."""
    everybody = request.queries(data)
    for rows, bound in _bound_rules(request, data):
        queries, allowed = everybody if rows is None else everybody.take(rows), bound.allowed(everybody.allowed)
        yield rows, bound, queries if allowed is queries.allowed else replace(queries, allowed=allowed)


def _each(sources: Sources, lists: Lists) -> NDArray[np.object_]:
    return np.full(lists.items.shape, np.array(sources, object)) if isinstance(sources, str) else sources


def _joined(parts: Sequence[tuple[Ints | None, Response]]) -> Response:
    """The groups' rows, back in the order of the request."""
    order = np.argsort(np.concatenate([rows for rows, _ in parts]))
    responses = [response for _, response in parts]

    def stacked(tuples: list) -> list:
        return [np.concatenate(arrays)[order] for arrays in zip(*tuples, strict=True)]

    first = responses[0]
    lists = Lists(*stacked([one.lists for one in responses]))
    (sources,) = stacked([[_each(one.sources, one.lists)] for one in responses])
    arranged = None if first.arranged is None else Arranged(*stacked([one.arranged for one in responses]))
    return replace(first, lists=lists, sources=sources, arranged=arranged)
