"""Sums over every history, for models that need no more of the events than that."""

from collections.abc import Callable
from functools import partial, singledispatch

from recblend.arrays import Floats
from recblend.data.dataset import Dataset
from recblend.data.histories import Histories
from recblend.kernels.sparse import Sparse
from recblend.scoring.queries import Weighting


@singledispatch
def item_totals(data: Dataset, matrix_of: Callable[[Histories], Sparse]) -> Floats:
    """The column sums of a matrix whose rows each follow from one history, so a cluster can add up its shards'."""
    return matrix_of(data.histories).column_sums()


def like_totals(data: Dataset) -> Floats:
    """0 for an item that nobody liked."""
    return item_totals(data, partial(Weighting("positive").matrix, feedback=data.feedback))
