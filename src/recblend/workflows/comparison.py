"""One fold of an evaluation: every model trains on the same data, and answers as it would answer its users."""

import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from recblend.arrays import Floats, Ints
from recblend.data.dataset import Dataset
from recblend.data.ids import Ids
from recblend.data.loading import Reading
from recblend.data.splits import Cut
from recblend.evaluation.external import external_answers
from recblend.evaluation.placements import ASKED_WITHOUT_A_USER, AUDIENCE
from recblend.evaluation.truth import Answers, Fold, Truth, listable_in
from recblend.kernels import pool
from recblend.progress import track
from recblend.recommender import Context, Recommender, Request, train
from recblend.rules import PlacementSpec
from recblend.scoring.protocol import Model
from recblend.scoring.queries import Queries
from recblend.scoring.topk import Lists
from recblend.workflows.plans import Plan

USERS_PER_BATCH = 8_192
FALLBACK_SHARE = 0.05
FALLBACK_NOTE = f"popularity filled over {FALLBACK_SHARE:.0%} of the places in its lists, where it had no opinion."
FOR_YOU = PlacementSpec("for-you", "for-you")

# Runs a function over independent tasks and gives the results in order, as `map` does.
Mapper = Callable[[Callable[[Any], Any], Iterable[Any]], Iterable[Any]]


@dataclass(frozen=True, eq=False)
class Comparison:
    plan: Plan
    models: Mapping[str, Model | Recommender]
    answers: Mapping[str, Any]  # tables that other tools made
    reading: Reading
    depth: int
    threads: int | None
    placement: PlacementSpec = FOR_YOU

    def cut(self, fold: int) -> tuple[Cut, Truth]:
        """What models train on, and what they are asked first."""
        return next(self.plan.steps(fold))

    def run(self, fold: int) -> list[Fold]:
        """One result for each step. It depends on nothing but this object, so folds can run anywhere."""
        done: list[Fold] = []
        kept: dict[str, tuple[Recommender, float | None]] = {}
        with pool.threads(self.threads):
            for cut, truth in self.plan.steps(fold):
                answers = {
                    name: external_answers(name, table, self.reading, cut, truth, self.depth)
                    for name, table in self.answers.items()
                }
                for name, model in track(self.models.items(), f"Step {len(done) + 1}" if done else "Models"):
                    trained, seconds = kept.get(name) or _trained(model, cut.train)
                    trained = trained.with_data(cut.train) if done else trained
                    own = answers_of(trained, cut, truth, self.depth, self.placement)
                    answers[name] = replace(own, train_seconds=seconds)
                    if self.plan.split == "replay":  # Otherwise one model at a time is in memory.
                        kept[name] = trained, seconds
                done.append(Fold(truth, answers))
        return done


def _trained(model: Model | Recommender, data: Dataset) -> tuple[Recommender, float | None]:
    if isinstance(model, Recommender):
        return model, None
    started = time.perf_counter()
    return train(data, model), time.perf_counter() - started


def answers_of(trained: Recommender, cut: Cut, truth: Truth, depth: int, placement: PlacementSpec = FOR_YOU) -> Answers:
    """The model may number users and items in its own way, so they are matched by id."""
    positions, available = _positions(truth.users, trained.data.users), listable_in(trained.data, cut)

    def lists(rows: Ints) -> Lists:
        if truth.placement == AUDIENCE:
            return trained.audience_lists(rows, depth)[0]
        users = np.full_like(rows, -1) if truth.placement in ASKED_WITHOUT_A_USER else positions[rows]
        queries = _queries(trained, cut, users)
        context = None if truth.context is None else Context.of_positions(truth.context.take(rows))
        request = Request(
            placement, queries.histories, users, context, k=depth, available=available, events=queries.events
        )
        return trained.respond(request).lists

    lists(truth.test_users[:1])  # Loading the kernels is no part of answering.
    started = time.perf_counter()
    batches = np.split(truth.test_users, range(USERS_PER_BATCH, len(truth.test_users), USERS_PER_BATCH))
    found = [lists(rows) for rows in track(batches, "Ranking")]
    seconds = time.perf_counter() - started
    items = np.concatenate([batch.items for batch in found])
    if truth.placement != AUDIENCE:
        items = np.where(items >= 0, _positions(trained.data.items, truth.items)[items], np.int32(-1))
    from_fallback = np.concatenate([batch.from_fallback for batch in found])[truth.is_judged]
    notes = (FALLBACK_NOTE,) if from_fallback.sum() > FALLBACK_SHARE * from_fallback.size else ()
    return Answers(items, predictions_of(trained, cut, truth), answer_seconds=seconds, notes=notes)


def predictions_of(trained: Recommender, cut: Cut, truth: Truth) -> Floats | None:
    if trained.biases is None or not truth.feedback.has_ratings or truth.placement != "for-you":
        return None
    events, data = truth.held_out, trained.data
    queries = _queries(trained, cut, _positions(truth.users, data.users))
    return trained.ratings(queries, events.users, _positions(truth.items, data.items)[events.items])


def _queries(trained: Recommender, cut: Cut, users: Ints) -> Queries:
    """With the model's own histories, unless the split tells it others."""
    return Queries.of(trained.data, users, None if cut.known is cut.train.histories else cut.known)


def _positions(ids: Ids, among: Ids) -> Ints:
    return np.arange(len(ids), dtype=np.int32) if ids is among else among.find(ids.values)
