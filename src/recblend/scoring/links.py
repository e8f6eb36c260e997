"""Item-to-item models. Most models come down to `scores = weights of the history @ links`, and differ only in how
the links are learned and held."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated

import numpy as np

from recblend.arrays import Flags, Floats, Ints, Longs
from recblend.kernels.jit import kernel
from recblend.kernels.products import (
    NO_SHORTLIST,
    dot_rows,
    mostly_zero_times_dense,
    pick_columns,
    sparse_times_dense,
    sparse_times_dense_at,
    sparse_times_sparse,
)
from recblend.kernels.sparse import Sparse
from recblend.kernels.touched import NO_BASE, select_touched, sparse_product
from recblend.scoring.explanation import Explanation, Kind
from recblend.scoring.protocol import Learned, Scorer
from recblend.scoring.queries import Queries, Weighting
from recblend.scoring.topk import MOST_ITEMS_FOR_DENSE_PASSES, best_eligible, filters_of

SHORT = 12  # A shortlist of less than this part of a dense row is quicker read cell by cell.


class Links(Learned, ABC):
    """A matrix from the items of a history (rows) to the items scored (columns)."""

    @abstractmethod
    def spread(self, weights: Sparse, items: Ints | None) -> Floats:
        """`weights @ links`, for all items or for a shortlist with a row for each row of weights."""

    def sparse_spread(self, weights: Sparse) -> Sparse | None:
        """The same as sparse rows, where links can give those without a pass over every item."""
        return None

    def between(self, sources: Ints, item: int, n_items: int) -> Floats:
        """The link from each source to one item."""
        each = Sparse(np.arange(len(sources) + 1), sources, np.ones(len(sources), np.float32), n_items)
        return self.spread(each, np.full((len(sources), 1), item, np.int32))[:, 0]


@dataclass(frozen=True, eq=False)
class SparseLinks(Links):
    matrix: Annotated[Sparse, "items items"]

    def spread(self, weights: Sparse, items: Ints | None) -> Floats:
        return sparse_times_sparse(weights, self.matrix, items)

    def sparse_spread(self, weights: Sparse) -> Sparse:
        return sparse_product(weights, self.matrix)

    def between(self, sources: Ints, item: int, n_items: int) -> Floats:
        rows = self.matrix.take(sources)
        return rows.with_values(rows.values * (rows.indices == item)).row_sums()


@dataclass(frozen=True, eq=False)
class DenseLinks(Links):
    """Among a head of the catalogue; there is no opinion on the other items."""

    matrix: Annotated[Floats, "head head"]
    slots: Annotated[Ints, "items -> head?"]

    def spread(self, weights: Sparse, items: Ints | None) -> Floats:
        in_head, columns = self._in_head(weights), self.slots[None] if items is None else self.slots[items]
        if items is not None and SHORT * items.shape[1] < len(self.matrix):
            return sparse_times_dense_at(*in_head.arrays, self.matrix, columns)
        return pick_columns(sparse_times_dense(in_head, self.matrix), columns)

    def sparse_spread(self, weights: Sparse) -> Sparse:
        (items, slots), count = self._head, len(weights)
        scores = sparse_times_dense(self._in_head(weights), self.matrix).take(slots, axis=1)
        return Sparse(np.arange(count + 1) * len(items), np.tile(items, count), scores.ravel(), len(self.slots))

    def between(self, sources: Ints, item: int, n_items: int) -> Floats:
        slots = self.slots[sources]
        return np.where(slots >= 0, self.matrix[slots, self.slots[item]], np.float32(0))

    def _in_head(self, weights: Sparse) -> Sparse:
        slots = self.slots[weights.indices]
        return Sparse(weights.indptr, np.maximum(slots, 0), weights.values * (slots >= 0), len(self.matrix))

    @cached_property
    def _head(self) -> tuple[Ints, Ints]:
        items = np.flatnonzero(self.slots >= 0).astype(np.int32)
        return items, self.slots[items]


@dataclass(frozen=True, eq=False)
class FactorLinks(Links):
    """`factors @ factors.T`. An item whose factors are NaN gets no opinion, and adds nothing to a history."""

    factors: Annotated[Floats, "items factors"]

    def profiles(self, weights: Sparse) -> Floats:
        known = ~np.isnan(self.factors[weights.indices, 0])
        return sparse_times_dense(weights.with_values(weights.values * known), self.factors)

    def spread(self, weights: Sparse, items: Ints | None) -> Floats:
        return dot_rows(self.profiles(weights), self.factors, items)


@dataclass(frozen=True, eq=False)
class ChainLinks(Links):
    """`left @ middle @ right.T`, never formed: through users or features, where those are fewer than items."""

    left: Annotated[Sparse, "items inner"]
    middle: Annotated[Floats | None, "inner inner"]
    right: Annotated[Sparse, "items inner"]

    def profiles(self, weights: Sparse) -> Floats:
        profiles = sparse_times_sparse(weights, self.left)
        return profiles if self.middle is None else mostly_zero_times_dense(profiles, self.middle)

    def spread(self, weights: Sparse, items: Ints | None) -> Floats:
        return dot_rows(self.profiles(weights), self.right, items)

    def between(self, sources: Ints, item: int, n_items: int) -> Floats:
        target = self.right.take(slice(item, item + 1)).dense()
        target = target if self.middle is None else target @ self.middle.T
        return dot_rows(target, self.left, sources[None])[0]


@dataclass(frozen=True, eq=False)
class LinkScorer(Scorer):
    """Has no opinion on an item that it does not know, nor for a user with no weight on an item that it knows."""

    signal: str
    kind: Kind
    links: Links
    weighting: Weighting
    known: Annotated[Flags, "items"]

    def _score(self, queries: Queries, items: Ints | None) -> Floats:
        weights = queries.weights(self.weighting)
        scores = self.links.spread(weights, items)
        _silence(scores, NO_SHORTLIST if items is None else items, self.known, *weights.arrays)
        return scores

    def sparse_score(self, queries: Queries) -> Sparse:
        scores = self.links.sparse_spread(queries.weights(self.weighting))
        return super().sparse_score(queries) if scores is None else scores

    def best(self, queries: Queries, k: int) -> tuple[Ints, Floats] | None:
        """Lists that links fill with scores above 0 need no look at the items that they never reach."""
        if len(self.known) <= MOST_ITEMS_FOR_DENSE_PASSES:
            return None
        if (scores := self.links.sparse_spread(queries.weights(self.weighting))) is None:
            return None
        allowed, indptr, barred = filters_of(queries)
        items, best = select_touched(scores, NO_BASE, allowed & self.known, indptr, barred, k)
        if len(short := np.flatnonzero(~(best[:, -1] > 0)).astype(np.int32)):
            lacking = queries.take(short)
            items[short], best[short] = best_eligible(self.score(lacking), lacking, k)
        return items, best

    def explain(self, query: Queries, item: int) -> Explanation:
        sources, weights = query.weights(self.weighting).row(0)
        amounts = weights * self.links.between(sources, item, len(self.known))
        return Explanation.of_items(self.signal, self.kind, sources, amounts)


@kernel
def _silence(scores: Floats, items: Ints, known: Flags, indptr: Longs, sources: Ints, weights: Floats) -> None:
    for row in range(len(scores)):
        is_heard = False
        for entry in range(indptr[row], indptr[row + 1]):
            if weights[entry] != 0 and known[sources[entry]]:
                is_heard = True
                break
        for place in range(scores.shape[1]):
            is_known = known[np.int64(items[row, place]) if len(items) else place]
            scores[row, place] = scores[row, place] if is_heard & is_known else np.float32(np.nan)
