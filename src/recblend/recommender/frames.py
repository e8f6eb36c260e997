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
    is_one_full_list = height == 1 and width and lists.items[0, -1] >= 0
    cells: Any = 0 if is_one_full_list else np.nonzero(lists.items >= 0)
    # Indexing by a UInt32 series is ten times as quick as `gather`.
    items, scores = pl.Series(lists.items[cells].view(np.uint32)), lists.scores[cells]
    ranks = _ranks(width) if is_one_full_list else pl.Series("rank", cells[1] + 1)
    columns = [data.items.values[items].alias("item"), ranks, pl.Series("score", scores)]
    if isinstance(sources, str):
        columns.append(_source(sources).new_from_index(0, len(scores)))
    else:
        columns.append(pl.Series("source", sources[cells].tolist(), dtype=pl.String))
    if title:
        columns.append(data.catalogue.table[title][items].alias("title"))
    if users is None:
        return pl.DataFrame(columns)
    owners = users.new_from_index(0, width) if is_one_full_list else users[pl.Series(cells[0].astype(np.uint32))]
    return owners.to_frame("user").hstack(columns)


@lru_cache(16)
def _ranks(count: int) -> pl.Series:
    return pl.Series("rank", np.arange(1, count + 1))


@lru_cache(64)
def _source(name: str) -> pl.Series:
    return pl.Series("source", [name])
