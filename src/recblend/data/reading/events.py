"""Tables of who did what."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import polars as pl

from recblend.arrays import Doubles, Flags, Floats
from recblend.data.event_types import EventType
from recblend.data.feedback import USUAL_TOPS
from recblend.data.ids import tidy_ids
from recblend.data.reading.feedback import are_mostly_ones, looks_like_counts, read_feedback
from recblend.data.reading.keys import tidy_keys
from recblend.data.reading.numbers import extremes, is_missing
from recblend.data.reading.options import AS_IT_COMES, GROUPS, Reading
from recblend.data.reading.roles import event_roles
from recblend.data.reading.rows import Rows
from recblend.data.reading.sources import tables_of
from recblend.data.reading.table import Table, distinct_values, listed, top_texts
from recblend.data.reading.times import read_times
from recblend.errors import DataError

PAIR = ("user", "item")
STRAY_SHARE = 0.005
FEWEST_TO_JUDGE = 50  # ratings


@dataclass(frozen=True, eq=False)
class Events:
    users: pl.Series | None  # tidy; null where the event has only a basket or a session
    items: pl.Series
    values: Floats | None  # ratings or strengths; finite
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
    if values is not None and rows.has_verdicts:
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
    _tidy_ids(rows)
    if "time" in rows:
        read_times(rows, reading)
    is_guess = not tables[0].is_named and ("value" in rows or any(reading.chosen(role) is None for role in rows.roles))
    values = read_feedback(rows, reading)
    if is_guess and len(rows.roles) > 1:
        taken = [
            f"{role}={place}" for place, name in enumerate(rows.cells.columns, 1) for role in _roles_of(rows, name)
        ]
        rows.note(
            f"the columns have no names, and were read as {', '.join(taken)}. To change that, use --column ROLE=N."
        )
    return rows, values


def _tidy_ids(rows: Rows) -> None:
    """A row with no user is kept if it has a basket or a session, since it still shows what goes together."""
    groups = [role for role in GROUPS if role in rows and rows.roles[role] != rows.roles.get("user")]
    if not groups or "user" not in rows:
        tidy_keys(rows, [role for role in PAIR if role in rows])
    else:
        tidy_keys(rows, ["item"], optional=("user",))
    for role in groups:
        rows[role] = _group_ids(rows[role])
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
    if not len(rows):
        raise DataError(" ".join([f"{rows.name} has no usable rows.", *rows.notes]))
    if values is None:
        _note_unread_feedback(rows, reading)
    elif not (values > 0).any() and ("rating" not in rows or values.n_unique() == 1):
        raise DataError(f"{rows.name}: no value is above 0, so nobody likes anything and there is nothing to learn.")
    if "rating" not in rows or reading.chosen("rating") or values is None:
        return
    name = rows.roles["rating"]
    unrated = sum(count for reason, count in rows.left_out.items() if reason.startswith("with no rating"))
    if unrated > len(rows):
        raise DataError(
            f"{rows.name}: {unrated:,} of {unrated + len(rows):,} rows have no rating in {name!r}. Keep only the rated "
            f"ones with --column 'rating={name}', or use all rows and no ratings with --column rating=."
        )
    if liked is None:
        _check_scale(rows, values)
    _note_placeholder(rows, values)


def _check_scale(rows: Rows, ratings: pl.Series) -> None:
    """What counts as liked follows from the highest rating, so one stray value would leave nearly nothing liked."""
    as_counts = f"counts, such as plays, say --column 'count={ratings.name}'"
    high = extremes(ratings)[1]
    tops = [top for top in USUAL_TOPS if 1 < top < high and (ratings > top).sum() < STRAY_SHARE * len(ratings)]
    if tops or looks_like_counts(ratings):
        rows.refuse(
            ratings,
            ratings > tops[0] if tops else ratings == high,
            f"is far above the usual rating, {ratings.median()!s}. Correct it, or leave it out with --unrated. If "
            f"these are {as_counts}; if the scale is that long, give --liked.",
        )
    if len(ratings) > FEWEST_TO_JUDGE and are_mostly_ones(ratings):
        rows.note(f"most ratings are 1, which is read as a dislike. If they are {as_counts}.")


def _array(column: pl.Series, kind: type) -> Any:
    """In one pass, where a cast and a conversion would each make a copy."""
    return np.concatenate(
        [np.empty(0), *(chunk.to_numpy() for chunk in column.get_chunks())], dtype=kind, casting="unsafe"
    )


def _roles_of(rows: Rows, column: str) -> list[str]:
    return [role for role, name in rows.roles.items() if name == column]


def _note_unread_feedback(rows: Rows, reading: Reading) -> None:
    """Every row counts as a like, which is wrong if a column of a few small numbers says otherwise."""
    if any(reading.chosen(role) is not None for role in ("rating", "count", "event")):
        return
    levels = r"(?i)^(-?(10|\d)([.,]\d+)?|true|false|yes|no|(dis)?liked?)$"
    names = [top.name for top in map(top_texts, rows.others) if top.n_unique() > 1 and top.str.contains(levels).all()]
    if names:
        rows.note(
            f"each row counts as one like, and {listed(names)} went unused. To use a column, name it with "
            "--column rating=NAME or --column count=NAME."
        )


def _note_placeholder(rows: Rows, ratings: pl.Series) -> None:
    """Some sites write 0 or -1 for "not rated". It then outnumbers the ratings next to it by far."""
    low = extremes(ratings)[0]
    if low > 0 or (count := int((ratings == low).sum())) < max(len(ratings) / 20, 10):
        return
    levels, counts = np.unique(ratings.to_numpy(), return_counts=True)
    if len(levels) > 4 and count > 3 * counts[1]:
        rows.note(
            f"{count / len(ratings):.0%} of the ratings are {low:g}, which is read as a strong dislike. If it means "
            f"that there is no rating, say --unrated {low:g}."
        )
