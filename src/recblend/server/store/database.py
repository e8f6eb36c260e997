"""Connections to SQLite or PostgreSQL, on which writers take turns and every commit is durable."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any

import sqlalchemy as sql
from filelock import FileLock

from recblend.errors import RecblendError
from recblend.server.encoding import dumps, loads
from recblend.server.store.address import Address

# Seconds to wait for a connection, for the writer before us, and for our place behind that writer.
CONNECT_TIMEOUT, LOCK_TIMEOUT, QUEUE_TIMEOUT = 3, 7, 30
QUEUE_POLL = 0.002
LOCK_KEY = int.from_bytes(b"recblend")
PRIVATE = 0o600
SIDE_FILES = "-wal", "-shm", "-next"

SQLITE_SETTINGS = "PRAGMA synchronous = FULL", "PRAGMA fullfsync = ON", "PRAGMA secure_delete = ON"
# Set for each transaction, because a pooler such as PgBouncer keeps no settings between two. A server that hangs in
# its turn must not hold up the others for good.
POSTGRES_SETTINGS = f"""
    SELECT set_config('lock_timeout', '{LOCK_TIMEOUT}s', true),
           set_config('idle_in_transaction_session_timeout', '10s', true),
           CASE current_setting('synchronous_commit') WHEN 'off' THEN set_config('synchronous_commit', 'on', true) END
"""
# Without keepalives, a host that vanishes leaves a connection hanging for many minutes.
POSTGRES_DEFAULTS = {
    "connect_timeout": CONNECT_TIMEOUT,
    "keepalives_idle": 5,
    "keepalives_interval": 2,
    "tcp_user_timeout": 10_000,
}
# A pooler cannot keep prepared statements either. In an SQL_ASCII database, text would otherwise come back as bytes.
POSTGRES_ALWAYS = {"prepare_threshold": None, "client_encoding": "UTF8"}


class StoreDownError(RecblendError):
    """The database cannot be reached, or will not take a write."""


class Database:
    """Threads may share one, but only one at a time may call `quick_number`."""

    def __init__(self, address: Address) -> None:
        self.name, self.file = address.name, address.file
        self.engine = _engine_for(address)
        self._failures = sql.exc.SQLAlchemyError, self.engine.dialect.loaded_dbapi.Error, OSError
        self._open_connection: Any = None
        self._inode = 0
        self.needs_checkpoint = bool(self.file)

    def create_file(self) -> None:
        """Readable by its owner alone. SQLite gives its side files the same mode."""
        if self.file:
            with self._failing_as_down(), suppress(FileExistsError):
                self.file.touch(PRIVATE, exist_ok=False)

    def use_write_ahead_log(self) -> None:
        """SQLite's readers and writers then never wait for each other."""
        if not self.file:
            return
        with self.reading() as connection:
            self._inode = self.file.stat().st_ino
            if connection.exec_driver_sql("PRAGMA journal_mode").scalar_one() != "wal":
                with self._queued():  # SQLite refuses one of two that switch at once.
                    connection.exec_driver_sql("PRAGMA journal_mode = WAL")

    @contextmanager
    def reading(self) -> Iterator[sql.Connection]:
        with self._failing_as_down(), self.engine.connect() as connection:
            yield connection

    @contextmanager
    def writing(self) -> Iterator[sql.Connection]:
        """A transaction, during which no other writer of any process has one."""
        self.check_file()
        with self.reading() as connection, connection.begin():
            if self.file:
                with self._queued():
                    connection.exec_driver_sql("BEGIN IMMEDIATE")
            else:
                connection.exec_driver_sql(POSTGRES_SETTINGS)
                connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({LOCK_KEY})")
            yield connection
        self.checkpoint()

    def check_file(self) -> None:
        """SQLite would go on writing to a file that has been deleted, and all of it would be lost."""
        if self.file and self._inode and not (self.file.exists() and self.file.stat().st_ino == self._inode):
            raise StoreDownError(f"The store {self.name} was moved or deleted. Put it back, or restart the server.")

    def checkpoint(self) -> None:
        """Copies commits from the write-ahead log to the main file, which is all that people think of copying."""
        if not self.file:
            return
        self.needs_checkpoint = True
        with suppress(StoreDownError), self.reading() as connection:
            is_busy, logged, copied = connection.exec_driver_sql("PRAGMA wal_checkpoint(PASSIVE)").one()
            self.needs_checkpoint = bool(is_busy) or copied < logged

    def empty_write_ahead_log(self) -> None:
        """Erased rows would linger in it."""
        if self.file:
            with suppress(StoreDownError), self.reading() as connection, self._queued():
                connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")

    def quick_number(self, query: str) -> int:
        """For a query that comes before every answer: it goes straight to the driver, on a connection kept open."""
        if self._open_connection is not None:
            try:
                return self._ask_driver(query)
            except self._failures:  # The database may be back already, with only this connection lost.
                self._drop_connection()
        with self._failing_as_down():
            self._open_connection = self.engine.connect().execution_options(isolation_level="AUTOCOMMIT")
            return self._ask_driver(query)

    def close(self) -> None:
        self._drop_connection()
        self.engine.dispose()

    def _queued(self) -> AbstractContextManager[Any]:
        """Held while waiting to write, so that the present writer cannot go again first.

        PostgreSQL queues those who wait. SQLite only has them try now and then, and a busy writer shuts them out.
        """
        if not self.file:
            return nullcontext()
        mode = self.file.stat().st_mode & 0o666
        return FileLock(f"{self.file}-next", QUEUE_TIMEOUT, mode=mode, poll_interval=QUEUE_POLL)

    @contextmanager
    def _failing_as_down(self) -> Iterator[None]:
        try:
            yield
        except self._failures as error:
            cause = str(getattr(error, "orig", error)).strip().partition("\n")[0]
            raise StoreDownError(f"Cannot use the store {self.name}: {cause.rstrip('.')}.") from error

    def _ask_driver(self, query: str) -> int:
        return int(self._open_connection.connection.dbapi_connection.execute(query).fetchall()[0][0])

    def _drop_connection(self) -> None:
        connection, self._open_connection = self._open_connection, None
        if connection is not None:
            connection.invalidate()
            connection.close()


def hide_like(store: Path, model: Path) -> None:
    """Closes an existing store to whoever may not read its model."""
    model_mode = model.stat().st_mode
    barred = (0 if model_mode & 0o040 else 0o070) | (0 if model_mode & 0o004 else 0o007)
    for ending in "", *SIDE_FILES:
        with suppress(FileNotFoundError, PermissionError):  # Only its owner may decide.
            file = Path(f"{store}{ending}")
            if file.stat().st_mode & barred:
                file.chmod(file.stat().st_mode & ~barred)


def _engine_for(address: Address) -> sql.Engine:
    options: dict[str, Any] = {
        "hide_parameters": True,
        "json_serializer": lambda value: dumps(value).decode(),
        "json_deserializer": loads,
    }
    if address.file is None:
        return sql.create_engine(
            "postgresql+psycopg://",
            connect_args=POSTGRES_DEFAULTS | address.arguments | POSTGRES_ALWAYS,
            pool_pre_ping=True,
            isolation_level="READ COMMITTED",
            **options,
        )
    # With mode=rw, a connection that is opened after the file was moved does not make an empty one in its place.
    url = sql.URL.create("sqlite", database=address.file.as_uri(), query={"uri": "true", "mode": "rw"})
    engine = sql.create_engine(url, connect_args={"timeout": LOCK_TIMEOUT}, **options)

    @sql.event.listens_for(engine, "connect")
    def configure(connection: Any, _: Any) -> None:
        for statement in SQLITE_SETTINGS:
            connection.execute(statement)

    return engine
