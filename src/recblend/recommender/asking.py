"""Turns who is asking, and their filters, into queries."""

import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
import polars as pl

from recblend.arrays import Doubles, Flags, Floats, Ints
from recblend.data.dataset import Dataset
from recblend.data.histories import Histories
from recblend.data.ids import Ids, as_numbers, id_text, tidy_ids
from recblend.data.loading import Reading, read_events, read_ids, read_pairs
from recblend.data.updating import visitors_events
from recblend.errors import DataError, RecblendWarning, SettingError
from recblend.scoring.queries import Queries

NAMED_IN_A_NOTE = 5
LEFT_OUT = "left out of the history"
NOBODY = np.full(1, -1, np.int32)
TABLE_ENDINGS = (".csv", ".tsv", ".txt", ".jsonl", ".parquet", ".xlsx", ".gz")


@dataclass(frozen=True, eq=False)
class Audience:
    """Users, each with a row of `histories` (-1 for none) and a position in the data (-1 for a stranger)."""

    ids: pl.Series
    histories: Histories
    rows: Ints | None  # None where they have every row, in order
    positions: Ints

    def __len__(self) -> int:
        return len(self.positions)

    def slice(self, start: int, length: int) -> Audience:
        if length >= len(self):
            return self
        span = slice(start, start + length)
        rows = np.arange(*span.indices(len(self)), dtype=np.int32) if self.rows is None else self.rows[span]
        return Audience(self.ids[span], self.histories, rows, self.positions[span])

    def queries(self, data: Dataset, allowed: Flags | None = None, include_seen: bool = False) -> Queries:
        attributes = data.attributes.features.take(self.positions) if data.attributes.has_content else None
        histories = self.histories if self.rows is None else self.histories.take(self.rows)
        return Queries(histories, data.feedback, attributes, allowed, include_seen)


def audience_of(data: Dataset, users: Any, history: Any, reading: Reading) -> Audience:
    if history is not None:
        if users is not None:
            raise SettingError("Give users or a history, not both: a history names its own users.")
        return _visitors(data, history, reading)
    if users is None:
        return Audience(data.users.values, data.histories, None, np.arange(data.n_users, dtype=np.int32))
    ids = ids_in(users, "user", reading)
    ids = ids.unique(maintain_order=True) if len(ids) > 1 else ids
    positions = data.users.find(ids)
    note_unknown("user", ids, positions, "answered by a fallback")
    return Audience(_typed_like(ids, data.users), data.histories, positions, positions)


def allowed_items(
    data: Dataset, only: Any, exclude: Any, where: Mapping[str, Any] | None, reading: Reading
) -> Flags | None:
    if only is None and exclude is None and not where:
        return data.available
    if where and not isinstance(where, Mapping):
        raise SettingError(f"where maps columns to values, as in {{'genres': 'Comedy'}}. It cannot be {where!r}.")
    allowed = np.full(data.n_items, only is None)
    if only is not None:
        allowed[known_items(data, ids_in(only, "item", reading), "not listed")] = True
    if exclude is not None:
        barred = data.items.find(ids_in(exclude, "item", reading))
        allowed[barred[barred >= 0]] = False
    for column, wanted in (where or {}).items():
        allowed &= data.catalogue.matching(column, _listed(wanted))
    return allowed if data.available is None else allowed & data.available


def ids_in(source: Any, role: Literal["item", "user"], reading: Reading) -> pl.Series:
    """From one id, a collection of them, a frame or a file. Text in a collection is always an id."""
    names_file = isinstance(source, str) and source.lower().endswith(TABLE_ENDINGS)
    if names_file or isinstance(source, Path) or _is_frame(source):
        return read_ids(source, role, reading)
    ids = tidy_ids(source if isinstance(source, pl.Series) else _listed(source))
    if ids.has_nulls() or (ids.dtype == pl.String and (ids == "").any()):
        raise DataError(f"One of the {role} ids is empty.")
    return ids


def pairs_in(source: Any, reading: Reading) -> tuple[pl.Series, pl.Series]:
    """From a table, or a list of `(user, item)`."""
    if not (isinstance(source, list | tuple) and all(isinstance(pair, list | tuple) for pair in source)):
        return read_pairs(source, reading)
    if not all(map(_is_pair, source)):
        raise DataError("Each pair is one user and one item.")
    return ids_in([user for user, _ in source], "user", reading), ids_in([item for _, item in source], "item", reading)


def known_items(data: Dataset, ids: pl.Series, fate: str) -> Ints:
    positions = data.items.find(ids)
    note_unknown("item", ids, positions, fate)
    return positions[positions >= 0]


def one_item(data: Dataset, item: Any) -> int:
    (position,) = data.items.find([item])
    if position < 0:
        samples = ", ".join(map(repr, data.items.values.head(3)))
        raise DataError(f"The model knows no item {id_text(item)!r}. Its ids look like {samples}.")
    return int(position)


def note_unknown(role: str, ids: pl.Series, positions: Ints, fate: str) -> None:
    if not len(positions) or positions.min() >= 0:
        return
    unknown = ids.filter(pl.Series(positions < 0)).unique(maintain_order=True)
    names = ", ".join(map(repr, unknown.head(NAMED_IN_A_NOTE))) + (", ..." if len(unknown) > NAMED_IN_A_NOTE else "")
    counted = f"Unknown {role}" if len(unknown) == 1 else f"{len(unknown):,} unknown {role}s"
    warnings.warn(f"{counted}, {fate}: {names}.", RecblendWarning, stacklevel=4)


def _visitors(data: Dataset, history: Any, reading: Reading) -> Audience:
    if isinstance(history, (list, tuple)) and history:
        if isinstance(history[0], (int, str)):
            return _one_visitor(data, history, None, reading)
        history = dict(history) if all(map(_is_pair, history)) else history
    if not (isinstance(history, (str, Path)) or _is_frame(history) or _is_plain_table(history)):
        listed = history if isinstance(history, pl.Series) else _listed(history)
        return _one_visitor(data, listed, _ratings_in(history) if isinstance(history, Mapping) else None, reading)
    events = read_events(history, reading, need_user=False)
    items = data.items.find(events.items)
    note_unknown("item", events.items, items, LEFT_OUT)
    if events.users is None:
        return Audience(
            data.users.nobody, visitors_events(data, events).histories(data.feedback.has_ratings), None, NOBODY
        )
    visitors = Ids.of(events.users)
    ids, rows = _typed_like(visitors.values, data.users), visitors.find(events.users)
    histories = visitors_events(data, events, rows, len(ids)).histories(data.feedback.has_ratings)
    return Audience(ids, histories, None, data.users.find(ids))


def _one_visitor(data: Dataset, listed: Any, ratings: Floats | None, reading: Reading) -> Audience:
    items = data.items.find(listed)
    if np.count_nonzero(items < 0):
        note_unknown("item", ids_in(listed, "item", reading), items, LEFT_OUT)
    values = data.feedback.adopt(ratings, ratings is not None, len(items))
    return Audience(data.users.nobody, _histories(data, None, items, values, None, 1), None, NOBODY)


def _ratings_in(history: Mapping[Any, Any]) -> Floats:
    ratings = pl.Series(list(history.values()), dtype=pl.Float32, strict=False).to_numpy(writable=True)
    if not np.isfinite(ratings).all():
        raise DataError("A history given as a dictionary maps each item to its rating, which is a number.")
    return ratings


def _histories(
    data: Dataset, rows: Ints | None, items: Ints, values: Floats, times: Doubles | None, count: int
) -> Histories:
    rows = np.zeros(len(items), np.int32) if rows is None else rows
    if np.count_nonzero(known := items >= 0) < len(items):
        rows, items, values, times = rows[known], items[known], values[known], None if times is None else times[known]
    return Histories.of_events(rows, items, values, times, (count, data.n_items), data.feedback.has_ratings)


def _typed_like(ids: pl.Series, known: Ids) -> pl.Series:
    """As numbers where the model's ids are and all these can be, so that frames join."""
    if ids.dtype == pl.String and known.values.dtype == pl.Int64:
        numbers = as_numbers(ids)
        return ids if numbers.has_nulls() else numbers
    return ids.cast(known.values.dtype) if ids.dtype != known.values.dtype else ids


def _is_frame(source: Any) -> bool:
    return hasattr(source, "columns")


def _is_pair(value: Any) -> bool:
    return isinstance(value, (list, tuple)) and len(value) == 2


def _is_plain_table(source: Any) -> bool:
    """A dictionary of columns, or a list of rows."""
    parts = source if isinstance(source, (list, tuple)) else source.values() if isinstance(source, Mapping) else ()
    return isinstance(next(iter(parts), None), (list, tuple, np.ndarray, Mapping))


def _listed(values: Any) -> list[Any]:
    return list(values) if isinstance(values, Iterable) and not isinstance(values, (str, bytes)) else [values]
