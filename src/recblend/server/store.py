"""The database: one log of changes, in SQLite or PostgreSQL.

Writers take turns and number their rows themselves, so positions rise in the order of commits: whoever has read up
to a position has missed nothing before it. A database's own sequence gives no such promise. A position is at least
the time in microseconds, so a store that is restored from a backup gives none out twice.
"""

import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any

import sqlalchemy as sql
from filelock import FileLock

from recblend.errors import RecblendError, SettingError, import_extra
from recblend.server.changes import Change
from recblend.server.schema import ABOUT, CHANGES, latest_version, prepare, stored_version

# Seconds to wait for a connection, for the writer before us, and for our place behind that writer.
CONNECT_PATIENCE, PATIENCE, LINE_PATIENCE = 3, 7, 30
LINE_POLL = 0.002
ROWS_A_RUN = 50_000
IDS_A_QUERY = 10_000
LOCK_KEY = int.from_bytes(b"recblend")

TAKE_TURN = {"sqlite": "BEGIN IMMEDIATE", "postgresql": f"SELECT pg_advisory_xact_lock({LOCK_KEY})"}
ON_CONNECT = {
    "sqlite": ["PRAGMA synchronous = FULL", "PRAGMA fullfsync = ON", "PRAGMA secure_delete = ON"],
    "postgresql": [
        "SELECT set_config(name, 'on', false) FROM pg_settings WHERE name = 'synchronous_commit' AND setting = 'off'",
        f"SET lock_timeout = '{PATIENCE}s'",
    ],
}
# A server that hangs in its turn must not hold up the others for good.
LIMIT_TURN = "SET LOCAL idle_in_transaction_session_timeout = '10s'"
LATEST = f"SELECT coalesce(max(position), 0) FROM {CHANGES.name}"


class StoreDownError(RecblendError):
    """The database cannot be reached, or will not take a write."""


class Store:
    """Threads may share one, but only one at a time may call `latest`."""

    def __init__(self, address: str, create: bool = True) -> None:
        url = _url_of(address)
        self.kind = url.get_backend_name()
        self.file = Path(str(url.database)).resolve() if self.kind == "sqlite" else None
        self.name = str(url.database) if self.file else url.set(query={}).render_as_string(hide_password=True)
        if self.file and not create and not self.file.is_file():
            raise RecblendError(f"There is no store at {self.name}. 'recblend serve' makes one; check the address.")
        self._engine = _engine_for(url.set(database=str(self.file)) if self.file else url)
        self._failures = sql.exc.SQLAlchemyError, self._engine.dialect.loaded_dbapi.Error, OSError
        self._watcher: Any = None
        self._inode = 0
        try:
            self._open(create)
        except RecblendError:
            self.close()
            raise

    def _open(self, create: bool) -> None:
        with self._connected() as connection:
            version = stored_version(connection, self.name)
            if not version and not create:
                raise RecblendError(f"{self.name} holds no store. 'recblend serve' makes one; check the address.")
            if self.file and connection.exec_driver_sql("PRAGMA journal_mode").scalar_one() != "wal":
                with self._next_in_line():  # SQLite refuses one of two that switch at once.
                    connection.exec_driver_sql("PRAGMA journal_mode = WAL")  # Readers and writers then never wait.
        if self.file:
            self._inode = self.file.stat().st_ino
        if version < latest_version():
            with self._turn() as connection:
                prepare(connection, self.name)

    def identity(self) -> str:
        with self._connected() as connection:
            return str(connection.execute(sql.select(ABOUT.c.identity)).scalar_one())

    def latest_once(self) -> int:
        with self._connected() as connection:
            return int(connection.exec_driver_sql(LATEST).scalar_one())

    def latest(self) -> int:
        """The last position. It is asked for before every answer, so it goes straight to the driver."""
        if self._watcher is not None:
            with suppress(*self._failures):  # The database may be back already, with only this connection lost.
                return self._ask_watcher()
            self._drop_watcher()
        try:
            self._watcher = self._engine.connect().execution_options(isolation_level="AUTOCOMMIT")
            return self._ask_watcher()
        except self._failures as error:
            raise self._down(error) from error

    def changes(self, after: int) -> Iterator[list[Change]]:
        """In order, in runs of bounded length, from one snapshot."""
        query = CHANGES.select().where(CHANGES.c.position > after).order_by(CHANGES.c.position)
        with self._connected() as connection:
            for rows in connection.execute(query, execution_options={"yield_per": ROWS_A_RUN}).partitions():
                yield list(map(Change._make, rows))

    def append(self, batches: Sequence[Sequence[Change]]) -> tuple[int, list[list[Change]]]:
        """Commits all the batches or none.

        Returns the last position before them, and each as stored: with positions, less events with a known id.
        """
        with self._turn() as connection:
            known = self._known_ids(connection, [one.event_id for batch in batches for one in batch if one.event_id])
            before = connection.exec_driver_sql(LATEST).scalar_one()
            position = max(before, time.time_ns() // 1000)
            stored: list[list[Change]] = [[] for _ in batches]
            for batch, kept in zip(batches, stored, strict=True):
                for change in batch:
                    if change.event_id is None or change.event_id not in known:
                        known.add(change.event_id)
                        position += 1
                        kept.append(change._replace(position=position))
            rows = [change for kept in stored for change in kept]
            if rows:
                connection.execute(CHANGES.insert(), [change._asdict() for change in rows])
            erasures = [change for change in rows if change.kind == "delete user"]
            for erasure in erasures:
                earlier = CHANGES.c.position < erasure.position
                connection.execute(CHANGES.delete().where(CHANGES.c.user == erasure.user, earlier))
        if erasures and self.file:
            # The erased rows would linger in the write-ahead log.
            with suppress(StoreDownError), self._connected() as connection, self._next_in_line():
                connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")
        return before, stored

    def close(self) -> None:
        self._drop_watcher()
        self._engine.dispose()

    def _known_ids(self, connection: sql.Connection, ids: list[str]) -> set[str | None]:
        known: set[str | None] = set()
        for start in range(0, len(ids), IDS_A_QUERY):
            among = CHANGES.c.event_id.in_(ids[start : start + IDS_A_QUERY])
            known.update(connection.scalars(sql.select(CHANGES.c.event_id).where(among)))
        return known

    @contextmanager
    def _turn(self) -> Iterator[sql.Connection]:
        # SQLite would go on writing to a file that has been deleted, and all of it would be lost.
        if self.file and self._inode and not (self.file.exists() and self.file.stat().st_ino == self._inode):
            raise StoreDownError(f"The store {self.name} was moved or deleted. Put it back, or restart the server.")
        with self._connected() as connection, connection.begin():
            with self._next_in_line():
                connection.exec_driver_sql(TAKE_TURN[self.kind])
            if not self.file:
                connection.exec_driver_sql(LIMIT_TURN)
            yield connection

    def _next_in_line(self) -> AbstractContextManager[Any]:
        """Held while waiting to write, so that the present writer cannot go again first.

        PostgreSQL queues those who wait. SQLite only has them try now and then, and a busy writer shuts them out.
        """
        if not self.file:
            return nullcontext()
        return FileLock(f"{self.file}-next", LINE_PATIENCE, poll_interval=LINE_POLL)

    @contextmanager
    def _connected(self) -> Iterator[sql.Connection]:
        try:
            with self._engine.connect() as connection:
                yield connection
        except self._failures as error:
            raise self._down(error) from error

    def _down(self, error: BaseException) -> StoreDownError:
        cause = str(getattr(error, "orig", error)).strip().partition("\n")[0]
        return StoreDownError(f"Cannot use the store {self.name}: {cause.rstrip('.')}.")

    def _ask_watcher(self) -> int:
        return int(self._watcher.connection.dbapi_connection.execute(LATEST).fetchall()[0][0])

    def _drop_watcher(self) -> None:
        watcher, self._watcher = self._watcher, None
        if watcher is not None:
            watcher.invalidate()
            watcher.close()


def _url_of(address: str) -> sql.URL:
    """Anything that is no URL is the path of an SQLite file."""
    advice = "Give a file's path, sqlite:///PATH or postgresql://USER:PASSWORD@HOST/DATABASE."
    try:
        url = sql.make_url(address) if "://" in address else sql.URL.create("sqlite", database=address)
    except sql.exc.ArgumentError, ValueError:
        raise SettingError(f"The store's address is not a URL. {advice}") from None
    if url.get_backend_name() in ("postgresql", "postgres"):
        import_extra("psycopg", "server")
        return url.set(drivername="postgresql+psycopg")
    if url.get_backend_name() != "sqlite":
        raise SettingError(f"A store is SQLite or PostgreSQL, not {url.get_backend_name()!r}. {advice}")
    if url.database in (None, "", ":memory:"):
        raise SettingError(f"A store in memory would lose every event. {advice}")
    return sql.URL.create("sqlite", database=url.database)


def _engine_for(url: sql.URL) -> sql.Engine:
    options: dict[str, Any] = {"connect_args": {"timeout": PATIENCE}}
    if url.get_backend_name() == "postgresql":
        # Without keepalives, a host that vanishes leaves a connection hanging for many minutes.
        waits = {
            "connect_timeout": CONNECT_PATIENCE,
            "keepalives_idle": 5,
            "keepalives_interval": 2,
            "tcp_user_timeout": 10_000,
        }
        arguments = {name: value for name, value in waits.items() if name not in url.query}
        options = {"connect_args": arguments, "pool_pre_ping": True, "isolation_level": "READ COMMITTED"}
    engine = sql.create_engine(url, hide_parameters=True, **options)

    @sql.event.listens_for(engine, "connect")
    def configure(connection: Any, _: Any) -> None:
        for statement in ON_CONNECT[url.get_backend_name()]:
            connection.execute(statement)
        connection.commit()

    return engine
