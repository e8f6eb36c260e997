"""The users most likely to take an item."""

from dataclasses import dataclass

import numpy as np

from recblend.arrays import Flags, Floats, Ints
from recblend.data.dataset import Dataset
from recblend.data.histories import Histories
from recblend.kernels.pool import run_blocks
from recblend.kernels.products import sparse_times_dense
from recblend.kernels.select import select_best
from recblend.kernels.sparse import Sparse
from recblend.recommender.placements import FALLBACK, alike_scorer, by_content, purchase_weights
from recblend.recommender.purchases import buys_again
from recblend.scoring.cache import cached_for
from recblend.scoring.protocol import Scorer
from recblend.scoring.queries import Queries, item_rows
from recblend.scoring.topk import Lists, best_eligible

MOST_ACTIVE = FALLBACK + "active"
CELLS_AT_ONCE = 2**24
USERS_A_BLOCK = 1_024
NEIGHBOURS = 50  # of an item; their weights add up to 1, as does its own
INTEREST_IN_A_VIEW = 0.2  # or in any like that is no purchase
ACTIVITY = 0.05  # what an average user gets for any item


@dataclass(frozen=True, eq=False)
class Audiences:
    scorer: Scorer
    name: str
    data: Dataset

    def lists(
        self, items: Ints, k: int, excluded_users: Ints | None = None, include_seen: bool | None = None
    ) -> tuple[Lists, str]:
        """A row of user positions for each item, and their source. An item of -1 gets the most active users."""
        data = self.data
        allowed = (data.histories.lengths > 0) | (data.attributes.features.lengths > 0)
        if excluded_users is not None:
            allowed[excluded_users[excluded_users >= 0]] = False
        barred = self._barred_users(buys_again(data) if include_seen is None else include_seen)
        size, k = max(CELLS_AT_ONCE // max(data.n_users, data.n_items, 1), 1), min(k, data.n_users)
        blocks = []
        for start in range(0, max(len(items), 1), size):
            some = items[start : start + size]
            scores, is_fallback = self._scores(some)
            own = barred.take(some)
            users, best = select_best(scores, allowed, own.indptr, own.indices, k)
            blocks.append(Lists(users, best, is_fallback[:, None] & (users >= 0)))
        return Lists(*map(np.concatenate, zip(*blocks, strict=True))), self.name

    def _barred_users(self, include_seen: bool) -> Sparse:
        """Items by users. Whoever disliked or returned an item is always left out."""

        def by_item() -> Sparse:
            histories = self.data.histories
            rejected = histories.where(self.data.feedback.preference(histories.values) <= 0)
            return (rejected if include_seen else self.data.consumed).matrix().transposed()

        return cached_for(self.data.histories, ("barred users", include_seen), by_item)

    def _scores(self, items: Ints) -> tuple[Floats, Flags]:
        """Items by users, and the items of which nothing is known."""
        is_known = items >= 0
        learned = self._learned(items[is_known]) if is_known.any() else None
        if learned is None:
            return self._by_neighbours(items)
        scores = np.full((len(items), self.data.n_users), np.nan, np.float32)
        scores[is_known] = learned
        is_fallback = np.isnan(scores).all(axis=1)
        if is_fallback.any():
            scores[is_fallback], is_fallback[is_fallback] = self._by_neighbours(items[is_fallback])
        return scores, is_fallback

    def _learned(self, items: Ints) -> Floats | None:
        def block(start: int, stop: int) -> Floats | None:
            return self.scorer.audience(Queries.of(self.data, slice(start, stop)), items)

        if block(0, 1) is None:
            return None
        return np.concatenate(run_blocks(block, self.data.n_users, USERS_A_BLOCK)).T

    def _by_neighbours(self, items: Ints) -> tuple[Floats, Flags]:
        """Each user's recent interest in the item and in those most like it. Unlike scores, that compares across
        users under any model."""
        neighbours = self._neighbours(items)
        is_fallback = ~neighbours.any(axis=1)
        rows = np.flatnonzero(items >= 0)
        neighbours[rows, items[rows]] = 1
        interest = cached_for(self.data.histories, "interest", self._interest)
        activity = interest.row_sums()
        scores = sparse_times_dense(interest, neighbours.T).T + ACTIVITY * np.sqrt(activity / (activity.mean() or 1))
        return np.ascontiguousarray(scores, np.float32), is_fallback

    def _neighbours(self, items: Ints) -> Floats:
        data = self.data
        pages = item_rows([[item] if item >= 0 else [] for item in items.tolist()], data.n_items)
        queries = Queries(item_rows([()] * len(items), data.n_items), data.feedback, context=pages, barred=pages)
        likeness = alike_scorer(self.scorer, self.name, data)[0].score(queries)
        if data.catalogue.has_content and len(new := np.flatnonzero(~(likeness > 0).any(axis=1)).astype(np.int32)):
            likeness[new] = by_content(data).score(queries.take(new))
        best, scores = best_eligible(likeness, queries, min(NEIGHBOURS, data.n_items))
        # By rank, since each model has its own scale.
        weights = (scores > 0) / np.sqrt(np.arange(1, best.shape[1] + 1))
        weights /= np.maximum(weights.sum(axis=1, keepdims=True), 1)
        return Sparse.of_lists(best, weights.astype(np.float32), best >= 0, data.n_items).dense()

    def _interest(self) -> Sparse:
        """Users by items."""
        data, events = self.data, self.data.events
        weights = purchase_weights(data, events, others=INTEREST_IN_A_VIEW)
        pairs = Histories.of_events(events.users, events.items, weights, None, events.shape, has_ratings=False)
        liked = data.histories.where(data.feedback.is_liked(data.histories.values))
        return pairs.where(pairs.are_among(liked)).matrix()
