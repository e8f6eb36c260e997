"""Items like those of the history, where alike means liked by the same people."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from recblend.arrays import Floats, Ints
from recblend.data.dataset import Dataset
from recblend.kernels.sparse import Sparse
from recblend.models.bias import Biases
from recblend.models.cooccurrence import Cooccurrence, Sides
from recblend.models.similarity import Neighbourhood, biases_of
from recblend.scoring.links import LinkScorer, SparseLinks
from recblend.scoring.queries import Queries, Weighting

# The similarity that the biases count for, against the neighbours, in a predicted rating.
DAMPING = 0.7


@dataclass(frozen=True)
class ItemKNN(Neighbourhood, Cooccurrence):
    """An item scores the user's preferences for its nearest neighbours, each times their similarity."""

    name = "item-knn"

    def sides(self, data: Dataset) -> Sides:
        by_user = self.compared(data)
        return Sides(by_user, by_user, by_user.with_values(by_user.values**2))

    def divisors(self, totals: Floats) -> dict[str, Any]:
        return {"row_norms": np.sqrt(totals), "column_norms": np.sqrt(totals), "shrinkage": self.shrinkage}

    def scorer(self, links: Sparse, totals: Floats, data: Dataset) -> ItemNeighbours:
        votes = SparseLinks(links.transposed())
        return ItemNeighbours(self.name, "collaborative", votes, Weighting(), totals > 0, biases_of(data))


@dataclass(frozen=True, eq=False)
class ItemNeighbours(LinkScorer):
    biases: Biases | None

    @property
    def predicts_ratings(self) -> bool:
        return self.biases is not None

    def _predict(self, queries: Queries, items: Ints | None) -> Floats:
        assert self.biases is not None
        surprise = self.links.spread(self.biases.residuals(queries.histories), items)
        support = self.links.spread(queries.weights(Weighting("seen")), items)
        return self.biases.score(queries, items) + surprise / (support + np.float32(DAMPING))
