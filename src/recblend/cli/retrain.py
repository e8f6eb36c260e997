"""`recblend retrain`, `promote`, `rollback` and `versions`."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from recblend.cli.console import note, print_table, progress_bars
from recblend.cli.options import ModelFile, Threads
from recblend.cli.serve import require_server

if TYPE_CHECKING:
    from recblend.recommender import Recommender
    from recblend.retraining.history import Entry
    from recblend.retraining.replacing import NewData

REFUSED = 3  # the exit code

Force = Annotated[bool, Option("--force", help="Go live whatever the checks say.")]
Store = Annotated[
    str | None,
    Option(metavar="URL", envvar="RECBLEND_STORE", help="The server's store. By default MODEL.sqlite, if it exists."),
]


def retrain(
    model: ModelFile,
    store: Store = None,
    force: Force = False,
    other_store: Annotated[
        bool, Option("--other-store", help="Use --store although the model was trained with another.")
    ] = False,
    threads: Threads = None,
) -> None:
    """Train again from the same sources and the store, and replace the model if the new one passes the checks.

    Exits with 3 if the checks refuse it. For example: recblend retrain films.recblend
    """
    from recblend.kernels import pool
    from recblend.retraining import replacing

    with progress_bars(), pool.threads(threads):
        entry = replacing.retrain(model, partial(_read, model, store, other_store), force)
    _report(entry, model)


def promote(
    file: Annotated[Path, Argument(metavar="NEW", help="A model file that was trained elsewhere.")],
    model: Annotated[Path, Argument(metavar="MODEL", help="The live model file, which it is to replace.")],
    force: Force = False,
) -> None:
    """Replace a live model with another file, if that passes the checks that need no evaluation.

    Exits with 3 if the checks refuse it.
    """
    from recblend.retraining import replacing

    _report(replacing.promote(file, model, force), model)


def rollback(
    model: ModelFile,
    to: Annotated[str | None, Option(metavar="VERSION", help="A kept version. By default the one before.")] = None,
) -> None:
    """Return to an earlier version of a model. A running server swaps it in, with all events and deletions."""
    from recblend.retraining.versions import Versions

    _report(Versions(model).roll_back(to), model)


def versions(model: ModelFile) -> None:
    """Show the history of a model: which versions went live, which were refused and why, and which are kept."""
    from recblend.retraining.versions import Versions
    from recblend.storage.model_file import version_in

    folder = Versions(model)
    kept = folder.kept()
    if rows := [
        (one.time, one.action, one.version, one.outcome, "yes" if one.version in kept else "", " ".join(one.notes))
        for one in folder.history()
    ]:
        print_table(("time", "action", "version", "outcome", "kept", "notes"), rows)
    print(f"The live version is {version_in(folder.live_file())}.")


def _read(model: Path, store: str | None, other_store: bool, live: Recommender) -> NewData:
    from recblend.retraining.replacing import NewData, from_sources, load_arguments

    if store is None and live.data.mark is None and not any(model.parent.glob("*.sqlite")):
        return from_sources(live)  # This needs none of the server's libraries.
    require_server()
    from recblend.server.lineage import store_of
    from recblend.server.training import deleted_users, load_with_store, with_store

    address = store if store and other_store else store_of(model, live.data, store) or store
    if address is None:
        return from_sources(live)
    arguments = load_arguments(live.data)
    data = with_store(live.data, address) if arguments is None else load_with_store(address, **arguments)
    return NewData(data, deleted_users(address))


def _report(entry: Entry, model: Path) -> None:
    for line in entry.notes:
        note(line)
    if entry.outcome == "refused":
        note(
            f"Refused ({', '.join(entry.failed_checks)}): {model} stays as it is. If the change is meant, add --force."
        )
        raise Exit(REFUSED)
    if entry.outcome == "unchanged":
        note(f"Nothing is new, so {model} stays at version {entry.version}.")
    else:
        note(f"{model} is now version {entry.version}.")
