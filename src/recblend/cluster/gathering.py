"""Brings the workers' events together for the model file, in arrays that are mapped from disk."""

import mmap
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from operator import attrgetter
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import polars as pl
from distributed import Future

from recblend.cluster.tasks import Tasks
from recblend.data.dataset import Dataset
from recblend.data.event_log import COLUMNS, EventLog
from recblend.data.histories import Histories
from recblend.data.ids import Ids
from recblend.errors import RecblendError
from recblend.kernels.sparse import bounds_of
from recblend.progress import track

KEYS = {"baskets": "basket_keys", "sessions": "session_keys"}

Arrays = dict[str, np.ndarray]


def gathered(tasks: Tasks, outline: Dataset, parts: Sequence[Future], folder: Path | None) -> Dataset:
    """The outline with the events of these parts, each the data set of a run of users."""
    data = replace(outline, histories=_histories(tasks, parts, outline.n_items, folder), log=None)
    logs = [log for future in tasks.each(_empty_log, parts) if (log := tasks.result(future)) is not None]
    if not logs:
        return data
    keys = {name: [tasks.result(one) for one in tasks.each(attrgetter(field), parts)] for name, field in KEYS.items()}
    log = _log(tasks, parts, EventLog.stacked(logs), keys, folder)
    return replace(data, log=log, basket_keys=_joined(keys["baskets"]), session_keys=_joined(keys["sessions"]))


def _histories(tasks: Tasks, parts: Sequence[Future], n_items: int, folder: Path | None) -> Histories:
    counts = np.zeros(n_items, np.int64)

    def each_part() -> Iterator[Arrays]:
        for future in track(tasks.each(attrgetter("histories"), parts), "Copying histories for the model file"):
            part: Histories = tasks.result(future)
            counts[:] += part.item_counts
            yield _arrays_of(part)
            del part

    arrays = _mapped_copy(each_part(), folder)
    histories = Histories(bounds_of(arrays["lengths"]), arrays["items"], arrays["values"], arrays.get("times"), n_items)
    vars(histories)["item_counts"] = counts  # Counting again would copy every event.
    return histories


def _log(
    tasks: Tasks, parts: Sequence[Future], shape: EventLog, keys: dict[str, list[Ids | None]], folder: Path | None
) -> EventLog:
    """`shape` has no events, and all the columns and types that any part has."""

    def each_part() -> Iterator[Arrays]:
        for place, future in enumerate(track(tasks.each(attrgetter("events"), parts), "Copying events")):
            arrays = _arrays_of(EventLog.stacked([shape, tasks.result(future)]))
            for name in arrays.keys() & KEYS:
                before = sum(len(ids) for ids in keys[name][:place] if ids is not None)
                arrays[name] = np.where(arrays[name] < 0, -1, arrays[name] + before)
            yield arrays

    arrays: dict[str, Any] = _mapped_copy(each_part(), folder)
    return replace(shape, indptr=bounds_of(arrays.pop("lengths")), **arrays)


def _empty_log(part: Dataset) -> EventLog | None:
    return None if part.log is None else part.log.take(np.empty(0, np.int32))


def _arrays_of(rows: Histories | EventLog) -> Arrays:
    return {name: array for name in ("lengths", *COLUMNS) if (array := getattr(rows, name, None)) is not None}


def _joined(keys: Sequence[Ids | None]) -> Ids | None:
    filled = [ids.values for ids in keys if ids is not None]
    return Ids(pl.concat(filled, rechunk=True)) if filled else None


def _mapped_copy(parts: Iterable[Arrays], folder: Path | None) -> Arrays:
    """One part at a time passes through memory. The files have no names, so nothing outlives the process."""
    files: dict[str, tuple[BinaryIO, np.dtype]] = {}
    try:
        with ExitStack() as stack:
            for arrays in parts:
                for name in arrays:
                    if name not in files:
                        files[name] = stack.enter_context(tempfile.TemporaryFile(dir=folder)), arrays[name].dtype
                    files[name][0].write(arrays[name].data)
                del arrays
            return {name: _mapped(file, dtype) for name, (file, dtype) in files.items()}
    except OSError as error:
        place = folder or tempfile.gettempdir()
        raise RecblendError(f"Cannot keep the histories in {place}: {error.strerror or error}.") from error


def _mapped(file: BinaryIO, dtype: np.dtype) -> np.ndarray:
    file.flush()
    return np.frombuffer(mmap.mmap(file.fileno(), 0), dtype) if file.tell() else np.empty(0, dtype)
