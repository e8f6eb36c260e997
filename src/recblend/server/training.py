"""Training data from files and a store together."""

import warnings
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np
import polars as pl

from recblend.data.catalogue import Catalogue, Facts
from recblend.data.content.cells import spelled
from recblend.data.dataset import Dataset, StoreMark
from recblend.data.ids import Ids
from recblend.data.loading import Events, load, saved_time
from recblend.data.updating import updated
from recblend.errors import DataError, RecblendWarning
from recblend.server.changes import Digest, first_mark, puts_after, with_events, with_users, withdrawn_after
from recblend.server.precedence import Files, Puts, standing_puts
from recblend.server.store import Change, Store
from recblend.server.upserts import facts_of, with_item_puts, with_stored_puts


def load_with_store(
    store: str, interactions: Any, items: Any = None, user_features: Any = None, **options: Any
) -> Dataset:
    """As `recblend.load`, with the store's events and puts, and without anything of its deleted users."""
    identity, digest = _read(store, after=0)
    erased, marks = Ids.of(list(digest.erased)), []
    saved = saved_time(items, user_features)

    def amend(events: Events, items: list[Facts], users: list[Facts]) -> tuple[Events, list[Facts], list[Facts]]:
        assert events.users is not None
        marks.append(first_mark(identity, _typical_ids(events.users, users), _typical_ids(events.items, items)))
        items = [table if table.authors is None else _rows(table, erased.find(table.authors) < 0) for table in items]
        users = [_rows(table, erased.find(table.ids) < 0) for table in users]
        kinds = options.get("kinds") or {}
        items, users = _with_puts(items, digest.items, saved, kinds), _with_puts(users, digest.users, saved, kinds)
        return _without_users(events, erased), items, users

    data = load(interactions, items, user_features, **options, amend=amend)
    # A put adds its item to the catalogue, unless the files have dropped the item since.
    listed, _ = standing_puts(digest.items, Files(data.items, pl.DataFrame(), saved, data.catalogued))
    data = updated(data, None, facts_of(listed)[:1])
    return replace(with_events(data, digest, trained=data), mark=_mark_after(marks[0], digest))


def with_store(data: Dataset, store: str) -> Dataset:
    """A model's own data, with the stored changes that it lacks. For a model whose files are not at hand."""
    with closing(Store(store, create=False)) as opened:
        identity = opened.identity()
    mark = data.mark or first_mark(identity, data.users, data.items)
    mark = mark if mark.store == identity else replace(mark, store=identity, position=0)
    _, digest = _read(store, after=mark.position)
    item_puts, user_puts = (
        puts_after(rows, mark.position) if mark.position else standing_puts(rows, Files.of(data, role))[0]
        for rows, role in ((digest.items, "item"), (digest.users, "user"))
    )
    data = with_users(with_stored_puts(data, item_puts, with_item_puts), digest, user_puts)
    return replace(with_events(data, digest, trained=data), mark=_mark_after(mark, digest))


def deleted_users(store: str) -> list[str]:
    with closing(Store(store, create=False)) as opened:
        return list(Digest.of(opened.changes(0, ["delete user", "merge guest"])).erased)


def _read(store: str, after: int) -> tuple[str, Digest]:
    with closing(Store(store, create=False)) as opened:
        return opened.identity(), Digest.of(opened.changes(after))


def _mark_after(mark: StoreMark, digest: Digest) -> StoreMark:
    withdrawn = withdrawn_after(mark.withdrawn, digest.items)
    return replace(mark, position=max(mark.position, digest.position), withdrawn=withdrawn)


def _typical_ids(logged: pl.Series, tables: Sequence[Facts]) -> Ids:
    """Enough of them to have the type that all will have."""
    return reduce(Ids.extended, [table.ids for table in tables], Ids.of(logged.drop_nulls().head(1)))


def _without_users(events: Events, erased: Ids) -> Events:
    assert events.users is not None
    kept = erased.find(events.users) < 0
    if not kept.any():
        raise DataError("Every user in the files has been deleted from the store, so there is nothing to train on.")
    return events if kept.all() else events.where(kept)


def _rows(table: Facts, kept: np.ndarray) -> Facts:
    authors = None if table.authors is None else table.authors.filter(kept)
    columns = table.columns.filter(kept) if table.columns.width else table.columns
    return replace(table, ids=table.ids.filter(kept), columns=columns, authors=authors)


def _with_puts(tables: list[Facts], rows: dict[str, Change], saved: float | None, kinds: dict[str, str]) -> list[Facts]:
    if not rows:
        return tables
    puts, _ = standing_puts(rows, _files_of(tables, rows, saved, kinds))
    return [*(_without_overwritten(table, puts) for table in tables), *facts_of(puts)[1:]]


def _files_of(tables: list[Facts], rows: dict[str, Change], saved: float | None, kinds: dict[str, str]) -> Files:
    """The columns that were put, as a model trained on these tables alone would hold them."""
    names = list({name for row in rows.values() for name in row.facts or ()})
    wanted = [[one for one in table.columns.columns if spelled(one, names)] for table in tables]
    facts = [
        replace(table, columns=table.columns.select(own)) for table, own in zip(tables, wanted, strict=True) if own
    ]
    kinds = {name: kind for name, kind in kinds.items() if any(spelled(name, own) for own in wanted)}
    ids = reduce(Ids.extended, [table.ids for table in tables if table.authors is None], Ids.of([]))
    with warnings.catch_warnings(action="ignore", category=RecblendWarning):  # Loading gives them once.
        return Files(ids, Catalogue.of(ids, facts, kinds).table, saved)


def _without_overwritten(table: Facts, puts: Puts) -> Facts:
    """What was put replaces what the files say, column by column."""
    columns, names = table.columns, {name for facts in puts.values() for name in facts}
    for column in table.columns:
        if spellings := {name for name in names if spelled(column.name, [name])}:
            overwritten = Ids.of([key for key, facts in puts.items() if not spellings.isdisjoint(facts)])
            kept = pl.Series(overwritten.find(table.ids) < 0)
            columns = columns.with_columns(pl.when(kept).then(column).alias(column.name))
    return replace(table, columns=columns)
