"""The one place where items are filtered and selected, for every model, the evaluator and the server."""

from dataclasses import dataclass
from numbers import Integral

import numpy as np

from recblend.arrays import Flags, Floats, Ints, Longs
from recblend.errors import LimitError, SettingError
from recblend.kernels.pool import run_blocks
from recblend.kernels.select import select_best
from recblend.scoring.protocol import Scorer
from recblend.scoring.queries import Queries

MAX_K = 100_000
# A block of scores should stay in the processor's cache between being written and being read.
CELLS_A_BLOCK = 2**21
QUERIES_A_BLOCK = 128


@dataclass(frozen=True, eq=False)
class Lists:
    """A row for each query, best first. A short list ends in items of -1."""

    items: Ints
    scores: Floats
    from_fallback: Flags


def checked_k(k: int) -> int:
    if not isinstance(k, Integral) or isinstance(k, bool) or k < 1:
        raise SettingError(f"k must be a whole number of at least 1, not {k!r}.")
    if k > MAX_K:
        raise LimitError(f"k can be {MAX_K:,} at most, not {k:,}.")
    return int(k)


def block_size(n_items: int) -> int:
    """Where not even a few rows fit in the cache, more of them at least share each pass over the model."""
    fitting = CELLS_A_BLOCK // max(n_items, 1)
    return max(8, min(QUERIES_A_BLOCK, fitting), min(32, 4 * fitting))


def best_eligible(scores: Floats, queries: Queries, k: int) -> tuple[Ints, Floats]:
    """Each query's k best items among those that pass its filters and have a score."""
    return select_best(scores, *filters_of(queries), k)


def filters_of(queries: Queries) -> tuple[Flags, Longs, Ints]:
    """The items allowed to all, and the rows of those barred to each."""
    histories = queries.histories
    allowed = np.ones(histories.n_items, np.bool_) if queries.allowed is None else queries.allowed
    return allowed, np.zeros_like(histories.indptr) if queries.include_seen else histories.indptr, histories.items


def top_k(scorer: Scorer, queries: Queries, k: int, fallback: Scorer | None = None, similar: bool = False) -> Lists:
    """Where the scorer has an opinion on fewer than k eligible items, the fallback's best follow."""
    shape = len(queries), min(checked_k(k), queries.histories.n_items)
    lists = Lists(np.empty(shape, np.int32), np.empty(shape, np.float32), np.zeros(shape, np.bool_))

    def rank(start: int, stop: int) -> None:
        block = queries if stop - start == len(queries) else queries.take(slice(start, stop))
        scores, best = None, None if similar or not shape[1] else scorer.best(block, shape[1])
        if best is None:
            scores = scorer.similar(block) if similar else scorer.score(block)
            best = best_eligible(scores, block, shape[1])
        lists.items[start:stop], lists.scores[start:stop] = best
        if fallback is not None and lists.items[start:stop, -1].min() < 0:
            short = np.flatnonzero(lists.items[start:stop, -1] < 0).astype(np.int32)
            lacking = block.take(short)
            unscored = np.isnan(scorer.score(lacking) if scores is None else scores[short])
            _fill(lists, start + short, fallback, lacking, unscored)

    run_blocks(rank, len(queries), block_size(queries.histories.n_items))
    return lists


def _fill(lists: Lists, rows: Ints, fallback: Scorer, queries: Queries, unscored: Flags) -> None:
    k = lists.items.shape[1]
    items, scores = best_eligible(np.where(unscored, fallback.score(queries), np.float32(np.nan)), queries, k)
    place = np.arange(k) - (lists.items[rows] >= 0).sum(axis=1, keepdims=True)
    row, column = np.nonzero(place >= 0)
    lists.items[rows[row], column] = items[row, place[row, column]]
    lists.scores[rows[row], column] = scores[row, place[row, column]]
    lists.from_fallback[rows[row], column] = True
