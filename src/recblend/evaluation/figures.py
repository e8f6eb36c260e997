"""Turns the answers of all folds into figures with intervals, and compares the models on each."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np

from recblend.data.dataset import Dataset
from recblend.evaluation.measures import Measure, Run, Terms
from recblend.evaluation.segments import Segment
from recblend.evaluation.statistics import SIGNIFICANCE, Estimate, tests_against
from recblend.evaluation.truth import Fold
from recblend.kernels.sparse import Sparse
from recblend.rules.diversity import item_vectors

EVERYBODY = Segment()
SAMPLED_USERS = 500


@dataclass(frozen=True)
class Figure:
    model: str
    metric: str
    value: float
    low: float | None = None
    high: float | None = None
    users: int | None = None
    is_best: bool | None = None  # None where neither more nor less is better
    p_value: float | None = None  # against the best

    @property
    def is_worse(self) -> bool:
        return self.p_value is not None and self.p_value < SIGNIFICANCE


class Calculator:
    """Computes each figure on first use, and caches it."""

    def __init__(self, data: Dataset, folds: Sequence[Fold]) -> None:
        self._folds = folds
        self._vectors = cache(partial(_item_vectors, data))
        self._everybody = self._runs(EVERYBODY)
        self._figures: dict[tuple[str, str, str], list[Figure]] = {}

    def terms(self, model: str, measure: Measure) -> list[Terms]:
        """For each fold."""
        return [measure.terms(run, measure.k) for run in self._everybody[model]]

    def figures(self, measure: Measure, segment: Segment = EVERYBODY) -> list[Figure]:
        """One for each model that the measure applies to, if anybody counts."""
        key = measure.name, segment.by, segment.name
        if key not in self._figures:
            runs = self._everybody if segment is EVERYBODY else self._runs(segment)
            estimates = {model: _estimate(measure, theirs) for model, theirs in runs.items()}
            self._figures[key] = _compared(measure, {model: one for model, one in estimates.items() if one})
        return self._figures[key]

    def _runs(self, segment: Segment) -> dict[str, list[Run]]:
        groups = [(fold, segment.users(fold.truth), segment.items(fold.truth)) for fold in self._folds]
        return {
            model: [Run(fold.truth, fold.answers[model], self._vectors, *members) for fold, *members in groups]
            for model in self._folds[0].answers
        }


def _item_vectors(data: Dataset) -> Sparse:
    """For the diversity metric. Without content, items are compared on a sample of users, to bound the cost."""
    sample = data.rng(SAMPLED_USERS).permutation(data.n_users)[:SAMPLED_USERS].astype(np.int32)
    return item_vectors(replace(data, histories=data.histories.take(sample), log=None))


def _estimate(measure: Measure, runs: Sequence[Run]) -> Estimate | None:
    if not all(measure.applies_to(run.answers) for run in runs):
        return None
    users, amounts, weights = map(np.concatenate, zip(*(measure.terms(one, measure.k) for one in runs), strict=True))
    if not weights.any():
        return None
    estimate = Estimate.of_ratio(users, amounts, weights, len(runs[0].truth.users), measure.is_share)
    return estimate.root() if measure.name == "rmse" else estimate


def _compared(measure: Measure, estimates: dict[str, Estimate]) -> list[Figure]:
    best, tests = None, {}
    if estimates and measure.kind != "beyond accuracy":
        best = (min if measure.kind == "error" else max)(estimates, key=lambda model: estimates[model].value)
        tests = tests_against(best, estimates)

    def figure(model: str, estimate: Estimate) -> Figure:
        (low, high), is_best = estimate.interval(), None if best is None else model == best
        return Figure(model, measure.name, estimate.value, low, high, estimate.users, is_best, tests.get(model))

    return [figure(model, estimate) for model, estimate in estimates.items()]
