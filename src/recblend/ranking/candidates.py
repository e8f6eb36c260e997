"""From sources with weights to a shortlist.

The retrieval score is a weighted sum of the sources' scores, each in units of its spread over the items.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from recblend.arrays import Flags, Floats, Ints, Longs
from recblend.kernels.ranking import add_standardised
from recblend.kernels.select import select_best
from recblend.kernels.sparse import Sparse
from recblend.kernels.touched import NO_BASE, Base, select_touched, sparse_product
from recblend.scoring.explanation import Kind
from recblend.scoring.protocol import Learned, Scorer
from recblend.scoring.queries import Queries

Filters = tuple[Flags, Longs, Ints]  # as `filters_of` gives them


@dataclass(frozen=True, eq=False)
class Source(Learned):
    """A fitted scorer. Its scores are a feature of the same name and, given a weight, also retrieve candidates."""

    name: str
    kind: Kind
    scorer: Scorer
    weight: float = 0.0
    scenarios: tuple[str, ...] = ()  # the only ones that it is asked in; by default all
    reads_context: bool = False  # whether it is asked with the page's or basket's items in place of the history
    is_raw: bool = False  # whether its scores are a feature as they are, and not relative to the query's others

    def asked(self, queries: Queries) -> Queries:
        if not self.reads_context or queries.context is None:
            return queries
        context = queries.context
        return queries.kept("context", lambda: Queries(context, queries.feedback))

    def score(self, queries: Queries, items: Ints | None = None) -> Floats:
        return self.scorer.score(self.asked(queries), items)


def standardised_sum(sources: Iterable[tuple[Floats, float]], totals: Floats) -> Floats:
    """Adds each source's scores, with its weight, to `totals`."""
    for scores, weight in sources:
        add_standardised(totals, scores, weight)
    return totals


class DenseRetrieval(NamedTuple):
    scores: Floats

    def best(self, filters: Filters, k: int) -> tuple[Ints, Floats]:
        return select_best(self.scores, *filters, k)

    def dense(self) -> Floats:
        return self.scores


class SparseRetrieval(NamedTuple):
    """Picks the same items without a pass over all of them."""

    personal: Sparse
    common: Base = NO_BASE

    @classmethod
    def summed(cls, sources: Sequence[tuple[Sparse, float]], common: Base) -> Self:
        """Means are not taken off, since they move a user's items alike."""
        scores, weights = zip(*sources, strict=True)
        rows, count = Sparse.stacked(scores), len(scores[0])
        squares = rows.with_values(rows.values**2).row_sums()
        variances = (squares - rows.row_sums() ** 2 / rows.width) / rows.width
        factors = np.divide(np.repeat(weights, count), np.sqrt(np.maximum(variances, 1e-24)), dtype=np.float32)
        factors[variances <= 1e-4 * squares / rows.width + 1e-24] = 0
        own = np.arange(len(rows), dtype=np.int32).reshape(-1, count).T.ravel()
        mixing = Sparse(np.arange(count + 1) * len(scores), own, factors[own], len(rows))
        return cls(sparse_product(mixing, rows), common)

    def best(self, filters: Filters, k: int) -> tuple[Ints, Floats]:
        return select_touched(self.personal, self.common, *filters, k)

    def dense(self) -> Floats:
        return self.personal.dense() + (self.common.scores if len(self.common.scores) else np.float32(0))


Retrieval = DenseRetrieval | SparseRetrieval
