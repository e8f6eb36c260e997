"""The catalogue's columns as filters see them: with their real types, whether or not they are content."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from recblend.arrays import Flags
from recblend.data.content.cells import as_text
from recblend.data.content.kinds import kind_by_values, separator_of
from recblend.data.content.terms import VALUE, folded
from recblend.data.content.values import as_booleans, as_lists, as_moments, as_numbers, whole_if_possible
from recblend.data.ids import id_text
from recblend.errors import SettingError

REMEMBERED = 32  # answers for each column
MOSTLY = 0.9  # The few other cells of a column of numbers or dates count as missing.


@dataclass(frozen=True, eq=False)
class Column:
    """Remembers its answers, because a server is asked for the same few filters again and again."""

    shown: pl.Series
    kind: str
    separator: str | None = None  # of a list's members, where training settled it
    _answers: dict[tuple[str, ...], Flags] = field(default_factory=dict)

    @cached_property
    def typed(self) -> pl.Series:
        """As numbers, booleans, dates, times in UTC, lists or text."""
        values = self.shown
        if values.dtype == pl.Datetime:
            return values.dt.convert_time_zone("UTC").dt.replace_time_zone(None).dt.cast_time_unit("us")
        if values.dtype != pl.String:
            return values
        cells = values.to_frame("value").with_row_index("row")
        kind = kind_by_values(values.name, cells) if self.kind == "ignore" else self.kind
        if kind in ("list", "tags") or (kind == "category" and values.str.contains("|", literal=True).any()):
            return as_lists(values, self.separator or separator_of(cells, kind))
        if kind == "number":
            return whole_if_possible(as_numbers(values))
        read = as_moments(values) if kind == "date" else as_booleans(values) if kind in ("flag", "category") else values
        return read if read.count() > MOSTLY * values.count() else values

    def matching(self, values: Any) -> Flags:
        """The rows that have this value, or any of these."""
        several = isinstance(values, Iterable) and not isinstance(values, str)
        wanted = tuple(
            value.strip() if isinstance(value, str) else id_text(value) for value in (values if several else [values])
        )
        answer = self._answers.get(wanted)
        if answer is None:
            if len(self._answers) >= REMEMBERED:
                self._answers.clear()
            answer = np.zeros(len(self.shown), np.bool_)
            answer[self._keys.filter(VALUE.is_in(self._as_keys(wanted).implode()))["row"].to_numpy()] = True
            self._answers[wanted] = answer
        return answer.copy()

    def _as_keys(self, values: tuple[str, ...]) -> pl.Series:
        texts, dtype = pl.Series("value", values, pl.String), self._keys["value"].dtype
        if dtype == pl.String:
            return texts.to_frame().select(folded(VALUE)).to_series()
        if dtype.is_temporal():
            return as_moments(texts).cast(dtype).drop_nulls()
        numbers = as_numbers(texts).fill_null(as_booleans(texts).cast(pl.Float64))
        for odd in texts.filter(numbers.is_null()).head(1):
            holds = "true and false" if self.typed.dtype == pl.Boolean else "numbers"
            raise SettingError(f"The column '{self.shown.name}' holds {holds}, so it cannot be {odd!r}.")
        return numbers.cast(dtype)

    @cached_property
    def _keys(self) -> pl.DataFrame:
        """Every `value` by which a `row` is found: the whole cell, and each member of a list."""
        cells = self.typed.to_frame("value").with_row_index("row").drop_nulls()
        if self.typed.dtype.is_float() or self.typed.dtype.is_temporal():
            return cells
        if self.typed.dtype.is_integer() or self.typed.dtype == pl.Boolean:
            return cells.cast({"value": pl.Float64})
        parts = [as_text(self.shown).to_frame("value").with_row_index("row")]
        if self.typed.dtype == pl.List:
            members = cells.explode("value")
            parts.append(members.with_columns(as_text(members["value"])))
        return pl.concat(parts).drop_nulls().with_columns(folded(VALUE))
