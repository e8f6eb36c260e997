"""What the users liked who would most likely have given this history."""

from dataclasses import dataclass
from typing import Annotated, Self

import numpy as np

from recblend.arrays import Floats, Ints
from recblend.data.dataset import Dataset
from recblend.kernels.products import sparse_times_sparse, without_zeros
from recblend.kernels.select import highest_columns
from recblend.kernels.sparse import Sparse
from recblend.kernels.touched import sparse_product
from recblend.scoring.explanation import Explanation
from recblend.scoring.protocol import Scorer
from recblend.scoring.queries import Queries, Weighting

NAME = "similar users"
NEAREST = 300
LOYALTY = 0.1  # the odds that an event comes from a peer's own items, and not from everybody's
LIKES = Weighting("positive")


@dataclass(frozen=True, eq=False)
class Peers(Scorer):
    """Where a cosine adds up shared items, this multiplies their odds, so a few rare ones together say much."""

    lifts: Annotated[Sparse, "items people"]  # the log of how much likelier the item is for a person who has it
    liked: Annotated[Sparse, "people items"]

    @classmethod
    def of(cls, data: Dataset) -> Self:
        likes = without_zeros(LIKES.matrix(data.histories, data.feedback))
        shares = likes.scaled(rows=1 / (likes.row_sums() + 2))
        ratios = shares.scaled(columns=len(shares) / (shares.column_sums() + 0.01))
        liked = without_zeros(Weighting("liked").matrix(data.histories, data.feedback))
        return cls(ratios.with_values(np.log1p(LOYALTY * ratios.values)).transposed(), liked)

    def _score(self, queries: Queries, items: Ints | None) -> Floats:
        return sparse_times_sparse(self._votes(queries), self.liked, items)

    def sparse_score(self, queries: Queries) -> Sparse:
        return sparse_product(self._votes(queries), self.liked)

    def _votes(self, queries: Queries) -> Sparse:
        likes = queries.weights(LIKES)
        people, odds = highest_columns(sparse_times_sparse(likes, self.lifts), NEAREST)
        odds *= np.minimum(1, 1.5 / np.sqrt(likes.row_sums() + 1e-3))[:, None]  # Events are not independent.
        # The likeliest is often the user, and would drown out the rest.
        top = np.where(odds[:, 1:2] > 0, odds[:, 1:2], odds[:, :1])
        return Sparse.of_lists(people, np.exp(np.minimum(odds - top, 0)) - np.exp(-top), odds > 0, len(self.liked))

    def explain(self, query: Queries, item: int) -> Explanation:
        """Each peer's vote goes to the items shared with them, so no other user is named."""
        likes, votes = query.weights(LIKES), self._votes(query)
        theirs, shared = self.liked.take(votes.indices), self.lifts.take(likes.indices).scaled(likes.values)
        cast = votes.with_values(votes.values * theirs.with_values(theirs.indices == item).row_sums()).dense()[0]
        amounts = shared.scaled(columns=cast / np.maximum(shared.column_sums(), 1e-12)).row_sums()
        return Explanation.of_items(NAME, "collaborative", likes.indices, amounts)
