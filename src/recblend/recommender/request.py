"""The one request type, which Python, the command line, the server, the cluster and the evaluator all use."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from recblend.arrays import Flags, Ints
from recblend.data.dataset import Dataset
from recblend.data.event_log import EventLog
from recblend.data.event_types import event_key, event_kind
from recblend.data.histories import Histories
from recblend.data.ids import Ids, as_numbers, tidy_ids
from recblend.errors import SettingError
from recblend.kernels.sparse import bounds_of
from recblend.recommender.purchases import buys_again, purchases
from recblend.rules import PlacementSpec, Rules
from recblend.rules.eligibility import check_event_types
from recblend.rules.exploration import Trials
from recblend.scoring.queries import Queries, rows_taken, side_by_side
from recblend.scoring.topk import checked_k


@dataclass(frozen=True, eq=False)
class Context:
    """A row of items for each list: what is on the page, in the basket or to be reordered, in the order given."""

    given: Histories  # a position past `given.n_items` stands for one of `unknown`
    unknown: pl.Series | None = None  # the distinct ids that the model does not know

    @classmethod
    def of(cls, data: Dataset, rows: Sequence[Sequence[Any]]) -> Context:
        """From a row of ids for each list."""
        owners = np.repeat(np.arange(len(rows), dtype=np.int32), [len(row) for row in rows])
        return cls.of_pairs(data, owners, [one for row in rows for one in row], len(rows))

    @classmethod
    def of_pairs(cls, data: Dataset, rows: Ints, ids: pl.Series | list[Any], n_rows: int) -> Context:
        """From ids, each with the row that it belongs to."""
        items, unknown = data.items.find(ids), None
        if np.count_nonzero(is_unknown := items < 0):
            missing = typed_like(tidy_ids(ids).filter(is_unknown), data.items)
            unknown = missing.unique(maintain_order=True)
            items[is_unknown] = data.n_items + Ids(unknown).find(missing)
        firsts = np.sort(np.unique(rows.astype(np.int64) << 32 | items, return_index=True)[1])
        order = firsts[np.argsort(rows[firsts], kind="stable")]
        indptr = bounds_of(np.bincount(rows[order], minlength=n_rows))
        return cls(Histories(indptr, items[order], np.ones(len(order), np.float32), None, data.n_items), unknown)

    @classmethod
    def of_positions(cls, items: Histories) -> Context:
        return cls(items)

    @cached_property
    def items(self) -> Histories:
        """Those that the model knows."""
        return self.given if self.unknown is None else self.given.where(self.given.items < self.given.n_items)

    def unknown_positions(self, row: int) -> Ints:
        items = self.given.items[self.given.indptr[row] : self.given.indptr[row + 1]]
        return items[items >= self.given.n_items]

    def take(self, rows: slice | Ints) -> Context:
        return Context(self.given.take(rows), self.unknown)


@dataclass(frozen=True, eq=False)
class Request:
    """Asks for one placement's list for each of any number of rows. It brings its own histories."""

    placement: PlacementSpec
    histories: Histories
    users: Ints  # each row's position in the data, which gives its attributes; -1 for none
    context: Context | None = None
    k: int | None = None  # None for the placement's own
    time: float | None = None  # in seconds since 1970
    available: Flags | None = None  # in place of the data's own
    shown: Histories | None = None  # on earlier pages: these take the first ranks, and count toward caps
    events: EventLog | None = None  # those behind the histories, where they say more
    taken: Histories | None = None  # by other placements on the page
    trials: Trials | None = None  # A placement explores only with these, which a server keeps.
    ignored: Histories | None = None  # items often shown to each row's user, and never taken

    def __post_init__(self) -> None:
        if self.k is not None:
            checked_k(self.k)
        if self.context is None and self.placement.needs_context:
            what = {"basket": "the items in the basket", "rerank": "the items to put in order"}
            needed = what.get(self.placement.kind, "the item on the page")
            raise SettingError(f"The placement '{self.placement.name}' needs a context: {needed}.")

    def __len__(self) -> int:
        return len(self.users)

    @property
    def length(self) -> int:
        """Of a full list."""
        return self.placement.length(self.k, None if self.context is None else self.context.given)

    def take(self, rows: slice | Ints) -> Request:
        taken = rows_taken(self, ("histories", "context", "shown", "events", "taken", "ignored"), rows)
        return replace(self, users=self.users[rows], **taken)

    def with_session(self, data: Dataset, items: Histories) -> Request:
        """With these items as each row's latest events, in their order."""
        log = EventLog.of_histories(self.histories) if self.events is None else self.events
        rows, times = items.users, None
        if log.times is not None:
            latest = np.full(len(log), self.time or data.latest_time or 0.0)
            np.maximum.at(latest, log.users, log.times)
            times = latest[rows] + 1 + np.arange(len(rows)) - items.indptr[rows]
        values = np.full(len(rows), data.feedback.plain_like, np.float32)
        session = EventLog(items.indptr, items.items, values, times, data.n_items)
        events = EventLog.stacked([log, session]).regrouped(np.concatenate([log.users, rows]), len(log))
        return replace(self, histories=histories_in_order(data, events), events=events)

    def queries(self, data: Dataset) -> Queries:
        """What the scorer is asked. The placement's own limits are set here; its filters are not."""
        kind, context = self.placement.kind, None if self.context is None else self.context.items
        who = self.with_session(data, context) if kind == "for-you" and context is not None else self
        candidates, barred = None, self.taken
        if kind == "rerank":
            candidates = context
        elif context is not None:
            barred = side_by_side(barred, context)
        if kind == "buy-again":
            candidates = purchases(data, who.histories, who.events)
        available = data.available if self.available is None else self.available
        return Queries(
            who.histories,
            data.feedback,
            attributes=data.attributes.features.take(self.users) if data.attributes.has_content else None,
            allowed=data.undeleted if kind == "rerank" else available,  # The caller may know of a newer catalogue.
            include_seen=self._includes_seen(data),
            placement=kind,
            context=context,
            time=self.time,
            candidates=candidates,
            barred=barred,
            events=who.events,
            consumed=_consumed(data, who.events, self.placement.rules),
        )

    def _includes_seen(self, data: Dataset) -> bool:
        kind, rules = self.placement.kind, self.placement.rules
        if kind == "buy-again":
            return True
        if rules.include_seen is not None:
            return bool(rules.include_seen)
        if rules.seen is not None:
            return not rules.seen
        return kind == "rerank" or (kind != "for-you" and buys_again(data))


def histories_in_order(data: Dataset, events: EventLog) -> Histories:
    """Where the events have no times, their items stay in the order given, as those of a session under way."""
    if events.times is not None:
        return events.histories(data.feedback.has_ratings)
    numbered = replace(events, times=np.arange(len(events.items), dtype=np.float64))
    return replace(numbered.histories(data.feedback.has_ratings), times=None)


def _consumed(data: Dataset, events: EventLog | None, rules: Rules) -> Histories | None:
    """The items that count as seen; None for all of the history. An event with no type always counts."""
    if rules.seen is None:
        return None if events is None else data.consumed_in(events)
    check_event_types(rules, data)
    if events is None or events.types is None:
        return None
    wanted = {event_kind(word) or event_key(word) for word in rules.seen}
    hides = [(one.kind or event_key(one.name)) in wanted for one in events.event_types]
    return replace(events, types=None).where(events.by_type(hides, untyped=True)).histories(has_ratings=False)


def typed_like(ids: pl.Series, known: Ids) -> pl.Series:
    """As numbers where the model's ids are and all these can be, so that frames join."""
    if ids.dtype == pl.String and known.values.dtype == pl.Int64:
        numbers = as_numbers(ids)
        return ids if numbers.has_nulls() else numbers
    return ids.cast(known.values.dtype) if ids.dtype != known.values.dtype else ids
