"""Training data from files and a store together."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np
import polars as pl

from recblend.data.catalogue import Facts
from recblend.data.content.cells import spelled
from recblend.data.dataset import Dataset
from recblend.data.ids import Ids
from recblend.data.loading import Events, load
from recblend.data.updating import unseen, updated
from recblend.errors import DataError
from recblend.server.changes import Digest, facts_of, first_mark
from recblend.server.store import Store


def load_with_store(store: str, *tables: Any, **options: Any) -> Dataset:
    """As `recblend.load`, with the store's events and items, and without anything of its deleted users."""
    with closing(Store(store, create=False)) as opened:
        identity, digest = opened.identity(), Digest.of(opened.changes(0))
    erased, marks = Ids.of(list(digest.erased)), []

    def amend(
        events: Events, items: Sequence[Facts], users: Sequence[Facts]
    ) -> tuple[Events, list[Facts], list[Facts]]:
        assert events.users is not None
        marks.append(first_mark(identity, _typical_ids(events.users, users), _typical_ids(events.items, items)))
        items = [table if table.authors is None else _rows(table, erased.find(table.authors) < 0) for table in items]
        users = [_rows(table, erased.find(table.ids) < 0) for table in users]
        items = [_without_overwritten(table, digest) for table in items]
        return _without_users(events, erased), [*items, *facts_of(digest.puts)], users

    data = load(*tables, **options, amend=amend)
    if len(digest.events):
        data = updated(data, unseen(data, digest.as_events(data.feedback)))
    return replace(data, mark=digest.mark_after(marks[0]))


def _typical_ids(logged: pl.Series, tables: Sequence[Facts]) -> Ids:
    """Enough of them to have the type that all will have."""
    return reduce(Ids.extended, [table.ids for table in tables], Ids.of(logged.drop_nulls().head(1)))


def _without_users(events: Events, erased: Ids) -> Events:
    assert events.users is not None
    kept = erased.find(events.users) < 0
    if kept.all():
        return events
    if not kept.any():
        raise DataError("Every user in the files has been deleted from the store, so there is nothing to train on.")
    return events.where(kept)


def _rows(table: Facts, kept: np.ndarray) -> Facts:
    authors = None if table.authors is None else table.authors.filter(kept)
    columns = table.columns.filter(kept) if table.columns.width else table.columns
    return Facts(table.ids.filter(kept), columns, authors)


def _without_overwritten(table: Facts, digest: Digest) -> Facts:
    """What was put replaces what the files say, column by column."""
    columns = table.columns
    for name in columns.columns:
        overwritten = Ids.of([item for item, facts in digest.puts.items() if spelled(name, list(facts))])
        if len(overwritten):
            kept = pl.Series(overwritten.find(table.ids) < 0)
            columns = columns.with_columns(pl.when(kept).then(columns[name]).alias(name))
    return replace(table, columns=columns)
