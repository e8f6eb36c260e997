"""The one place where items are filtered and selected, for every model, the evaluator and the server."""

from functools import lru_cache
from numbers import Integral
from typing import NamedTuple

import numpy as np

from recblend.arrays import Flags, Floats, Ints, Longs
from recblend.data.histories import Histories
from recblend.errors import LimitError, SettingError
from recblend.kernels.pool import run_blocks
from recblend.kernels.select import select_best
from recblend.scoring.protocol import Scorer
from recblend.scoring.queries import Queries, item_rows, side_by_side

MAX_K = 100_000
# A block of scores should stay in the processor's cache between being written and being read.
CELLS_A_BLOCK = 2**21
QUERIES_A_BLOCK = 128
MOST_ITEMS_FOR_DENSE_PASSES = 50_000  # Past this, a pass over every item costs an answer too much.


class Lists(NamedTuple):
    """A row for each query, best first. A short list ends in items of -1."""

    items: Ints
    scores: Floats
    from_fallback: Flags


def checked_k(k: int) -> int:
    if not isinstance(k, (int, Integral)) or isinstance(k, bool) or k < 1:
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
    """The items allowed to all, and the rows of those barred to each. Do not write to them."""
    return queries.kept("filters", lambda: _filters(queries))


def _filters(queries: Queries) -> tuple[Flags, Longs, Ints]:
    allowed = every_item(queries.histories.n_items) if queries.allowed is None else queries.allowed
    barred = queries.barred if queries.include_seen else side_by_side(queries.barred, queries.seen)
    if queries.candidates is not None:
        allowed, of_others = _narrowed(allowed, queries.candidates)
        barred = side_by_side(barred, of_others)
    if barred is None:
        return allowed, np.zeros(len(queries) + 1, np.int64), np.empty(0, np.int32)
    return allowed, barred.indptr, barred.items


def _narrowed(allowed: Flags, candidates: Histories) -> tuple[Flags, Histories]:
    """The allowed items that are any query's candidates, and for each query those of them that are not its own."""
    wanted = np.unique(candidates.items)
    narrowed = np.zeros_like(allowed)
    narrowed[wanted] = allowed[wanted]
    is_foreign = np.ones((len(candidates), len(wanted)), np.bool_)
    is_foreign[candidates.users, np.searchsorted(wanted, candidates.items)] = False
    return narrowed, item_rows([wanted[row] for row in is_foreign], len(allowed))


@lru_cache(2)
def every_item(count: int) -> Flags:
    return np.ones(count, np.bool_)


def top_k(scorer: Scorer, queries: Queries, k: int, fallback: Scorer | None = None) -> Lists:
    """Where the scorer has an opinion on fewer than k eligible items, the fallback's best follow."""
    count, n_items = queries.histories.shape
    k = min(k, n_items)

    def rank(start: int, stop: int) -> Lists:
        block = queries if stop - start == count else queries.take(slice(start, stop))
        scores, best = None, scorer.best(block, k)
        if best is None:
            scores = scorer.score(block)
            best = best_eligible(scores, block, k)
        lists = Lists(*best, np.zeros((stop - start, k), np.bool_))
        if fallback is not None and np.count_nonzero(is_short := lists.items[:, -1] < 0):
            short = np.flatnonzero(is_short).astype(np.int32)
            lacking = block.take(short)
            unscored = np.isnan(scorer.score(lacking) if scores is None else scores[short])
            _fill(lists, short, fallback, lacking, unscored)
        return lists

    if not count or not k:
        return Lists(np.empty((count, k), np.int32), np.empty((count, k), np.float32), np.empty((count, k), np.bool_))
    blocks = run_blocks(rank, count, block_size(n_items))
    return blocks[0] if len(blocks) == 1 else Lists(*map(np.concatenate, zip(*blocks, strict=True)))


def _fill(lists: Lists, rows: Ints, fallback: Scorer, queries: Queries, unscored: Flags) -> None:
    k = lists.items.shape[1]
    items, scores = best_eligible(np.where(unscored, fallback.score(queries), np.float32(np.nan)), queries, k)
    place = np.arange(k) - (lists.items[rows] >= 0).sum(axis=1, keepdims=True)
    row, column = np.nonzero(place >= 0)
    lists.items[rows[row], column] = items[row, place[row, column]]
    lists.scores[rows[row], column] = scores[row, place[row, column]]
    lists.from_fallback[rows[row], column] = True
