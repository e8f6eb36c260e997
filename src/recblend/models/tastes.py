"""The scorer of the factorisation models of ratings. It holds only the items; a user is solved for when asked."""

from dataclasses import dataclass
from typing import Annotated, NamedTuple, Self

import numpy as np

from recblend.arrays import Floats, Ints
from recblend.data.dataset import Dataset
from recblend.kernels.fold_in import fold_in
from recblend.kernels.lanes import LANES
from recblend.kernels.products import cosines, dot_rows, sparse_times_dense
from recblend.kernels.sparse import Sparse
from recblend.models.bias import RatingScorer, explain_biases
from recblend.scoring.explanation import Explanation
from recblend.scoring.protocol import for_each_query
from recblend.scoring.queries import Queries, Weighting

# A taste starts with how generous the user is, and with how far they follow the general verdict on an item.
GENEROSITY, CONFORMITY, FIRST_FACTOR = 0, 1, 2


class Solution(NamedTuple):
    """A row for each query."""

    tastes: Floats
    stiffness: Floats  # how firmly each column of the taste is held to its prior
    residuals: Sparse  # each rating, less what the taste accounts for


@dataclass(frozen=True, eq=False)
class Tastes(RatingScorer):
    """`rating = mean + offset + loading·taste + noise`, where a taste has a normal prior of variance 1."""

    signal: str
    mean: float
    offsets: Annotated[Floats, "items"]
    loadings: Annotated[Floats, "items width"]
    trust: Annotated[Floats, "items"]  # divides the noise of the item's ratings
    blur: Annotated[Floats, "items two"]  # the variance of the item's loading on conformity, and on each factor
    typical: Annotated[Floats, "width"]  # the mean taste
    noise: float
    steadiness: float | None  # ratings imagined at that noise, in estimating a user's own; None for no estimate

    def _score(self, queries: Queries, items: Ints | None) -> Floats:
        return self.expected(self.solved(queries).tastes, items)

    def solved(self, queries: Queries) -> Solution:
        return queries.kept(self, lambda: self._solve(queries))

    def _solve(self, queries: Queries) -> Solution:
        histories, tastes = queries.histories, self._priors(queries)
        left = histories.matrix(histories.values - np.float32(self.mean) - self.offsets.take(histories.items))
        steadiness = np.inf if self.steadiness is None else float(self.steadiness)
        stiffness = fold_in(*left.arrays, self.loadings, self.trust, self.blur, float(self.noise), steadiness, tastes)
        return Solution(tastes, stiffness, left)

    def expected(self, tastes: Floats, items: Ints | None) -> Floats:
        ratings = dot_rows(tastes, self.loadings, items)
        ratings += (self.offsets if items is None else self.offsets.take(items)) + np.float32(self.mean)
        return ratings

    def explain(self, query: Queries, item: int) -> Explanation:
        """A rated item's part is how far its residual pulls the taste towards this item. The prior is the last part."""
        tastes, stiffness, left = self.solved(query)
        loading, (sources, residuals) = self.loadings[item], left.row(0)
        reach = self.loadings[sources, CONFORMITY:] @ (loading / stiffness[0])[CONFORMITY:]
        generosity = loading[GENEROSITY] * (tastes[0] - self.typical)[GENEROSITY]
        parts = explain_biases(self.mean, generosity, self.offsets[item] + loading @ self.typical)
        parts += Explanation.of_items(self.signal, "collaborative", sources, self.trust[sources] * residuals * reach)
        rest = self.expected(tastes, np.array([[item]], np.int32))[0, 0] - parts.total
        return parts + Explanation.whole(self.signal, "collaborative", rest)

    def similar(self, queries: Queries) -> Floats:
        asked = sparse_times_dense(queries.weights(Weighting("seen")), self.loadings)
        return cosines(asked[:, FIRST_FACTOR:], self.loadings[:, FIRST_FACTOR:])

    def extend(self, data: Dataset) -> Self:
        grown = super().extend(data)
        if len(grown.offsets) == len(self.offsets):
            return self
        new = slice(len(self.offsets), None)
        grown.offsets[new], grown.loadings[new], grown.trust[new], grown.blur[new] = 0, 0, 1, self.blur.max(axis=0)
        grown.loadings[new, GENEROSITY] = self.loadings[0, GENEROSITY]
        return grown

    def _priors(self, queries: Queries) -> Floats:
        return for_each_query(self.typical, len(queries), None)

    def is_sound(self) -> bool:
        width = len(self.typical)
        return width > 0 and width % LANES == 0 and self.blur.shape[1] == 2 and len(self.offsets) > 0 and self.noise > 0
