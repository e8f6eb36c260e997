"""The user's own ids, and the positions that stand for them inside recblend."""

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import repeat
from typing import Any

import numpy as np
import polars as pl

from recblend.arrays import Ints, Longs
from recblend.kernels.searching import look_up
from recblend.record import Record

# How a whole number looks after a trip through a float column.
WHOLE_FLOAT = r"^(0|-?[1-9][0-9]*)\.0+$"
FEW = 4096  # ids that a dictionary finds sooner than a join
IDS_A_JOIN = 100_000  # Making the dictionary takes as long as several joins.
MOST_JOINS = 8


def id_text(value: Any) -> str:
    """The one spelling of an id: `7`, `"7"` and `7.0` give "7"; `"007"` stays."""
    if type(value) is int:
        return str(value)
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    text = str(value).strip()
    return re.sub(WHOLE_FLOAT, r"\1", text) if "." in text else text


def tidy_ids(ids: pl.Series | Iterable[Any]) -> pl.Series:
    """A column of ids as Int64 where it holds whole numbers, else as text spelled as `id_text` does."""
    if not isinstance(ids, pl.Series):
        values = list(ids)
        if set(map(type, values)) == {int} and min(values) > -(2**63) and max(values) < 2**63:
            return pl.Series(values, dtype=pl.Int64)
        whole = all(isinstance(value, int | np.integer) and abs(int(value)) < 2**63 for value in values)
        return pl.Series([int(value) for value in values], dtype=pl.Int64) if whole else _texts(values)
    if ids.dtype.is_float():
        ids = ids.fill_nan(None)
    if ids.dtype.is_numeric():
        numbers = ids.cast(pl.Int64, strict=False)
        if numbers.null_count() == ids.null_count() and (ids.dtype.is_integer() or (numbers == ids).all()):
            return numbers
    if ids.dtype == pl.Object:
        return tidy_ids(ids.to_list())
    return ids.cast(pl.String).str.strip_chars().str.replace(WHOLE_FLOAT, "${1}")


def as_numbers(texts: pl.Series) -> pl.Series:
    """Int64 for each id that reads back the same as a number, and null for the others."""
    numbers = texts.cast(pl.Int64, strict=False)
    return pl.select(pl.when(numbers.cast(pl.String) == texts).then(numbers)).to_series()


def _texts(values: list[Any]) -> pl.Series:
    return pl.Series([None if _is_missing(value) else id_text(value) for value in values], dtype=pl.String)


def _is_missing(value: Any) -> bool:
    return value is None or (isinstance(value, float | np.floating) and np.isnan(value))


@dataclass(frozen=True, eq=False)
class Ids(Record):
    values: pl.Series  # distinct; Int64 or String

    @classmethod
    def of(cls, ids: pl.Series | Iterable[Any]) -> Ids:
        """Sorted, so that positions do not depend on the order of rows."""
        return cls(tidy_ids(ids).drop_nulls().unique().sort())

    def __len__(self) -> int:
        return len(self.values)

    def find(self, ids: pl.Series | Iterable[Any]) -> Ints:
        """Each id's position, or -1."""
        if isinstance(ids, (list, tuple, pl.Series)) and len(ids) <= FEW:
            few = ids.to_list() if isinstance(ids, pl.Series) else ids
            types = set(map(type, few))
            if types == {int} and self._numbers is not None:
                with suppress(OverflowError):
                    return look_up(*self._numbers, np.array(few, np.int64))
            if self._is_asked_often():
                if types == {str}:  # Text that is found as it stands needs no tidying.
                    as_given = np.fromiter(map(self._positions.get, few, repeat(-1)), np.int32, len(few))
                    if not np.count_nonzero(as_given < 0):
                        return as_given
                texts = (None if _is_missing(one) else id_text(one) for one in few)
                return np.fromiter(map(self._positions.get, texts, repeat(-1)), np.int32, len(few))
        wanted = self._comparable(tidy_ids(ids))
        positions = pl.int_range(len(self), dtype=pl.Int32, eager=True)
        found = wanted.replace_strict(self.values, positions, default=-1, return_dtype=pl.Int32)
        return found.fill_null(-1).to_numpy(writable=True)

    def extended(self, ids: pl.Series | Iterable[Any]) -> Ids:
        """With the unknown ones among `ids` added at the end. One id that is no number turns all into text."""
        distinct = Ids.of(ids).values
        added = distinct.filter(pl.Series(self.find(distinct) < 0))
        if added.is_empty():
            return self
        alike = self._comparable(added)
        parts = [self.values.cast(pl.String), added] if alike.has_nulls() else [self.values, alike]
        return Ids(pl.concat(parts, rechunk=True))

    def build_index(self) -> None:
        """Makes the dictionary now, so that no later call waits for it."""
        _ = self._positions

    def _is_asked_often(self) -> bool:
        """A command asks once, and should not wait for a dictionary of millions. A server asks all day."""
        if "_positions" in self.__dict__:
            return True
        asked = self.__dict__["_asked"] = self.__dict__.get("_asked", 0) + 1
        return asked > min(len(self) // IDS_A_JOIN, MOST_JOINS)

    def _comparable(self, ids: pl.Series) -> pl.Series:
        if ids.dtype == self.values.dtype:
            return ids
        return as_numbers(ids) if ids.dtype == pl.String else ids.cast(pl.String)

    @cached_property
    def _positions(self) -> dict[str | None, int]:
        return dict(zip(self.values.cast(pl.String).to_list(), range(len(self)), strict=True))

    @cached_property
    def _numbers(self) -> tuple[Longs, Ints] | None:
        """In rising order, and their positions."""
        if self.values.dtype != pl.Int64:
            return None
        order = np.argsort(numbers := self.values.to_numpy(), kind="stable")
        return numbers[order], order.astype(np.int32)

    @cached_property
    def nobody(self) -> pl.Series:
        """One missing id."""
        return pl.Series(self.values.name, [None], self.values.dtype)

    def is_sound(self) -> bool:
        return self.values.dtype in (pl.Int64, pl.String) and not self.values.has_nulls()
