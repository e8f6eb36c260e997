"""Trades accuracy for variety by reordering the head of each list."""

import numpy as np

from recblend.arrays import Longs
from recblend.data.dataset import Dataset
from recblend.kernels.pool import run_blocks
from recblend.kernels.sparse import Sparse
from recblend.kernels.variety import varied_order
from recblend.scoring.cache import cached_for
from recblend.scoring.queries import Weighting
from recblend.scoring.topk import QUERIES_A_BLOCK, Lists

# The same for every k, so that a short list is the start of a longer one and pages do not overlap.
POOL = 100


def item_vectors(data: Dataset) -> Sparse:
    """Unit rows by which items are alike: their content or, without any, who had them."""
    if data.catalogue.has_content:
        return cached_for(data.catalogue.features, "unit rows", data.catalogue.features.unit_rows)

    def by_users() -> Sparse:
        return Weighting("seen").matrix(data.histories, data.feedback).transposed().unit_rows()

    return cached_for(data.histories, "item vectors", by_users)


def diverse_order(lists: Lists, picks: int, diversity: float, vectors: Sparse) -> Longs:
    """The places of each list in their new order, of which the first `picks` are settled."""
    order = np.tile(np.arange(lists.items.shape[1]), (len(lists.items), 1))
    # A fallback's items stay below the model's own.
    own = ((lists.items >= 0) & (lists.from_fallback == lists.from_fallback[:, :1]))[:, :POOL].sum(axis=1)

    def reorder(start: int, stop: int) -> None:
        for row in range(start, stop):
            pool = lists.items[row, : own[row]]
            order[row, : own[row]] = varied_order(pool, picks, diversity, *vectors.arrays, vectors.width)

    run_blocks(reorder, len(order), QUERIES_A_BLOCK)
    return order
