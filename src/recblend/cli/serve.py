"""`recblend serve`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from recblend.cli.console import note
from recblend.cli.options import ModelFile
from recblend.errors import import_extra
from recblend.server.options import KEEP_ALIVE, Options

if TYPE_CHECKING:
    from recblend.recommender import Recommender

SERVER_MODULES = "fastapi", "filelock", "prometheus_client", "sqlalchemy", "uvicorn"


def serve(
    model: ModelFile,
    host: Annotated[
        str, Option("--host", metavar="HOST", help="Where to listen. Anywhere but loopback needs an API key.")
    ] = "127.0.0.1",
    port: Annotated[int, Option(metavar="N", min=0, max=65535, help="0 picks a free one.")] = 8000,
    store: Annotated[
        str | None,
        Option(
            metavar="URL",
            envvar="RECBLEND_STORE",
            help="Where events are kept: postgresql://... or an SQLite file. By default MODEL.sqlite.",
        ),
    ] = None,
    api_key: Annotated[
        str | None,
        Option(metavar="KEY", envvar="RECBLEND_API_KEY", help="Require this key. The variable keeps it out of 'ps'."),
    ] = None,
    workers: Annotated[int, Option(metavar="N", min=1, max=256, help="Processes. They share one mapped model.")] = 1,
    config: Annotated[
        Path | None, Option(metavar="FILE", help="A TOML file of named placements. It is read again when it changes.")
    ] = None,
    retrain_every: Annotated[
        str | None, Option(metavar="TIME", help="Run 'recblend retrain' so often, as in 6h or 1d, on one server.")
    ] = None,
    keep_alive: Annotated[
        int, Option(metavar="SECONDS", min=1, help="How long an idle connection stays open. Outlast your proxy's.")
    ] = KEEP_ALIVE,
    other_store: Annotated[
        bool, Option("--other-store", help="Allow a model that was trained with another store, as for a trial.")
    ] = False,
) -> None:
    """Answer over HTTP, learn from posted events, and show a page for trying the model.

    For example: recblend serve films.recblend --port 8000
    """
    require_server()
    from recblend.retraining.interval import parse_interval
    from recblend.server import running

    interval = None if retrain_every is None else parse_interval(retrain_every)

    def announce(store: str, url: str) -> None:
        note(f"Serving {model} at {url} (store: {store}). Ctrl-C stops it.")

    running.serve(
        Options(model, host, port, store, api_key, workers, config, interval, keep_alive, other_store), announce
    )


def explore(trained: Recommender) -> None:
    """Serves a model on a free port of this machine, and opens its page. Nothing is kept afterwards."""
    import tempfile
    import webbrowser

    from recblend.server import running

    def announce(store: str, url: str) -> None:
        note(f"The explorer is at {url}. Ctrl-C stops it.")
        webbrowser.open(url)

    with tempfile.TemporaryDirectory() as folder:
        trained.save(model := Path(folder, "demo.recblend"))
        running.serve(Options(model, port=0), announce)


def require_server() -> None:
    """Without importing them: Prometheus' client must not be imported before the workers are counted."""
    from importlib.util import find_spec

    for module in SERVER_MODULES:
        if find_spec(module) is None:
            import_extra(module, "server")
