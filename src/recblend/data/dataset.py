"""Everything that a model may learn from."""

import re
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Annotated, Literal

import numpy as np
import polars as pl

from recblend.arrays import Flags
from recblend.data.catalogue import Catalogue
from recblend.data.clock import latest_usual_time
from recblend.data.event_log import EventLog
from recblend.data.event_types import BROWSING, EventType, event_types_of
from recblend.data.feedback import Feedback
from recblend.data.histories import Histories
from recblend.data.ids import Ids
from recblend.data.origin import Origin
from recblend.data.reading.options import AS_IT_COMES, ROLES, LaterReading, Precedent, Reading
from recblend.data.summary import Summary
from recblend.record import Record

Validation = Literal["random", "next", "future"]

SHOP_SHARE = 0.001  # A log is a shop's once this share of its events are carts or purchases.
SHOP_COLUMNS = "(?i)price|quantity|qty"


@dataclass(frozen=True, eq=False)
class StoreMark(Record):
    """How much of a server's store the data holds already, so that nothing in it counts twice."""

    store: str  # its identity
    position: int
    withdrawn: Ids  # deleted items: still learned from, and never listed
    numbered_users: bool  # whether their ids were all numbers before the store added any
    numbered_items: bool


@dataclass(frozen=True, eq=False, repr=False)
class Dataset(Record):
    """Events, a catalogue and users' attributes, as `load` has read them.

    Items are all those in the log or the catalogue, so some may have no events; the same goes for users.
    """

    users: Ids
    items: Ids
    histories: Annotated[Histories, "users items"]
    feedback: Feedback
    catalogue: Catalogue
    attributes: Catalogue  # of the users
    seed: int = 0  # of every random choice made in learning from this data
    split: Validation | None = None  # how a model that validates itself cuts the data
    mark: StoreMark | None = None
    log: Annotated[EventLog | None, "users items"] = None  # see `events`; None where the histories say it all
    anonymous_log: Annotated[EventLog | None, "groups items"] = None  # see `anonymous`
    basket_keys: Ids | None = None  # what the codes of baskets stand for
    session_keys: Ids | None = None
    catalogued: Annotated[Flags | None, "items"] = None  # the items in the catalogue; None where none decides
    summary: Summary = field(default_factory=Summary)
    catalogue_time: float | None = None  # when the files about items and users were last saved; None if not files
    origin: Origin | None = None  # None if any table came from memory

    @property
    def n_users(self) -> int:
        return len(self.users)

    @property
    def n_items(self) -> int:
        return len(self.items)

    @property
    def has_times(self) -> bool:
        return self.histories.times is not None

    @cached_property
    def events(self) -> EventLog:
        """Every event, in a row for each user."""
        return EventLog.of_histories(self.histories) if self.log is None else self.log

    @cached_property
    def anonymous(self) -> EventLog:
        """The events of no user, in a row for each session or basket."""
        return self.events.take(slice(0, 0)) if self.anonymous_log is None else self.anonymous_log

    @property
    def has_repeats(self) -> bool:
        """Whether some user has several events on one item. A changed rating is no repeat."""
        return not self.feedback.has_ratings and len(self.events.items) > len(self.histories.items)

    @cached_property
    def latest_time(self) -> float | None:
        """The data's "now", which a few rows dated far ahead do not move."""
        times = self.events.times
        return None if times is None or not len(times) else latest_usual_time(times)

    @cached_property
    def is_shop(self) -> bool:
        """Whether looking at an item is a step towards taking it, and not the end of the matter as in a news log."""
        columns = [*self.catalogue.table.columns, *self.summary.unused, *dict(self.summary.roles).values()]
        if any(re.search(SHOP_COLUMNS, name) for name in columns):
            return True
        if self.log is None:
            return False
        sales = np.count_nonzero(self.log.are_of_kind("cart", "purchase"))
        return self.log.baskets is not None or bool(sales > SHOP_SHARE * len(self.log.items))

    @cached_property
    def consumed(self) -> Histories:
        """The items that each user is done with, which lists hide unless told otherwise."""
        consumed = self.consumed_in(self.events)
        return self.histories if consumed is None else consumed

    def consumed_in(self, events: EventLog) -> Histories | None:
        """The same for any rows of events. None where these are just the pairs of their histories."""
        if events.types is None:
            return None
        is_browsing = events.are_of_kind(*BROWSING) & self.is_shop
        if not is_browsing.any() and not events.are_of_kind("unrated").any():
            return None
        return replace(events, types=None).where(~is_browsing).histories(self.feedback.has_ratings)

    def event_type(self, word: str) -> EventType | None:
        """With the weight that it has in this data, or else its usual one. None for a word that has neither."""
        known = next((one for one in self.events.event_types if one.name == word), None)
        return known or event_types_of([word], self._precedent.event_weights).get(word)

    @property
    def reading(self) -> Reading:
        """The options under which a later export of the same tables is read as these were."""
        return self.summary.reading

    def later_reading(self, given: Reading = AS_IT_COMES) -> Reading:
        """For further tables: they are read as the data's own were, except where `given` says otherwise."""
        if given is AS_IT_COMES:  # Most calls for one user's list come this way, and should not pay for it.
            return self._usual_later_reading
        inherited = {name: getattr(self.reading, name) for name in ("unrated", "encoding")}
        options = vars(given) | {name: value for name, value in inherited.items() if getattr(given, name) is None}
        options["earlier"] = self._precedent
        return LaterReading(**options)

    @cached_property
    def _usual_later_reading(self) -> Reading:
        return self.later_reading(Reading())

    @cached_property
    def _precedent(self) -> Precedent:
        reading, summary, times = self.reading, self.summary, self.histories.times
        own_types = {one.name: one.weight for one in self.events.event_types if not one.kind}
        return Precedent(
            columns=dict(summary.roles),
            ignored_roles=frozenset(role for role in ROLES if reading.chosen(role) == []),
            unused_columns=frozenset((*summary.unused, *summary.described)),
            event_weights=own_types | dict(reading.event_weights or {}),
            day_first=reading.day_first,
            decimal_comma=reading.decimal_comma,
            feedback=self.feedback,
            type_values=summary.type_values,
            usual_time=None if times is None or not len(times) else float(np.median(times[:: 1 + len(times) // 100])),
        )

    @property
    def validation(self) -> Validation:
        return self.split or ("next" if self.has_times else "random")

    @cached_property
    def available(self) -> Flags | None:
        """The items that may be listed; None for all. Do not write to it."""
        if self.undeleted is None:
            return None if self.catalogued is None or self.catalogued.all() else self.catalogued
        return self.undeleted if self.catalogued is None else self.undeleted & self.catalogued

    @cached_property
    def undeleted(self) -> Flags | None:
        """The items that the store has not deleted; None for all. Do not write to it."""
        if self.mark is None or not len(self.mark.withdrawn):
            return None
        return self.mark.withdrawn.find(self.items.values) < 0

    @cached_property
    def debuts(self) -> Histories:
        """The histories with each pair at the time of its first event, and not of its last."""
        log = self.events
        if not self.has_repeats or log.times is None:
            return self.histories
        backwards = Histories.of_events(log.users, log.items, log.net_values, -log.times, log.shape, has_ratings=False)
        assert backwards.times is not None
        return EventLog.of_histories(replace(backwards, times=-backwards.times)).histories(has_ratings=False)

    def with_events(self, events: EventLog, anonymous: EventLog | None = None) -> Dataset:
        """With these in place of its events, and of its anonymous ones if they are given."""
        histories = events.histories(self.feedback.has_ratings)
        says_more = events.has_codes or len(events.items) > len(histories.items)
        data = replace(self, histories=histories, log=events if says_more else None)
        return data if anonymous is None else data.with_anonymous(anonymous)

    def with_anonymous(self, anonymous: EventLog) -> Dataset:
        filled = np.flatnonzero(anonymous.lengths).astype(np.int32)
        return replace(self, anonymous_log=anonymous.take(filled) if len(filled) else None)

    def until(self, time: float) -> Dataset:
        """The data as it stood then. What users wrote about the items that they met later is gone too."""
        assert self.events.times is not None
        data = self.with_events(self.events.where(self.events.times <= time)).with_anonymous_until(time)
        return data._without_remarks_on(self.histories.where(~self.histories.are_among(data.histories)))

    def with_anonymous_until(self, time: float) -> Dataset:
        times = self.anonymous.times
        return self if times is None else self.with_anonymous(self.anonymous.where(times <= time))

    def rng(self, *stream: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, *stream])

    def without(self, hidden: Flags) -> Dataset:
        """Less the marked events, and less what their users wrote about those items. Positions stay as they are."""
        gone = self.histories.where(hidden)
        log = None if self.log is None else self.log.where(~self.log.are_among(gone))
        return replace(self, histories=self.histories.where(~hidden), log=log)._without_remarks_on(gone)

    def without_users(self, marked: Flags) -> Dataset:
        """Less all events of the marked users. Positions stay as they are."""
        log = None if self.log is None else self.log.where(np.repeat(~marked, self.log.lengths))
        return replace(self, histories=self.histories.where(np.repeat(~marked, self.histories.lengths)), log=log)

    def _without_remarks_on(self, pairs: Histories) -> Dataset:
        if self.catalogue.remarks.is_empty():
            return self
        authors = self.users.values.gather(pairs.users)
        return replace(self, catalogue=self.catalogue.without_remarks(authors, pl.Series(pairs.items)))

    def is_sound(self) -> bool:
        heights = len(self.attributes.features), len(self.catalogue.features)
        return self.histories.shape == self.events.shape == heights == (self.n_users, self.n_items)

    @property
    def description(self) -> str:
        kind = "ratings" if self.feedback.has_ratings else "interactions"
        return f"{len(self.histories.items):,} {kind}, {self.n_users:,} users, {self.n_items:,} items"

    @property
    def reading_notes(self) -> list[str]:
        """What commands say once they have read the data."""
        anonymous = len(self.anonymous.items)
        besides = f", and {anonymous:,} rows with a basket or session but no user" if anonymous else ""
        return [f"Read {self.description}{besides}.", *self.summary.lines]

    def __repr__(self) -> str:
        return f"<Dataset: {self.description}>"
