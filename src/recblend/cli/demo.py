"""`recblend demo`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

from recblend.cli.console import note, print_table, printable, progress_bars
from recblend.cli.options import Spec, Threads
from recblend.cli.serve import explore, require_server
from recblend.errors import RecblendError, SettingError
from recblend.storage.atomic import replacing
from recblend.storage.tables import write_csv

if TYPE_CHECKING:
    import polars as pl

    from recblend.data.dataset import Dataset
    from recblend.recommender import Recommender
    from recblend.scoring.protocol import Model

SHOWN = 5
KINDS = {
    "auto": "hybrid: a learned ranker",
    "weighted": "hybrid: 0.6 als + 0.4 content",
    "weighted, learned": "hybrid: als + content",
    "two-step": "hybrid: content x svd",
    "als": "collaborative",
    "svd": "collaborative",
    "content": "content-based",
    "popular": "one list for all",
}


def demo(
    source: Annotated[
        Literal["generated", "movielens"],
        Argument(metavar="[generated|movielens]", help="'movielens' downloads ml-latest-small (1 MB) from GroupLens."),
    ] = "generated",
    model: Spec = "auto",
    save_data: Annotated[
        Path | None, Option(metavar="FOLDER", help="Only write the data as CSV files, to try the other commands on.")
    ] = None,
    serve: Annotated[bool, Option("--serve", help="Open a page for trying the model, in place of the tables.")] = False,
    simulate: Annotated[
        bool, Option("--simulate", help="Serve a generated shop to simulated shoppers, and open its statistics.")
    ] = False,
    threads: Threads = None,
) -> None:
    """Train on example films, show lists with reasons, and compare hybrids with their members."""
    from recblend.data.loading import load
    from recblend.recommender import train
    from recblend.storage.specs import read_spec

    if serve or simulate:
        require_server()
    if simulate:
        if source != "generated" or save_data:
            raise SettingError("--simulate brings its own shop, so it goes with neither 'movielens' nor --save-data.")
        _simulate(read_spec(model), threads)
        return
    tables = _movielens() if source == "movielens" else _generated()
    if save_data:
        _save(tables, save_data)
        return
    settings = read_spec(model)
    data = load(tables["ratings"], items=[tables["movies"], tables["tags"]])
    note(f"Training {settings.name} on {data.description}. The first run also compiles, which takes longer.")
    with progress_bars():
        trained = train(data, settings, threads=threads)
    if serve:
        explore(trained)
        return
    _show_lists(trained, tables["ratings"].join(tables["movies"], on="item"))
    _compare(data, settings, threads)
    print("\nNext, with your own files: recblend train ratings.csv --items movies.csv --output films.recblend")


def _simulate(settings: Model, threads: int | None) -> None:
    import tempfile
    import time
    import webbrowser

    import numpy as np

    from recblend.data.loading import load
    from recblend.demo.shoppers import DAY, Shoppers
    from recblend.recommender import train
    from recblend.server import running, simulation
    from recblend.server.options import Options

    def announce(store: str, url: str) -> None:
        note(f"The statistics are at {url}/stats, and simulated shoppers keep coming. Ctrl-C stops it.")
        simulation.keep_visiting(shoppers, url)
        webbrowser.open(f"{url}/stats")

    print("These shoppers are simulated: every product, click and purchase is invented.", flush=True)
    shoppers, opening = Shoppers.generated(1500, 150), time.time() - (simulation.EARLIER_DAYS + 1) * DAY
    log = shoppers.past(shoppers.products["item"].to_numpy(), opening, np.random.default_rng(0), days=240)
    data = load(log, shoppers.products)
    note(f"Training {settings.name} on {data.description}. The first run also compiles, which takes longer.")
    with tempfile.TemporaryDirectory() as folder:
        model, store, config = (Path(folder, name) for name in ("shop.recblend", "shop.sqlite", "shop.toml"))
        with progress_bars():
            train(data, settings, threads=threads).save(model)
        config.write_text(simulation.CONFIG, "utf-8")
        note("Simulating two weeks of visits.")
        simulation.fill_earlier_days(shoppers, model, str(store), config)
        running.serve(Options(model, port=0, store=str(store), config=config), announce)


def _generated() -> dict[str, pl.DataFrame]:
    from recblend.demo.films import generated

    print("This data is generated: every film, person and rating is invented.", flush=True)
    return generated()._asdict()


def _movielens() -> dict[str, pl.DataFrame]:
    import polars as pl

    from recblend.demo import movielens

    print(movielens.TERMS, flush=True)
    folder = movielens.cache_folder()
    if movielens.damaged_files(folder):
        note(f"Downloading {movielens.ADDRESS}")
        movielens.download(folder)
    print(printable(f"The full terms are in {folder / 'README.txt'}"), flush=True)
    names = {"userId": "user", "movieId": "item"}
    return {name: pl.read_csv(folder / f"{name}.csv").rename(names, strict=False) for name in movielens.TABLES}


def _save(tables: dict[str, pl.DataFrame], folder: Path) -> None:
    files = {folder / f"{name}.csv": table for name, table in tables.items()}
    if taken := [path for path in files if path.exists()]:
        raise RecblendError(f"{taken[0]} exists already. Name a new folder.")
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise RecblendError(f"Cannot make the folder {folder}: {error.strerror}.") from error
    for path, table in files.items():
        with replacing(path) as file:
            write_csv([table], file)
    note(f"Wrote {', '.join(map(str, files))}.")


def _show_lists(trained: Recommender, ratings: pl.DataFrame) -> None:
    import polars as pl

    def show(title: str, lists: pl.DataFrame) -> None:
        print()
        print_table(["", "film", "why"], lists.select("rank", "title", "reason").iter_rows(), title)

    user = ratings["user"].sort()[0]
    best = ratings.filter(user=user).sort("rating", "timestamp", "item", descending=True).head(SHOWN)
    print()
    print_table(
        ["film", "genres", "stars"],
        best.select("title", "genres", pl.col("rating").cast(str)).iter_rows(),
        f"What user {user!s} liked most",
    )
    show(f"For user {user!s}", trained.recommend([user], SHOWN, explain=True))

    famous = ratings.filter(pl.col("genres").str.contains("Sci-Fi")).group_by("item", "title").len()
    item, title, _ = famous.sort("len", "item").row(-1)
    show(f"For a new visitor who likes {title}", trained.recommend(history=[item], k=SHOWN, explain=True))


def _compare(data: Dataset, model: Model, threads: int | None) -> None:
    from recblend.evaluation.wording import with_margin
    from recblend.hybrids.two_step import TwoStep
    from recblend.hybrids.weighted import Weighted
    from recblend.workflows.evaluating import evaluate

    weighted, two_step = Weighted(), TwoStep()
    rivals = {one.name: one for one in (weighted, *weighted.submodels(), two_step, two_step.rating)}
    rivals["weighted, learned"] = Weighted(learn=True)
    if model not in rivals.values():
        rivals[f"your {model.name}" if model.name in rivals else model.name] = model
    with progress_bars():
        results = evaluate(data, rivals, threads=threads)
    recalls = {figure.model: with_margin(figure) for figure in results.figures(results.measure("recall"))}
    print()
    print_table(
        ["model", "kind", results.metric.label, results.measure("recall").label],
        [[one.model, KINDS.get(one.model), with_margin(one), recalls[one.model]] for one in results.ranked],
        f"How well each model finds what was held out: {results.protocol['held_out']}",
    )
    print(printable(f"\n{results.verdict}"))
