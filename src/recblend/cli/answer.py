"""The commands that answer from a model file: `recommend`, `predict` and `similar`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from recblend.cli.cluster import Address, on_cluster
from recblend.cli.console import note, progress_bars
from recblend.cli.options import K, ModelFile, TableOutput, Threads, Where, assignments
from recblend.cli.output import check_table_output, write_tables
from recblend.cli.reading import Reading, reads_events, reads_ids


@reads_events
def recommend(
    model: ModelFile,
    user: Annotated[list[str] | None, Option(metavar="ID", help="A user to answer for. Repeatable.")] = None,
    users: Annotated[Path | None, Option(metavar="FILE", help="A table with a 'user' column.")] = None,
    history: Annotated[
        Path | None, Option(metavar="FILE", help="Interactions of users whom the model need not know.")
    ] = None,
    k: K = 10,
    only: Annotated[Path | None, Option(metavar="FILE", help="List only the items in this table.")] = None,
    exclude: Annotated[Path | None, Option(metavar="FILE", help="Never list the items in this table.")] = None,
    where: Where = None,
    include_seen: Annotated[bool, Option("--include-seen", help="Also list what a user has had already.")] = False,
    diversity: Annotated[float, Option(metavar="0..1", help="Trade accuracy for variety.")] = 0.0,
    explain: Annotated[bool, Option("--explain", help="Say why each item is listed.")] = False,
    output: TableOutput = None,
    threads: Threads = None,
    address: Address = None,
    *,
    reading: Reading,
) -> None:
    """List the best items for some users, for visitors, or for everybody.

    For example: recblend recommend films.recblend --user 1 --where genres=Comedy --explain

    With --cluster, an output that ends in .parquet, or has no ending, is a folder of parts.
    """
    folder = output if address and output and output.suffix.lower() in ("", ".parquet") else None
    check_table_output(None if folder else output, [model, users, history, only, exclude])
    from recblend.data.loading import read_ids
    from recblend.kernels import pool
    from recblend.recommender import Recommender

    trained = Recommender.load(model)
    options: dict[str, Any] = {
        "users": [*user, *read_ids(users, "user", reading)] if user and users else user or users,
        "k": k,
        "history": history,
        "only": only,
        "exclude": exclude,
        "where": _conditions(where),
        "include_seen": include_seen,
        "diversity": diversity,
        "explain": explain,
        "reading": reading,
    }
    with on_cluster(address, threads) as cluster, pool.at_most(threads):
        if cluster and folder:
            with progress_bars():
                rows = cluster.recommend(trained, folder, **options)
            note(f"Wrote {rows:,} rows to the folder {folder}.")
        elif cluster:
            write_tables(cluster.recommend_in_batches(trained, **options), output)
        else:
            write_tables(trained.recommend_in_batches(**options), output)


@reads_ids
def predict(
    model: ModelFile,
    pairs: Annotated[Path, Argument(metavar="PAIRS", help="A table with a 'user' and an 'item' column.")],
    output: TableOutput = None,
    *,
    reading: Reading,
) -> None:
    """Predict the rating that each user would give the item beside them."""
    check_table_output(output, [model, pairs])
    from recblend.recommender import Recommender

    write_tables([Recommender.load(model).predict(pairs, reading)], output)


def similar(
    model: ModelFile,
    item: Annotated[str, Argument(metavar="ITEM", help="An item's id.")],
    k: K = 10,
    where: Where = None,
    output: TableOutput = None,
) -> None:
    """List the items that are most like one item."""
    check_table_output(output, [model])
    from recblend.recommender import Recommender

    write_tables([Recommender.load(model).similar(item, k, where=_conditions(where))], output)


def _conditions(where: list[str] | None) -> dict[str, list[str]]:
    conditions: dict[str, list[str]] = {}
    for column, value in assignments(where, "--where"):
        conditions.setdefault(column, []).append(value)
    return conditions
