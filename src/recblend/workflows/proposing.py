"""Asks Optuna which settings to try next."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import optuna
from optuna.distributions import BaseDistribution
from optuna.trial import TrialState

from recblend.workflows.journal import Entry, best_of

RANDOM_TRIALS = 5
REPEATS_BEFORE_RANDOM, MOST_REPEATS = 5, 100
DIGITS = 3

Space = Mapping[str, BaseDistribution]


def proposals(space: Space, done: Sequence[Entry], count: int, minimise: bool, seed: int) -> list[dict[str, Any]]:
    """Up to `count` settings not yet tried. Nothing is kept between calls, so a resumed search takes the same path."""
    tried, fresh = [entry.settings for entry in done], list[dict[str, Any]]()
    rng = np.random.default_rng(seed)
    with _quiet():
        sampler = optuna.samplers.TPESampler(n_startup_trials=RANDOM_TRIALS, seed=seed)
        study = optuna.create_study(sampler=sampler, direction="minimize" if minimise else "maximize")
        study.add_trials(_as_trial(entry, space) for entry in done)
        for attempt in range(count + MOST_REPEATS):
            if len(fresh) == count or not space:
                break
            if attempt == count + REPEATS_BEFORE_RANDOM:  # Few choices are left, and it keeps returning to the best.
                study.sampler = optuna.samplers.RandomSampler(seed)
            settings = {path: _rounded(value, space[path]) for path, value in study.ask(dict(space)).params.items()}
            if (len(done) + attempt) % 2 and done:
                settings = _crossed(settings, best_of(done, minimise).settings, rng)
            if settings not in tried and settings not in fresh:
                fresh.append(settings)
    return fresh


def _crossed(proposed: dict[str, Any], best: dict[str, Any], rng: np.random.Generator) -> dict[str, Any]:
    """The best settings with a few of the proposed ones. Defaults are good, and changing all at once seldom helps."""
    changed = rng.permutation(list(proposed))[: max(len(proposed) // 2, 1)].tolist()
    return best | {path: proposed[path] for path in changed}


def _as_trial(entry: Entry, space: Space) -> optuna.trial.FrozenTrial:
    state = TrialState.PRUNED if entry.value is None else TrialState.COMPLETE
    ranges = {path: space[path] for path in entry.settings}
    return optuna.create_trial(state=state, value=entry.value, params=entry.settings, distributions=ranges)


def _rounded(value: Any, choices: Any) -> Any:
    """A spec is for people to read."""
    is_free = isinstance(choices, optuna.distributions.FloatDistribution)
    return float(min(max(float(f"{value:.{DIGITS}g}"), choices.low), choices.high)) if is_free else value


@contextmanager
def _quiet() -> Iterator[None]:
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    try:
        yield
    finally:
        optuna.logging.set_verbosity(verbosity)
