"""The event store: what a server is told after training, kept in SQLite or PostgreSQL."""

from recblend.server.store.change_log import Store
from recblend.server.store.database import StoreDownError
from recblend.server.store.rows import Change, Merge, Write

__all__ = ["Change", "Merge", "Store", "StoreDownError", "Write"]
