"""Predicted ratings for any list of pairs, in blocks of users."""

import numpy as np

from recblend.arrays import Floats, Ints
from recblend.kernels.pool import run_each
from recblend.kernels.sparse import bounds_of
from recblend.scoring.protocol import Scorer
from recblend.scoring.queries import Queries
from recblend.scoring.topk import block_size


def predict_pairs(scorer: Scorer, queries: Queries, rows: Ints, items: Ints) -> Floats:
    """The rating of each item by the query in the row beside it; NaN for item -1 and for no opinion."""
    predictions = np.full(len(rows), np.nan, np.float32)
    pairs = np.flatnonzero(items >= 0)
    pairs = pairs[np.argsort(rows[pairs], kind="stable")]
    counts = np.bincount(rows[pairs], minlength=len(queries))
    firsts = bounds_of(counts)
    # Users with about as many pairs share a block, so that little of it is padding.
    asked_rows = np.argsort(counts, kind="stable").astype(np.int32)[np.count_nonzero(counts == 0) :]

    def predict(block: Ints) -> None:
        places = np.minimum(np.arange(counts[block[-1]]), counts[block, None] - 1)
        wanted = pairs[firsts[block, None] + places]
        predictions[wanted] = scorer.predict(queries.take(block), items[wanted])

    size = block_size(queries.histories.n_items)
    run_each(predict, [asked_rows[start : start + size] for start in range(0, len(asked_rows), size)])
    return predictions
