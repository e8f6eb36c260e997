"""Searches for a model's settings, with Optuna, on validation data."""

import math
import time
import warnings
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from importlib.metadata import version
from typing import Any

import polars as pl

from recblend.data.dataset import Dataset
from recblend.data.splits import TUNING_STREAM, Folds, Split
from recblend.errors import DataError, RecblendError, RecblendWarning, SettingError
from recblend.evaluation.measures import Measure
from recblend.evaluation.wording import ENOUGH_USERS, counted, number
from recblend.progress import bar
from recblend.recommender.facade import seeded
from recblend.scoring.protocol import Model
from recblend.scoring.settings import Setting
from recblend.scoring.topk import checked_k
from recblend.storage.atomic import PathLike
from recblend.storage.specs import ModelLike, read_spec, spec_of, write_spec
from recblend.workflows.comparison import Mapper
from recblend.workflows.evaluating import deciding_measure
from recblend.workflows.journal import Entry, Journal, best_of, fingerprint
from recblend.workflows.proposing import Space, proposals
from recblend.workflows.space import is_kept, search_space, starting_point, values_of, with_settings
from recblend.workflows.validating import WEIGHTS, Candidate, Validation

TRIALS = 30
MAX_TRIALS = 2_000


def tune(
    data: Dataset,
    model: ModelLike,
    *,
    trials: int | None = None,
    seconds: float | None = None,
    split: Split | None = None,
    folds: int | None = None,
    k: int = 10,
    metric: str | None = None,
    keep: Collection[str] = (),
    journal: PathLike | None = None,
    seed: int | None = None,
    threads: int | None = None,
    at_once: int = 1,
    map: Mapper = map,
) -> Tuning:
    """Tries settings until `trials` are done or `seconds` have passed; with neither, 30 trials.

    The first trial is the model as given. `keep` names settings to leave alone. With a `journal` file, the same call
    goes on from where it stopped. `at_once` trials at a time are handed to `map`.
    """
    data, start, kept = seeded(data, seed), read_spec(model), [keep] if isinstance(keep, str) else sorted(keep)
    budget = _Budget.of(trials, seconds, at_once)
    measure = deciding_measure(metric, (checked_k(k),), data)
    validation = Validation(
        data, Folds(split or data.validation, 1 if folds is None else folds), measure, kept, threads
    )
    if folds is None:
        validation = validation.with_enough_users()
    space = _space_of(start, validation)
    _require_users(validation)
    options = spec_of(start), validation.folds, validation.used, measure.name, kept, version("recblend")
    done = Journal.opened(journal, fingerprint(data, *options) if journal else "")
    with budget.watch(done.entries) as batch_size:
        while batch := _next_trials(start, space, validation, done.entries, batch_size()):
            outcomes = map(validation.judge, [candidate for _, candidate in batch])
            for (settings, candidate), outcome in zip(batch, outcomes, strict=True):
                if not isinstance(outcome, RecblendError):
                    done.add(Entry(settings, *outcome))
                elif done.entries:
                    done.add(Entry(settings, candidate.model, None, 0.0))
                else:
                    raise outcome
    return Tuning(measure, tuple(done.entries))


@dataclass(frozen=True, eq=False, repr=False)
class Tuning:
    """What `tune` returns."""

    measure: Measure
    entries: tuple[Entry, ...]

    @property
    def model(self) -> Model:
        """The best model tried."""
        return self._best.model

    @property
    def value(self) -> float:
        """Its metric on the validation data that chose it, and so a little too good."""
        return self._best.value or 0.0

    @property
    def changes(self) -> dict[str, tuple[Any, Any]]:
        """Each setting that moved, by path, as it was and as it is."""
        before, after = values_of(self.entries[0].model), values_of(self.model)
        return {path: (before[path], value) for path, value in after.items() if value != before[path]}

    @property
    def trials(self) -> pl.DataFrame:
        """A row for each trial: its value (null if the model refused), its seconds and its settings."""
        rows = [
            {"trial": place, self.measure.name: entry.value, "seconds": entry.seconds} | values_of(entry.model)
            for place, entry in enumerate(self.entries, 1)
        ]
        return pl.DataFrame(rows, infer_schema_length=None)

    def save(self, path: PathLike) -> None:
        """Writes the best model as a TOML spec."""
        write_spec(self.model, path)

    def __repr__(self) -> str:
        first, refused = self.entries[0], sum(entry.value is None for entry in self.entries)
        tried = counted(len(self.entries), "trial") + (f" ({refused} refused)" if refused else "")
        given = f"{self.measure.label} {number(first.value or 0.0)} on validation data"
        if self._best is first:
            return f"In {tried}, nothing beat {self.model.name} as given: {given}."
        return f"In {tried}, {self.model.name} went from {given} to {number(self.value)}."

    @property
    def _best(self) -> Entry:
        return best_of(self.entries, self.measure.kind == "error")


@dataclass(frozen=True)
class _Budget:
    trials: int
    seconds: float
    at_once: int

    @classmethod
    def of(cls, trials: int | None, seconds: float | None, at_once: int) -> _Budget:
        count = Setting("", 1, MAX_TRIALS)
        trials = (TRIALS if seconds is None else MAX_TRIALS) if trials is None else trials
        limit = math.inf if seconds is None else Setting("", 0).checked(seconds, float, "seconds")
        return cls(count.checked(trials, int, "trials"), limit, count.checked(at_once, int, "at_once"))

    @contextmanager
    def watch(self, entries: Sequence[Entry]) -> Iterator[Callable[[], int]]:
        """Yields a function that moves the bar, and says how many trials to run next. Earlier runs count too."""
        started, shown = time.perf_counter() - sum(entry.seconds for entry in entries) / self.at_once, 0

        def batch_size() -> int:
            nonlocal shown
            spent = max(len(entries) / self.trials, (time.perf_counter() - started) / (self.seconds or 1e-9))
            while shown < 100 * min(spent, 1):
                shown += 1
                advance()
            return min(self.at_once, self.trials - len(entries)) if spent < 1 or not entries else 0

        with bar("Tuning", 100) as advance:
            yield batch_size


def _next_trials(
    start: Model, space: Space, validation: Validation, done: Sequence[Entry], count: int
) -> list[tuple[dict[str, Any], Candidate]]:
    """The model as given, then the same with its best weights, and only then other settings."""
    own = {path: value for path, value in starting_point(start).items() if path in space}
    opening = [
        (own, Candidate(start, blend)) for blend in ((False, True) if validation.open_blends(start) else (False,))
    ]
    batch, seed = opening[len(done) :][:count], int(validation.data.rng(TUNING_STREAM, len(done)).integers(2**31))
    others = proposals(space, done, count - len(batch), validation.measure.kind == "error", seed)
    return batch + [(settings, Candidate(with_settings(start, settings), True)) for settings in others]


def _space_of(model: Model, validation: Validation) -> Space:
    space = search_space(model)
    weights = [path + WEIGHTS for path in replace(validation, kept=()).open_blends(model)]
    for name in validation.kept:
        if not any(is_kept(path, [name]) for path in (*space, *weights)):
            tunable = ", ".join((*space, *weights)) or "none"
            raise SettingError(f"There is no setting {name!r} to keep. Those that tuning varies are: {tunable}.")
    # A setting named `content` weighs features, and does nothing where there are none.
    idle = [] if validation.data.catalogue.has_content or validation.data.attributes.has_content else ["content"]
    space = {path: choices for path, choices in space.items() if not is_kept(path, [*validation.kept, *idle])}
    if not space and not validation.open_blends(model):
        raise SettingError(f"The model '{model.name}' has no settings left to tune. Try 'als' or 'weighted'.")
    return space


def _require_users(validation: Validation) -> None:
    users = validation.judged_users
    if not users:
        raise DataError("No user has both a history and something relevant in the validation data. Try another split.")
    if users < ENOUGH_USERS:
        note = f"Validation has only {counted(users, 'user')}, so luck picks the settings. Try more folds."
        warnings.warn(note, RecblendWarning, stacklevel=3)
