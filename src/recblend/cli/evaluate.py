"""`recblend evaluate`."""

import shutil
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Option

from recblend.cli.cluster import Address, on_cluster
from recblend.cli.console import note, print_table, printable, progress_bars
from recblend.cli.options import MODEL_HELP, Seed, Threads
from recblend.cli.reading import Interactions, Items, Liked, Reading, UserFeatures, reads_data
from recblend.errors import RecblendError
from recblend.storage.atomic import check_output, replacing
from recblend.storage.tables import write_csv

if TYPE_CHECKING:
    from recblend.evaluation.figures import Figure
    from recblend.evaluation.results import Results

LABEL_WIDTH, CELL_WIDTH, PIPE_WIDTH = 26, 17, 160
SPLIT_FILES = ("train", "test", "history", "context", "candidates")

Split = Annotated[
    Literal["random", "next", "future", "new-users", "new-items"] | None,
    Option(
        help="What is held out: a random fifth, each user's latest events, all after one moment, a fifth of the users "
        "or a fifth of the items. By default 'next' where there are times."
    ),
]
EvaluationSplit = Annotated[
    Literal["random", "next", "future", "new-users", "new-items", "replay"] | None,
    Option(
        help="What is held out: a random fifth, each user's latest events, all after one moment, a fifth of the users, "
        "a fifth of the items, or the latest fifth fed in step by step. By default 'next' where there are times."
    ),
]
FoldCount = Annotated[
    int, Option("--folds", metavar="N", help="Cut N times: k-fold, or windows that roll through time.")
]
Metric = Annotated[
    str | None, Option(metavar="NAME", help="What decides, such as recall@20 or rmse. By default ndcg at the first k.")
]


@reads_data
def evaluate(
    interactions: Interactions,
    items: Items = None,
    user_features: UserFeatures = None,
    models: Annotated[
        list[str] | None,
        Option(
            "--model",
            metavar="NAME|FILE.toml",
            help=f"Repeatable; by default auto. {MODEL_HELP} Or a trained FILE.recblend, to test on INTERACTIONS.",
        ),
    ] = None,
    liked: Liked = None,
    split: EvaluationSplit = None,
    folds: FoldCount = 1,
    steps: Annotated[int | None, Option(metavar="N", help="How many updates --split replay makes: 20.")] = None,
    placement: Annotated[
        str, Option(metavar="NAME", help="The list to measure, such as bought-together, basket, buy-again or audience.")
    ] = "for-you",
    config: Annotated[
        Path | None, Option(metavar="FILE.toml", help="Names further placements, with their rules.")
    ] = None,
    cutoffs: Annotated[
        list[int] | None, Option("-k", metavar="N", help="The length of a list: 10. Repeatable.")
    ] = None,
    metric: Metric = None,
    as_json: Annotated[bool, Option("--json", help="Print JSON in place of tables.")] = False,
    report: Annotated[Path | None, Option(metavar="FILE.html", help="Write a page with charts.")] = None,
    test: Annotated[
        str | None, Option(metavar="FILE", help="Judge on this file or table, and train on all INTERACTIONS.")
    ] = None,
    answers: Annotated[
        list[str] | None, Option(metavar="FILE", help="Also evaluate another tool's lists or predictions. Repeatable.")
    ] = None,
    save_split: Annotated[Path | None, Option(metavar="FOLDER", help="Write the cut as CSV, for another tool.")] = None,
    seed: Seed = 0,
    threads: Threads = None,
    address: Address = None,
    *,
    reading: Reading,
) -> None:
    """Compare models on held-out data, with intervals and paired tests.

    For example: recblend evaluate ratings.csv --items movies.csv --model auto --model als --report report.html
    """
    inputs = [*interactions, *(items or ()), user_features, test, config, *(answers or ()), *(models or ())]
    for output in [*([report] if report else []), *(_split_files(save_split).values())]:
        check_output(output, inputs)
    from recblend.data.loading import load
    from recblend.workflows import evaluating

    with on_cluster(address, threads) as cluster, progress_bars():
        data = load(interactions, items, user_features, liked=liked, **vars(reading))
        for line in data.reading_notes:
            note(line)
        results = (cluster.evaluate if cluster else evaluating.evaluate)(
            data,
            models or ([] if answers or save_split else "auto"),
            split=split,
            folds=folds,
            steps=steps,
            placement=placement,
            config=config,
            k=cutoffs or 10,
            metric=metric,
            test=test,
            answers=evaluating.named(answers or ()),
            seed=seed,
            threads=threads,
            reading=reading,
        )
    if as_json:
        print(results.to_json())
    else:
        show_results(results)
    for line in results.notes:
        note(line)
    if save_split:
        tables = results.split_tables()
        for name, table in tables.items():
            with replacing(_split_files(save_split)[name]) as file:
                write_csv([table], file)
        note(f"Saved the cut in {save_split}: {', '.join(f'{name}.csv' for name in tables)}.")
    if report:
        with progress_bars():
            results.report(report)
        note(f"Wrote the report to {report}.")


def show_results(results: Results) -> None:
    from recblend.evaluation import wording
    from recblend.evaluation.segments import HISTORY, POPULARITY

    print(printable(f"Held out: {results.protocol['held_out']}.\n"))
    everything = [(measure.label, results.figures(measure)) for measure in results.measures]
    _show_figures("Every metric, with its 95% interval", results.models, everything)
    ranked = [figure.model for figure in results.ranked]
    groups = [*results.groups_by(HISTORY), *results.groups_by(POPULARITY)]
    if segments := [(group.label, results.figures(results.metric, group)) for group in groups]:
        _show_figures(f"{results.metric.label} by segment", ranked, segments)
    for sentence in results.weaknesses:
        print(printable(sentence))
    print()
    print_table(
        ["model", results.metric.label, "95% interval", "against the best", "training", "lists"],
        [
            [
                one.model,
                one.value,
                wording.interval_text(one),
                results.standing(one),
                *map(wording.seconds_text, results.seconds(one.model).values()),
            ]
            for one in results.ranked
        ],
    )
    print(printable(f"\n{results.verdict}\n{results.advice}"), flush=True)


def _show_figures(title: str, models: list[str], rows: Sequence[tuple[str, list[Figure]]]) -> None:
    """A column for each model, in as many tables as the terminal's width calls for."""
    from recblend.evaluation.wording import with_margin

    width = shutil.get_terminal_size().columns if sys.stdout.isatty() else PIPE_WIDTH
    abreast = max((width - LABEL_WIDTH) // CELL_WIDTH, 1)
    cells = [(label, {figure.model: with_margin(figure) for figure in figures}) for label, figures in rows]
    for start in range(0, len(models), abreast):
        shown = models[start : start + abreast]
        print_table(["", *shown], [[label, *map(row.get, shown)] for label, row in cells], None if start else title)
        print()


def _split_files(folder: Path | None) -> dict[str, Path]:
    if folder is None:
        return {}
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise RecblendError(f"Cannot make the folder {folder}: {error.strerror}.") from error
    return {name: folder / f"{name}.csv" for name in SPLIT_FILES}
