"""Puts a new model in place of the live one, if it passes the checks."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from recblend.data.dataset import Dataset
from recblend.data.loading import load
from recblend.errors import RecblendError
from recblend.recommender import Recommender, train
from recblend.retraining.checks import Problem, data_problems
from recblend.retraining.history import Entry
from recblend.retraining.quality import compare_with_live
from recblend.retraining.versions import Versions

NOT_COMPARED = "Too few users have new events to compare it with the live model."
NO_SOURCES = "The model has no sources to read again, so it is trained on the data that it holds."


class NewData(NamedTuple):
    data: Dataset
    deleted_users: Iterable[Any] = ()


def load_arguments(data: Dataset) -> dict[str, Any] | None:
    """Those with which `load` reads the same sources in the same way. None if any table came from memory."""
    if data.origin is None:
        return None
    return data.origin.arguments() | vars(data.reading)


def from_sources(live: Recommender) -> NewData:
    arguments = load_arguments(live.data)
    return NewData(live.data if arguments is None else load(**arguments))


def retrain(model: Path, read: Callable[[Recommender], NewData] = from_sources, force: bool = False) -> Entry:
    """Trains with the live model's settings on what `read` gives. With `force`, problems are only noted."""
    versions = Versions(model)
    live = Recommender.load(versions.live_file())
    with versions.training_alone():
        try:
            return _retrain(versions, live, read(live), force)
        except (RecblendError, MemoryError) as error:
            versions.record(Entry("retrain", None, "failed", [str(error) or "Out of memory."]))
            raise


def _retrain(versions: Versions, live: Recommender, new_data: NewData, force: bool) -> Entry:
    data = replace(new_data.data, seed=live.data.seed, split=live.data.split)
    notes = [NO_SOURCES] if live.data.origin is None else []
    notes.append(f"Read {data.description}.")
    problems = data_problems(live.data, data, new_data.deleted_users)
    if not problems and not force:
        comparisons = compare_with_live(live, data)
        problems = [Problem("quality", f"It is worse: {one}") for one in comparisons if one.is_worse]
        notes += [str(one) for one in comparisons if not one.is_worse] if comparisons else [NOT_COMPARED]
    if problems and not force:
        versions.record(entry := Entry.of("retrain", None, "refused", problems, *notes))
        return entry
    new = train(data, live.model)
    if new.version == live.version and versions.live_file() == versions.model:
        versions.record(entry := Entry("retrain", live.version, "unchanged"))
    else:
        versions.install(new, entry := Entry.of("retrain", new.version, "live", problems, *notes), live.version)
    return entry


def promote(file: Path, model: Path, force: bool = False, deleted_users: Iterable[Any] = ()) -> Entry:
    """For a model that was trained elsewhere. It gets the checks that need no evaluation."""
    versions, new = Versions(model), Recommender.load(file)
    live = Recommender.load(versions.live_file())
    problems = data_problems(live.data, new.data, deleted_users)
    if problems and not force:
        versions.record(entry := Entry.of("promote", new.version, "refused", problems))
    else:
        versions.install(new, entry := Entry.of("promote", new.version, "live", problems), live.version)
    return entry
