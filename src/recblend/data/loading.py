"""From files and frames to a `Dataset`. All reading is reached through this module."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from operator import call
from typing import Any

import numpy as np
import polars as pl

from recblend.arrays import Flags, Ints
from recblend.data.aliases import TablesLike
from recblend.data.catalogue import Catalogue, Facts
from recblend.data.content.cells import spelled
from recblend.data.dataset import Dataset
from recblend.data.feedback import Feedback
from recblend.data.histories import Histories
from recblend.data.ids import Ids
from recblend.data.origin import Origin
from recblend.data.reading.events import PAIR, Events, check_log, event_rows, later_events, read_events, read_pairs
from recblend.data.reading.facts import (
    Subject,
    each_table,
    facts_in_log,
    facts_of,
    read_fact_tables,
    read_facts,
    read_ids,
)
from recblend.data.reading.locations import recorded
from recblend.data.reading.matching import catalogue_among, matched_tables, note_near_misses, settled_by_tables
from recblend.data.reading.numbers import extremes
from recblend.data.reading.options import AS_IT_COMES, Choice, Reading
from recblend.data.reading.rows import Rows
from recblend.data.reading.sources import paths_in, sources_in, tables_of
from recblend.data.reading.table import Table, distinct_values
from recblend.data.summary import Summary
from recblend.data.updating import updated, with_new_events
from recblend.errors import DataError
from recblend.kernels.pool import run_each

__all__ = ["AS_IT_COMES", "Events", "Inputs", "Reading", "dataset_of", "facts_in_log", "load", "paths_in"]
__all__ += ["read_events", "read_fact_tables", "read_facts", "read_ids", "read_pairs", "update"]

Amendment = Callable[[Events, list[Facts], list[Facts]], tuple[Events, list[Facts], list[Facts]]]

SUBJECTS: tuple[Subject, ...] = ("user", "item")
THREADED_FROM = 1_000_000  # rows; starting the pool costs more than a small log takes


def load(
    interactions: TablesLike,
    items: TablesLike | None = None,
    user_features: TablesLike | None = None,
    *,
    liked: float | None = None,
    columns: Mapping[str, Choice] | None = None,
    event_weights: Mapping[str, float] | None = None,
    day_first: bool | None = None,
    decimal_comma: bool | None = None,
    header: bool | None = None,
    encoding: str | None = None,
    unrated: float | None = None,
    kinds: Mapping[str, str] | None = None,
    embed: str | None = None,
    layout: str | None = None,
    amend: Amendment | None = None,
) -> Dataset:
    """Reads who did what, and any number of tables about the items and the users.

    Each is a path, a glob, a database's `URL#table` or a `Query`, a pandas, Polars or Arrow frame, a SciPy matrix,
    a list of rows, or a list of those.
    Rows that are left out are reported as a `RecblendWarning`. The options settle what a table leaves in doubt:

    - `liked`: the lowest rating that counts as relevant.
    - `columns`: the name or position of the user, item, rating, count, event, returned, time, basket or session
      column; None for none.
    - `event_weights`: what each type of event is worth, as in `{"view": 1, "purchase": 5}`.
    - `day_first`, `decimal_comma`: how to read 01/02/2024 and 1,234.
    - `header`: whether a first row in which no name is known holds names.
    - `encoding`: of text that is not in UTF-8, UTF-16 or Windows-1252.
    - `unrated`: the rating that stands for none.
    - `kinds`: what columns about items or users hold, as in `{"zip": "category"}`.
    - `embed`: a sentence encoder for the items' text.
    - `layout`: what a row of the log is: "events", "matrix", "lists" or "baskets".
    - `amend`: changes the events and the tables once they are read, as a server's store does.
    """
    reading = Reading(columns, event_weights, day_first, decimal_comma, header, encoding, unrated, kinds, embed, layout)
    inputs = Inputs.read(tables_of(interactions, reading, PAIR), items, user_features, reading, liked, amend)
    for rows in (inputs.log, *inputs.item_tables, *inputs.user_tables):
        rows.warn()
    origin = _origin(interactions, items, user_features, liked)
    return replace(inputs.dataset, catalogue_time=saved_time(items, user_features), origin=origin)


def _origin(interactions: Any, items: Any, user_features: Any, liked: float | None) -> Origin | None:
    sources: list[Any] = [tuple(map(recorded, sources_in(given))) for given in (interactions, items, user_features)]
    if any(None in texts for texts in sources):
        return None
    return Origin(sources[0], sources[1], sources[2], None if liked is None else float(liked))


def saved_time(*tables: Any) -> float | None:
    """When the latest of these files was saved. None if there is none, or if any table is not a file."""
    files = [paths_in(source) for given in tables if given is not None for source in sources_in(given)]
    return max(path.stat().st_mtime for paths in files for path in paths) if files and all(files) else None


@dataclass(frozen=True, eq=False)
class Inputs:
    """A `Dataset`, and how each of its tables was understood."""

    dataset: Dataset
    log: Rows
    item_tables: list[Rows]
    user_tables: list[Rows]

    @classmethod
    def read(
        cls,
        tables: list[Table],
        items: Any,
        users: Any,
        reading: Reading,
        liked: float | None = None,
        amend: Amendment | None = None,
    ) -> Inputs:
        """From the log's tables, and the sources about items and users."""
        settled = settled_by_tables(tables[0], settled_by_tables(tables[0], reading, "item", items), "user", users)
        return cls.of(*event_rows(tables, settled), items, users, reading, liked, amend)

    @classmethod
    def of(
        cls,
        log: Rows,
        values: pl.Series | None,
        items: Any,
        users: Any,
        reading: Reading,
        liked: float | None = None,
        amend: Amendment | None = None,
    ) -> Inputs:
        """From what `event_rows` gives."""
        check_log(log, values, reading, liked)
        events = Events.of(log, values)
        item_tables = matched_tables(log, items, "item", reading)
        user_tables = matched_tables(log, users, "user", reading)
        in_catalogue = [rows["item"] for rows in catalogue_among(item_tables, log)]
        item_facts = [facts_of(rows, "item", reading) for rows in item_tables]
        user_facts = [facts_of(rows, "user", reading) for rows in user_tables]
        logged_facts = facts_in_log(_users_rows_first(events), item_facts)
        item_facts += logged_facts
        if amend:
            events, item_facts, user_facts = amend(events, item_facts, user_facts)
        data = dataset_of(events, item_facts, user_facts, liked, reading)
        described = [name for facts in logged_facts for name in facts.columns.columns]
        other_files = tuple(rows.name for rows in (*item_tables, *user_tables))
        summary = replace(Summary.of(log, reading), other_files=other_files)
        data = replace(data, summary=summary.describing(described))
        if in_catalogue:
            bare_ids = [facts.ids for facts in item_facts if amend and not facts.columns.width]
            data = replace(data, catalogued=_are_among(data.items, [*in_catalogue, *bare_ids]))
        return cls(data, log, item_tables, user_tables)


def update(data: Dataset, interactions: Any, items: Any, user_features: Any, reading: Reading = AS_IT_COMES) -> Dataset:
    """With these tables added, which are read and checked as the data's own were."""
    reading, known = data.later_reading(reading), {"item": data.items, "user": data.users}
    hints = dict(data.summary.roles)
    item_tables = each_table(items, "item", reading, hints.get("item"))
    user_tables = each_table(user_features, "user", reading, hints.get("user"))
    item_facts = [facts_of(rows, "item", reading) for rows in item_tables]
    user_facts = [facts_of(rows, "user", reading) for rows in user_tables]
    tables, events, logged_facts = [*item_tables, *user_tables], None, []
    if interactions is not None:
        log, values = event_rows(tables_of(interactions, reading, PAIR), reading)
        tables, events = [log, *tables], later_events(log, values, reading)
        logged_facts = facts_in_log(events, item_facts, data.catalogue.table.columns)
    for rows in tables:
        for role in [role for role in SUBJECTS if role in rows]:
            note_near_misses(rows, role, known[role], "the model's")
        rows.warn()
    return updated(data, events, item_facts, user_facts, logged_facts)


def dataset_of(
    events: Events,
    item_facts: Sequence[Facts] = (),
    user_facts: Sequence[Facts] = (),
    liked: float | None = None,
    reading: Reading = AS_IT_COMES,
) -> Dataset:
    if events.users is None:
        raise DataError("The interactions have no user column.")
    values = np.ones(len(events.items), np.float32) if events.values is None else events.values
    # Other tools want a rating column, so people fill one with 1.
    has_ratings = events.has_ratings and not (liked is None and np.nanmin(values) == 1 == np.nanmax(values))
    feedback = Feedback.of_ratings(values, liked) if has_ratings else Feedback().with_liked(liked)
    sides = [partial(_numbered, events.users, user_facts), partial(_numbered, events.items, item_facts)]
    (users, rows), (items, columns) = run_each(call, sides) if len(values) > THREADED_FROM else map(call, sides)
    nothing = Histories.empty((len(users), len(items)), has_times=events.times is not None)
    data = Dataset(users, items, nothing, feedback, *catalogues_of(items, item_facts, users, user_facts, reading))
    return with_new_events(data, replace(events, values=values), rows, columns)


def catalogues_of(
    items: Ids, item_facts: Sequence[Facts], users: Ids, user_facts: Sequence[Facts], reading: Reading
) -> tuple[Catalogue, Catalogue]:
    """Each gets the kinds of its own columns. A name that neither has is left for the items' to refuse."""
    of_items, of_users = ([name for one in facts for name in one.columns.columns] for facts in (item_facts, user_facts))
    kinds = reading.kinds or {}
    user_kinds = {name: kind for name, kind in kinds.items() if spelled(name, of_users)}
    item_kinds = {name: kind for name, kind in kinds.items() if spelled(name, of_items) or name not in user_kinds}
    return Catalogue.of(items, item_facts, item_kinds, reading.embed), Catalogue.of(users, user_facts, user_kinds)


def _numbered(logged: pl.Series, facts: Sequence[Facts]) -> tuple[Ids, Ints]:
    """All ids, in order and typed as the log has them where that is possible, and the position of each logged one."""
    if logged.has_nulls():
        positions = np.full(len(logged), -1, np.int32)
        ids, positions[logged.is_not_null().to_numpy()] = _numbered(logged.drop_nulls(), facts)
        return ids, positions
    if logged.dtype != pl.Int64:  # Each text is hashed once, and its code stands for it from there on.
        coded = logged.cast(pl.Categorical(pl.Categories.random()))
        distinct = distinct_values(coded)
        ids, codes = _with_described(Ids.of(distinct.cast(pl.String)), facts), distinct.to_physical().to_numpy()
        places = np.empty(codes.max(initial=0) + 1, np.int32)
        places[codes] = ids.find(distinct.cast(pl.String))
        return ids, places[coded.to_physical().to_numpy()]
    low, top = map(int, extremes(logged))
    if low < 0 or top > 4 * len(logged):
        ids = _with_described(Ids.of(logged.unique()), facts)
        return ids, ids.find(logged)
    # Most ids are small numbers, for which a plain array is several times as quick as a hash table.
    numbers, is_used = logged.to_numpy(), np.zeros(top + 1, np.bool_)
    is_used[numbers] = True
    distinct = pl.Series(np.flatnonzero(is_used))
    ids, places = _with_described(Ids(distinct), facts), np.empty(top + 1, np.int32)
    places[is_used] = ids.find(distinct) if facts else np.arange(len(ids))
    return ids, places[numbers]


def _with_described(ids: Ids, facts: Sequence[Facts]) -> Ids:
    for table in facts:
        ids = ids.extended(table.ids)
    return Ids(ids.values.sort().alias(""))


def _users_rows_first(events: Events) -> Events:
    """Rows with no user describe only the items that have no others, since guests may be shown other prices."""
    if events.users is None or not events.users.has_nulls():
        return events
    has_user = events.users.is_not_null()
    return events.where((has_user | ~events.items.is_in(events.items.filter(has_user).implode())).to_numpy())


def _are_among(items: Ids, columns: Sequence[pl.Series]) -> Flags:
    found = np.zeros(len(items), np.bool_)
    for ids in columns:
        positions = items.find(ids)
        found[positions[positions >= 0]] = True
    return found
