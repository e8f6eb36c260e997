"""Trades accuracy for variety by reordering the head of each list."""

from numbers import Real

import numpy as np

from recblend.data.dataset import Dataset
from recblend.errors import SettingError
from recblend.kernels.pool import run_blocks
from recblend.kernels.sparse import Sparse
from recblend.kernels.variety import varied_order
from recblend.scoring.queries import Weighting
from recblend.scoring.topk import QUERIES_A_BLOCK, Lists

# The same for every k, so that a short list is the start of a longer one and pages do not overlap.
POOL = 100


def checked_diversity(diversity: float) -> float:
    if not isinstance(diversity, Real) or not 0 <= diversity <= 1:
        raise SettingError(f"diversity must be from 0 to 1, not {diversity!r}.")
    return float(diversity)


def item_vectors(data: Dataset) -> Sparse:
    """Unit rows by which items are alike: their content or, without any, who had them."""
    if data.catalogue.has_content:
        return data.catalogue.features.unit_rows()
    return Weighting("seen").matrix(data.histories, data.feedback).transposed().unit_rows()


def diversified(lists: Lists, k: int, diversity: float, vectors: Sparse) -> Lists:
    order = np.tile(np.arange(lists.items.shape[1]), (len(lists.items), 1))
    # A fallback's items stay below the model's own.
    own = ((lists.items >= 0) & (lists.from_fallback == lists.from_fallback[:, :1]))[:, :POOL].sum(axis=1)

    def reorder(start: int, stop: int) -> None:
        for row in range(start, stop):
            pool = lists.items[row, : own[row]]
            order[row, : own[row]] = varied_order(pool, k, diversity, *vectors.arrays, vectors.width)

    run_blocks(reorder, len(order), QUERIES_A_BLOCK)
    arrays = lists.items, lists.scores, lists.from_fallback
    return Lists(*(np.take_along_axis(array, order[:, :k], axis=1) for array in arrays))  # type: ignore[arg-type]
