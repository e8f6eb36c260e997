"""Items like those of the history, where alike means liked by the same people."""

from dataclasses import dataclass

import numpy as np

from recblend.arrays import Floats, Ints
from recblend.data.dataset import Dataset
from recblend.kernels.neighbours import strongest_products
from recblend.models.bias import Biases
from recblend.models.similarity import Neighbourhood, biases_of, norms_of
from recblend.scoring.links import LinkScorer, SparseLinks
from recblend.scoring.queries import Queries, Weighting

# The similarity that the biases count for, against the neighbours, in a predicted rating.
DAMPING = 0.7


@dataclass(frozen=True)
class ItemKNN(Neighbourhood):
    """Each item of a history votes for its nearest neighbours, by its preference times their similarity."""

    name = "item-knn"

    def fit(self, data: Dataset) -> "ItemNeighbours":
        by_user = self.compared(data)
        by_item = by_user.transposed()
        norms = norms_of(by_item)
        links = strongest_products(
            by_item,
            by_user,
            self.neighbours,
            row_norms=norms,
            column_norms=norms,
            shrinkage=self.shrinkage,
            label="Finding each item's neighbours",
        )
        return ItemNeighbours(self.name, "collaborative", SparseLinks(links), Weighting(), norms > 0, biases_of(data))


@dataclass(frozen=True, eq=False)
class ItemNeighbours(LinkScorer):
    biases: Biases | None

    @property
    def predicts_ratings(self) -> bool:
        return self.biases is not None

    def _predict(self, queries: Queries, items: Ints | None) -> Floats:
        assert self.biases is not None
        surprise = self.links.spread(self.biases.residuals(queries.histories), items)
        evidence = self.links.spread(queries.weights(Weighting("seen")), items)
        return self.biases.score(queries, items) + surprise / (evidence + np.float32(DAMPING))
