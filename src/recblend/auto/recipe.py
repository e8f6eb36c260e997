"""How `auto` is trained: rehearse on cuts of the data, teach the rankers, then fit the signals on everything."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from recblend.auto.evidence import Evidence
from recblend.auto.fashion import Favourites
from recblend.auto.habits import Habits
from recblend.auto.launches import Newcomers, handicaps
from recblend.auto.lessons import Lesson
from recblend.auto.mending import Mended
from recblend.auto.newcomers import Teachers
from recblend.auto.ranker import Ranker
from recblend.auto.ratings import fit_rating_predictor
from recblend.auto.rehearsals import NEW_ITEM_PARTS, Rehearsal, after_updates, in_visits, split_for, with_new_items
from recblend.auto.repeats import Repeats, learn_repeats
from recblend.auto.scorer import Ranking
from recblend.auto.signals import Plan, Shared
from recblend.auto.teaching import teach
from recblend.auto.traits import Traits
from recblend.auto.visits import Visits
from recblend.data.dataset import Dataset
from recblend.data.splits import Cut
from recblend.errors import SettingError
from recblend.kernels.pool import run_blocks, thread_count, threads
from recblend.models.fm import FM
from recblend.progress import track
from recblend.scoring.protocol import Model
from recblend.scoring.quality import Hits, Questions
from recblend.scoring.settings import setting
from recblend.scoring.topk import MOST_ITEMS_FOR_DENSE_PASSES, top_k

Lessons = list[Lesson | None]

TEACHING_STREAM = 105
EFFORT, MOST_CUTS = 1.3e6, 8
MOST_DRAWS, FEWEST_CUTS_AT_ONCE = 6, 4
SPLITS = {"random": "random events", "next": "each user's latest events", "future": "the latest events of the log"}


class Rehearsed(NamedTuple):
    returning: Lessons
    visitors: Lessons  # who give no times
    updated: Lessons
    visits: Lessons  # under way


@dataclass(frozen=True)
class Auto(Model):
    """Picks its signals from the data, and learns from held-out events how far to trust each."""

    name = "auto"
    shortlist: int = setting(200, "Items that the ranker orders for each user", 10, 5000, (100, 400), True)
    lists: int = setting(8000, "Validation lists that the ranker learns from, at most", 100, 1_000_000)
    members: tuple[Model, ...] = ()  # further signals

    def __post_init__(self) -> None:
        if not isinstance(self.members, tuple | list) or not all(isinstance(one, Model) for one in self.members):
            raise SettingError(f"auto: members must be a list of models, not {self.members!r}.")
        object.__setattr__(self, "members", tuple(self.members))
        super().__post_init__()

    def fit(self, data: Dataset) -> Ranking | Habits:
        with threads(None):
            ranking = self._ranking(data)
            again = learn_repeats(data) if data.has_repeats and data.has_times else None
        return ranking if again is None else Habits(ranking, Repeats.of(data), again)

    def _ranking(self, data: Dataset) -> Ranking:
        plan, lessons = self.rehearse(data)
        ratings = fit_rating_predictor(data) if data.feedback.has_ratings else None
        shared = Shared.of(data, None)._replace(predictor=ratings.base if isinstance(ratings, Mended) else ratings)
        evidence = self.evidence(plan, data, shared)
        rng, report = data.rng(TEACHING_STREAM), []

        def taught(case: str, lessons: Lessons, known: Evidence, steadying: float = 0.0) -> Ranker:
            lesson = Lesson.joined(lessons)
            lessons.clear()
            ranker, verdict = teach(lesson, known, rng, steadying)
            report.append(f"  {case}: {verdict or 'too few to learn from, so a fixed blend'}.")
            return ranker

        steadying, for_visitors, newcomers = 0.3 if plan.split == "future" else 0.0, None, None
        if data.has_times:
            for_users = taught("known users", lessons.returning, evidence, steadying)
            for_visitors = taught("visitors", lessons.visitors, evidence.timeless)
        else:  # Then a visitor is just a user with a short history.
            for_users = taught("users and visitors", lessons.returning + lessons.visitors, evidence)
        if data.catalogue.has_content and len(data.histories.items):
            rater = plan.rater if isinstance(plan.rater, FM) else None  # MF has no opinion on new items.
            teachers = Teachers.of(data, shared if rater else shared._replace(predictor=None))
            of_new = teachers.evidence(data, self.shortlist)
            for_new = taught("new items", self._rehearse_new_items(data, rater), of_new, 0.7)
            newcomers = Newcomers.of(teachers, of_new, for_new, handicaps(data), data)
        counts = data.histories.item_counts.astype(np.float32)
        ranking = Ranking(evidence, for_users, for_visitors, newcomers, ratings, counts, ())
        if plan.split == "future":
            for_stale = taught("known users, after updates", lessons.updated, evidence, steadying)
            visits = Visits.of(taught("during a visit", lessons.visits, evidence, steadying / 2), data)
            favourites = Favourites.of(data, evidence.signals)
            ranking = replace(ranking, stale_ranker=for_stale, visits=visits, favourites=favourites)
        names = ", ".join(dict.fromkeys(signal.name.partition(",")[0] for signal in evidence.signals))
        heading = f"Signals: {names}.", f"NDCG@10 in validation, holding out {SPLITS[plan.split]}:"
        return replace(ranking, lines=(*heading, *report))

    def rehearse(self, data: Dataset) -> tuple[Plan, Rehearsed]:
        plan, cuts = Plan.of(data, split_for(data), self.members), _cuts_affordable(data)
        most = self.lists // max(cuts, 2)
        if not plan.is_large and _is_like((first := Rehearsal.of(data, plan.split, 0, most).returning).train, data):
            plan = _with_best_penalties(plan, first)

        def lessons(number: int) -> Rehearsed:
            rehearsal = Rehearsal.of(data, plan.split, number, most)
            if not _is_like(train := rehearsal.returning.train, data):
                return Rehearsed([], [], [], [])
            evidence = self.evidence(plan, train)
            visitors = np.count_nonzero(rehearsal.visitors.held_out.lengths > 1)
            draws = number * MOST_DRAWS + np.arange(np.clip(most // (2 * visitors + 1), 1, MOST_DRAWS))
            told = [Lesson.of(evidence.timeless, rehearsal.told(draw), most // 2) for draw in draws.tolist()]
            found = Rehearsed([Lesson.of(evidence, rehearsal.returning, most)], told, [], [])
            if plan.split == "future":
                later, fewer = after_updates(data, train, number, most), most // 2 if plan.is_large else most
                extended = replace(evidence.extend(later.train), pool=later.train.histories.item_counts > 0)
                found.updated.append(Lesson.of(extended, later, fewer))
                for known, cut in (evidence, rehearsal.returning), (extended, later):
                    found.visits.append(Lesson.of(known, in_visits(cut, number, fewer // 2), fewer // 4))
            return found

        by_cut = _for_each_cut(lessons, cuts, "Rehearsing with users and visitors")
        return plan, Rehearsed(*(list(chain.from_iterable(case)) for case in zip(*by_cut, strict=True)))

    def _rehearse_new_items(self, data: Dataset, rater: FM | None) -> Lessons:
        cuts = min(NEW_ITEM_PARTS, 1 + _cuts_affordable(data))

        def lesson(number: int) -> Lesson | None:
            cut = with_new_items(data, number)
            if not _is_like(cut.train, data):
                return None
            teachers = Teachers.of(cut.train, Shared.of(cut.train, rater))
            evidence = teachers.evidence(cut.train, self.shortlist, cut.candidates)
            return Lesson.of(evidence, cut, self.lists // 2 // cuts, fold=number)

        return _for_each_cut(lesson, cuts, "Rehearsing with new items")

    def evidence(self, plan: Plan, data: Dataset, shared: Shared | None = None) -> Evidence:
        signals, known = plan.signals(data, shared or Shared.of(data, plan.rater)), data.histories.item_counts > 0
        return Evidence(
            signals, Traits.counted(data), known, self.shortlist, None, data.n_items > MOST_ITEMS_FOR_DENSE_PASSES
        )


def _cuts_affordable(data: Dataset) -> int:
    """Small data needs many cuts to give enough lists, and can pay for them."""
    size = len(data.histories.items) + 5 * (data.n_users + data.n_items)
    return int(np.clip(round(EFFORT / size), 1, MOST_CUTS))


def _for_each_cut[T](work: Callable[[int], T], cuts: int, label: str) -> list[T]:
    """Many cuts are small ones, which keep the threads busier side by side than in turn."""
    if cuts >= max(thread_count(), FEWEST_CUTS_AT_ONCE):
        return run_blocks(lambda number, _: work(number), cuts, 1, label)
    return list(map(work, track(range(cuts), label)))


def _is_like(train: Dataset, data: Dataset) -> bool:
    """A cut of very little data may be left without events or content."""
    return len(train.histories.items) > 0 and train.catalogue.has_content == data.catalogue.has_content


def _with_best_penalties(plan: Plan, cut: Cut) -> Plan:
    """They are the settings that matter most. Where popularity is flat, the usual ones are far too high."""
    asked = Questions.of(cut, most=2000)
    if len(asked.users) < 100:
        return plan

    def quality(model: Model) -> float:
        lists = top_k(model.fit(cut.train), asked.queries, 100)
        return float(Hits.of(lists.items, asked.relevant).ndcg(100).mean())

    def best(model: Any, *factors: float) -> Any:
        return max((replace(model, regularization=one * model.regularization) for one in factors), key=quality)

    return replace(plan, ease=best(plan.ease, 1, 1 / 3, 3), als=best(plan.als, 1, 1 / 4))
