"""Lists as tables. Making a Polars series costs as much as scoring a short list, so few are made from scratch."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import polars as pl

from recblend.data.dataset import Dataset
from recblend.recommender.audience import MOST_ACTIVE
from recblend.recommender.batches import Batch
from recblend.recommender.reasons import KINDS
from recblend.recommender.response import Response
from recblend.scoring.explanation import Explanation
from recblend.scoring.topk import Lists

FEW_VALUES = 100


def page_frame(data: Dataset, batch: Batch, responses: Sequence[Response]) -> pl.DataFrame:
    """Where placements were asked for in a list, each user has them in that order, under a column `placement`."""
    frames = [_lists_frame(data, response, batch.users) for response in responses]
    if batch.explain:
        frames = [frame.hstack(_reasons_frame(data, one)) for frame, one in zip(frames, responses, strict=True)]
    if not batch.names_placements:
        return frames[0]
    named = [
        frame.select("user", pl.lit(response.request.placement.name).alias("placement"), pl.exclude("user"))
        for frame, response in zip(frames, responses, strict=True)
    ]
    rows = np.concatenate([np.nonzero(response.lists.items >= 0)[0] for response in responses])
    return pl.concat(named, how="vertical_relaxed")[np.argsort(rows, kind="stable")]


def audience_frame(data: Dataset, items: pl.Series, lists: Lists, source: str) -> pl.DataFrame:
    rows, places = cells = np.nonzero(lists.items >= 0)
    return pl.DataFrame(
        {
            "item": items.gather(rows),
            "user": data.users.values.gather(lists.items[cells]),
            "rank": places + 1,
            "score": lists.scores[cells],
            "source": pl.Series([source, MOST_ACTIVE]).gather(lists.from_fallback[cells].astype(np.uint32)),
        }
    )


def parts_frame(data: Dataset, explanation: Explanation) -> pl.DataFrame:
    parts = sorted(explanation.parts, key=lambda part: -part.amount)
    sources = pl.Series([part.item if part.item >= 0 else None for part in parts], dtype=pl.Int32)
    title = data.catalogue.title_column
    return pl.DataFrame(
        [
            pl.Series("signal", [part.signal for part in parts], pl.String),
            pl.Series("kind", [part.kind for part in parts], pl.String),
            pl.Series("amount", [part.amount for part in parts], pl.Float64),
            data.items.values.gather(sources).alias("item"),
            *([data.catalogue.table[title].gather(sources).alias("title")] if title else []),
            pl.Series("shares", [", ".join(part.shares) or None for part in parts], pl.String),
        ]
    )


def _reasons_frame(data: Dataset, response: Response) -> pl.DataFrame:
    reasons = [reason for row in range(len(response.request)) for reason in response.reasons(row)]
    named = [(*reason.because, None, None) for reason in reasons]
    first, second = (pl.Series([items[place] for items in named], dtype=pl.UInt32) for place in (0, 1))
    return pl.DataFrame(
        [
            pl.Series("reason", [reason.text for reason in reasons], pl.String),
            pl.Series("signals", [reason.signals for reason in reasons], pl.String),
            *(pl.Series(kind, [reason.kinds[kind] for reason in reasons], pl.Float64) for kind in KINDS),
            pl.Series("reason_kind", [reason.kind for reason in reasons], pl.String),
            data.items.values[first].alias("because"),
            data.items.values[second].alias("also_because"),
            pl.Series("rule", [reason.rule for reason in reasons], pl.String),
        ]
    )


def _lists_frame(data: Dataset, response: Response, users: pl.Series) -> pl.DataFrame:
    lists, sources = response.lists, response.sources
    (height, width), title = lists.items.shape, data.catalogue.title_column
    is_one_full_list = height == 1 and width and lists.items[0, -1] >= 0
    cells: Any = 0 if is_one_full_list else np.nonzero(lists.items >= 0)
    # Indexing by a UInt32 series is ten times as quick as `gather`.
    items = _series("item", lists.items[cells].view(np.uint32), pl.UInt32)
    scores = _series("score", lists.scores[cells], pl.Float32)
    ranks = _ranks(width) if is_one_full_list else pl.Series("rank", cells[1] + 1)
    ids, titles = data.items.values, data.catalogue.table[title] if title else None
    if response.unknown is not None:
        ids = pl.concat([ids.cast(response.unknown.dtype), response.unknown])
        titles = None if titles is None else titles.extend_constant(None, len(response.unknown))
    columns = [ids[items].alias("item"), ranks, scores]
    if isinstance(sources, str):
        columns.append(_source(sources).new_from_index(0, len(scores)))
    else:
        columns.append(pl.Series("source", sources[cells].tolist(), dtype=pl.String))
    if titles is not None:
        columns.append(titles[items].alias("title"))
    owners = users.new_from_index(0, width) if is_one_full_list else users[pl.Series(cells[0].astype(np.uint32))]
    return owners.to_frame("user").hstack(columns)


def _series(name: str, values: np.ndarray, dtype: type[pl.DataType]) -> pl.Series:
    """Polars takes a few values sooner from a list."""
    return pl.Series(name, values.tolist(), dtype) if len(values) <= FEW_VALUES else pl.Series(name, values)


@lru_cache(16)
def _ranks(count: int) -> pl.Series:
    return pl.Series("rank", np.arange(1, count + 1))


@lru_cache(64)
def _source(name: str) -> pl.Series:
    return pl.Series("source", [name])
