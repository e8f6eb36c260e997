"""The store's tables, and the steps that bring an older store up to date."""

import secrets
from collections.abc import Callable
from uuid import uuid4

import sqlalchemy as sql

from recblend.errors import RecblendError
from recblend.server.store.rows import ITEM_KINDS, Change

TABLES = sql.MetaData()
ABOUT = sql.Table(
    "recblend_store",
    TABLES,
    sql.Column("version", sql.Integer, nullable=False),
    sql.Column("identity", sql.Text, nullable=False),
    sql.Column("probe", sql.LargeBinary),  # written and emptied, to find out whether the disk takes writes again
    sql.Column("secret", sql.LargeBinary),  # signs the ids of lists
)
# Columns are in the order of `Change`. SQLite makes only a plain INTEGER the key of its tree.
CHANGES = sql.Table(
    "recblend_changes",
    TABLES,
    sql.Column("kind", sql.Text, nullable=False),
    sql.Column("position", sql.BigInteger().with_variant(sql.Integer, "sqlite"), primary_key=True, autoincrement=False),
    sql.Column("user_id", sql.Text, key="user", index=True),
    sql.Column("item_id", sql.Text, key="item"),
    sql.Column("rating", sql.Double),
    sql.Column("weight", sql.Double),
    sql.Column("time", sql.Double),
    sql.Column("event_id", sql.Text, unique=True),
    sql.Column("facts", sql.JSON(none_as_null=True)),
    sql.Column("origins", sql.JSON(none_as_null=True)),
    sql.Column("type", sql.Text),
    sql.Column("quantity", sql.Double),
    sql.Column("basket", sql.Text),
    sql.Column("session", sql.Text),
    sql.Column("recommendation", sql.Text),
)
# Hashes of the ids of deleted users' events, so that a late retry does not store one again.
ERASED_EVENTS = sql.Table("recblend_erased_events", TABLES, sql.Column("hash", sql.LargeBinary, primary_key=True))
# A few training events of the model that was served last, by which its successors are recognised.
SAMPLE = sql.Table(
    "recblend_sample",
    TABLES,
    sql.Column("user_id", sql.Text, key="user", nullable=False),
    sql.Column("item_id", sql.Text, key="item", nullable=False),
    sql.Column("time", sql.Double),
)
# When each periodic job last began, so that only one of the servers does it.
JOBS = sql.Table(
    "recblend_jobs",
    TABLES,
    sql.Column("name", sql.Text, primary_key=True),
    sql.Column("time", sql.Double, nullable=False),
)


def _keys(**types: type[sql.types.TypeEngine]) -> list[sql.Column]:
    return [sql.Column(name, kind, primary_key=True, autoincrement=False) for name, kind in types.items()]


def _counts(*names: str) -> list[sql.Column]:
    types = {name: sql.Double if name == "revenue" else sql.BigInteger for name in names}
    return [sql.Column(name, kind, nullable=False, server_default=sql.text("0")) for name, kind in types.items()]


# Days count from 1970, in UTC. An empty variant is none, and position 0 holds the figures of whole lists.
TOTALS = sql.Table(
    "recblend_totals",
    TABLES,
    *_keys(day=sql.Integer, placement=sql.Text, variant=sql.Text, position=sql.Integer),
    *_counts("lists", "items", "fallbacks", "covered", "impressions", "clicks", "purchases", "revenue"),
)
# When each item, by a hash of its id, was last listed. That gives the coverage of any period that ends today.
LISTED_ITEMS = sql.Table(
    "recblend_listed_items",
    TABLES,
    *_keys(placement=sql.Text, variant=sql.Text, item=sql.BigInteger),
    sql.Column("last_day", sql.Integer, nullable=False),
)
# How often exploration has shown each item, and how often it was then clicked or bought.
TRIALS = sql.Table("recblend_trials", TABLES, *_keys(placement=sql.Text, item=sql.Text), *_counts("showings", "takes"))
# Each user or session of an experiment, under a keyed hash of the id.
PARTICIPANTS = sql.Table(
    "recblend_participants",
    TABLES,
    *_keys(pseudonym=sql.BigInteger, experiment=sql.BigInteger),
    sql.Column("variant", sql.Text),
    sql.Column("day", sql.Integer),
    sql.Column("merged_into", sql.BigInteger),
    *_counts("clicks", "purchases", "revenue"),
)
# What each item of a list has been credited with. A click keeps its list's id for the purchase that may follow.
CREDITS = sql.Table(
    "recblend_credits",
    TABLES,
    *_keys(list_key=sql.LargeBinary, item=sql.Text, action=sql.Text),
    sql.Column("user_id", sql.Text, key="user", index=True),
    sql.Column("session", sql.Text, index=True),
    sql.Column("time", sql.Double),
    sql.Column("served", sql.BigInteger, index=True),
    sql.Column("list_id", sql.Text),
)

# A partial index serves only queries that spell out its condition, with no parameter.
IS_NO_EVENT = sql.text("kind <> 'event'")
HAS_SESSION = CHANGES.c.session.is_not(None)
IS_MERGED = PARTICIPANTS.c.merged_into.is_not(None)
sql.Index("ix_recblend_merged_into", PARTICIPANTS.c.merged_into, sqlite_where=IS_MERGED, postgresql_where=IS_MERGED)
sql.Index("ix_recblend_changes_no_event", CHANGES.c.position, sqlite_where=IS_NO_EVENT, postgresql_where=IS_NO_EVENT)
sql.Index("ix_recblend_changes_item_id", CHANGES.c.item, sqlite_where=IS_NO_EVENT, postgresql_where=IS_NO_EVENT)
sql.Index(
    "ix_recblend_changes_session",
    CHANGES.c.session,
    CHANGES.c.position,
    sqlite_where=HAS_SESSION,
    postgresql_where=HAS_SESSION,
)


def _to_version_2(connection: sql.Connection) -> None:
    _add_what_is_missing(connection)
    combine_item_rows(connection)
    connection.execute(ABOUT.update().values(secret=secrets.token_bytes()))


def combine_item_rows(connection: sql.Connection) -> None:
    """Version 1 had a row for each put and deletion of an item."""
    items: dict[str | None, Change] = {}
    is_of_an_item = CHANGES.c.kind.in_(ITEM_KINDS)
    for row in map(Change._make, connection.execute(CHANGES.select().where(is_of_an_item).order_by("position"))):
        items[row.item] = row.on_top_of(items.get(row.item))
    if items:
        connection.execute(CHANGES.delete().where(is_of_an_item))
        connection.execute(CHANGES.insert(), [row._asdict() for row in items.values()])


def _add_what_is_missing(connection: sql.Connection) -> None:
    """Tables, columns and indexes."""
    TABLES.create_all(connection)
    for table in TABLES.sorted_tables:
        present = {column["name"] for column in sql.inspect(connection).get_columns(table.name)}
        for column in table.columns:
            if column.name not in present:
                definition = sql.schema.CreateColumn(column).compile(connection)
                connection.exec_driver_sql(f"ALTER TABLE {table.name} ADD COLUMN {definition}")
        for index in table.indexes:
            index.create(connection, checkfirst=True)


# The step at place n takes a store from version n + 1 to the next. A new store starts at the latest.
UPGRADES: list[Callable[[sql.Connection], None]] = [_to_version_2]


def latest_version() -> int:
    return 1 + len(UPGRADES)


def stored_version(connection: sql.Connection, name: str) -> int:
    """0 where the database holds no store."""
    if not sql.inspect(connection).has_table(ABOUT.name):
        return 0
    version = int(connection.execute(sql.select(ABOUT.c.version)).scalar_one())
    if version > latest_version():
        raise RecblendError(
            f"The store {name} has version {version}, and this recblend reads up to {latest_version()}. "
            "Upgrade recblend."
        )
    return version


def prepare(connection: sql.Connection, name: str) -> None:
    """Makes or upgrades the store. Call it under the write lock, so that servers that start together do it once."""
    version = stored_version(connection, name)
    if not version:
        TABLES.create_all(connection)
        connection.execute(
            ABOUT.insert().values(version=latest_version(), identity=uuid4().hex, secret=secrets.token_bytes())
        )
        return
    for upgrade in UPGRADES[version - 1 :]:
        upgrade(connection)
        connection.execute(ABOUT.update().values(version=ABOUT.c.version + 1))
