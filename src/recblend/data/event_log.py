"""Every event as it happened. Histories, which hold each pair once, are made from it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Any

import numpy as np
import polars as pl

from recblend.arrays import Doubles, Flags, Floats, Ints, Longs
from recblend.data.event_types import BROWSING, EventType
from recblend.data.histories import Histories
from recblend.kernels.events import events_by_item
from recblend.kernels.sparse import are_sound_rows, bounds_of, bounds_of_kept, entries_of_rows, row_of_entries
from recblend.record import Record

CODES = ("types", "baskets", "sessions")
COLUMNS = ("items", "values", "times", *CODES)


@dataclass(frozen=True, eq=False)
class EventLog(Record):
    """A row of events for each user, oldest first and otherwise in the order given. A code of -1 stands for none."""

    indptr: Annotated[Longs, "bounds"]
    items: Annotated[Ints, "events"]
    values: Annotated[Floats, "events"]  # ratings, or strengths that are below 0 for a rejection; finite
    times: Annotated[Doubles | None, "events"]  # seconds since 1970; finite
    n_items: int
    types: Annotated[Ints | None, "events"] = None  # positions in `event_types`
    baskets: Annotated[Ints | None, "events"] = None  # no two rows of a data set share a code
    sessions: Annotated[Ints | None, "events"] = None  # likewise
    event_types: tuple[EventType, ...] = ()

    @classmethod
    def of_histories(cls, histories: Histories) -> EventLog:
        """One event for each pair. The arrays are shared."""
        return cls(histories.indptr, histories.items, histories.values, histories.times, histories.n_items)

    @classmethod
    def stacked(cls, logs: Sequence[EventLog]) -> EventLog:
        """The rows of one below those of another. There are times only if all that have events have them."""
        if len(logs) == 1:
            return logs[0]
        event_types = tuple(dict.fromkeys(one for log in logs for one in log.event_types))
        logs = [log.with_event_types(event_types) for log in logs]
        filled = [log for log in logs if len(log.items)] or logs
        has_times = all(log.times is not None for log in filled)
        return cls(
            indptr=bounds_of(np.concatenate([log.lengths for log in logs])),
            items=np.concatenate([log.items for log in filled]),
            values=np.concatenate([log.values for log in filled]),
            times=np.concatenate([log.times for log in filled]) if has_times else None,
            n_items=max(log.n_items for log in logs),
            event_types=event_types,
            **{name: _joined_codes(logs, name) for name in CODES},
        )

    def __len__(self) -> int:
        return len(self.indptr) - 1

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), self.n_items

    @cached_property
    def lengths(self) -> Longs:
        return self.indptr[1:] - self.indptr[:-1]

    @property
    def users(self) -> Ints:
        """The row of each event."""
        return row_of_entries(self.indptr)

    @property
    def has_codes(self) -> bool:
        return any(getattr(self, name) is not None for name in CODES)

    def take(self, rows: slice | Ints) -> EventLog:
        """Row -1 is empty."""
        return self._of_entries(*entries_of_rows(self.indptr, rows))

    def where(self, kept: Flags) -> EventLog:
        return self._of_entries(bounds_of_kept(self.indptr, kept), kept)

    def regrouped(self, rows: Ints, n_rows: int) -> EventLog:
        """Each event moves to the row given for it. Those of one moment keep their order."""
        indptr = bounds_of(np.bincount(rows, minlength=n_rows))
        order = events_by_item(rows, indptr)
        if self.times is not None and not _rises_within_rows(self.times[order], indptr):
            by_time = np.argsort(self.times, kind="stable")
            order = by_time[events_by_item(rows[by_time], indptr)]
        return self._of_entries(indptr, order)

    def reordered(self, order: Longs) -> EventLog:
        """`order` moves events within their rows only."""
        return self._of_entries(self.indptr, order)

    def resized(self, n_rows: int, n_items: int) -> EventLog:
        """With empty rows and unused items added."""
        return replace(self, indptr=np.pad(self.indptr, (0, n_rows - len(self)), "edge"), n_items=n_items)

    def are_of_kind(self, *kinds: str) -> Flags:
        return self.by_type([one.kind in kinds for one in self.event_types], untyped=False)

    def by_type(self, values: Sequence[Any], untyped: Any) -> Any:
        """For each event, the value that stands at the position of its type."""
        if self.types is None:
            return np.full(len(self.items), untyped)
        return np.array([*values, untyped])[self.types]

    @property
    def item_counts(self) -> Longs:
        return np.bincount(self.items, minlength=self.n_items)

    def are_among(self, pairs: Histories) -> Flags:
        """Whether the same row of `pairs` holds each event's item."""
        return Histories(self.indptr, self.items, self.values, self.times, self.n_items).are_among(pairs)

    def histories(self, has_ratings: bool) -> Histories:
        """Each pair once, at its latest time: with its latest rating, or with its strengths added up."""
        if has_ratings and self.types is not None:
            return replace(self, types=None).where(self._are_opinions()).histories(has_ratings)
        return Histories.of_events(self.users, self.items, self.net_values, self.times, self.shape, has_ratings)

    @property
    def net_values(self) -> Floats:
        """What each event adds to its pair. A rejection silences the pair's lighter events, and a dislike all that
        came before it. Otherwise the views that led to a returned purchase would add up to a like."""
        if self.types is None:
            return self.values
        is_rejection = (self.values < 0) & (self.types >= 0)
        if not is_rejection.any():
            return self.values
        pairs = self._pairs
        is_void = self._void_orders(pairs)
        is_rejection &= ~is_void
        if not is_rejection.any():
            return np.where(is_void, np.float32(0), self.values)
        rejected = np.unique(pairs[is_rejection])
        slots = np.searchsorted(rejected, pairs).clip(max=len(rejected) - 1)
        weights = self.by_type([abs(one.weight) for one in self.event_types], untyped=0.0)
        weights = np.where(self.types >= 0, weights, np.abs(self.values))
        times = np.zeros(len(pairs)) if self.times is None else self.times
        is_dislike = is_rejection & self.are_of_kind("dislike")
        heaviest, disliked_at = np.zeros(len(rejected)), np.full(len(rejected), -np.inf)
        np.maximum.at(heaviest, slots[is_rejection], weights[is_rejection])
        np.maximum.at(disliked_at, slots[is_dislike], times[is_dislike])
        is_outweighed = (weights < heaviest[slots]) | (times <= disliked_at[slots])
        is_silenced = (rejected[slots] == pairs) & (self.values > 0) & is_outweighed
        return np.where(is_silenced | is_void, np.float32(0), self.values)

    def _are_opinions(self) -> Flags:
        """In a log of ratings, a view stands in for a rating only where its pair has none."""
        is_browsing, has_value = self.are_of_kind(*BROWSING), ~self.are_of_kind("unrated")
        if not is_browsing.any():
            return has_value
        return has_value & ~(is_browsing & np.isin(self._pairs, self._pairs[has_value & ~is_browsing]))

    @property
    def _pairs(self) -> Longs:
        """A number for each event's row and item."""
        return self.users.astype(np.int64) * self.n_items + self.items

    def _void_orders(self, pairs: Longs) -> Flags:
        """The purchases of a basket that was cancelled, and the cancellations of what was bought in another."""
        is_cancelled, is_purchase = self.are_of_kind("cancelled"), self.are_of_kind("purchase") & (self.values > 0)
        if not is_cancelled.any():
            return is_cancelled
        is_void = np.zeros_like(is_cancelled)
        if self.baskets is not None:
            lines = self.baskets.astype(np.int64) * self.n_items + self.items
            is_void = is_purchase & (self.baskets >= 0) & np.isin(lines, lines[is_cancelled])
        return is_void | (is_cancelled & np.isin(pairs, pairs[is_purchase & ~is_void]))

    def with_event_types(self, event_types: tuple[EventType, ...]) -> EventLog:
        """With its codes pointing into these, which include its own."""
        if self.event_types == event_types[: len(self.event_types)]:
            return replace(self, event_types=event_types)
        codes = self.by_type([event_types.index(one) for one in self.event_types], untyped=-1)
        return replace(self, types=codes.astype(np.int32), event_types=event_types)

    def _of_entries(self, indptr: Longs, entries: Any) -> EventLog:
        columns: dict[str, Any] = {
            name: None if (column := getattr(self, name)) is None else column[entries] for name in COLUMNS
        }
        return EventLog(indptr, n_items=self.n_items, event_types=self.event_types, **columns)

    def is_sound(self) -> bool:
        if any(codes.min(initial=0) < -1 for name in CODES if (codes := getattr(self, name)) is not None):
            return False
        types_exist = self.types is None or self.types.max(initial=-1) < len(self.event_types)
        return bool(types_exist) and are_sound_rows(self.indptr, self.items, self.n_items)


def coded_words(words: pl.Series) -> tuple[list[str], Ints]:
    """The distinct words in order, and the position of each cell among them; -1 for an empty one."""
    distinct = words.unique().drop_nulls().sort().to_list()
    codes = words.cast(pl.Enum(distinct)).to_physical().cast(pl.Int32).fill_null(-1)
    return distinct, codes.to_numpy(writable=True)


def _joined_codes(logs: Sequence[EventLog], name: str) -> Any:
    parts = [getattr(log, name) for log in logs]
    if all(part is None for part in parts):
        return None
    nothing = [np.broadcast_to(np.int32(-1), len(log.items)) for log in logs]
    return np.concatenate([blank if part is None else part for part, blank in zip(parts, nothing, strict=True)])


def _rises_within_rows(times: Doubles, indptr: Longs) -> bool:
    falls = np.flatnonzero(times[1:] < times[:-1]) + 1
    return len(falls) < len(indptr) and bool(np.isin(falls, indptr).all())
