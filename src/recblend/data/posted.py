"""Events that come one by one, as a server takes them: each has a rating, a weight, a type or none of these."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from recblend.data.dataset import Dataset
from recblend.data.event_types import EventType
from recblend.data.reading.events import Events


def posted_events(data: Dataset, columns: Mapping[str, Sequence[Any]]) -> Events:
    """From lists named `user`, `item`, `rating`, `weight`, `type`, `quantity`, `time`, `basket` and `session`.

    Ids are text. Any list but `item` may be missing, and hold None. Either every event has a time or none has.
    Nothing is refused, since an event may have been stored under another model: an unknown type weighs 1, and a
    rating beyond the scale is brought within it.
    """
    count = len(columns["item"])
    ratings, weights, quantities, times = (
        np.array(columns.get(name, [None] * count), np.float64) for name in ("rating", "weight", "quantity", "time")
    )
    words = columns.get("type", [None] * count)
    known = {word: data.event_type(word) or EventType(word, "", 1.0) for word in set(words) if word is not None}
    usual = np.array([1.0 if word is None else known[word].weight for word in words])
    weights = np.where(np.isnan(weights), usual, weights)
    quantities = np.where(np.isnan(quantities) | (quantities == 0), 1, quantities)
    strengths = np.where((weights < 0) | (quantities < 0), -1, 1) * np.abs(weights * quantities)
    events = Events(
        users=_texts(columns, "user"),
        items=pl.Series(columns["item"], dtype=pl.String),
        values=strengths.astype(np.float32),
        has_ratings=False,
        times=None if count and np.isnan(times).all() else times,
        types=_texts(columns, "type"),
        baskets=_texts(columns, "basket"),
        sessions=_texts(columns, "session"),
        event_types=tuple(known.values()),
    )
    if not data.feedback.has_ratings:
        return events
    is_rated, scale = ~np.isnan(ratings), data.feedback
    ratings = np.where(ratings == data.reading.unrated, ratings, np.clip(ratings, *scale.bounds))
    values = np.where(is_rated, ratings, scale.adopt(events.values, False, count))
    return replace(events, values=values.astype(np.float32), has_ratings=True).where(is_rated | (strengths != 0))


def _texts(columns: Mapping[str, Sequence[Any]], name: str) -> pl.Series | None:
    cells = columns.get(name, ())
    return pl.Series(cells, dtype=pl.String) if any(cell is not None for cell in cells) else None
