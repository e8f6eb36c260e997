"""The store: one log of changes, which every server of a model follows."""

import json
import threading
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from itertools import batched
from typing import Any, NamedTuple

import sqlalchemy as sql

from recblend.errors import DataError, RecblendError, SettingError
from recblend.server.store.address import Address
from recblend.server.store.attribution import Attribution
from recblend.server.store.database import Database
from recblend.server.store.rows import FORGETTING_KINDS, Change, Kind, Origin, SampledEvent, Write
from recblend.server.store.schema import (
    ABOUT,
    CHANGES,
    HAS_SESSION,
    IS_NO_EVENT,
    JOBS,
    SAMPLE,
    latest_version,
    prepare,
    stored_version,
)
from recblend.server.store.writer import LATEST, ROWS_A_STATEMENT, Writer

ROWS_A_RUN = 50_000
PROBE_BYTES = 2**20
ANY_TEXT = "UTF8", "SQL_ASCII"  # PostgreSQL's encodings that can hold every character


class Store:
    """Threads may share one."""

    def __init__(self, address: str, create: bool = True) -> None:
        self.database = Database(Address.of(address))
        self.name, self.file = self.database.name, self.database.file
        self._narrow_encoding: str | None = None
        self._latest_lock = threading.Lock()
        try:
            self._open(create)
        except RecblendError:
            self.close()
            raise

    def _open(self, create: bool) -> None:
        if create:
            self.database.create_file()
        version = version_of(self.database, must_exist=not create)
        if not self.file:
            self._read_encoding(is_new=not version)
        self.database.use_write_ahead_log()
        if version < latest_version():
            with self.database.writing() as connection:
                prepare(connection, self.name)

    def _read_encoding(self, is_new: bool) -> None:
        with self.database.reading() as connection:
            encoding = connection.exec_driver_sql("SHOW server_encoding").scalar_one()
        if encoding in ANY_TEXT:
            return
        if is_new:
            raise SettingError(
                f"The database {self.name} has the encoding {encoding}, which cannot hold every id and title. "
                "Make one with: CREATE DATABASE recblend ENCODING 'UTF8' TEMPLATE template0"
            )
        self._narrow_encoding = encoding

    def identity(self) -> str:
        with self.database.reading() as connection:
            return str(connection.execute(sql.select(ABOUT.c.identity)).scalar_one())

    def latest_once(self) -> int:
        with self.database.reading() as connection:
            return int(connection.exec_driver_sql(LATEST).scalar_one())

    def latest(self) -> int:
        """The last position, for those who ask before every answer."""
        with self._latest_lock:
            return self.database.quick_number(LATEST)

    def changes(self, after: int, kinds: Sequence[Kind] | None = None) -> Iterator[list[Change]]:
        """In order, in runs of bounded length, from one snapshot."""
        query = CHANGES.select().where(CHANGES.c.position > after).order_by(CHANGES.c.position)
        if kinds is not None:
            query = query.where(CHANGES.c.kind.in_(kinds))
            query = query if "event" in kinds else query.where(IS_NO_EVENT)
        with self.database.reading() as connection:
            for rows in connection.execute(query, execution_options={"yield_per": ROWS_A_RUN}).partitions():
                yield list(map(Change._make, rows))

    def news(self, after: int, kinds: Sequence[Kind]) -> tuple[list[Change], int]:
        """The changes of these kinds, and the position up to which there are no others."""
        latest = self.latest_once()
        changes = [change for run in self.changes(after, kinds) for change in run]
        return changes, max(after, latest, changes[-1].position if changes else 0)

    def sessions(self, ids: Iterable[str], most: int) -> list[list[Change]]:
        """The latest events of each, oldest first, less those that say nothing, such as impressions."""
        is_wanted = HAS_SESSION, CHANGES.c.session == sql.bindparam("id"), CHANGES.c.kind == "event"
        says_something = sql.or_(CHANGES.c.weight != 0, CHANGES.c.rating.is_not(None))
        query = CHANGES.select().where(*is_wanted, says_something).order_by(CHANGES.c.position.desc()).limit(most)
        with self.database.reading() as connection:
            return [list(map(Change._make, connection.execute(query, {"id": one})))[::-1] for one in ids]

    def append(self, writes: Sequence[Write], attribution: Attribution | None = None) -> tuple[int, list[list[Change]]]:
        """Commits all of them or none. Returns the last position before them, and the rows that each one added."""
        with self.database.writing() as connection:
            writer = Writer(connection, attribution)
            added = writer.write_all(writes)
        if any(change.kind == "delete user" for rows in added for change in rows):
            self.database.empty_write_ahead_log()
        return writer.start, added

    def keep_sample(self, events: Sequence[SampledEvent]) -> None:
        """In place of the last sample, and without the events of deleted users."""
        is_forgotten = sql.exists().where(CHANGES.c.user == SAMPLE.c.user, CHANGES.c.kind.in_(FORGETTING_KINDS))
        with self.database.writing() as connection:
            connection.execute(SAMPLE.delete())
            if events:
                connection.execute(SAMPLE.insert(), [event._asdict() for event in events])
            connection.execute(SAMPLE.delete().where(is_forgotten))

    def set_origins(self, origins: Mapping[int, dict[str, Origin]]) -> None:
        """By the position of each row. One that has been replaced meanwhile is passed over."""
        changed = [{"row": position, "origins": cells} for position, cells in origins.items()]
        for some in batched(changed, ROWS_A_STATEMENT, strict=False):
            with self.database.writing() as connection:
                connection.execute(CHANGES.update().where(CHANGES.c.position == sql.bindparam("row")), list(some))

    def claim(self, job: str, seconds: float) -> bool:
        """True for one caller among all servers, and then for none until so many seconds have passed."""
        with self.database.writing() as connection:
            now, last = time.time(), connection.scalar(sql.select(JOBS.c.time).where(JOBS.c.name == job))
            if last is not None and abs(now - last) < seconds:
                return False
            connection.execute(JOBS.delete().where(JOBS.c.name == job))
            connection.execute(JOBS.insert().values(name=job, time=now))
            return True

    @property
    def holds_any_text(self) -> bool:
        return self._narrow_encoding is None

    def check_text(self, content: Any) -> None:
        """Refuses text that the database cannot hold, which would fail every write of its transaction."""
        text = json.dumps(content, ensure_ascii=False)
        with self.database.reading() as connection:
            try:
                connection.execute(sql.select(sql.literal(text)))
            except sql.exc.DataError:
                raise DataError(
                    f"The store's database has the encoding {self._narrow_encoding}, which lacks one of these "
                    "characters. Move the store to a UTF8 database with 'recblend backup'."
                ) from None

    def probe(self) -> None:
        """Raises unless the store takes a write that needs room on the disk."""
        for content in bytes(PROBE_BYTES), None:
            with self.database.writing() as connection:
                connection.execute(ABOUT.update().values(probe=content))

    def close(self) -> None:
        self.database.close()


def version_of(database: Database, must_exist: bool) -> int:
    """0 where the database holds no store. It changes nothing."""
    advice = "'recblend serve' makes one; check the address."
    if must_exist and database.file and not database.file.is_file():
        raise RecblendError(f"There is no store at {database.name}. {advice}")
    with database.reading() as connection:
        version = stored_version(connection, database.name)
    if must_exist and not version:
        raise RecblendError(f"{database.name} holds no store. {advice}")
    return version


class Summary(NamedTuple):
    identity: str
    position: int
    sample: list[SampledEvent]


def summary_of(address: str) -> Summary:
    """Of a store of any version, which stays as it is."""
    with closing(Database(Address.of(address))) as database:
        version_of(database, must_exist=True)
        with database.reading() as connection:
            has_sample = sql.inspect(connection).has_table(SAMPLE.name)
            return Summary(
                identity=connection.execute(sql.select(ABOUT.c.identity)).scalar_one(),
                position=connection.exec_driver_sql(LATEST).scalar_one(),
                sample=list(map(SampledEvent._make, connection.execute(SAMPLE.select()))) if has_sample else [],
            )
