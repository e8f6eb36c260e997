"""Turns the answers of all folds into figures with intervals, and compares the models on each."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np

from recblend.data.dataset import Dataset
from recblend.evaluation.measures import Measure, Sheet, Terms
from recblend.evaluation.segments import Segment
from recblend.evaluation.statistics import SIGNIFICANCE, Estimate, tests_against
from recblend.evaluation.truth import Fold
from recblend.kernels.sparse import Sparse
from recblend.scoring.diversity import item_vectors

EVERYBODY = Segment()
AUDIENCE_USERS = 500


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


class Marker:
    """Works each figure out when it is first asked for."""

    def __init__(self, data: Dataset, folds: Sequence[Fold]) -> None:
        self._folds = folds
        self._vectors = cache(partial(_item_vectors, data))
        self._everybody = self._sheets(EVERYBODY)
        self._figures: dict[tuple[str, str, str], list[Figure]] = {}

    def terms(self, model: str, measure: Measure) -> list[Terms]:
        """For each fold."""
        return [measure.terms(sheet, measure.k) for sheet in self._everybody[model]]

    def figures(self, measure: Measure, segment: Segment = EVERYBODY) -> list[Figure]:
        """One for each model that the measure applies to, if anybody counts."""
        key = measure.name, segment.by, segment.name
        if key not in self._figures:
            sheets = self._everybody if segment is EVERYBODY else self._sheets(segment)
            estimates = {model: _estimate(measure, theirs) for model, theirs in sheets.items()}
            self._figures[key] = _compared(measure, {model: one for model, one in estimates.items() if one})
        return self._figures[key]

    def _sheets(self, segment: Segment) -> dict[str, list[Sheet]]:
        groups = [(fold, segment.users(fold.truth), segment.items(fold.truth)) for fold in self._folds]
        return {
            model: [Sheet(fold.truth, fold.answers[model], self._vectors, *members) for fold, *members in groups]
            for model in self._folds[0].answers
        }


def _item_vectors(data: Dataset) -> Sparse:
    """Whole audiences would make the diversity of all lists cost users squared, so a sample stands in."""
    sample = data.rng(AUDIENCE_USERS).permutation(data.n_users)[:AUDIENCE_USERS].astype(np.int32)
    return item_vectors(replace(data, histories=data.histories.take(sample)))


def _estimate(measure: Measure, sheets: Sequence[Sheet]) -> Estimate | None:
    if not all(measure.applies_to(sheet.answers) for sheet in sheets):
        return None
    users, amounts, weights = map(np.concatenate, zip(*(measure.terms(one, measure.k) for one in sheets), strict=True))
    if not weights.any():
        return None
    estimate = Estimate.of_ratio(users, amounts, weights, len(sheets[0].truth.users), measure.is_share)
    return estimate.root() if measure.name == "rmse" else estimate


def _compared(measure: Measure, estimates: dict[str, Estimate]) -> list[Figure]:
    best, tests = None, {}
    if estimates and measure.kind != "reach":
        best = (min if measure.kind == "error" else max)(estimates, key=lambda model: estimates[model].value)
        tests = tests_against(best, estimates)

    def figure(model: str, estimate: Estimate) -> Figure:
        (low, high), is_best = estimate.interval(), None if best is None else model == best
        return Figure(model, measure.name, estimate.value, low, high, estimate.users, is_best, tests.get(model))

    return [figure(model, estimate) for model, estimate in estimates.items()]
