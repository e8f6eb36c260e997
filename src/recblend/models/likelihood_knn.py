"""User kNN by likelihood: what the users liked who would most likely have given this history."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Self

import numpy as np

from recblend.arrays import Floats, Ints
from recblend.data.bounds import bounded
from recblend.data.dataset import Dataset
from recblend.data.feedback import Feedback
from recblend.data.histories import Histories
from recblend.kernels.neighbours import highest_products
from recblend.kernels.products import sparse_times_sparse, without_zeros
from recblend.kernels.sparse import Sparse
from recblend.kernels.touched import sparse_product
from recblend.kernels.votes import likelihood_votes
from recblend.scoring.explanation import Explanation
from recblend.scoring.protocol import Model, Scorer
from recblend.scoring.queries import Queries, Weighting
from recblend.scoring.settings import setting

OWN_ODDS = 0.1  # that an event comes from a neighbour's own items, and not from everybody's
LIKES = Weighting("positive")


@dataclass(frozen=True)
class LikelihoodKNN(Model):
    """Where a cosine adds up shared items, this multiplies their odds, so a few rare ones together say much."""

    name = "likelihood-knn"
    neighbours: int = setting(200, "Users who vote", 1, 100_000, (20, 1000), True)

    def fit(self, data: Dataset) -> LikelyUsers:
        return LikelyUsers(self, data.histories, data.feedback)


@dataclass(frozen=True, eq=False)
class LikelyUsers(Scorer):
    """Holds only the histories, which a model file has anyway. The index is made from them when first needed."""

    model: LikelihoodKNN
    histories: Annotated[Histories, "users items"]
    feedback: Feedback
    follows_updates: bool = True  # False where the rows are not users, but such as baskets

    def _score(self, queries: Queries, items: Ints | None) -> Floats:
        return sparse_times_sparse(self._votes(queries), self._liked, items)

    def sparse_score(self, queries: Queries) -> Sparse:
        return sparse_product(self._votes(queries), self._liked)

    def explain(self, query: Queries, item: int) -> Explanation:
        """Each neighbour's vote goes to the items shared with them, so no other user is named."""
        likes, votes = query.weights(LIKES), self._votes(query)
        theirs, shared = self._liked.take(votes.indices), self._log_odds.take(likes.indices).scaled(likes.values)
        cast = votes.with_values(votes.values * theirs.with_values(theirs.indices == item).row_sums()).dense()[0]
        amounts = shared.scaled(columns=cast / np.maximum(shared.column_sums(), 1e-12)).row_sums()
        parts = Explanation.of_items(self.model.name, "collaborative", likes.indices, amounts)
        return parts if parts.parts else Explanation.whole(self.model.name, "collaborative", 0)

    def extend(self, data: Dataset) -> Self:
        """New events count too."""
        if not self.follows_updates:
            return self if data.n_items == self.histories.n_items else self._widened(data.n_items)
        extended = type(self)(self.model, bounded(data).histories, data.feedback)
        _ = extended._log_odds, extended._liked  # Made now, so that no request waits for them.
        return extended

    def _widened(self, n_items: int) -> Self:
        return replace(self, histories=replace(self.histories, n_items=n_items))

    @cached_property
    def _log_odds(self) -> Sparse:
        """Items by users: the log of how much likelier the item is for a user who has it."""
        likes = without_zeros(LIKES.matrix(self.histories, self.feedback))
        shares = likes.scaled(rows=1 / (likes.row_sums() + 2))
        ratios = shares.scaled(columns=np.count_nonzero(shares.lengths) / (shares.column_sums() + 0.01))
        return ratios.with_values(np.log1p(OWN_ODDS * ratios.values)).transposed()

    @cached_property
    def _liked(self) -> Sparse:
        return without_zeros(Weighting("liked").matrix(self.histories, self.feedback))

    def _votes(self, queries: Queries) -> Sparse:
        return queries.kept(self, lambda: self._find_votes(queries.weights(LIKES)))

    def _find_votes(self, likes: Sparse) -> Sparse:
        odds = highest_products(without_zeros(likes), self._log_odds, min(self.model.neighbours, len(self.histories)))
        votes = likelihood_votes(odds.indptr, odds.values, likes.row_sums())
        return Sparse(odds.indptr, odds.indices, votes, odds.width)
