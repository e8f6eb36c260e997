"""Lists for many users: each worker gets the model once, and each task the histories of its own users."""

import io
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import polars as pl

from recblend.cluster.parts import part_name, replacing_folder
from recblend.cluster.shards import without_users
from recblend.cluster.tasks import Tasks
from recblend.data.dataset import Dataset
from recblend.errors import RecblendError
from recblend.recommender import Recommender
from recblend.recommender.batches import Batch, audience_request, batches
from recblend.rules.eligibility import references_of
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


def audience(tasks: Tasks, recommender: Recommender, items: Any, k: int, **options: Any) -> pl.DataFrame:
    request = audience_request(recommender.data, items, k, **options)
    size = max(-(-len(request.ids) // (BATCHES_A_SLOT * tasks.slots)), 1)
    jobs = (request.take(slice(start, start + size)) for start in range(0, max(len(request.ids), 1), size))
    return pl.concat(tasks.in_order(Recommender.answer_audience, tasks.share(recommender), jobs))


def _each_batch(tasks: Tasks, work: Callable[..., Any], recommender: Recommender, options: dict[str, Any]) -> Any:
    own = {key: value for key, value in options.items() if key not in ("users", "k")}
    jobs = batches(recommender.data, options["users"], options["k"], own, fewest=BATCHES_A_SLOT * tasks.slots)
    first = next(jobs)
    if not _needs_other_users(first, recommender.data):
        recommender = replace(recommender, data=without_users(recommender.data))
    return tasks.in_order(work, tasks.share(recommender), enumerate(chain([first], jobs)))


def _needs_other_users(batch: Batch, data: Dataset) -> bool:
    """Whether a worker needs more than the histories that a batch brings."""
    placements = [request.placement for request in batch.requests]
    if any(one.kind not in ("for-you", "rerank") or references_of(one.rules) for one in placements):
        return True
    varies_by_audience = not data.catalogue.has_content and any(one.rules.diversity for one in placements)
    has_types, has_session = data.events.types is not None, batch.requests[0].context is not None
    return batch.explain or varies_by_audience or has_types or has_session or data.attributes.has_content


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
