"""`recblend backup`."""

from typing import Annotated

from typer import Argument

from recblend.cli.console import note
from recblend.cli.serve import require_server


def backup(
    store: Annotated[str, Argument(metavar="STORE", help="The store to copy: its SQLite file or postgresql://...")],
    file: Annotated[str, Argument(metavar="FILE", help="The SQLite file to write, or an empty PostgreSQL database.")],
) -> None:
    """Copy a server's store, also while it runs. The copy is a store, so the same command restores it.

    For example: recblend backup films.recblend.sqlite monday.sqlite
    """
    require_server()
    from recblend.data.reading.table import counted
    from recblend.server.store.address import Address
    from recblend.server.store.backup import back_up

    events = back_up(store, file)
    note(f"Copied {Address.of(store).name}, with {counted(events, 'event')}, to {Address.of(file).name}.")
