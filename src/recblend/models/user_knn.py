"""What the people with the most similar histories liked."""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated

import numpy as np

from recblend.arrays import Flags, Floats, Ints
from recblend.data.dataset import Dataset
from recblend.kernels.products import sparse_times_sparse
from recblend.kernels.select import highest_columns
from recblend.kernels.sparse import Sparse
from recblend.kernels.votes import nearest_votes
from recblend.models.bias import Biases
from recblend.models.similarity import Neighbourhood, biases_of, norms_of
from recblend.scoring.explanation import Explanation
from recblend.scoring.protocol import Scorer, picked
from recblend.scoring.queries import Queries, Weighting

# The squared similarity that the biases count for, against the neighbours, in a predicted rating.
DAMPING = 0.1
# Bounds the similarities held at once, however many users there are.
CELLS_AT_ONCE = 2**20


@dataclass(frozen=True)
class UserKNN(Neighbourhood):
    """The nearest users vote for their items, by their preference times their squared similarity."""

    name = "user-knn"

    def fit(self, data: Dataset) -> UserNeighbours:
        compared, biases = self.compared(data), biases_of(data)
        return UserNeighbours(
            self,
            compared.transposed(),
            norms_of(compared),
            Weighting().matrix(data.histories, data.feedback),
            data.histories.item_counts > 0,
            biases,
            None if biases is None else biases.residuals(data.histories).transposed(),
        )


@dataclass(frozen=True, eq=False)
class UserNeighbours(Scorer):
    """Neighbours are found when asked for. There is no opinion on an item that nobody has met."""

    model: UserKNN
    audiences: Annotated[Sparse, "items people"]
    norms: Annotated[Floats, "people"]
    preferences: Annotated[Sparse, "people items"]
    known: Annotated[Flags, "items"]
    biases: Biases | None
    residuals: Annotated[Sparse | None, "items people"]

    def _score(self, queries: Queries, items: Ints | None) -> Floats:
        votes = self._votes(queries)
        scores = picked(sparse_times_sparse(votes, self.preferences), items)
        scores += self._silence if items is None else self._silence[items]
        scores[votes.lengths == 0] = np.nan
        return scores

    def _votes(self, queries: Queries) -> Sparse:
        nearest = [self._nearest(queries.weights(self.model.weighting).take(rows)) for rows in self._runs(queries)]
        people, cosines = (np.concatenate(parts) for parts in zip(*nearest, strict=True))
        return Sparse.of_lists(people, cosines**2, cosines > 0, len(self.norms))

    @property
    def predicts_ratings(self) -> bool:
        return self.biases is not None

    def _predict(self, queries: Queries, items: Ints | None) -> Floats:
        assert self.biases is not None and self.residuals is not None
        ratings = self.biases.score(queries, items)
        if items is None:
            items = np.tile(np.arange(len(self.known), dtype=np.int32), (len(queries), 1))
        for rows in self._runs(queries):
            closeness = np.maximum(self._cosines(queries.weights(self.model.weighting).take(rows)), 0) ** 2
            ratings[rows] += nearest_votes(closeness, *self.residuals.arrays, items[rows], self._k, DAMPING)
        return ratings

    def explain(self, query: Queries, item: int) -> Explanation:
        """Each neighbour's vote goes to the items shared with them, so no other user is named."""
        weights = query.weights(self.model.weighting)
        people, cosines = (part[0] for part in self._nearest(weights))
        people, cosines = people[cosines > 0], cosines[cosines > 0]
        theirs = self.preferences.take(people)
        votes = np.zeros(len(self.norms), np.float32)
        votes[people] = cosines * theirs.with_values(theirs.values * (theirs.indices == item)).row_sums()
        shares = self.audiences.take(weights.indices).scaled(weights.values, votes / self._divisors(weights)[0])
        return Explanation.of_items(self.model.name, "collaborative", weights.indices, shares.row_sums())

    def _nearest(self, weights: Sparse) -> tuple[Ints, Floats]:
        return highest_columns(self._cosines(weights), self._k)

    def _cosines(self, weights: Sparse) -> Floats:
        cosines = sparse_times_sparse(weights, self.audiences)
        cosines /= self._divisors(weights)
        return cosines

    def _divisors(self, weights: Sparse) -> Floats:
        return np.outer(norms_of(weights), self.norms) + np.float32(max(self.model.shrinkage, 1e-12))

    def _runs(self, queries: Queries) -> list[slice]:
        size = max(1, CELLS_AT_ONCE // max(len(self.norms), 1))
        return [slice(start, start + size) for start in range(0, max(len(queries), 1), size)]

    @property
    def _k(self) -> int:
        return max(1, min(self.model.neighbours, len(self.norms)))

    @cached_property
    def _silence(self) -> Floats:
        return np.where(self.known, np.float32(0), np.float32(np.nan))

    def is_sound(self) -> bool:
        return (self.biases is None) == (self.residuals is None)
