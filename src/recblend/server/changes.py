"""How the store's changes become part of the data."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from operator import attrgetter
from typing import Any

import numpy as np
import polars as pl

from recblend.data.dataset import Dataset, StoreMark
from recblend.data.event_types import UNRATED
from recblend.data.groups import codes_of_anonymous
from recblend.data.ids import Ids
from recblend.data.loading import Events
from recblend.data.posted import posted_events
from recblend.data.updating import unseen, updated
from recblend.server.precedence import Puts
from recblend.server.store.rows import FORGETTING_KINDS, Change
from recblend.server.upserts import with_stored_puts, with_user_puts, without_remarks_by

EVENTS = pl.Schema(
    {
        "position": pl.Int64,
        **dict.fromkeys(("user", "item", "type", "basket", "session"), pl.String),
        **dict.fromkeys(("rating", "weight", "quantity", "time"), pl.Float64),
    }
)
EVENTS_AT_ONCE = 2_000_000  # as Python lists
_event_fields = attrgetter(*EVENTS)


@dataclass
class Digest:
    """What a run of changes comes to."""

    position: int = 0
    events: pl.DataFrame = field(default_factory=EVENTS.to_frame)
    items: dict[str, Change] = field(default_factory=dict)  # the latest row of each
    users: dict[str, Change] = field(default_factory=dict)  # likewise, of their attributes
    erased: dict[str, int] = field(default_factory=dict)  # where each user was last deleted
    merged: dict[str, int] = field(default_factory=dict)  # where each guest's session was last merged into a user

    @classmethod
    def of(cls, runs: Iterable[Sequence[Change]]) -> Digest:
        digest, frames = cls(), [EVENTS.to_frame()]
        for run in runs:
            frames.append(
                pl.DataFrame([_event_fields(one) for one in run if one.kind == "event"], EVENTS, orient="row")
            )
            for change in run:
                digest._note(change)
        events = pl.concat(frames)
        if digest.erased:
            events = events.filter(_is_after("user", digest.erased))
        if digest.merged:
            events = events.filter(pl.col("user").is_not_null() | _is_after("session", digest.merged))
        digest.events = events
        return digest

    def _note(self, change: Change) -> None:
        self.position = change.position
        if change.kind in FORGETTING_KINDS:
            if change.user is not None:
                self.erased[change.user] = change.position
                self.users.pop(change.user, None)
            elif change.session is not None:
                self.merged[change.session] = change.position
        elif change.kind == "put user":
            self.users[str(change.user)] = change
        elif change.kind != "event":
            self.items[str(change.item)] = change.on_top_of(self.items.get(str(change.item)))


def _is_after(column: str, positions: dict[str, int]) -> pl.Expr:
    """Whether an event comes after the position, if any, that its cell in the column has."""
    return pl.col("position") > pl.col(column).replace_strict(positions, default=0, return_dtype=pl.Int64).fill_null(0)


def first_mark(store: str, users: Ids, items: Ids) -> StoreMark:
    return StoreMark(store, 0, Ids.of([]), users.values.dtype == pl.Int64, items.values.dtype == pl.Int64)


def withdrawn_after(withdrawn: Ids, items: dict[str, Change]) -> Ids:
    """The deleted items, once these rows count."""
    before = set(withdrawn.values.cast(pl.String))
    after = before - items.keys() | {item for item, row in items.items() if row.kind == "delete item"}
    return withdrawn if after == before else Ids.of(pl.Series(list(after), dtype=pl.String))


def puts_after(rows: dict[str, Change], position: int) -> Puts:
    """A row also holds the cells of earlier puts, which whoever has read up to the position has had."""
    puts = {}
    for key, row in rows.items():
        later = [name for name, (put_at, _) in row.all_origins().items() if put_at > position]
        if row.facts is not None and (later or (not row.origins and row.position > position)):
            puts[key] = {name: row.facts[name] for name in later if name in row.facts}
    return puts


def events_of(data: Dataset, changes: Sequence[Change]) -> Events:
    return _posted(data, dict(zip(EVENTS, map(list, zip(*map(_event_fields, changes), strict=True)), strict=True)))


def changes_of_user(data: Dataset, user: str) -> list[Change]:
    """A user's events in the data, as rows for the store."""
    log = data.events.take(data.users.find([user]))
    changes = []
    for place, item in enumerate(data.items.values.gather(log.items).cast(pl.String)):
        value = float(log.values[place])
        event_type = None if log.types is None or log.types[place] < 0 else log.event_types[log.types[place]]
        change = Change("event", item=item, weight=value, time=None if log.times is None else float(log.times[place]))
        if event_type == UNRATED:
            change = change._replace(rating=data.reading.unrated)
        elif data.feedback.has_ratings:
            change = change._replace(rating=value, weight=1.0 if value >= data.feedback.liked else -1.0)
        elif event_type is not None and event_type.weight:
            change = change._replace(type=event_type.name, weight=event_type.weight, quantity=value / event_type.weight)
        if log.baskets is not None and log.baskets[place] >= 0:  # The data keeps no basket's own id.
            change = change._replace(basket=f"trained {log.baskets[place]}")
        changes.append(change)
    return changes


def with_events(data: Dataset, digest: Digest, trained: Dataset) -> Dataset:
    """An event that `trained` has already, from a file, counts once."""
    for events in digest.events.iter_slices(EVENTS_AT_ONCE):
        data = updated(data, unseen(trained, _posted(data, events.to_dict(as_series=False))))
    return data


def _posted(data: Dataset, columns: dict[str, list[Any]]) -> Events:
    """A type weighs what this model gives it. The stored weight serves only where the model gives it none."""
    if weighed := {word for word in set(columns["type"]) if word is not None and data.event_type(word)}:
        rows = zip(columns["type"], columns["rating"], columns["weight"], strict=True)
        columns["weight"] = [None if word in weighed and rating is None else weight for word, rating, weight in rows]
    return posted_events(data, columns)


def with_users(data: Dataset, digest: Digest, puts: Puts) -> Dataset:
    """Less all that is known of erased users and merged sessions, and then with the attributes that were put."""
    if digest.erased:
        data = without_remarks_by(without_users(data, digest.erased), digest.erased)
    merged, anonymous = codes_of_anonymous(data.session_keys, list(digest.merged)), data.anonymous
    if len(merged) and anonymous.sessions is not None:  # Their events come again, as a user's.
        data = data.with_anonymous(anonymous.where(~np.isin(anonymous.sessions, merged)))
    return with_stored_puts(data, puts, with_user_puts)


def without_users(data: Dataset, users: Collection[str]) -> Dataset:
    """Less their events and attributes. Positions stay as they are."""
    positions = data.users.find(list(users))
    is_kept = np.ones(data.n_users, np.bool_)
    is_kept[positions[positions >= 0]] = False
    if is_kept.all():
        return data
    attributes = data.attributes
    features = attributes.features.where(np.repeat(is_kept, attributes.features.lengths))
    table = pl.DataFrame(
        [column.zip_with(pl.Series(is_kept), column.clear(len(column))) for column in attributes.table]
    )
    return replace(data.without_users(~is_kept), attributes=replace(attributes, features=features, table=table))
