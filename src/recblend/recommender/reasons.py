"""Why an item is listed, as a kind with its items and as a sentence.

A score's parts say what it is made of, but not what would happen without one of them: a best seller owes a large part
to anything that the user has liked, and would be listed all the same. So the list is made again without each leading
item, and an item is named only where the listed one then falls away.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, get_args

import numpy as np

from recblend.arrays import Flags, Ints, Longs
from recblend.data.dataset import Dataset
from recblend.data.event_log import EventLog
from recblend.data.histories import Histories
from recblend.kernels.sparse import row_of_entries
from recblend.models.popular import Trending
from recblend.recommender.baskets import Baskets
from recblend.recommender.placements import Ranker, trending
from recblend.scoring.explanation import Explanation, Kind, Part
from recblend.scoring.queries import Queries, side_by_side

ReasonKind = Literal[
    "liked-item",
    "bought-together",
    "similar-item",
    "bought-before",
    "viewed-before",
    "taste",
    "attributes",
    "trending",
    "popular",
    "new",
    "promoted",
    "given",
    "other",
]

KINDS: tuple[Kind, ...] = get_args(Kind)
ITEMS_NAMED, TERMS_NAMED, SIGNALS_NAMED = 2, 3, 3
TOP = 10  # An item falls away when it leaves the top 10 or, from further down, the top 20, 40, 80 and so on.
ALL_TRIED = 8  # With up to this many likes or context items, each is tried.
TRENDING_LEAD = 1.5  # times an item's share of all likes that its share of the recent ones must be


@dataclass(frozen=True)
class Reason:
    text: str
    signals: str  # the strongest, with their amounts
    kinds: dict[Kind, float]  # these add up to the score
    because: tuple[int, ...]  # positions of the items that the text names
    kind: ReasonKind
    rule: str | None = None  # the one that moved the item


PROMOTED = Reason("promoted", "", dict.fromkeys(KINDS, 0.0), (), "promoted")
GIVEN = Reason("not known yet, so kept in the order given", "", dict.fromkeys(KINDS, 0.0), (), "given")


@dataclass(frozen=True, eq=False)
class Causes:
    """What one listed item falls away without."""

    liked: tuple[int, ...]  # each of these items of the history, the most needed first
    context: tuple[int, ...]  # each of these items of the context
    needs_context: bool  # all of the context
    needs_user: bool  # the history and the attributes


@dataclass(frozen=True, eq=False)
class Reasons:
    """For one query."""

    data: Dataset
    ranker: Ranker
    query: Queries

    def of(self, items: Ints, from_fallback: Flags, ranks: Longs) -> list[Reason]:
        """`ranks` are those that the model gave these items, from 1."""
        if not len(items):
            return []
        own = iter(
            self.ranker.scorer.explain_each(self.query, items[~from_fallback]) if not from_fallback.all() else ()
        )
        explanations = [
            self.ranker.popular.explain(self.query, item) if is_fallback else next(own)
            for item, is_fallback in zip(items.tolist(), from_fallback.tolist(), strict=True)
        ]
        causes, shares = self._causes(items, ranks, explanations), self._shares(items, from_fallback, explanations)
        reasons = []
        for place, item in enumerate(items.tolist()):
            kind, text, because = self._worded(item, None if from_fallback[place] else causes[place], shares[place])
            if kind in ("popular", "trending") and not shares[place]["popularity"]:
                # The model has no score for somebody with no history, who gets the item from the fallback.
                _count_as_popularity(shares[place], np.inf)
            reasons.append(Reason(text, _signals(explanations[place]), shares[place], because, kind))
        return reasons

    def _causes(self, items: Ints, ranks: Longs, explanations: list[Explanation]) -> list[Causes]:
        liked, context = self._leading_likes(explanations), self._context[-ALL_TRIED:]
        cutoffs = TOP * 2 ** np.ceil(np.log2(np.maximum(ranks / TOP, 1))).astype(np.int64)
        # Twice as deep, to tell which of two needed items is needed more.
        lists = self.ranker.rank(self._variants(liked, context), 2 * int(cutoffs.max())).items
        new_ranks = np.full((len(lists), len(items)), np.inf)
        order = np.argsort(items)
        for row, listed in enumerate(lists):
            places = np.flatnonzero(np.isin(listed, items))
            new_ranks[row, order[np.searchsorted(items, listed[places], sorter=order)]] = places + 1
        causes = []
        for explanation, cutoff, new in zip(explanations, cutoffs.tolist(), new_ranks.T.tolist(), strict=True):
            amounts = _totals(explanation.parts, lambda part: part.item)
            without_liked, without_context = new[: len(liked)], new[len(liked) : -2]
            causes.append(
                Causes(
                    liked=_needed(liked, without_liked, cutoff, amounts),
                    context=_needed(context, without_context, cutoff, amounts),
                    needs_context=new[-2] > cutoff,
                    needs_user=new[-1] > cutoff,
                )
            )
        return causes

    def _leading_likes(self, explanations: list[Explanation]) -> list[int]:
        """The liked items that could be why any of these is listed. A dislike or a return never is."""
        if len(self._liked) <= ALL_TRIED:
            return list(self._liked)
        leading: list[int] = []
        for explanation in explanations:
            amounts = _totals(explanation.parts, lambda part: part.item)
            leading += [item for item, amount in amounts.items() if amount > 0 and item in self._liked][:ITEMS_NAMED]
        return list(dict.fromkeys(leading))

    def _variants(self, liked: list[int], context: list[int]) -> Queries:
        """The query without each liked item, without each context item, without any context, and without its user."""
        count = len(liked) + len(context) + 2
        each = self.query.take(np.zeros(count, np.int32))
        from_history = np.array([*liked, *[-1] * (len(context) + 2)])
        from_context = np.array([*[-1] * len(liked), *context, -1, -1])

        def kept_history[Rows: (Histories, EventLog)](rows: Rows) -> Rows:
            return rows.where((rows.items != from_history[rows.users]) & (rows.users != count - 1))

        attributes, page = each.attributes, each.context
        if attributes is not None:
            attributes = attributes.where(row_of_entries(attributes.indptr) != count - 1)
        if page is not None:
            page = page.where((page.items != from_context[page.users]) & (page.users != count - 2) | self._is_rerank)
        return replace(
            each,
            histories=kept_history(each.histories),
            events=None if each.events is None else kept_history(each.events),
            attributes=attributes,
            context=page,
            # What was seen stays hidden, or it would take the places of the items in question.
            barred=each.barred if each.include_seen else side_by_side(each.barred, each.seen),
            consumed=None,
        )

    def _shares(self, items: Ints, from_fallback: Flags, explanations: list[Explanation]) -> list[dict[Kind, float]]:
        """Each score by kind. What somebody with no history would get as well counts as popularity."""
        shares = [_by_kind(explanation) for explanation in explanations]
        if self.query.cold[0] or self._context or self.query.placement == "buy-again":
            return shares
        nobody = self._variants([], []).take(slice(1, 2))
        places = np.flatnonzero(~from_fallback & ~np.isnan(self.ranker.scorer.score(nobody, items)[0]))
        theirs = self.ranker.scorer.explain_each(nobody, items[places]) if len(places) else []
        for place, explanation in zip(places.tolist(), theirs, strict=True):
            anybodys = explanation.total - _by_kind(explanation)["baseline"]
            _count_as_popularity(shares[place], anybodys - shares[place]["popularity"])
        return shares

    def _worded(
        self, item: int, causes: Causes | None, shares: dict[Kind, float]
    ) -> tuple[ReasonKind, str, tuple[int, ...]]:
        """`causes` is None for an item of the fallback."""
        placement = self.query.placement
        if causes is None or placement == "trending":
            return *self._for_anybody(item), ()
        if self._context and causes.needs_context:
            return self._by_context(item, causes.context)
        if item in self._liked and (causes.needs_user or placement == "buy-again"):
            verb = self._verb(item)
            return "viewed-before" if verb == "looked at" else "bought-before", f"you {verb} it before", ()
        if causes.liked:
            verb = self._verb(causes.liked[0])
            because = tuple(one for one in causes.liked if self._verb(one) == verb)
            return (
                "liked-item",
                f"because you {verb} {self._names(because)}{self._shared_terms(item, because)}",
                because,
            )
        if not causes.needs_user or not self.data.histories.item_counts[item]:
            return *self._for_anybody(item), ()
        if not len(self.query.histories.items):
            return "attributes", "popular with people like you", ()
        if not self._liked:
            return "other", "the best of what is left", ()
        return (
            "taste",
            "its content suits you" if shares["content"] > shares["collaborative"] else "suits your taste",
            (),
        )

    def _by_context(self, item: int, because: tuple[int, ...]) -> tuple[ReasonKind, str, tuple[int, ...]]:
        names = self._names(because) or "your items"
        if self.query.placement == "similar":
            return "similar-item", f"similar to {names}{self._shared_terms(item, because)}", because
        verb = "bought" if Baskets.of(self.data).grouping == "baskets" else "chosen"
        return "bought-together", f"often {verb} with {names}", because

    def _for_anybody(self, item: int) -> tuple[ReasonKind, str]:
        ever = self.ranker.popular.totals
        if not self.data.histories.item_counts[item]:
            return "new", "new in the catalogue"
        if ever[item] <= 0:
            return "other", "the best of what is left"
        lately = trending(self.data, self.ranker.popular).totals
        if self.ranker.name == Trending.name or lately[item] * ever.sum() > TRENDING_LEAD * ever[item] * lately.sum():
            return "trending", "trending now"
        return "popular", "popular with others"

    def _verb(self, item: int) -> str:
        """What the user did, as far as the events say."""
        if self.data.feedback.has_ratings:
            return "liked"
        if (events := self.query.events) is None:
            return "had"
        own = events.where((events.items == item) & (events.values > 0))
        if own.are_of_kind("purchase").any() or (
            own.types is None and own.baskets is not None and own.baskets.max() >= 0
        ):
            return "bought"
        if own.are_of_kind("like").any():
            return "liked"
        return "looked at" if own.are_of_kind("view", "cart", "save").all() else "had"

    def _names(self, items: tuple[int, ...]) -> str:
        return " and ".join(name_of(self.data, item) for item in items)

    def _shared_terms(self, item: int, others: tuple[int, ...]) -> str:
        terms = dict.fromkeys(term for other in others for term in self.data.catalogue.shared(item, other))
        return f"; shares {', '.join(list(terms)[:TERMS_NAMED])}" if terms else ""

    @cached_property
    def _liked(self) -> dict[int, None]:
        history = self.query.histories
        return dict.fromkeys(history.items[self.query.feedback.is_liked(history.values)].tolist())

    @cached_property
    def _context(self) -> list[int]:
        """The items that the list is about. In `for-you` they have joined the history."""
        context = self.query.context
        is_about_items = self.query.placement in ("similar", "bought-together", "basket")
        return context.items.tolist() if context is not None and is_about_items else []

    @property
    def _is_rerank(self) -> bool:
        return self.query.placement == "rerank"


def name_of(data: Dataset, item: int) -> str:
    column = data.catalogue.title_column
    return str((data.catalogue.table[column][item] if column else None) or data.items.values[item])


def _needed(sources: list[int], ranks_without: list[float], cutoff: int, amounts: dict[int, float]) -> tuple[int, ...]:
    needed = [
        (rank, amounts.get(item, 0), item) for item, rank in zip(sources, ranks_without, strict=True) if rank > cutoff
    ]
    return tuple(item for *_, item in sorted(needed, reverse=True)[:ITEMS_NAMED])


def _count_as_popularity(shares: dict[Kind, float], most: float) -> None:
    """Moves up to this much out of the personal shares, in proportion."""
    personal = {kind: max(shares[kind], 0.0) for kind in KINDS[:2]}
    if (total := sum(personal.values())) > 0:
        moved = min(max(most, 0.0), total)
        shares["popularity"] += moved
        for kind, amount in personal.items():
            shares[kind] -= moved * amount / total


def _signals(explanation: Explanation) -> str:
    totals = _totals((part for part in explanation.parts if part.kind != "baseline"), lambda part: part.signal)
    return ", ".join(f"{signal} {amount:+.2f}" for signal, amount in list(totals.items())[:SIGNALS_NAMED])


def _by_kind(explanation: Explanation) -> dict[Kind, float]:
    return dict.fromkeys(KINDS, 0.0) | _totals(explanation.parts, lambda part: part.kind)


def _totals[K: Hashable](parts: Iterable[Part], key: Callable[[Part], K]) -> dict[K, float]:
    """Largest first."""
    totals: dict[K, float] = defaultdict(float)
    for part in parts:
        totals[key(part)] += part.amount
    return dict(sorted(totals.items(), key=lambda entry: -entry[1]))
