"""Lists for many users: each worker gets the model once, and each task the histories of its own users."""

import io
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl

from recblend.cluster.parts import part_name, replacing_folder
from recblend.cluster.shards import without_users
from recblend.cluster.tasks import Tasks
from recblend.errors import RecblendError
from recblend.recommender.facade import Batch, Recommender
from recblend.storage.atomic import PathLike, replacing

BATCHES_A_SLOT = 2


def frames(tasks: Tasks, recommender: Recommender, options: dict[str, Any]) -> Iterator[pl.DataFrame]:
    return _each_batch(tasks, _frame, recommender, options)


def write_parts(tasks: Tasks, recommender: Recommender, output: PathLike, options: dict[str, Any]) -> int:
    """Returns the number of rows. A part's name follows from its users, so a task that runs twice writes one part."""
    with replacing_folder(output, options.values()) as folder:
        counts = list(_each_batch(tasks, partial(_part, folder), recommender, options))
        if not all((folder / part_name(number)).exists() for number in range(len(counts))):
            raise RecblendError(f"The workers' parts are not in {folder}. Name a folder that all machines share.")
    return sum(counts)


def _each_batch(tasks: Tasks, work: Callable[..., Any], recommender: Recommender, options: dict[str, Any]) -> Any:
    batches = recommender.batches(**options, fewest=BATCHES_A_SLOT * tasks.slots)
    # With no content, variety is measured by who had each item.
    if not options.get("diversity") or recommender.data.catalogue.has_content:
        recommender = replace(recommender, data=without_users(recommender.data))
    return tasks.in_order(work, tasks.share(recommender), enumerate(batches))


def _frame(recommender: Recommender, job: tuple[int, Batch]) -> pl.DataFrame:
    return recommender.answer(job[1])


def _part(folder: Path, recommender: Recommender, job: tuple[int, Batch]) -> int:
    if not folder.is_dir():
        raise RecblendError(
            f"A worker cannot find {folder}. The output must be on a disk that all machines share, "
            "and one run at a time can write it."
        )
    frame, content = _frame(recommender, job), io.BytesIO()
    frame.write_parquet(content)
    with replacing(folder / part_name(job[0])) as file:
        file.write(content.getbuffer())
    return len(frame)
