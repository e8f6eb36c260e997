"""Copies a store as it is at one moment, while servers go on writing to it."""

import tempfile
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import sqlalchemy as sql

from recblend.errors import RecblendError
from recblend.server.store.address import Address
from recblend.server.store.change_log import ROWS_A_RUN, Store, Summary, summary_of
from recblend.server.store.database import PRIVATE, Database
from recblend.server.store.schema import ABOUT, CHANGES, TABLES, combine_item_rows
from recblend.server.store.writer import LATEST
from recblend.storage.atomic import check_output


def back_up(source: str, target: str) -> int:
    """The copy is a store too, so restoring is copying back. Returns how many events it holds."""
    original, address = summary_of(source), Address.of(target)
    if address.file is None:
        _copy_rows(source, target)
        return _count_events(target)
    check_output(address.file, [Address.of(source).file])
    _check_replaceable(address, original)
    with tempfile.TemporaryDirectory(prefix=".recblend-", dir=address.file.parent) as folder:
        draft = Path(folder, "store")
        (_copy_file if Address.of(source).file else _copy_rows)(source, str(draft))
        events = _count_events(str(draft))
        draft.replace(address.file)
    return events


def _check_replaceable(target: Address, original: Summary) -> None:
    """Only an earlier backup of the same store is, so that swapped arguments lose nothing."""
    assert target.file is not None
    is_lossless = not target.file.exists() or not target.file.stat().st_size
    with suppress(RecblendError):
        old = summary_of(str(target.file))
        is_lossless = old.identity == original.identity and old.position <= original.position
    if not is_lossless:
        raise RecblendError(f"{target.name} exists, and is no earlier backup of this store. Move it away first.")
    if Path(f"{target.file}-wal").exists():  # SQLite would apply it to the new file.
        raise RecblendError(f"{target.name}-wal exists. Stop the server that uses it, or move it away.")


def _copy_file(source: str, target: str) -> None:
    """The copy keeps the store's version, so a backup from before an upgrade also serves to undo it."""
    Path(target).touch(PRIVATE)
    with closing(Database(Address.of(source))) as database, database.reading() as connection:
        connection.execute(sql.text("VACUUM INTO :target"), {"target": target})


def _copy_rows(source: str, target: str) -> None:
    with (
        closing(Database(Address.of(source))) as original,
        closing(Store(target)) as copy,
        original.reading() as reading,
        copy.database.writing() as writing,
    ):
        if writing.exec_driver_sql(LATEST).scalar_one():
            raise RecblendError(f"{copy.name} holds a store that is in use. Name an empty database.")
        reading.exec_driver_sql("BEGIN" if original.file else "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
        for table in TABLES.sorted_tables:
            if sql.inspect(reading).has_table(table.name):
                _copy_table(table, reading, writing)
        combine_item_rows(writing)


def _copy_table(table: sql.Table, source: sql.Connection, target: sql.Connection) -> None:
    query = _stored_columns(source, table)
    keys = query.selected_columns.keys()
    for rows in source.execute(query, execution_options={"yield_per": ROWS_A_RUN}).partitions():
        values = [dict(zip(keys, row, strict=True)) for row in rows]
        if table is ABOUT:
            target.execute(ABOUT.update().values(values[0] | {"version": ABOUT.c.version}))
        else:
            target.execute(table.insert(), values)


def _stored_columns(connection: sql.Connection, table: sql.Table) -> sql.Select[Any]:
    """An older store lacks some."""
    present = {column["name"] for column in sql.inspect(connection).get_columns(table.name)}
    return sql.select(*(column for column in table.columns if column.name in present))


def _count_events(address: str) -> int:
    with closing(Database(Address.of(address))) as database, database.reading() as connection:
        return connection.execute(sql.select(sql.func.count()).where(CHANGES.c.kind == "event")).scalar_one()
