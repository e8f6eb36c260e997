"""`recblend train`."""

import time
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Option

from recblend.cli.cluster import Address, on_cluster
from recblend.cli.console import note, progress_bars
from recblend.cli.options import Seed, Spec, Split, Threads
from recblend.cli.reading import Interactions, Items, Liked, Reading, UserFeatures, reads_data
from recblend.cli.serve import require_server
from recblend.errors import SettingError
from recblend.storage.atomic import check_output

if TYPE_CHECKING:
    from recblend.data.dataset import Dataset


@reads_data
def train(
    interactions: Interactions,
    output: Annotated[Path, Option("--output", "-o", metavar="MODEL", help="The model file to write.")],
    items: Items = None,
    user_features: UserFeatures = None,
    model: Spec = "auto",
    liked: Liked = None,
    split: Split = None,
    seed: Seed = 0,
    effort: Annotated[
        Literal["low", "normal", "high"] | None,
        Option(help="How long auto trains: 'low' takes seconds, for trying things out, and 'high' ranks best."),
    ] = None,
    threads: Threads = None,
    store: Annotated[
        str | None, Option(metavar="URL", help="Also train on what a server has stored: its URL or SQLite file.")
    ] = None,
    address: Address = None,
    *,
    reading: Reading,
) -> None:
    """Train a model and save it as one file.

    For example: recblend train ratings.csv --items movies.csv --output films.recblend
    """
    check_output(
        output, [*interactions, *(items or ()), user_features, model, store and store.removeprefix("sqlite:///")]
    )
    if store is not None and address:
        raise SettingError("--store and --cluster cannot be used together. Train on one machine, or without the store.")
    started = time.perf_counter()
    from recblend import recommender
    from recblend.data.loading import load
    from recblend.kernels import pool
    from recblend.storage.specs import read_spec

    settings = read_spec(model)
    if effort is not None:
        if not hasattr(settings, "effort"):
            raise SettingError(f"--effort is a setting of 'auto', and '{settings.name}' has none. Leave it out.")
        settings = replace(settings, effort=effort)  # type: ignore[call-arg]
    loading: dict[str, Any] = {"items": items, "user_features": user_features, "liked": liked, **vars(reading)}
    with on_cluster(address, threads) as cluster, progress_bars(), pool.threads(threads):
        if cluster:
            trained = cluster.train(interactions, settings, output=output, split=split, seed=seed, **loading)
            _describe(trained.data)
        else:
            data = load(interactions, **loading) if store is None else _load_with_store(store, interactions, loading)
            _describe(data)
            trained = recommender.train(data, settings, split=split, seed=seed)
            trained.save(output)
    for line in trained.scorer.summary:
        note(line)
    note(f"Trained {settings.name} in {time.perf_counter() - started:.1f} s and saved it as {output}.")


def _describe(data: Dataset) -> None:
    for line in data.reading_notes:
        note(line)


def _load_with_store(store: str, interactions: list[str], loading: dict[str, Any]) -> Dataset:
    require_server()
    from recblend.server.training import load_with_store

    return load_with_store(store, interactions, **loading)
