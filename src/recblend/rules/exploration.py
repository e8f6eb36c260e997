"""Gives the last places of lists to little-known items, and moves down those that a user keeps ignoring.

Items are chosen by Thompson sampling: each has a Gamma distribution of how often it is taken when it is on trial. A
draw from that is weighted by how like the user's latest items it is, since no model knows much of such an item.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from recblend.arrays import Doubles, Flags, Floats, Ints, Longs
from recblend.data.dataset import Dataset
from recblend.data.histories import Histories
from recblend.kernels.places import NO_RULE, Arranged
from recblend.kernels.products import sparse_times_dense, sparse_times_sparse
from recblend.kernels.sparse import Sparse
from recblend.rules.diversity import item_vectors
from recblend.scoring.cache import cached_for
from recblend.scoring.queries import Queries, side_by_side
from recblend.scoring.topk import best_eligible

EXPLORATION = NO_RULE - 1  # as the number of a rule
POOL = 100  # items that are on trial at a time
PRIOR_TAKES = 1.0  # A new item starts as if it had been taken so often, at the usual rate.
PRIOR_SHOWINGS = 100.0  # for the usual rate itself: one take in so many
OPTIMISM = 3.0  # standard deviations, of the rate's square root, by which an item gets into the pool
LATEST_LIKES = 20
LEAST_SUITABILITY = 0.05  # An item that is like nothing the user has had still gets a chance.


@dataclass(frozen=True, eq=False)
class Trials:
    """What is known of each item in one placement."""

    users: Longs  # who had it in training: the model knows such an item, and lists it where it should
    showings: Doubles  # on trial
    takes: Doubles
    rng: np.random.Generator = field(default_factory=np.random.default_rng)

    @cached_property
    def posterior(self) -> tuple[Doubles, Doubles]:
        """Each item's shape and rate."""
        usual = (self.takes.sum() + 1) / (self.showings.sum() + PRIOR_SHOWINGS)
        # Users that the trials themselves won must not pull a hit back to the usual rate after a retraining.
        prior = PRIOR_TAKES + np.maximum(self.users - self.takes, 0)
        return prior + self.takes, prior / usual + self.showings

    @cached_property
    def by_promise(self) -> Ints:
        """Of equals the last item comes first, which is the newest."""
        shapes, rates = self.posterior
        upper_bounds = (np.sqrt(shapes) + OPTIMISM / 2) ** 2 / rates  # A Gamma's root is near normal, also when skewed.
        return np.argsort(upper_bounds, kind="stable")[::-1].astype(np.int32)

    def pool(self, allowed: Flags | None) -> Ints:
        """In a small catalogue it is at most half of the items, so that it leaves out the well-known ones."""
        items = self.by_promise if allowed is None else self.by_promise[allowed[self.by_promise]]
        return items[: min(POOL, (len(items) + 1) // 2)]


@dataclass(frozen=True, eq=False)
class Explorer:
    data: Dataset
    trials: Trials | None
    share: float
    ignored: Histories | None  # a row for each query

    def take(self, rows: slice | Ints | None) -> Explorer:
        return self if rows is None or self.ignored is None else replace(self, ignored=self.ignored.take(rows))

    def arranged(
        self, ranked: Arranged, queries: Queries, shown: Histories | None, places: int, has_more: Flags
    ) -> Arranged:
        """With the items on trial as the last of the first `places`, and ignored items behind all others."""
        depth = ranked.items.shape[1]
        # Where the ranking goes on, what lies further down comes before an ignored item.
        is_ignored = _are_among(ranked.items, self.ignored)
        is_gone = (ranked.items < 0) | _are_among(ranked.items, shown) | (is_ignored & has_more[:, None])
        ranked = _sorted(ranked, np.where(is_gone, np.inf, np.arange(depth) + depth * is_ignored))
        if self.trials is None or not self.share or places < 1:
            return ranked

        picks = self._picks(self.trials, queries, side_by_side(shown, _rows(ranked.items[:, :places])), places)
        is_gone = (ranked.items < 0) | _are_among(ranked.items, _rows(picks))
        first_place = places - np.count_nonzero(picks >= 0, axis=1, keepdims=True)
        keys = np.hstack([np.where(is_gone, np.inf, np.arange(depth)), np.where(picks < 0, np.inf, first_place - 0.5)])
        on_trial: tuple[Any, ...] = picks, np.float32(0), False, np.int32(0), np.int32(EXPLORATION)
        joined: list[Any] = [
            np.hstack([own, np.broadcast_to(new, picks.shape)]) for own, new in zip(ranked, on_trial, strict=True)
        ]
        return _sorted(Arranged(*joined), keys)

    def _picks(self, trials: Trials, queries: Queries, listed: Histories, places: int) -> Ints:
        """A row for each query, padded with -1. A share that is no whole number of places holds on average."""
        counts = (self.share * places + trials.rng.random(len(queries))).astype(np.int32)
        pool = trials.pool(queries.allowed)
        if not len(pool) or not counts.any():
            return np.empty((len(queries), 0), np.int32)
        shapes, rates = trials.posterior
        draws = trials.rng.standard_gamma(shapes[pool], (len(queries), len(pool))) / rates[pool]
        scores = np.full(queries.histories.shape, np.nan, np.float32)
        scores[:, pool] = draws * self._suitability(trials, queries, pool)
        for barred in listed, self.ignored:
            if barred is not None:
                scores[barred.users, barred.items] = np.nan
        picks, _ = best_eligible(scores, queries, int(counts.max()))
        return np.where(np.arange(picks.shape[1]) < counts[:, None], picks, np.int32(-1))

    def _suitability(self, trials: Trials, queries: Queries, pool: Ints) -> Floats | float:
        """Of each item of the pool to each query; the most suitable has 1. Without content, all suit alike."""
        if not self.data.catalogue.has_content:
            return 1.0
        likes = queries.histories.where(queries.feedback.is_liked(queries.histories.values))
        likes = likes.where(likes.indptr[1:][likes.users] - np.arange(len(likes.items)) <= LATEST_LIKES)
        likes = likes if queries.context is None else side_by_side(likes, queries.context)
        if not (count := len(likes.items)):
            return 1.0
        vectors = item_vectors(self.data)
        by_feature = cached_for(
            trials, (id(vectors), pool.tobytes()), lambda: (vectors, vectors.take(pool).transposed())
        )
        cosines = sparse_times_sparse(vectors.take(likes.items), by_feature[1])
        by_query = Sparse(likes.indptr, np.arange(count, dtype=np.int32), np.ones(count, np.float32), count)
        likeness = np.maximum(sparse_times_dense(by_query, cosines), 0)
        relative = likeness / np.maximum(likeness.max(axis=1, keepdims=True), 1e-9)
        return np.maximum(relative**2, np.float32(LEAST_SUITABILITY))


def _rows(items: Ints) -> Histories:
    """Of a table that is padded with -1."""
    is_item = items >= 0
    indptr = np.append(0, np.cumsum(is_item.sum(axis=1)))
    return Histories(indptr, items[is_item], np.ones(indptr[-1], np.float32), None, int(items.max(initial=0)) + 1)


def _are_among(items: Ints, others: Histories | None) -> Flags:
    """Whether each cell's item is in the same row of `others`."""
    if others is None or not len(others.items):
        return np.zeros(items.shape, np.bool_)
    rows = np.arange(len(items))[:, None]
    return np.isin(rows << 32 | items.view(np.uint32), others.users.astype(np.int64) << 32 | others.items)


def _sorted(lists: Arranged, keys: Doubles) -> Arranged:
    """Each row by rising key. An infinite key takes its item out."""
    rows, order = np.arange(len(keys))[:, None], keys.argsort(axis=1, kind="stable")
    lists = lists._replace(items=np.where(np.isinf(keys), np.int32(-1), lists.items))
    arrays: list[Any] = [array[rows, order] for array in lists]
    return Arranged(*arrays)
