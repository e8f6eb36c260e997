"""The table that is shown beside lists: finding rows in it, and writing to it."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import polars as pl

from recblend.arrays import Flags
from recblend.data.content.cells import as_text, merged, rows_of, spelled
from recblend.data.content.numbers import as_numbers
from recblend.data.content.terms import VALUE, folded, parts_of
from recblend.data.ids import id_text
from recblend.errors import DataError, SettingError

REMEMBERED = 128
TRUTHS = {"true": "1", "yes": "1", "false": "0", "no": "0"}


class Finder:
    """Remembers its answers, because a server is asked for the same few filters again and again."""

    def __init__(self, table: pl.DataFrame, separators: Mapping[str, str]) -> None:
        self._table, self._separators = table, separators
        self._keys: dict[str, pl.DataFrame] = {}
        self._answers: dict[tuple[str, tuple[str, ...]], Flags] = {}

    def matching(self, column: str, values: Any) -> Flags:
        several = isinstance(values, Iterable) and not isinstance(values, str)
        question = (
            column,
            tuple(
                value.strip() if isinstance(value, str) else id_text(value)
                for value in (values if several else [values])
            ),
        )
        answer = self._answers.get(question)
        if answer is None:
            if len(self._answers) >= REMEMBERED:
                self._answers.clear()
            answer = self._answers[question] = self._found(*question)
        return answer.copy()

    def _found(self, column: str, values: tuple[str, ...]) -> Flags:
        name = spelled(str(column), self._table.columns)
        if name is None:
            columns = f"The columns are: {', '.join(self._table.columns)}." if self._table.width else "Give --items."
            raise SettingError(f"The items have no column {column!r} to filter by. {columns}")
        keys = self._keys_of(name)
        wanted = pl.DataFrame({"value": values}, {"value": pl.String}).select(folded(VALUE)).to_series()
        if keys["value"].dtype != pl.String:
            numbers = as_numbers(wanted.replace(TRUTHS))
            if numbers.has_nulls():
                odd = values[numbers.is_null().arg_true()[0]]
                raise SettingError(f"The column '{name}' holds numbers, so it cannot be {odd!r}.")
            wanted = numbers.cast(keys["value"].dtype)
        found = np.zeros(len(self._table), np.bool_)
        found[keys.filter(VALUE.is_in(wanted.implode()))["row"].to_numpy()] = True
        return found

    def _keys_of(self, name: str) -> pl.DataFrame:
        """Every `value` by which a `row` is found: the whole cell, and each member of a list."""
        if name not in self._keys:
            values = self._table[name]
            cells = values.to_frame("value").with_row_index("row").drop_nulls()
            if values.dtype.is_numeric() or values.dtype == pl.Boolean:
                self._keys[name] = cells if values.dtype.is_float() else cells.cast({"value": pl.Float64})
            else:
                cells = cells.with_columns(folded(VALUE.cast(pl.String)))
                parts = [parts_of(cells, self._separators[name])] if name in self._separators else []
                self._keys[name] = pl.concat([cells, *parts])
        return self._keys[name]


def with_values(table: pl.DataFrame, name: str, kind: str, cells: pl.DataFrame, height: int) -> pl.DataFrame:
    """With one column's cells in place of those of their rows."""
    rows = rows_of(cells)
    new = merged(cells.with_columns(row=np.searchsorted(rows, cells["row"])), len(rows), kind)
    old = table[name] if name in table.columns else new.clear(height)
    if kind == "number" and old.dtype.is_numeric() and not new.dtype.is_numeric():
        numbers = as_numbers(new)
        for odd in new.filter(numbers.is_null()).drop_nulls().head(1):
            raise DataError(f"The column '{name}' holds numbers, so it cannot be {odd!r}.")
        new = numbers
    old, new = _of_one_type(old, new)
    return pl.DataFrame(table.to_dict() | {name: old.clone().scatter(rows, new)})


def _of_one_type(old: pl.Series, new: pl.Series) -> tuple[pl.Series, pl.Series]:
    """The column keeps its type where the new values fit it."""
    if old.dtype == new.dtype:
        return old, new
    if not new.count():
        return old, old.clear(len(new))
    if old.dtype.is_numeric() and new.dtype.is_numeric():
        alike = new.cast(old.dtype, strict=False)
        fits = old.dtype.is_float() or alike.cast(pl.Float64).eq_missing(new.cast(pl.Float64)).all()
        return (old, alike) if fits else (old.cast(pl.Float64), new.cast(pl.Float64))
    return as_text(old), as_text(new)
