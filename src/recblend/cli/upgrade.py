"""`recblend upgrade`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from recblend.cli.console import note, progress_bars
from recblend.storage.atomic import check_output


def upgrade(
    model: Annotated[Path, Argument(metavar="MODEL", help="A model file of an earlier release.")],
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="MODEL", help="Write here, and leave the old file as it is.")
    ] = None,
) -> None:
    """Rewrite a model file in today's format, which earlier releases cannot read.

    An 'auto' model is fitted again from the data in the file. Other models keep their scores.
    """
    from recblend.recommender import Recommender
    from recblend.storage.container import FORMAT
    from recblend.storage.model_file import opened
    from recblend.storage.upgrading import cached_refit

    with opened(model) as old:
        is_current, cached = old.format == FORMAT, cached_refit(old.checksum)
    if is_current and output is None:
        Recommender.load(model)  # A damaged file must not pass for a current one.
        note(f"{model} has format {FORMAT} already.")
        return
    check_output(target := output or model)
    with progress_bars():
        trained = Recommender.load(model)
    trained.save(target)
    for line in trained.scorer.summary:
        note(line)
    if cached.exists():
        cached.unlink()
    note(f"Saved {target} in format {FORMAT}.")
