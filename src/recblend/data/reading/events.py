"""Tables of who did what."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import polars as pl

from recblend.arrays import Doubles, Flags, Floats
from recblend.data.event_types import EventType
from recblend.data.ids import tidy_ids
from recblend.data.reading.feedback import read_feedback
from recblend.data.reading.future import move_future_times
from recblend.data.reading.guesses import FEWEST_ROWS
from recblend.data.reading.keys import tidy_keys
from recblend.data.reading.numbers import is_missing
from recblend.data.reading.options import AS_IT_COMES, GROUPS, Reading
from recblend.data.reading.roles import event_roles, unread_preferences_of
from recblend.data.reading.rows import Rows
from recblend.data.reading.scales import check_ratings_are_given, check_scale
from recblend.data.reading.sources import tables_of
from recblend.data.reading.table import Table, distinct_values, listed
from recblend.data.reading.times import read_times
from recblend.errors import DataError

PAIR = ("user", "item")


@dataclass(frozen=True, eq=False)
class Events:
    users: pl.Series | None  # tidy; null where the event has only a basket or a session
    items: pl.Series
    values: Floats | None  # finite ratings or strengths; NaN for an item that was seen and not rated
    has_ratings: bool
    times: Doubles | None  # seconds since 1970; finite
    notes: tuple[str, ...] = ()
    others: pl.DataFrame = field(default_factory=pl.DataFrame)  # the columns with no role
    types: pl.Series | None = None  # words; null for none
    baskets: pl.Series | None = None  # tidy ids; null for none
    sessions: pl.Series | None = None
    event_types: tuple[EventType, ...] = ()  # A word that is not among them means what it does in the data.

    @classmethod
    def of(cls, rows: Rows, values: pl.Series | None) -> Events:
        return cls(
            users=rows.get("user"),
            items=rows["item"],
            values=None if values is None else _array(values, np.float32),
            has_ratings="rating" in rows,
            times=_array(rows["time"], np.float64) if "time" in rows else None,
            notes=tuple(rows.notes),
            others=rows.others,
            types=rows.get("event"),
            baskets=rows.get("basket"),
            sessions=rows.get("session"),
            event_types=tuple(rows.event_types.values()),
        )

    def where(self, kept: Flags) -> Events:
        changes: dict[str, Any] = {"others": self.others.filter(kept)} if self.others.width else {}
        for name in ("users", "items", "values", "times", "types", "baskets", "sessions"):
            if (column := getattr(self, name)) is not None:
                changes[name] = column.filter(kept) if isinstance(column, pl.Series) else column[kept]
        return replace(self, **changes)


def read_events(source: Any, reading: Reading = AS_IT_COMES, need_user: bool = True) -> Events:
    """For a model that is trained already, whose scale may be any: ratings stay ratings even if all are 1, and
    yes and no become the strengths 1 and -1."""
    rows, values = event_rows(tables_of(source, reading, PAIR), reading, need_user)
    rows.warn()
    return later_events(rows, values, reading)


def later_events(rows: Rows, values: pl.Series | None, reading: Reading) -> Events:
    scale = reading.precedent.feedback
    was_trained_on_verdicts = scale is not None and scale.has_ratings and (scale.low, scale.high) == (0, 1)
    if values is not None and rows.has_verdicts and not was_trained_on_verdicts:
        return replace(Events.of(rows, 2 * values - 1), has_ratings=False)
    return Events.of(rows, values)


def read_pairs(source: Any, reading: Reading = AS_IT_COMES) -> tuple[pl.Series, pl.Series]:
    """Users and items, with their order and repeats."""
    tables = tables_of(source, reading, PAIR)
    rows = Rows(tables, [event_roles(table, reading, PAIR, PAIR) for table in tables])
    tidy_keys(rows, list(PAIR))
    rows.warn()
    return rows["user"], rows["item"]


def event_rows(tables: list[Table], reading: Reading, need_user: bool = True) -> tuple[Rows, pl.Series | None]:
    """The usable rows, and the value of each."""
    rows = Rows(tables, [event_roles(table, reading, PAIR if need_user else ["item"]) for table in tables])
    _tidy_ids(rows, is_first=reading.precedent.feedback is None)
    if "time" in rows:
        read_times(rows, reading)
    if "time" in rows:
        move_future_times(rows, reading)
    is_guess = not tables[0].is_named and ("value" in rows or any(reading.chosen(role) is None for role in rows.roles))
    values = read_feedback(rows, reading)
    if values is None:
        _ask_about_unread_preferences(rows, reading)
    if is_guess and len(rows.roles) > 1:
        taken = [
            f"{role}={place}" for place, name in enumerate(rows.cells.columns, 1) for role in _roles_of(rows, name)
        ]
        rows.note(
            f"the columns have no names, and were read as {', '.join(taken)}. To change that, use --column ROLE=N."
        )
    return rows, values


def _tidy_ids(rows: Rows, is_first: bool) -> None:
    """A row with no user is kept if it has a basket or a session, since it still shows what goes together."""
    groups = [role for role in GROUPS if role in rows and rows.roles[role] != rows.roles.get("user")]
    if not groups or "user" not in rows:
        tidy_keys(rows, [role for role in PAIR if role in rows], is_whole_log=is_first)
    else:
        tidy_keys(rows, ["item"], optional=("user",), is_whole_log=is_first)
    for role in groups:
        rows[role] = _group_ids(rows[role])
    if groups and "user" in rows and is_first and len(rows) and not rows["user"].count():
        rows.note(f"the column {rows.roles['user']!r} is empty, so each {groups[-1]} stands for a user.")
        rows.roles["user"] = rows.roles[groups[-1]]
    if groups and "user" in rows and rows["user"].has_nulls():
        keys = pl.col(rows.roles[role] for role in ["user", *groups])
        lacks_all = rows.cells.select(pl.all_horizontal(keys.is_null())).to_series()
        rows.leave_out(lacks_all, f"with no user in {rows.roles['user']!r}")


def _group_ids(cells: pl.Series) -> pl.Series:
    """These are never shown, so nothing in them is worth a refusal."""
    if cells.dtype.is_nested():
        return pl.Series(dtype=pl.Int64).extend_constant(None, len(cells))
    ids = tidy_ids(cells.bin.encode("hex") if cells.dtype == pl.Binary else cells)
    if ids.dtype != pl.String:
        return ids
    distinct = distinct_values(ids)
    return ids.replace(distinct.filter(is_missing(distinct)).to_list(), None)


def check_log(rows: Rows, values: pl.Series | None, reading: Reading, liked: float | None) -> None:
    """What only a whole log can show: whether its numbers mean what their column's name says."""
    if len(rows) == rows.unrated_count:
        raise DataError(" ".join([f"{rows.name} has no usable rows.", *rows.notes]))
    if values is None:
        return
    if not (values > 0).any() and ("rating" not in rows or values.drop_nulls().n_unique() == 1):
        raise DataError(f"{rows.name}: no value is above 0, so nobody likes anything and there is nothing to learn.")
    if "rating" in rows and not reading.chosen("rating"):
        check_ratings_are_given(rows)
        if liked is None:
            check_scale(rows, values)


def _array(column: pl.Series, kind: type) -> Any:
    """In one pass, where a cast and a conversion would each make a copy."""
    return np.concatenate(
        [np.empty(0), *(chunk.to_numpy() for chunk in column.get_chunks())], dtype=kind, casting="unsafe"
    )


def _roles_of(rows: Rows, column: str) -> list[str]:
    return [role for role, name in rows.roles.items() if name == column]


def _ask_about_unread_preferences(rows: Rows, reading: Reading) -> None:
    """Every row is about to count as a like, which is wrong if another column says otherwise."""
    names = unread_preferences_of(rows.tables[0], rows.roles, reading)
    if not names:
        return
    fix = (
        f"Say --column 'rating={names[0]}' if higher is better, --column 'count={names[0]}' if it is an amount and 0 "
        "is none, or --column rating= to go without it."
    )
    if len(rows) < FEWEST_ROWS:
        rows.note(f"each row counts as one like, and {listed(names)} went unused. {fix}")
    else:
        raise DataError(f"{rows.name}: {listed(names)} may say how much each user liked each item. {fix}")
