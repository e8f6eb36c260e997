"""Events that come one by one, as a server takes them: each has a rating, a weight, a type or none of these."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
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
    stars = [None if math.isnan(rating) else rating for rating in ratings.tolist()]
    types = list(map(cache(partial(_type_of, data)), columns.get("type", [None] * count), stars, strict=True))
    usual = np.array([1.0 if one is None else one.weight for one in types])
    weights = np.where(np.isnan(weights), usual, weights)
    quantities = np.where(np.isnan(quantities) | (quantities == 0), 1, quantities)
    strengths = np.where((weights < 0) | (quantities < 0), -1, 1) * np.abs(weights * quantities)
    events = Events(
        users=_texts(columns.get("user", ())),
        items=pl.Series(columns["item"], dtype=pl.String),
        values=strengths.astype(np.float32),
        has_ratings=False,
        times=None if count and np.isnan(times).all() else times,
        types=_texts([one and one.name for one in types]),
        baskets=_texts(columns.get("basket", ())),
        sessions=_texts(columns.get("session", ())),
        event_types=tuple({one for one in types if one}),
    )
    if not data.feedback.has_ratings:
        return events
    is_rated, scale = ~np.isnan(ratings), data.feedback
    ratings = np.where(ratings == data.reading.unrated, ratings, np.clip(ratings, *scale.bounds))
    values = np.where(is_rated, ratings, scale.adopt(events.values, False, count))
    return replace(events, values=values.astype(np.float32), has_ratings=True).where(is_rated | (strengths != 0))


def _type_of(data: Dataset, word: str | None, rating: float | None) -> EventType | None:
    meaning = data.summary.type_values
    if rating is not None and data.feedback.has_ratings:
        return None
    if rating is not None and meaning is not None and meaning.rated:
        word = word if word in meaning.rated else meaning.rated[0]
        return meaning.type_of(str(word), round(rating, 1), data.reading.event_weights or {})
    return None if word is None else data.event_type(word) or EventType(word, "", 1.0)


def _texts(cells: Sequence[Any]) -> pl.Series | None:
    return pl.Series(cells, dtype=pl.String) if any(cell is not None for cell in cells) else None
