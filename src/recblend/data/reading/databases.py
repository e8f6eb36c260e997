"""Tables and queries in SQLite files and on database servers, through SQLAlchemy. Nothing is ever written."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import polars as pl
import sqlalchemy as sql

from recblend.data.reading.frames import series_of, stacked
from recblend.data.reading.locations import is_query, passwords_in, without_password
from recblend.data.reading.options import Reading
from recblend.data.reading.table import Table, distinct_names, fit_of, listed
from recblend.errors import DataError, RecblendError
from recblend.memory import require_memory

ROWS_A_BATCH = 50_000
CONNECT_SECONDS = 10
STORE_TABLE = "recblend_store"


def read_sqlite(path: Path, part: str, reading: Reading, wanted: Collection[str]) -> Table:
    with _blaming(str(path), []):
        url = sql.URL.create("sqlite", database=path.absolute().as_uri(), query={"mode": "ro", "uri": "true"})
        with sql.create_engine(url, poolclass=sql.NullPool).connect() as connection:
            return _read(connection, str(path), "SQLite", part, reading, wanted)


def read_server(address: str, part: str, reading: Reading, wanted: Collection[str]) -> Table:
    name = without_password(address)
    with _blaming(name, passwords_in(address)):
        engine = _engine(address, name)
        is_postgres = engine.name == "postgresql"
        with engine.connect() as connection:
            if is_postgres:
                connection.execution_options(postgresql_readonly=True)
            return _read(connection, name, "PostgreSQL" if is_postgres else engine.name, part, reading, wanted)


def _engine(address: str, name: str) -> sql.Engine:
    try:
        url = sql.make_url(address)
        if url.get_backend_name() == "postgres":  # as hosting services spell it
            url = url.set(drivername=url.drivername.replace("postgres", "postgresql", 1))
        url.get_dialect()
    except sql.exc.ArgumentError, ValueError:
        raise DataError(
            f"{name} is not the URL of a database that SQLAlchemy knows, such as postgresql://user@host/shop#orders. "
            "A file on the web or in a bucket has to be downloaded first."
        ) from None
    # SQLAlchemy ends a password at its first @, and the driver would print the rest as a host.
    if "@" in f"{url.host} {url.database}":
        raise DataError(f"{name}: write each @ in the password as %40.")
    if url.get_backend_name() == "postgresql" and url.get_driver_name().startswith("psycopg"):
        url = url.set(query={"connect_timeout": str(CONNECT_SECONDS), "client_encoding": "utf8", **url.query})
    try:
        return sql.create_engine(url, poolclass=sql.NullPool)
    except ImportError as error:
        fix = 'pip install "recblend[postgres]"' if error.name == "psycopg" else f"the package that has {error.name}"
        raise DataError(f"{name} needs a database driver that is not installed. Add it with {fix}.") from None


@contextmanager
def _blaming(name: str, passwords: list[str]) -> Iterator[None]:
    """The driver's error is not chained, since it may quote the URL."""
    try:
        yield
    except RecblendError, MemoryError:
        raise
    except Exception as error:  # Drivers raise errors of their own for a bad option.
        cause = str(getattr(error, "orig", error)).strip().partition("\n")[0]
        for password in passwords:
            cause = cause.replace(password, "***").replace(unquote(password), "***")
        raise DataError(f"{name} cannot be read: {cause[:300].rstrip('.')}.") from None


def _read(
    connection: sql.Connection, name: str, form: str, part: str, reading: Reading, wanted: Collection[str]
) -> Table:
    statement = part
    if not is_query(part):
        inspector = sql.inspect(connection)
        table = _named_table(inspector, name, part) if part else _fitting_table(inspector, name, reading, wanted)
        statement = f"SELECT * FROM {connection.dialect.identifier_preparer.format_table(table)}"
        name = f"{name}#{table.fullname}"
    else:
        name = f"the query on {name}"
    # With no parameters, a % or a :word in the query is left as it is.
    streaming = connection.execution_options(stream_results=True, no_parameters=True)
    with streaming.exec_driver_sql(statement) as result:
        names = distinct_names(list(result.keys()))
        frames, size = [pl.DataFrame(schema=dict.fromkeys(names, pl.Null))], 0.0
        for rows in result.partitions(ROWS_A_BATCH):
            frames.append(_frame_of(rows, names))
            size += frames[-1].estimated_size()
            require_memory(size, f"Reading more of {name}", "Select fewer rows or columns with a query.")
    return Table(name, form, stacked(frames), may_spell_numbers=True)


def _frame_of(rows: Collection[Any], names: list[str]) -> pl.DataFrame:
    return pl.DataFrame(dict(zip(names, map(series_of, zip(*rows, strict=True)), strict=True)))


def _table_names(inspector: sql.Inspector, schema: str | None = None) -> list[str]:
    names = [*inspector.get_table_names(schema), *inspector.get_view_names(schema)]
    if inspector.dialect.name == "postgresql":
        names += inspector.get_materialized_view_names(schema)
    return sorted(names)


def _named_table(inspector: sql.Inspector, name: str, part: str) -> sql.TableClause:
    """`orders` or `shop.orders`, in any letter case."""
    prefix, _, rest = part.partition(".")
    schema, wanted = (prefix, rest) if rest and prefix in inspector.get_schema_names() else (None, part)
    names = _table_names(inspector, schema)
    found = wanted if wanted in names else next((one for one in names if one.casefold() == wanted.casefold()), None)
    if found is None and not inspector.has_table(wanted, schema):
        raise DataError(f"{name} has no table {part!r}. Its tables are {listed(names, 20) or 'none'}.")
    return sql.table(found or wanted, schema=schema)


def _fitting_table(inspector: sql.Inspector, name: str, reading: Reading, wanted: Collection[str]) -> sql.TableClause:
    """The only table, or the only one whose name and columns suit."""
    names = _table_names(inspector)
    if names and all(one.startswith("recblend_") for one in names) and STORE_TABLE in names:
        raise DataError(f"{name} is a server's event store. Give it as --store, beside the data that was trained on.")
    fits = {
        table: fit_of(table, [column["name"] for column in inspector.get_columns(table)], reading, wanted)
        for table in names
        if not table.startswith("recblend_")
    }
    if not fits:
        raise DataError(f"{name} has no tables. Name one in another schema as '{name}#SCHEMA.TABLE'.")
    best = [table for table, fit in fits.items() if fit == max(fits.values())]
    if len(best) > 1 or (len(fits) > 1 and not any(fits[best[0]])):
        raise DataError(
            f"{name} has the tables {listed(list(fits), 20)}. Name one as '{name}#{best[0]}', or join them with a "
            f"query, as in '{name}#SELECT ...'."
        )
    return sql.table(best[0])
