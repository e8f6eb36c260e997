"""A meta-level hybrid: what one model learns is the input of another."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from recblend.arrays import Floats, Ints
from recblend.data.dataset import Dataset
from recblend.kernels.pool import threads
from recblend.kernels.products import sparse_times_dense, sparse_times_sparse
from recblend.kernels.sparse import Sparse, bounds_of
from recblend.models.content import with_shares
from recblend.models.content_ridge import ContentRidge, Tastes
from recblend.scoring.explanation import Explanation
from recblend.scoring.protocol import Model, Scorer, picked
from recblend.scoring.queries import Queries
from recblend.scoring.settings import setting

SAMPLED_USERS = 1000
MARGIN = 0.01


@dataclass(frozen=True)
class MetaLevel(Model):
    """Collaborative filtering over the profiles that `content-ridge` learns for users.

    Two users can be neighbours with no item in common.
    """

    name = "meta-level"
    neighbours: int = setting(
        100, "Users with the most similar profiles, whose items are recommended", 1, search=(10, 500), log=True
    )
    dimensions: int = setting(
        128, "Principal directions of the profiles that are kept", 1, SAMPLED_USERS, (16, 256), True
    )
    regularization: float = setting(1.0, "That of content-ridge", 1e-3, 1e6, (0.1, 100), True)

    def fit(self, data: Dataset) -> KindredUsers:
        self.require_content(data)
        tastes = ContentRidge(self.regularization).fit(data)
        # Somebody with a single event has nothing to add to a history that resembles theirs.
        users = np.flatnonzero(data.histories.lengths > 1).astype(np.int32)
        likes = tastes.weighting.matrix(data.histories, data.feedback).take(users)
        sample = likes.take(data.rng(0xC1).permutation(len(users))[:SAMPLED_USERS].astype(np.int32))
        with threads(None):
            profiles = _unit(tastes.coefficients(sparse_times_sparse(sample, tastes.features)))
            strengths, turn = np.linalg.eigh((profiles @ profiles.T).astype(np.float64))
            kept = np.flatnonzero(strengths > 1e-4)[::-1][: self.dimensions]
            directions = (turn[:, kept] / np.sqrt(strengths[kept])).T.astype(np.float32) @ profiles
            projection = np.ascontiguousarray(tastes.coefficients(directions).T)
        factors = sparse_times_dense(tastes.features, projection)
        return KindredUsers(self.neighbours, tastes, projection, _unit(sparse_times_dense(likes, factors)), likes)


@dataclass(frozen=True, eq=False)
class KindredUsers(Scorer):
    """Scores an item by the neighbours' mean preference for it."""

    neighbours: int
    tastes: Tastes
    projection: Annotated[Floats, "features dimensions"]  # from the summed features of a history to its profile
    profiles: Annotated[Floats, "users dimensions"]  # of length 1
    likes: Annotated[Sparse, "users items"]

    def _score(self, queries: Queries, items: Ints | None) -> Floats:
        profiles = _unit(self._profiles(queries.weights(self.tastes.weighting)))
        shares = self._shares(profiles @ self.profiles.T)
        scores = sparse_times_sparse(shares, self.likes)
        scores[shares.lengths == 0] = np.nan
        return picked(scores, items)

    def explain(self, query: Queries, item: int) -> Explanation:
        """Each neighbour's vote is divided among the user's items by how much each makes the two alike."""
        sources, weights = query.weights(self.tastes.weighting).row(0)
        each = weights[:, None] * sparse_times_dense(self.tastes.features.take(sources), self.projection)
        profile = each.sum(axis=0, keepdims=True)
        users, shares = self._shares(_unit(profile) @ self.profiles.T).row(0)
        theirs = self.likes.take(users)
        votes = shares * theirs.with_values(theirs.values * (theirs.indices == item)).row_sums()
        amounts = each @ ((votes / (self.profiles[users] @ profile[0])) @ self.profiles[users])
        parts = Explanation.of_items(MetaLevel.name, "collaborative", sources, amounts)
        if not parts.parts:
            return Explanation.whole(MetaLevel.name, "collaborative", 0)
        return with_shares(parts, self.tastes.catalogue, item)

    def is_sound(self) -> bool:
        return self.neighbours > 0 and len(self.projection) == self.tastes.features.width

    def _profiles(self, weights: Sparse) -> Floats:
        factors = sparse_times_dense(self.tastes.features.take(weights.indices), self.projection)
        events = np.arange(len(factors), dtype=np.int32)
        return sparse_times_dense(Sparse(weights.indptr, events, weights.values, len(factors)), factors)

    def _shares(self, cosines: Floats) -> Sparse:
        """Neighbours count by how far they are above the last one, so that rounding cannot decide who is in."""
        outside = cosines.shape[1] - self.neighbours
        floor = np.partition(cosines, outside, axis=1)[:, outside, None] - MARGIN if outside > 0 else 0
        above = cosines - np.maximum(floor, np.float32(MARGIN))
        rows, users = np.nonzero(above > 0)
        indptr = bounds_of(np.bincount(rows, minlength=len(cosines)))
        weights = Sparse(indptr, users.astype(np.int32), above[rows, users], cosines.shape[1])
        return weights.scaled(rows=1 / (weights.row_sums() + MARGIN))


def _unit(rows: Floats) -> Floats:
    return np.divide(rows, np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-12), dtype=np.float32)
