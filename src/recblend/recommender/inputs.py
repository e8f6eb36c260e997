"""Reads the ids, histories and contexts that Python and the command line are given, in all their forms."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
import polars as pl

from recblend.arrays import Floats, Ints
from recblend.data.dataset import Dataset
from recblend.data.event_log import EventLog
from recblend.data.histories import Histories
from recblend.data.ids import Ids, id_text, tidy_ids
from recblend.data.loading import Reading, read_events, read_ids, read_pairs
from recblend.data.reading.locations import URL, is_location
from recblend.data.updating import visitors_events
from recblend.errors import DataError, RecblendWarning, SettingError
from recblend.recommender.request import Context, histories_in_order, typed_like
from recblend.rules.rules import listed
from recblend.scoring.cache import cached_for

NAMED_IN_A_NOTE = 5
LEFT_OUT = "left out of the history"
NOBODY = np.full(1, -1, np.int32)
TABLE_ENDINGS = (".csv", ".tsv", ".txt", ".jsonl", ".parquet", ".xlsx", ".gz")
PACKAGE = str(Path(__file__).parent.parent)


@dataclass(frozen=True, eq=False)
class Users:
    """Those who get lists, each with a row of `histories` (-1 for none) and a position in the data (-1 if unknown)."""

    ids: pl.Series
    positions: Ints
    histories: Histories
    events: EventLog | None
    rows: Ints | None = None  # None where they have every row, in order

    def __len__(self) -> int:
        return len(self.positions)

    def take(self, span: slice) -> Users:
        """With only their own rows."""
        is_everybody = span.start == 0 and span.stop >= len(self)
        if is_everybody and self.rows is None:
            return self
        rows = span if self.rows is None else self.rows[span]
        events = None if self.events is None else self.events.take(rows)
        return Users(
            self.ids if is_everybody else self.ids[span], self.positions[span], self.histories.take(rows), events
        )


@dataclass(frozen=True, eq=False)
class GivenItems:
    """A context or a session as it was given: each user's own items, or the same ones for all."""

    items: pl.Series | list[Any]
    users: pl.Series | None = None

    @classmethod
    def read(cls, source: Any, reading: Reading) -> GivenItems:
        if not (_is_source(source) or _is_plain_table(source)):
            return cls(ids_in(source, "item", reading))
        events = read_events(source, reading, need_user=False)
        return cls(events.items, events.users)

    def rows_for(self, data: Dataset, users: Users) -> tuple[Context, Ints]:
        """The distinct rows, and the one that each user has."""
        if self.users is None:
            rows = np.zeros(len(self.items), np.int32)
            return Context.of_pairs(data, rows, self.items, 1), np.zeros(len(users), np.int32)
        owners = Ids.of(self.users)
        return Context.of_pairs(data, owners.find(self.users), self.items, len(owners)), owners.find(users.ids)


def users_of(data: Dataset, users: Any, history: Any, given: list[GivenItems], reading: Reading) -> Users:
    """Those named, or else those of a context, or else everybody."""
    if history is not None:
        if users is not None:
            raise SettingError("Give users or a history, not both: a history names its own users.")
        return _visitors(data, history, reading)
    if users is None and not given:
        return Users(data.users.values, np.arange(data.n_users, dtype=np.int32), data.histories, data.log)
    if (known := _one_known_user(data, users)) is not None:
        return known
    named = [one.users for one in given if one.users is not None]
    if users is None and not named:
        return _one_visitor(data, [], None, reading)
    ids = named[0] if users is None else ids_in(users, "user", reading)
    ids = ids.unique(maintain_order=True) if len(ids) > 1 else ids
    positions = data.users.find(ids)
    if not given:
        note_unknown("user", ids, positions, "answered by a fallback", data.users)
    return Users(typed_like(ids, data.users), positions, data.histories, data.log, rows=positions)


def _one_known_user(data: Dataset, users: Any) -> Users | None:
    """The commonest request needs none of the checks and conversions that other ids do."""
    one = users[0] if type(users) is list and len(users) == 1 else None
    if type(one) not in (int, str) or (position := data.users.find(users)).item() < 0:
        return None
    return Users(data.users.values.slice(position.item(), 1), position, data.histories, data.log, rows=position)


def ids_in(source: Any, role: Literal["item", "user"], reading: Reading) -> pl.Series:
    """From one id, a collection of them, a frame or a file. Text in a collection is always an id."""
    if _is_source(source):
        return read_ids(source, role, reading)
    ids = tidy_ids(source if isinstance(source, pl.Series) else listed(source))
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


def one_item(data: Dataset, item: Any) -> int:
    (position,) = data.items.find([item])
    if position < 0:
        samples = ", ".join(map(repr, data.items.values.head(3)))
        advice = _zeros_advice(tidy_ids([item]), data.items) or f" Its ids look like {samples}."
        raise DataError(f"The model knows no item {id_text(item)!r}.{advice}")
    return int(position)


def note_unknown(role: str, ids: pl.Series, positions: Ints, fate: str, known: Ids) -> None:
    if not len(positions) or positions.min() >= 0:
        return
    unknown = ids.filter(pl.Series(positions < 0)).unique(maintain_order=True)
    names = ", ".join(map(repr, unknown.head(NAMED_IN_A_NOTE))) + (", ..." if len(unknown) > NAMED_IN_A_NOTE else "")
    counted = f"Unknown {role}" if len(unknown) == 1 else f"{len(unknown):,} unknown {role}s"
    note(f"{counted}, {fate}: {names}.{_zeros_advice(unknown, known)}")


def note_lost_zeros(ids: pl.Series, known: Ids, fate: str) -> None:
    """For lists in which unknown ids are usual: names only those that differ from a known one by leading zeros."""
    positions = known.find(ids)
    if np.count_nonzero(positions < 0):
        suspects = ids.filter((positions < 0) & _twins(ids, known).is_not_null().to_numpy())
        note_unknown("item", suspects, np.full(len(suspects), -1, np.int32), fate, known)


def note(text: str) -> None:
    warnings.warn(text, RecblendWarning, skip_file_prefixes=(PACKAGE,))


def _twins(ids: pl.Series, known: Ids) -> pl.Series:
    """For each id, a known one that is the same but for leading zeros, or null."""

    def by_digits() -> pl.DataFrame:
        texts = known.values.cast(pl.String)
        return pl.DataFrame({"digits": texts.str.strip_chars_start("0"), "id": texts}).unique("digits", keep="first")

    table = cached_for(known, "without zeros", by_digits)
    return ids.cast(pl.String).str.strip_chars_start("0").replace_strict(table["digits"], table["id"], default=None)


def _zeros_advice(unknown: pl.Series, known: Ids) -> str:
    are_numbers = unknown.dtype.is_integer() and known.values.dtype.is_integer()
    if are_numbers or not any(str(one).isdigit() for one in unknown):  # Spares a query, which a forked process lacks.
        return ""
    twins = _twins(unknown, known).drop_nulls()
    return f" Leading zeros count: the model knows {twins[0]!r}." if len(twins) else ""


def _visitors(data: Dataset, history: Any, reading: Reading) -> Users:
    if isinstance(history, (list, tuple)) and history:
        if isinstance(history[0], (int, str)):
            return _one_visitor(data, history, None, reading)
        history = dict(history) if all(map(_is_pair, history)) else history
    if isinstance(history, Mapping) and not _is_plain_table(history) and _has_placeholders(data, _ratings_in(history)):
        history = {"item": list(history), "rating": list(history.values())}  # A table's checks say what those mean.
    if not (isinstance(history, str) or _is_source(history) or _is_plain_table(history)):
        items = history if isinstance(history, pl.Series) else listed(history)
        return _one_visitor(data, items, _ratings_in(history) if isinstance(history, Mapping) else None, reading)
    events = read_events(history, reading, need_user=False)
    note_unknown("item", events.items, data.items.find(events.items), LEFT_OUT, data.items)
    if events.users is None:
        log = visitors_events(data, events)
        return Users(data.users.nobody, NOBODY, histories_in_order(data, log), log)
    visitors = Ids.of(events.users)
    ids = typed_like(visitors.values, data.users)
    log = visitors_events(data, events, visitors.find(events.users), len(ids))
    return Users(ids, data.users.find(ids), histories_in_order(data, log), log)


def _one_visitor(data: Dataset, ids: Any, ratings: Floats | None, reading: Reading) -> Users:
    items = data.items.find(ids)
    values = data.feedback.adopt(ratings, ratings is not None, len(items))
    if np.count_nonzero(items < 0):
        note_unknown("item", ids_in(ids, "item", reading), items, LEFT_OUT, data.items)
        items, values = items[items >= 0], values[items >= 0]
    rows, order = np.zeros(len(items), np.int32), np.arange(len(items), dtype=np.float64)
    history = Histories.of_events(rows, items, values, order, (1, data.n_items), data.feedback.has_ratings)
    return Users(data.users.nobody, NOBODY, replace(history, times=None), None)


def _has_placeholders(data: Dataset, ratings: Floats) -> bool:
    """Whether any of the ratings stands for none."""
    return bool(data.feedback.are_placeholders(ratings).any()) or data.reading.unrated in ratings


def _ratings_in(history: Mapping[Any, Any]) -> Floats:
    ratings = pl.Series(list(history.values()), dtype=pl.Float32, strict=False).to_numpy(writable=True)
    if not np.isfinite(ratings).all():
        raise DataError("A history given as a dictionary maps each item to its rating, which is a number.")
    return ratings


def _is_source(source: Any) -> bool:
    """A file, a database or a frame, as opposed to ids."""
    if isinstance(source, str):
        place, has_part, _ = source.partition("#")
        is_database = bool(has_part and URL.match(place)) and not place.startswith(
            "http"
        )  # An article's id may be one.
        return is_database or place.lower().endswith(TABLE_ENDINGS)
    return is_location(source) or hasattr(source, "columns")


def _is_pair(value: Any) -> bool:
    return isinstance(value, (list, tuple)) and len(value) == 2


def _is_plain_table(source: Any) -> bool:
    """A dictionary of columns, or a list of rows."""
    parts = source if isinstance(source, (list, tuple)) else source.values() if isinstance(source, Mapping) else ()
    return isinstance(next(iter(parts), None), (list, tuple, np.ndarray, Mapping))
