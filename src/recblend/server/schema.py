"""The store's tables, and the steps that bring an older store up to date."""

from collections.abc import Callable
from uuid import uuid4

import sqlalchemy as sql

from recblend.errors import RecblendError

ABOUT = sql.Table(
    "recblend_store",
    sql.MetaData(),
    sql.Column("version", sql.Integer, nullable=False),
    sql.Column("identity", sql.Text, nullable=False),
)
# Columns are in the order of `Change`. SQLite makes only a plain INTEGER the key of its tree.
CHANGES = sql.Table(
    "recblend_changes",
    ABOUT.metadata,
    sql.Column("kind", sql.Text, nullable=False),
    sql.Column("position", sql.BigInteger().with_variant(sql.Integer, "sqlite"), primary_key=True, autoincrement=False),
    sql.Column("user_id", sql.Text, key="user", index=True),
    sql.Column("item_id", sql.Text, key="item"),
    sql.Column("rating", sql.Double),
    sql.Column("weight", sql.Double),
    sql.Column("time", sql.Double),
    sql.Column("event_id", sql.Text, unique=True),
    sql.Column("facts", sql.JSON(none_as_null=True)),
)

# The step at place n takes a store from version n + 1 to the next. A new store starts at the latest.
UPGRADES: list[Callable[[sql.Connection], None]] = []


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
    """Call it under the write lock, so that servers that start together do it once."""
    version = stored_version(connection, name)
    if not version:
        ABOUT.metadata.create_all(connection)
        connection.execute(ABOUT.insert().values(version=latest_version(), identity=uuid4().hex))
        return
    for upgrade in UPGRADES[version - 1 :]:
        upgrade(connection)
        connection.execute(ABOUT.update().values(version=ABOUT.c.version + 1))
