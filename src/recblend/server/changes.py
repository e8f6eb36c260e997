"""What a server is told after training, and how it becomes part of the data."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

import numpy as np
import polars as pl

from recblend.arrays import Doubles, Flags, Floats, Ints
from recblend.data.catalogue import Facts
from recblend.data.dataset import Dataset, StoreMark
from recblend.data.feedback import Feedback
from recblend.data.ids import Ids
from recblend.data.loading import Events
from recblend.data.updating import updated
from recblend.errors import DataError, RecblendError
from recblend.server.logs import log

EVENTS = pl.Schema(
    {
        "position": pl.Int64,
        "user": pl.String,
        "item": pl.String,
        "rating": pl.Float32,
        "weight": pl.Float32,
        "time": pl.Float64,
    }
)


class Change(NamedTuple):
    """One row of the store. Ids are spelled as `id_text` does."""

    kind: Literal["event", "put item", "delete item", "delete user"]
    position: int = 0  # given by the store
    user: str | None = None
    item: str | None = None
    rating: float | None = None
    weight: float | None = None  # every event has one, so that a model without ratings can read it too
    time: float | None = None
    event_id: str | None = None
    facts: dict[str, Any] | None = None


@dataclass
class Digest:
    """What a run of changes comes to."""

    position: int = 0
    events: pl.DataFrame = field(default_factory=EVENTS.to_frame)
    puts: dict[str, dict[str, Any]] = field(default_factory=dict)
    listed: dict[str, bool] = field(default_factory=dict)  # whether each item was last put, or deleted
    erased: dict[str, int] = field(default_factory=dict)  # where each user was last deleted

    @classmethod
    def of(cls, runs: Iterable[Sequence[Change]]) -> Digest:
        digest, frames = cls(), [EVENTS.to_frame()]
        for run in runs:
            frames.append(pl.DataFrame([one[1:7] for one in run if one.kind == "event"], EVENTS, orient="row"))
            for change in run:
                digest._note(change)
        events = pl.concat(frames)
        erasures = pl.col("user").replace_strict(digest.erased, default=0, return_dtype=pl.Int64)
        digest.events = events.filter(pl.col("position") > erasures) if digest.erased else events
        return digest

    def _note(self, change: Change) -> None:
        self.position = change.position
        if change.kind == "delete user":
            self.erased[str(change.user)] = change.position
        elif change.kind != "event":
            self.listed[str(change.item)] = change.kind == "put item"
            if change.facts is not None:
                self.puts.setdefault(str(change.item), {}).update(change.facts)

    def as_events(self, feedback: Feedback) -> Events:
        users, items, ratings, weights, times = self.events.drop("position")
        values = values_of(ratings.to_numpy(), weights.to_numpy(), feedback)
        return Events(users, items, values, feedback.has_ratings, times.to_numpy(writable=True))

    def mark_after(self, mark: StoreMark) -> StoreMark:
        listed = dict.fromkeys(mark.withdrawn.values.cast(pl.String), False) | self.listed
        withdrawn = Ids.of(pl.Series([item for item, shown in listed.items() if not shown], dtype=pl.String))
        return replace(mark, position=max(mark.position, self.position), withdrawn=withdrawn)


def first_mark(store: str, users: Ids, items: Ids) -> StoreMark:
    return StoreMark(store, 0, Ids.of([]), users.values.dtype == pl.Int64, items.values.dtype == pl.Int64)


def values_of(ratings: Floats, weights: Floats, feedback: Feedback) -> Floats:
    """In this feedback's terms, which may not be those of the model that took the events. NaN is no rating."""
    values, rated = feedback.adopt(weights.copy(), False, len(weights)), ~np.isnan(ratings)
    if feedback.has_ratings and rated.any():
        try:
            values[rated] = feedback.adopt(ratings[rated], True, rated.sum())
        except DataError:
            values[rated] = feedback.clip(ratings[rated])
    return values


def columns_of(events: Sequence[Change], data: Dataset) -> tuple[Ints, Floats, Doubles]:
    """The items (-1 if unknown), values and times of a few events."""
    ratings, weights, times = np.array([one[4:7] for one in events], np.float64).reshape(-1, 3).T
    values = values_of(ratings.astype(np.float32), weights.astype(np.float32), data.feedback)
    return data.items.find([one.item for one in events]), values, times.copy()


def facts_of(puts: Mapping[str, Mapping[str, Any]]) -> list[Facts]:
    """A table for each column and type of value, because each put names its own columns."""
    cells: dict[tuple[str, type, type], dict[str, Any]] = defaultdict(dict)
    for item, facts in puts.items():
        for name, value in facts.items():
            cells[name, type(value), type(value[0] if isinstance(value, list) else None)][item] = value
    tables = [
        Facts(
            pl.Series(list(values)),
            pl.Series(name, list(values.values()), pl.String if kind is type(None) else None).to_frame(),
        )
        for (name, kind, _), values in cells.items()
    ]
    return [Facts(pl.Series(list(puts)), pl.DataFrame()), *tables] if puts else []


def digested(data: Dataset, digest: Digest) -> Dataset:
    """With the changes in it. Positions of users and items stay as they are."""
    assert data.mark is not None
    data = replace(_forgetting(data, digest.erased), mark=digest.mark_after(data.mark))
    if digest.puts:
        data = _with_puts(data, digest.puts)
    return updated(data, digest.as_events(data.feedback)) if len(digest.events) else data


def _with_puts(data: Dataset, puts: Mapping[str, Mapping[str, Any]]) -> Dataset:
    """Each put suited the model that took it. One that does not suit this model must not hold up the others."""
    try:
        return updated(data, None, facts_of(puts))
    except (RecblendError, pl.exceptions.PolarsError) as error:
        items = list(puts)
        if len(items) == 1:
            log.warning("The stored facts of the item %r do not suit this model, and are left out: %s", items[0], error)
            return updated(data, None, facts_of({items[0]: {}}))
    for half in items[: len(items) // 2], items[len(items) // 2 :]:
        data = _with_puts(data, {item: puts[item] for item in half})
    return data


def _forgetting(data: Dataset, users: Mapping[str, int]) -> Dataset:
    if not users:
        return data
    kept: Flags = Ids.of(list(users)).find(data.users.values) < 0
    features = data.attributes.features
    attributes = replace(data.attributes, features=features.where(np.repeat(kept, features.lengths)))
    return replace(data.without_users(~kept), attributes=attributes)
