"""Judges one candidate of a search on validation data, and finds the weights of its blends."""

import time
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from recblend.data.bounds import bounded
from recblend.data.dataset import Dataset
from recblend.data.splits import TEST_SHARE, TUNING_STREAM, Cut, Folds
from recblend.errors import DataError, RecblendError, SettingError
from recblend.evaluation import metrics
from recblend.evaluation.measures import Measure
from recblend.evaluation.truth import Truth
from recblend.hybrids.fusing import Fusion
from recblend.hybrids.weighted import Weighted, WeightedScorer
from recblend.hybrids.weights import RankingTrial, RatingTrial, Trial
from recblend.kernels import pool
from recblend.recommender import Recommender
from recblend.scoring.protocol import Member, Model, Scorer
from recblend.scoring.quality import Hits, Questions
from recblend.workflows.comparison import predictions_of
from recblend.workflows.plans import checked_cut
from recblend.workflows.space import is_kept, parts_of, rebuilt

MOST_USERS = 10_000
ENOUGH_FOR_ONE_FOLD, FOLDS_FOR_FEW = 1_000, 3
WEIGHTS = "weights"


class Candidate(NamedTuple):
    model: Model
    blend: bool  # whether to choose the weights of its blends too


class Outcome(NamedTuple):
    model: Model
    value: float
    seconds: float


@dataclass(frozen=True, eq=False)
class Validation:
    data: Dataset
    folds: Folds
    measure: Measure
    kept: Collection[str]
    threads: int | None
    used: int | None = None  # how many of the folds, where not all

    @cached_property
    def cuts(self) -> list[Cut]:
        """What an evaluation with this split and seed would test on is set aside first, and never looked at."""
        rest = checked_cut(Folds(self.folds.split), self.data, 0).train
        folds = replace(self.folds, stream=TUNING_STREAM)
        return [checked_cut(folds, rest, fold) for fold in range(self.used or folds.count)]

    @cached_property
    def questions(self) -> list[Questions]:
        return [Questions.of(cut, MOST_USERS) for cut in self.cuts]

    @property
    def judged_users(self) -> int:
        by_ratings = self.measure.kind == "error"
        users = [cut.held_out.users for cut in self.cuts] if by_ratings else [one.users for one in self.questions]
        return len(np.unique(np.concatenate(users)))

    def with_enough_users(self) -> Validation:
        """Uses more folds where users are few, since noise would otherwise choose among close settings."""
        if self.judged_users >= ENOUGH_FOR_ONE_FOLD:
            return self
        # Each fold trains on as much as one cut would: the best settings depend on how much data there is.
        more = replace(self, folds=replace(self.folds, count=round(1 / TEST_SHARE)), used=FOLDS_FOR_FEW)
        with suppress(DataError):
            return more if more.judged_users else self
        return self

    def open_blends(self, model: Model) -> list[str]:
        """The paths of the weighted hybrids whose weights are tuning's to choose."""
        return [
            path
            for path, part in parts_of(model).items()
            if isinstance(part, Weighted)
            and not (len(part.members) < 2 or part.learn or part.learn_ramps or is_kept(path + WEIGHTS, self.kept))
        ]

    def judge(self, candidate: Candidate) -> Outcome | RecblendError:
        """Depends on nothing but this object, so trials can run anywhere. A refusal ends one trial, not the search."""
        started = time.perf_counter()
        try:
            with pool.threads(self.threads):
                model, scorers = self._fitted(candidate)
                return Outcome(model, self._value(model, scorers), time.perf_counter() - started)
        except RecblendError as error:
            return error

    def _fitted(self, candidate: Candidate) -> tuple[Model, Sequence[Scorer]]:
        blends = self.open_blends(candidate.model) if candidate.blend else []
        fitted: dict[str, Sequence[Scorer]] = {}

        def weigh(part: Model, path: str) -> Model:
            if isinstance(part, Weighted) and path in blends:
                part, fitted[path] = self._blended(part)
            return part

        model = rebuilt(candidate.model, weigh)
        return model, fitted.get("") or [model.fit(bounded(cut.train)) for cut in self.cuts]

    def _blended(self, model: Weighted) -> tuple[Weighted, list[WeightedScorer]]:
        """The members are fitted and asked once, however many blends are tried."""
        scorers = [model.fit(bounded(cut.train)) for cut in self.cuts]
        trials = [
            RatingTrial.of(scorer.members, cut)
            if self.measure.kind == "error"
            else RankingTrial.of(scorer.members, cut, model.normalise, self.measure.k)
            for scorer, cut in zip(scorers, self.cuts, strict=True)
        ]
        best = _AllFolds(trials, self.measure).best(scorers[0].for_scores)
        members = tuple(Member(one.model, weight) for one, weight in zip(model.members, best.weights, strict=True))
        return replace(model, members=members), [replace(one, for_scores=best, for_ratings=best) for one in scorers]

    def _value(self, model: Model, scorers: Sequence[Scorer]) -> float:
        trained = [Recommender.of(model, scorer, cut.train) for scorer, cut in zip(scorers, self.cuts, strict=True)]
        if self.measure.kind != "error":
            pairs = zip(trained, self.questions, strict=True)
            hits = [Hits.of(one.lists(asked.queries, self.measure.k).items, asked.relevant) for one, asked in pairs]
            return _mean(hits, self.measure)
        each = (predictions_of(one, cut, Truth.of(cut)) for one, cut in zip(trained, self.cuts, strict=True))
        predictions = [ratings for ratings in each if ratings is not None]
        if len(predictions) < len(self.cuts):
            raise SettingError(f"The model '{model.name}' predicts no ratings, so it has no {self.measure.name}.")
        actual = np.concatenate([cut.held_out.values for cut in self.cuts])
        return getattr(metrics, self.measure.name)(np.concatenate(predictions), actual)


@dataclass(frozen=True, eq=False)
class _AllFolds(Trial):
    trials: Sequence[Trial]
    measure: Measure

    def quality(self, fusion: Fusion) -> float:
        ranked = [trial.hits(fusion) for trial in self.trials if isinstance(trial, RankingTrial)]
        return _mean(ranked, self.measure) if ranked else sum(trial.quality(fusion) for trial in self.trials)


def _mean(hits: Sequence[Hits], measure: Measure) -> float:
    return float(np.concatenate([measure.of_hits(one, measure.k) for one in hits]).mean())
