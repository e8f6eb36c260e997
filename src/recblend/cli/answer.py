"""The commands that answer from a model file: `recommend`, `audience`, `predict` and `similar`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from recblend.cli.cluster import Address, on_cluster
from recblend.cli.console import note, progress_bars
from recblend.cli.options import K, ModelFile, TableOutput, Threads, Where, assignments
from recblend.cli.output import check_table_output, write_tables
from recblend.cli.reading import Reading, reads_events, reads_ids
from recblend.errors import SettingError

Filter = Annotated[
    list[str] | None,
    Option("--filter", metavar="EXPRESSION", help='Only items that meet this SQL condition: "price < 5 AND in_stock".'),
]


@reads_events
def recommend(
    model: ModelFile,
    user: Annotated[list[str] | None, Option(metavar="ID", help="A user to answer for. Repeatable.")] = None,
    users: Annotated[str | None, Option(metavar="FILE", help="A table with a 'user' column.")] = None,
    history: Annotated[
        str | None, Option(metavar="FILE", help="Interactions of users whom the model need not know.")
    ] = None,
    placement: Annotated[
        list[str] | None,
        Option(
            metavar="NAME",
            help="for-you, similar, bought-together, basket, buy-again, trending, rerank, or one that --config names. "
            "Repeat it for a page with no item twice.",
        ),
    ] = None,
    context: Annotated[
        str | None,
        Option(metavar="FILE", help="A table of 'user' and 'item': what is on the page, in the basket or to rerank."),
    ] = None,
    session: Annotated[
        str | None, Option(metavar="FILE", help="A table of 'user' and 'item': what each has met just now.")
    ] = None,
    config: Annotated[Path | None, Option(metavar="FILE.toml", help="Placements with their rules.")] = None,
    k: Annotated[int | None, Option("-k", metavar="N", help="The length of a list: 10, or the placement's.")] = None,
    filters: Filter = None,
    only: Annotated[str | None, Option(metavar="FILE", help="List only the items in this table.")] = None,
    exclude: Annotated[str | None, Option(metavar="FILE", help="Never list the items in this table.")] = None,
    where: Where = None,
    boost: Annotated[
        list[tuple[str, float]] | None,
        Option(
            metavar="EXPRESSION FACTOR",
            help="Divide the rank of the items that meet a condition by a factor. Repeatable.",
        ),
    ] = None,
    pin: Annotated[list[str] | None, Option(metavar="ITEM=RANK", help="Put an item at a rank. Repeatable.")] = None,
    at_most: Annotated[
        list[str] | None, Option(metavar="COLUMN=N", help="No more than N items with one value. Repeatable.")
    ] = None,
    include_seen: Annotated[
        bool | None, Option("--include-seen/--exclude-seen", help="Whether to list what a user has had already.")
    ] = None,
    diversity: Annotated[float | None, Option(metavar="0..1", help="Trade accuracy for variety.")] = None,
    explain: Annotated[bool, Option("--explain", help="Say why each item is listed.")] = False,
    output: TableOutput = None,
    threads: Threads = None,
    address: Address = None,
    *,
    reading: Reading,
) -> None:
    """List the best items for some users, for visitors, or for everybody.

    For example: recblend recommend films.recblend --user 1 --filter "genres = 'Comedy'" --explain

    With --cluster, an output that ends in .parquet, or has no ending, is a folder of parts.
    """
    folder = output if address and output and output.suffix.lower() in ("", ".parquet") else None
    check_table_output(None if folder else output, [model, users, history, context, session, config, only, exclude])
    from recblend.data.loading import read_ids
    from recblend.kernels import pool
    from recblend.recommender import Recommender

    options: dict[str, Any] = {
        "users": [*user, *read_ids(users, "user", reading)] if user and users else user or _location(users),
        "k": k,
        "history": _location(history),
        "placement": placement[0] if placement and len(placement) == 1 else placement,
        "context": _location(context),
        "session": _location(session),
        "config": config,
        "filter": _all_of(filters),
        "only": _location(only),
        "exclude": _location(exclude),
        "where": _conditions(where),
        "boost": _factors(boost),
        "pin": _counts(pin, "--pin", "ITEM=RANK"),
        "at_most": _counts(at_most, "--at-most", "COLUMN=N"),
        "include_seen": include_seen,
        "diversity": diversity,
        "explain": explain,
        "reading": reading,
    }
    trained = Recommender.load(model)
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
def audience(
    model: ModelFile,
    items: Annotated[list[str] | None, Argument(metavar="[ITEM]...", help="Ids of items.")] = None,
    table: Annotated[str | None, Option("--for", metavar="FILE", help="A table with an 'item' column.")] = None,
    k: K = 10,
    exclude_users: Annotated[str | None, Option(metavar="FILE", help="Never list the users in this table.")] = None,
    include_seen: Annotated[
        bool | None, Option("--include-seen/--exclude-seen", help="Whether to list those who have had the item.")
    ] = None,
    output: TableOutput = None,
    threads: Threads = None,
    address: Address = None,
    *,
    reading: Reading,
) -> None:
    """List the users who are most likely to take each item.

    For example: recblend audience shop.recblend teapot -k 500 --output mailing.csv
    """
    if not items and not table:
        raise SettingError("Name an item, or give a table of them with --for.")
    check_table_output(output, [model, table, exclude_users])
    from recblend.data.loading import read_ids
    from recblend.kernels import pool
    from recblend.recommender import Recommender

    ids = [*(items or ()), *(read_ids(table, "item", reading) if table else ())]
    options: dict[str, Any] = {
        "exclude_users": _location(exclude_users),
        "include_seen": include_seen,
        "reading": reading,
    }
    trained = Recommender.load(model)
    with on_cluster(address, threads) as cluster, pool.at_most(threads):
        users = cluster.audience(trained, ids, k, **options) if cluster else trained.audience(ids, k, **options)
        write_tables([users], output)


@reads_ids
def predict(
    model: ModelFile,
    pairs: Annotated[str, Argument(metavar="PAIRS", help="A table with a 'user' and an 'item' column.")],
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
    filters: Filter = None,
    where: Where = None,
    output: TableOutput = None,
) -> None:
    """List the items that are most like one item."""
    check_table_output(output, [model])
    from recblend.recommender import Recommender

    alike = Recommender.load(model).similar(item, k, filter=_all_of(filters), where=_conditions(where))
    write_tables([alike], output)


def _location(text: str | None) -> Path | str | None:
    """In Python, text that does not look like a file's name is an id."""
    from recblend.data.reading.locations import URL

    return text if text is None or URL.match(text) else Path(text)


def _all_of(filters: list[str] | None) -> str | None:
    if not filters:
        return None
    from recblend.rules import Rules

    for text in filters:  # Each by itself first, so that a mistake is shown in the text that was typed.
        Rules.of(filter=text)
    return filters[0] if len(filters) == 1 else " AND ".join(f"({text}\n)" for text in filters)


def _factors(boosts: list[tuple[str, float]] | None) -> dict[str, float]:
    factors: dict[str, float] = {}
    for condition, factor in boosts or ():
        factors[condition] = factors.get(condition, 1.0) * factor
    return factors


def _counts(texts: list[str] | None, option: str, form: str) -> dict[str, int]:
    counts = {}
    for text in texts or ():
        name, _, count = text.rpartition("=")  # An id may hold "=" too.
        if not name.strip() or not count.strip().isdecimal():
            raise SettingError(f"{option} takes {form}, with a whole number, not {text!r}.")
        counts[name.strip()] = int(count)
    return counts


def _conditions(where: list[str] | None) -> dict[str, list[str]]:
    conditions: dict[str, list[str]] = {}
    for column, value in assignments(where, "--where"):
        conditions.setdefault(column, []).append(value)
    return conditions
