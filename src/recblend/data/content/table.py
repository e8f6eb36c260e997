"""Writes the table that is shown beside lists. A column keeps its type as its cells change."""

import numpy as np
import polars as pl

from recblend.data.content.cells import as_text, merged, rows_of
from recblend.data.content.kinds import is_id_name, kind_by_values
from recblend.data.content.values import as_booleans, as_lists, as_moments, as_numbers, whole_if_possible
from recblend.errors import DataError


def shown(name: str, cells: pl.DataFrame, height: int, kind: str, came_as: pl.DataType | None) -> pl.Series:
    """One cell for each row. `came_as` is the type of a column that was given as lists."""
    values = merged(cells, height, kind).alias(name)
    if values.dtype != pl.String or not values.count() or kind == "title":
        return values
    if came_as is not None and not values.str.starts_with("[{").any():  # Objects stay as JSON.
        return _lists(values, came_as)
    kind = kind_by_values(name, cells) if kind == "ignore" else kind
    if kind == "flag" and values.str.contains("(?i)^[tf]").any():  # Yes and no stay as they were written.
        typed = as_booleans(values)
    else:
        typed = whole_if_possible(as_numbers(values)) if kind == "number" else values
    return typed if typed.count() == values.count() else values


def with_values(
    table: pl.DataFrame, name: str, kind: str, cells: pl.DataFrame, height: int, came_as: pl.DataType | None
) -> pl.DataFrame:
    """With one column's cells in place of those of their rows."""
    rows = rows_of(cells)
    cells = cells.with_columns(row=np.searchsorted(rows, cells["row"]))
    if name in table.columns and table[name].count():
        old, new = _of_one_type(table[name], merged(cells, len(rows), kind).alias(name), kind)
    else:
        new = shown(name, cells, len(rows), kind, came_as)
        old = new.clear(height)
    if old.dtype == pl.List or old.dtype == pl.Null:  # Polars cannot scatter into these.
        places = np.arange(height)
        places[rows] = height + np.arange(len(rows))
        column = pl.concat([old, new]).gather(places)
    else:
        column = old.clone().scatter(rows, new)
    return pl.DataFrame(table.to_dict() | {name: column})


def _lists(texts: pl.Series, like: pl.DataType) -> pl.Series:
    lists = as_lists(texts, "|")
    if not (isinstance(like, pl.List) and like.inner.is_numeric()):
        return lists
    numbers = lists.cast(pl.List(pl.Float64), strict=False)
    is_exact = (numbers.explode().abs() < 2**53).sum() == lists.explode().count()
    return whole_if_possible(numbers) if is_exact else lists


def _of_one_type(old: pl.Series, new: pl.Series, kind: str) -> tuple[pl.Series, pl.Series]:
    """The column keeps its type where the new values fit it. Numbers and booleans refuse those that do not."""
    if not new.count():
        return old, old.clear(len(new))
    if old.dtype == pl.List:
        new = _lists(as_text(new), old.dtype)
        if pl.List(pl.String) in (old.dtype, new.dtype):
            return _with_text_members(old), _with_text_members(new)
        return (old, new) if old.dtype == new.dtype else (old.cast(pl.List(pl.Float64)), new.cast(pl.List(pl.Float64)))
    if old.dtype == new.dtype:
        return old, new
    if old.dtype == pl.Boolean and kind in ("flag", "ignore"):
        return old, _checked(new, as_booleans(new), "true and false")
    if old.dtype.is_temporal() and (moments := as_moments(as_text(new))).count() == new.count():
        dtype = moments.dtype if old.dtype == pl.Date else old.dtype
        return old.cast(dtype), moments.cast(dtype)
    if old.dtype.is_numeric() and not new.dtype.is_numeric():
        numbers = as_numbers(as_text(new))
        if kind == "flag" or new.dtype == pl.Boolean:
            numbers = numbers.fill_null(as_booleans(new).cast(pl.Float64))
        if kind in ("number", "flag") or (kind == "ignore" and not is_id_name(old.name)):
            new = _checked(new, numbers, "numbers")
    if old.dtype.is_numeric() and new.dtype.is_numeric():
        alike = new.cast(old.dtype, strict=False)
        fits = old.dtype.is_float() or alike.cast(pl.Float64).eq_missing(new.cast(pl.Float64)).all()
        return (old, alike) if fits else (old.cast(pl.Float64), new.cast(pl.Float64))
    return as_text(old), as_text(new)


def _with_text_members(lists: pl.Series) -> pl.Series:
    return lists if lists.dtype == pl.List(pl.String) else as_lists(as_text(lists), "|")


def _checked(given: pl.Series, read: pl.Series, holds: str) -> pl.Series:
    for odd in given.filter(read.is_null()).drop_nulls().head(1):
        raise DataError(f"The column '{given.name}' holds {holds}, so it cannot be {odd!r}.")
    return read
