"""One fold of an evaluation: every model trains on the same data, and answers as it would answer its users."""

import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from recblend.arrays import Floats, Ints
from recblend.data.dataset import Dataset
from recblend.data.loading import Reading
from recblend.data.splits import Cut, Folds
from recblend.errors import DataError
from recblend.evaluation.external import external_answers
from recblend.evaluation.truth import Answers, Fold, Truth
from recblend.kernels import pool
from recblend.progress import track
from recblend.recommender import Recommender, train
from recblend.scoring.protocol import Model
from recblend.scoring.queries import Queries

USERS_PER_BATCH = 8_192
FALLBACK_SHARE = 0.05
FALLBACK_NOTE = f"popularity filled over {FALLBACK_SHARE:.0%} of the places in its lists, where it had no opinion."

# Runs a function over independent tasks and gives the results in order, as `map` does.
Mapper = Callable[[Callable[[Any], Any], Iterable[Any]], Iterable[Any]]


@dataclass(frozen=True, eq=False)
class Comparison:
    data: Dataset
    test: Folds | Dataset  # how to cut the data, or what was set aside from it elsewhere
    models: Mapping[str, Model | Recommender]
    answers: Mapping[str, Any]  # tables that other tools made
    reading: Reading
    depth: int
    threads: int | None

    @property
    def fold_count(self) -> int:
        return self.test.count if isinstance(self.test, Folds) else 1

    def cut(self, fold: int) -> tuple[Cut, Truth]:
        if isinstance(self.test, Folds):
            cut = checked_cut(self.test, self.data, fold)
            return cut, Truth.of(cut)
        truth = Truth.given(self.data, self.test)
        if not len(truth.held_out.items):
            raise DataError(
                "Every row of the test data is in the training data too. Test on rows that it has not seen."
            )
        catalogue, held_out = self.data.catalogue, truth.held_out
        if len(catalogue.remarks):
            catalogue = catalogue.without_remarks(truth.users.values.gather(held_out.users), pl.Series(held_out.items))
        return Cut(replace(self.data, catalogue=catalogue), self.data.histories, held_out), truth

    def run(self, fold: int) -> Fold:
        """Depends on nothing but this object, so folds can run anywhere."""
        with pool.threads(self.threads):
            cut, truth = self.cut(fold)
            answers = {
                name: external_answers(name, table, self.reading, cut, truth, self.depth)
                for name, table in self.answers.items()
            }
            for name, model in track(self.models.items(), "Models"):
                answers[name] = answers_of(model, cut, truth, self.depth)
        return Fold(truth, answers)


def checked_cut(folds: Folds, data: Dataset, fold: int) -> Cut:
    cut = folds.cut(data, fold)
    for side, events in (("held out", cut.held_out), ("left to train on", cut.train.histories)):
        if not len(events.items):
            raise DataError(
                f"With the split '{folds.split}', nothing of {data.description} is {side}. "
                f"Try {'fewer folds, ' if folds.count > 1 else ''}another split or more data."
            )
    return cut


def answers_of(model: Model | Recommender, cut: Cut, truth: Truth, depth: int) -> Answers:
    started = time.perf_counter()
    trained = model if isinstance(model, Recommender) else train(cut.train, model)
    train_seconds = None if trained is model else time.perf_counter() - started
    trained.lists(queries_of(cut, truth.test_users[:1]), depth)  # Loading the kernels is no part of answering.
    started = time.perf_counter()
    batches = np.split(truth.test_users, range(USERS_PER_BATCH, len(truth.test_users), USERS_PER_BATCH))
    lists = [trained.lists(queries_of(cut, users), depth) for users in track(batches, "Ranking")]
    answer_seconds = time.perf_counter() - started
    items = np.concatenate([batch.items for batch in lists])
    from_fallback = np.concatenate([batch.from_fallback for batch in lists])[truth.is_judged]
    notes = (FALLBACK_NOTE,) if from_fallback.sum() > FALLBACK_SHARE * from_fallback.size else ()
    return Answers(items, predictions_of(trained, cut, truth), train_seconds, answer_seconds, notes)


def predictions_of(trained: Recommender, cut: Cut, truth: Truth) -> Floats | None:
    if trained.biases is None or not truth.feedback.has_ratings:
        return None
    events = truth.held_out
    items = np.where(events.items < cut.train.n_items, events.items, np.int32(-1))
    return trained.ratings(queries_of(cut, np.arange(len(events), dtype=np.int32)), events.users, items)


def queries_of(cut: Cut, users: Ints) -> Queries:
    """Users beyond the training data's own are cold users."""
    return Queries.of(cut.train, np.where(users < cut.train.n_users, users, np.int32(-1)), cut.known, cut.candidates)
