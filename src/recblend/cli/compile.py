"""`recblend compile`."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from recblend.cli.console import note, progress_bars
from recblend.errors import RecblendError


def compile_kernels(
    models: Annotated[
        list[Path] | None,
        Argument(metavar="[MODEL]...", help="Only what answering from these model files needs, which is quicker."),
    ] = None,
) -> None:
    """Fill the cache of machine code, as when building an image, so that no later command waits for it."""
    from recblend.kernels import cache
    from recblend.recommender import Recommender
    from recblend.workflows.compiling import compile_all, compile_answers

    # Other commands shrug at a cache that cannot be written. Here that would be a job not done.
    cache.write_errors.clear()
    with progress_bars():
        for model in models or ():
            compile_answers(Recommender.load(model))
        if not models:
            compile_all()
    if cache.write_errors:
        raise RecblendError(
            f"Cannot write to {cache.FOLDER}: {cache.write_errors[0].strerror}. "
            f"Name another folder in {cache.FOLDER_VARIABLE}."
        )
    note(f"The machine code is in {cache.FOLDER}.")
