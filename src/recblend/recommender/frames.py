"""Lists as tables. Making a Polars series costs as much as scoring a short list, so few are made from scratch."""

from functools import lru_cache
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from recblend.data.dataset import Dataset
from recblend.scoring.topk import Lists


def lists_frame(data: Dataset, lists: Lists, sources: str | NDArray[Any], users: pl.Series | None) -> pl.DataFrame:
    """`sources` has one for each listed item, or is that of them all."""
    (height, width), title = lists.items.shape, data.catalogue.title_column
    if height == 1 and width and lists.items[0, -1] >= 0:
        cells: Any = 0
        ranks, owners = _ranks(width), None if users is None else users.new_from_index(0, width)
        items = pl.Series("", lists.items[0].tolist(), pl.UInt32)  # Short lists are read sooner than arrays.
        scores = pl.Series("score", lists.scores[0].tolist(), pl.Float32)
    else:
        rows, places = cells = np.nonzero(lists.items >= 0)
        ranks, owners = (
            pl.Series("rank", places + 1),
            None if users is None else users[pl.Series(rows.astype(np.uint32))],
        )
        items, scores = pl.Series(lists.items[cells].view(np.uint32)), pl.Series("score", lists.scores[cells])
    # Indexing by a UInt32 series is ten times as quick as `gather`.
    columns = [] if owners is None else [owners.alias("user")]
    columns += data.items.values[items].alias("item"), ranks, scores
    if isinstance(sources, str):
        columns.append(_source(sources).new_from_index(0, len(items)))
    else:
        columns.append(pl.Series("source", sources[cells].tolist(), dtype=pl.String))
    if title:
        columns.append(data.catalogue.table[title][items].alias("title"))
    return columns[0].to_frame().hstack(columns[1:])


@lru_cache(16)
def _ranks(count: int) -> pl.Series:
    return pl.Series("rank", np.arange(1, count + 1))


@lru_cache(64)
def _source(name: str) -> pl.Series:
    return pl.Series("source", [name])
