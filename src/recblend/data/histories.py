"""Who did what: one row of events for each user."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any

import numpy as np

from recblend.arrays import Doubles, Flags, Floats, Ints, Longs
from recblend.kernels.events import are_among
from recblend.kernels.grouping import grouped_events
from recblend.kernels.sparse import (
    Sparse,
    are_sound_rows,
    bounds_of,
    bounds_of_kept,
    entries_of_rows,
    row_of_entries,
)
from recblend.record import Record


@dataclass(frozen=True, eq=False)
class Histories(Record):
    """A row holds each item once, oldest first; events at one moment, or with no times, are in item order."""

    indptr: Annotated[Longs, "bounds"]
    items: Annotated[Ints, "events"]
    values: Annotated[Floats, "events"]  # ratings or strengths; finite
    times: Annotated[Doubles | None, "events"]  # seconds since 1970; finite
    n_items: int

    @classmethod
    def of_events(
        cls, users: Ints, items: Ints, values: Floats, times: Doubles | None, shape: tuple[int, int], has_ratings: bool
    ) -> Histories:
        """From events in any order. Of a pair's ratings the latest counts (at one moment, the last given);
        its strengths add up, and take the latest time."""
        return cls(*grouped_events(users, items, values, times, shape, has_ratings), shape[1])

    @classmethod
    def empty(cls, shape: tuple[int, int], has_times: bool) -> Histories:
        indptr, times = np.zeros(shape[0] + 1, np.int64), np.empty(0) if has_times else None
        return cls(indptr, np.empty(0, np.int32), np.empty(0, np.float32), times, shape[1])

    @classmethod
    def stacked(cls, parts: Sequence[Histories]) -> Histories:
        """The rows of one below those of another. All have times, or none has."""
        if len(parts) == 1:
            return parts[0]
        return cls(
            bounds_of(np.concatenate([part.lengths for part in parts])),
            np.concatenate([part.items for part in parts]),
            np.concatenate([part.values for part in parts]),
            None if parts[0].times is None else np.concatenate([part.times for part in parts]),
            parts[0].n_items,
        )

    def __len__(self) -> int:
        return len(self.indptr) - 1

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), self.n_items

    @cached_property
    def lengths(self) -> Longs:
        return self.indptr[1:] - self.indptr[:-1]

    @cached_property
    def item_counts(self) -> Longs:
        return np.bincount(self.items, minlength=self.n_items)

    @property
    def users(self) -> Ints:
        """The row of each event."""
        return row_of_entries(self.indptr)

    def matrix(self, values: Any = None) -> Sparse:
        """Users by items, holding the events' own values or the given ones."""
        cells = self.values if values is None else np.asarray(values, np.float32)
        return Sparse(self.indptr, self.items, cells, self.n_items)

    def take(self, rows: slice | Ints) -> Histories:
        """Row -1 is an empty history."""
        return self._of_entries(*entries_of_rows(self.indptr, rows))

    def where(self, kept: Flags) -> Histories:
        return self._of_entries(bounds_of_kept(self.indptr, kept), kept)

    def are_among(self, others: Histories) -> Flags:
        """Whether the same row of `others`, which may have fewer rows and items, holds each event's item."""
        return are_among(self.indptr, self.items, others.indptr, others.items, self.n_items)

    def _of_entries(self, indptr: Longs, entries: Any) -> Histories:
        times = None if self.times is None else self.times[entries]
        return Histories(indptr, self.items[entries], self.values[entries], times, self.n_items)

    def is_sound(self) -> bool:
        return are_sound_rows(self.indptr, self.items, self.n_items)
