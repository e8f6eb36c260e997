"""How any model answers every placement. A scorer that has learned one answers it by itself; all else is here.

These scorers are made for a request from the model's scorer and data. They learn nothing, and are never saved.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from recblend.arrays import Flags, Floats, Ints
from recblend.data.dataset import Dataset
from recblend.data.event_log import EventLog
from recblend.data.histories import Histories
from recblend.hybrids.normalising import Normalised
from recblend.kernels.products import dot_rows, sparse_times_sparse
from recblend.kernels.sparse import Sparse
from recblend.models.bias import Biases
from recblend.models.popular import DAY, Popular, Tally, Trending
from recblend.recommender.baskets import Baskets
from recblend.recommender.purchases import are_purchases, buys_again
from recblend.rules.diversity import item_vectors
from recblend.scoring.cache import cached_for
from recblend.scoring.explanation import Explanation, Kind
from recblend.scoring.protocol import Scorer, picked
from recblend.scoring.queries import Placement, Queries
from recblend.scoring.topk import Lists, block_size, top_k

FALLBACK = "fallback:"
NO_OPINION = np.float32(np.nan)

# The most by which a user's taste, or having bought an item before, can raise its score: 1 doubles it.
TASTE_IN_SIMILAR, TASTE_IN_TOGETHER, REPEAT_IN_TOGETHER = 0.25, 0.5, 3.0
FULL_TASTE = 4.0  # standard deviations above the user's mean score
PURCHASE_HALF_LIFE = 90 * DAY
TREND_IN_BUY_AGAIN = 0.5  # a power
FEWEST_USERS_OF_CONTEXT = 3  # for the learned `similar` to answer


@dataclass(frozen=True, eq=False)
class Ranker:
    """A scorer for one placement, and the `source` that its items are given."""

    scorer: Scorer
    name: str
    popular: Tally
    is_the_model: bool = False  # and so may name its members, and knows nothing of a cold user

    def rank(self, queries: Queries, k: int) -> Lists:
        return top_k(self.scorer, queries, k, self.popular)

    def sources(self, queries: Queries, lists: Lists) -> str | NDArray[np.object_]:
        """What produced each listed item, or all of them. An answer that knows nothing of its user is a fallback."""
        names = self.scorer.sources(queries, np.maximum(lists.items, 0))
        lengths = queries.histories.lengths
        has_cold_users = self.is_the_model and np.count_nonzero(lengths) < len(lengths)
        if names is None and not has_cold_users and not np.count_nonzero(lists.from_fallback):
            return self.name
        own = np.array(self.name, object)  # One string for all cells, where plain text is copied into each.
        names = np.full(lists.items.shape, own) if names is None else names.astype(object)
        if has_cold_users:
            names[queries.cold] = FALLBACK + names[queries.cold]
        names[lists.from_fallback] = FALLBACK + Popular.name
        return names


def ranker_for(placement: Placement, scorer: Scorer, name: str, data: Dataset, popular: Tally) -> Ranker:
    """`scorer` and `name` are the model's."""
    has_learned = placement in scorer.placements
    match placement:
        case "for-you" | "rerank":
            return Ranker(scorer, name, popular, is_the_model=True)
        case "similar":
            alike, source = alike_scorer(scorer, name, data)
            alike = Personalised(alike, _taste(scorer, TASTE_IN_SIMILAR))
            return Ranker(WhereContextIsKnown(scorer, alike, data) if has_learned else alike, source, popular)
        case "bought-together" | "basket" if has_learned:
            has_baskets = data.events.baskets is not None or data.anonymous.baskets is not None
            return Ranker(scorer, name if has_baskets else FALLBACK + Baskets.of(data).grouping, popular)
        case "bought-together" | "basket":
            together, source = _together(data)
            lifts = _taste(scorer, TASTE_IN_TOGETHER) + _repeat_lift(data, REPEAT_IN_TOGETHER)
            return Ranker(Personalised(together, lifts), source, popular)
        case "buy-again" if has_learned and buys_again(data):
            return Ranker(scorer, name, popular)
        case "buy-again":
            source = "repeat-purchases" if buys_again(data) else FALLBACK + "recent"
            return Ranker(RepeatPurchases(data, trending(data, popular)), source, popular)
        case "trending" if has_learned or name == Trending.name:
            return Ranker(scorer, name, popular)
        case "trending":
            return Ranker(
                trending(data, popular), Trending.name if data.has_times else FALLBACK + Popular.name, popular
            )


def trending(data: Dataset, popular: Tally) -> Tally:
    return cached_for(data.histories, "trending", lambda: Trending().fit(data)) if data.has_times else popular


class ByContext(Scorer):
    """Scores that follow from each query's context alone."""

    def __init__(self, signal: str, kind: Kind, scores: Callable[[Queries], Floats]) -> None:
        self._signal, self._kind, self._scores = signal, kind, scores

    def _score(self, queries: Queries, items: Ints | None) -> Floats:
        context = queries.context
        assert context is not None
        likes = np.full(len(context.items), queries.feedback.plain_like, np.float32)
        histories = Histories(context.indptr, context.items, likes, None, context.n_items)
        # The filters stay, for hybrids whose members take turns among the eligible items.
        scores = self._scores(
            replace(queries, histories=histories, attributes=None, events=None, consumed=queries.seen)
        )
        scores[context.lengths == 0] = NO_OPINION
        return picked(scores, items)

    def explain(self, query: Queries, item: int) -> Explanation:
        return self.explain_each(query, np.array([item], np.int32))[0]

    def explain_each(self, query: Queries, items: Ints) -> list[Explanation]:
        return [Explanation.whole(self._signal, self._kind, score) for score in self.score(query, items)[0].tolist()]


type Lift = Callable[[Queries], Floats]  # for each query and item, the share by which its score rises


class Personalised(Scorer):
    """Raises each score by a share of itself, so the scale does not matter and a cold user's scores do not change."""

    def __init__(self, main: Scorer, lifts: list[Lift]) -> None:
        self._main, self._lifts = main, lifts

    def _score(self, queries: Queries, items: Ints | None) -> Floats:
        scores = self._main.score(queries)
        if len(rows := np.flatnonzero(queries.histories.lengths).astype(np.int32)):
            known = queries if len(rows) == len(queries) else queries.take(rows)
            scores[rows] += np.abs(scores[rows]) * sum(lift(known) for lift in self._lifts)
        return picked(scores, items)

    def explain(self, query: Queries, item: int) -> Explanation:
        return self.explain_each(query, np.array([item], np.int32))[0]

    def explain_each(self, query: Queries, items: Ints) -> list[Explanation]:
        pairs = zip(self._main.explain_each(query, items), self.score(query, items)[0].tolist(), strict=True)
        return [main + Explanation.whole("your history", "collaborative", score - main.total) for main, score in pairs]


class WhereContextIsKnown(Scorer):
    """What is learned from sessions says little about an item that few have seen, so another scorer answers then."""

    def __init__(self, learned: Scorer, otherwise: Scorer, data: Dataset) -> None:
        self._learned, self._otherwise, self._counts = learned, otherwise, data.histories.item_counts

    def _are_known(self, queries: Queries) -> Flags:
        assert queries.context is not None
        return queries.context.matrix(self._counts[queries.context.items]).row_sums() >= FEWEST_USERS_OF_CONTEXT

    def _score(self, queries: Queries, items: Ints | None) -> Floats:
        scores, is_known = np.empty(queries.histories.shape, np.float32), self._are_known(queries)
        for scorer, marked in (self._learned, is_known), (self._otherwise, ~is_known):
            if len(rows := np.flatnonzero(marked).astype(np.int32)):
                scores[rows] = scorer.score(queries.take(rows))
        return picked(scores, items)

    def explain(self, query: Queries, item: int) -> Explanation:
        return self.explain_each(query, np.array([item], np.int32))[0]

    def explain_each(self, query: Queries, items: Ints) -> list[Explanation]:
        return (self._learned if self._are_known(query)[0] else self._otherwise).explain_each(query, items)


class RepeatPurchases(Scorer):
    """A user's purchases of an item, each counting less with age, times how well the item sells now."""

    def __init__(self, data: Dataset, trend: Tally) -> None:
        self._data, self._trend = data, trend

    def _score(self, queries: Queries, items: Ints | None) -> Floats:
        scores = _recent_purchases(self._data, queries)
        if buys_again(self._data):
            scores *= (np.maximum(self._trend.totals, 0) + 1) ** np.float32(TREND_IN_BUY_AGAIN)
        return picked(scores, items)

    def explain(self, query: Queries, item: int) -> Explanation:
        return Explanation.whole("had before", "collaborative", self.score(query, np.array([item], np.int32))[0, 0])


def purchase_weights(data: Dataset, events: EventLog, others: float = 0.0) -> Floats:
    """1 for a purchase and `others` for any other like, both falling with age."""
    weights = np.where(are_purchases(data, events), 1, others * data.feedback.is_liked(events.values)).astype(
        np.float32
    )
    if events.times is not None:
        ages = np.maximum((data.latest_time or 0.0) - events.times, 0)
        weights *= np.exp2(-np.minimum(ages / PURCHASE_HALF_LIFE, 100))
    return weights


def _recent_purchases(data: Dataset, queries: Queries) -> Floats:
    events = EventLog.of_histories(queries.histories) if queries.events is None else queries.events
    totals = np.zeros(queries.histories.shape, np.float32)
    np.add.at(totals, (events.users, events.items), purchase_weights(data, events))
    return totals


def _is_personal(scorer: Scorer) -> bool:
    return not isinstance(scorer, Tally | Biases)


def _taste(scorer: Scorer, most: float) -> list[Lift]:
    def lift(queries: Queries) -> Floats:
        scores = Normalised.of(scorer.score(replace(queries, placement="for-you", context=None)), "standard").values
        return np.nan_to_num(scores).clip(0, FULL_TASTE) * np.float32(most / FULL_TASTE)

    return [lift] if _is_personal(scorer) else []


def _repeat_lift(data: Dataset, most: float) -> list[Lift]:
    def lift(queries: Queries) -> Floats:
        recent = _recent_purchases(data, queries)
        return np.float32(most) * recent / (recent + 1)

    return [lift] if buys_again(data) else []


def _together(data: Dataset) -> tuple[Scorer, str]:
    baskets = Baskets.of(data)

    def scores(queries: Queries) -> Floats:
        shares = baskets.scores(_ones(queries.histories))
        return np.where(shares > 0, shares, NO_OPINION)

    source = "baskets" if baskets.grouping == "baskets" else FALLBACK + baskets.grouping
    return ByContext(baskets.grouping, "collaborative", scores), source


def alike_scorer(scorer: Scorer, name: str, data: Dataset) -> tuple[Scorer, str]:
    """A model that is the same for everybody has no idea of likeness, so content or company stands in."""
    if _is_personal(scorer):
        kind: Kind = "content" if name.startswith("content") else "collaborative"
        return ByContext(name, kind, partial(_mean_likeness, scorer)), name
    if data.catalogue.has_content:
        return by_content(data), FALLBACK + "content"
    return _together(data)[0], FALLBACK + Baskets.of(data).grouping


def _mean_likeness(scorer: Scorer, queries: Queries) -> Floats:
    """To the items of each history, which a scorer takes one at a time."""
    pages = queries.histories
    if np.all(pages.lengths == 1):
        return scorer.similar(queries)
    rows, size = pages.users, block_size(pages.n_items)
    singles = Histories(np.arange(len(rows) + 1), pages.items, pages.values, None, pages.n_items)
    sums, counts = np.zeros(pages.shape, np.float32), np.zeros(pages.shape, np.float32)
    for span in (slice(start, start + size) for start in range(0, len(rows), size)):
        likeness = scorer.similar(replace(queries.take(rows[span]), histories=singles.take(span)))
        for row, one in zip(rows[span].tolist(), likeness, strict=True):
            sums[row] += np.nan_to_num(one)
            counts[row] += ~np.isnan(one)
    return np.divide(sums, counts, out=np.full_like(sums, NO_OPINION), where=counts > 0)


def by_content(data: Dataset) -> Scorer:
    vectors = item_vectors(data)

    def scores(queries: Queries) -> Floats:
        cosines = dot_rows(sparse_times_sparse(_ones(queries.histories), vectors), vectors, None)
        return np.where(cosines > 0, cosines, NO_OPINION)

    return ByContext("content", "content", scores)


def _ones(histories: Histories) -> Sparse:
    return histories.matrix(np.ones(len(histories.items)))
