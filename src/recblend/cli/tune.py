"""`recblend tune`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from recblend.cli.cluster import Address, on_cluster
from recblend.cli.console import note, print_table, progress_bars
from recblend.cli.evaluate import Metric, Split
from recblend.cli.options import K, Seed, Spec, Threads
from recblend.cli.reading import Interactions, Items, Liked, Reading, UserFeatures, reads_data
from recblend.errors import SettingError
from recblend.storage.atomic import check_output


@reads_data
def tune(
    interactions: Interactions,
    model: Spec,
    output: Annotated[Path, Option("--output", "-o", metavar="FILE.toml", help="The spec to write.")],
    items: Items = None,
    user_features: UserFeatures = None,
    trials: Annotated[int | None, Option(metavar="N", help="Stop after this many trials; by default 30.")] = None,
    seconds: Annotated[float | None, Option(metavar="N", help="Start no trial after this much time.")] = None,
    keep: Annotated[
        list[str] | None, Option(metavar="SETTING", help="Leave this alone, such as factors or weights. Repeatable.")
    ] = None,
    liked: Liked = None,
    split: Split = None,
    folds: Annotated[
        int | None, Option(metavar="N", help="Judge a trial on N cuts. By default 1, or 3 where users are few.")
    ] = None,
    k: K = 10,
    metric: Metric = None,
    seed: Seed = 0,
    threads: Threads = None,
    address: Address = None,
    *,
    reading: Reading,
) -> None:
    """Search for a model's best settings, and write them as a spec that 'train' takes.

    It never sees what 'evaluate' tests on with the same --split and --seed. After an interruption, the same command
    goes on from where it stopped.

    For example: recblend tune ratings.csv --items movies.csv --model weighted --output tuned.toml
    """
    if output.suffix.lower() != ".toml":
        raise SettingError(f"The output's name must end in .toml, and {output.name} does not.")
    check_output(output, [*interactions, *(items or ()), user_features, model])
    from recblend.data.loading import load
    from recblend.storage.specs import read_spec
    from recblend.workflows import tuning

    start, reading = read_spec(model), reading
    journal = output.with_name(f"{output.name}.trials")
    with on_cluster(address, threads) as cluster, progress_bars():
        data = load(interactions, items, user_features, liked=liked, **vars(reading))
        for line in data.reading_notes:
            note(line)
        if journal.exists():
            note(f"Resuming from {journal}.")
        tuned = (cluster.tune if cluster else tuning.tune)(
            data,
            start,
            trials=trials,
            seconds=seconds,
            split=split,
            folds=folds,
            k=k,
            metric=metric,
            keep=keep or (),
            journal=journal,
            seed=seed,
            threads=threads,
        )
    tuned.save(output)
    journal.unlink(missing_ok=True)
    if changes := tuned.changes:
        print_table(["setting", "was", "is"], [[path, *map(str, values)] for path, values in changes.items()])
    note(str(tuned))
    note(f"Saved the spec as {output}. For a figure on unseen data, give it to 'recblend evaluate'.")
