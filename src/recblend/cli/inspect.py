"""`recblend inspect`, and what it shows of a model file."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from recblend.cli.console import print_table, printable
from recblend.cli.reading import Items, Reading, UserFeatures, reads_data


@reads_data
def inspect(
    file: Annotated[str, Argument(metavar="FILE", help="A data file, a database's table, or a model file.")],
    items: Items = None,
    user_features: UserFeatures = None,
    *,
    reading: Reading,
) -> None:
    """Show what a data file or a model holds, and how it was understood."""
    from recblend.storage.container import is_model_file

    if Path(file).suffix == ".recblend" or is_model_file(Path(file)):
        _inspect_model(Path(file))
    else:
        from recblend.cli.inspect_data import inspect_data

        inspect_data(file, items or [], user_features, reading)


def _inspect_model(file: Path) -> None:
    import tomli_w

    from recblend.recommender import Recommender
    from recblend.storage.specs import spec_of

    trained = Recommender.load(file)
    data, scale = trained.data, trained.data.feedback
    ratings = f"{scale.low:g} to {scale.high:g}, liked from {scale.liked:g}" if scale.has_ratings else "none"
    facts = {
        "model": trained.model.name,
        "size": f"{file.stat().st_size / 1e6:,.1f} MB",
        "data": data.description,
        "ratings": ratings,
        "times": "yes" if data.has_times else "none",
        "item columns": ", ".join(data.catalogue.table.columns) or "none",
        "user columns": ", ".join(data.attributes.table.columns) or "none",
        "predicts ratings": "no" if trained.biases is None else "yes",
        "seed": str(data.seed),
    }
    print_table((), facts.items(), str(file))
    print(printable("\n".join(["", *trained.scorer.summary, "", tomli_w.dumps(spec_of(trained.model))])), end="")
