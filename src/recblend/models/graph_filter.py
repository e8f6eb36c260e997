"""A low-pass filter on the graph of users and items, after GF-CF (Shen et al., 2021) and ChebyCF (Kim et al., 2025)."""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated

import numpy as np

from recblend.arrays import Floats, Ints
from recblend.data.dataset import Dataset
from recblend.kernels.linalg import right_singular_vectors
from recblend.kernels.products import dot_rows, sparse_times_sparse, without_zeros
from recblend.kernels.sparse import Sparse
from recblend.memory import require_memory
from recblend.scoring.links import FactorLinks, Links, LinkScorer
from recblend.scoring.protocol import Model, for_each_query
from recblend.scoring.queries import Weighting
from recblend.scoring.settings import setting

NODES_A_FACTOR = 60  # users or items, whichever are fewer
FEWEST_FACTORS, MOST_FACTORS = 8, 512
HIGHEST_ORDER = 64


@dataclass(frozen=True)
class GraphFilter(Model):
    """Smooths a history over the graph: by a polynomial of the co-occurrences, and by their leading eigenvectors."""

    name = "graph-filter"
    order: int = setting(2, "Degree of the polynomial; 0 leaves the projection alone", 0, HIGHEST_ORDER, (1, 8))
    factors: int | None = setting(
        None, "Singular vectors to project on; by default from the data", 1, 4096, (8, 512), True
    )
    projection: float = setting(0.3, "Weight of the projection, against the polynomial", 1e-6, 1e6, (0.01, 3), True)
    beta: float = setting(0.3, "Power of popularity that multiplies a score, and divides an event", 0, 1, (0.0, 0.6))
    iterations: int = setting(4, "Steps towards the singular vectors", 1, 1000)

    def fit(self, data: Dataset) -> LinkScorer:
        likes = without_zeros(Weighting("positive").matrix(data.histories, data.feedback))
        likes = likes.take(np.flatnonzero(likes.lengths).astype(np.int32))
        activity, popularity = likes.row_sums(), likes.column_sums()
        rank = self.factors or _usual_rank(activity, popularity)
        needed = 16 * min(rank, data.n_items) * (data.n_users + data.n_items)
        require_memory(needed, f"graph-filter with {rank} factors", "Ask for fewer.")
        graph = likes.scaled(_power(activity, -0.5), _power(popularity, -0.5))
        vectors = right_singular_vectors(graph, rank, data.rng(), self.iterations)
        audiences = graph.transposed() if self.order else Sparse.empty(data.n_items, 0)
        projection = FactorLinks(vectors * np.float32(self.projection**0.5))
        links = FilterLinks(self.order, audiences, projection, _power(popularity, self.beta))
        return LinkScorer(self.name, "collaborative", links, Weighting(), popularity > 0)


def _usual_rank(activity: Floats, popularity: Floats) -> int:
    nodes = min(np.count_nonzero(activity), np.count_nonzero(popularity))
    return int(np.clip(nodes // NODES_A_FACTOR, FEWEST_FACTORS, MOST_FACTORS))


def _power(totals: Floats, exponent: float) -> Floats:
    return np.where(totals > 0, totals, 1) ** np.float32(exponent)


@dataclass(frozen=True, eq=False)
class FilterLinks(Links):
    """`(polynomial + projection)[i, j] * scales[j] / scales[i]`. The matrix is never formed."""

    order: int
    audiences: Annotated[Sparse, "items users"]  # normalised by both degrees
    projection: FactorLinks
    scales: Annotated[Floats, "items"]

    def spread(self, weights: Sparse, items: Ints | None) -> Floats:
        signal = weights.with_values(np.nan_to_num(weights.values / self.scales[weights.indices]))
        return self._filtered(signal, items) * for_each_query(self.scales, len(weights), items)

    def between(self, sources: Ints, item: int, n_items: int) -> Floats:
        """The filter is symmetric, so one pass from the item serves every source."""
        target = Sparse(np.arange(2), np.array([item], np.int32), np.ones(1, np.float32), n_items)
        return np.nan_to_num(self._filtered(target, sources[None])[0] * self.scales[item] / self.scales[sources])

    def _filtered(self, signal: Sparse, items: Ints | None) -> Floats:
        projected = self.projection.spread(signal, items)
        return projected + self._polynomial(signal, items) if self.order else projected

    def _polynomial(self, signal: Sparse, items: Ints | None) -> Floats:
        """`(I - (I - G)^order) / order`, which is `G` times the mean of the powers of `I - G` below `order`."""
        among_users = sparse_times_sparse(signal, self.audiences)
        total = among_users.copy()
        for _ in range(self.order - 1):
            among_users -= dot_rows(dot_rows(among_users, self.audiences, None), self._histories, None)
            total += among_users
        return dot_rows(total / np.float32(self.order), self.audiences, items)

    @cached_property
    def _histories(self) -> Sparse:
        return self.audiences.transposed()

    def is_sound(self) -> bool:
        return 0 <= self.order <= HIGHEST_ORDER and self.audiences.width <= len(self.audiences.indices)
