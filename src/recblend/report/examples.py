"""A few users' histories beside their lists, and what those lists missed."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from recblend.arrays import Doubles
from recblend.data.splits import Cut
from recblend.evaluation.measures import Measure
from recblend.evaluation.placements import AUDIENCE
from recblend.evaluation.results import Results
from recblend.evaluation.wording import number, percent
from recblend.recommender.reasons import name_of
from recblend.scoring.quality import Hits

ITEMS_SHOWN, MODELS_SHOWN = 10, 2


class Entry(NamedTuple):
    title: str
    note: str = ""
    is_hit: bool = False


@dataclass(frozen=True)
class Column:
    entries: list[Entry]
    total: int  # of which the first few are shown


@dataclass(frozen=True)
class Example:
    caption: str
    user: str
    history: Column
    context: Column | None
    missed: Column  # what is relevant, and not in the first model's list
    lists: dict[str, Column]


def examples(results: Results, cut: Cut, measure: Measure) -> list[Example]:
    """Of the first fold. They show the range of the best model's lists, and not only its successes."""
    truth, answers = results.folds[0].truth, results.folds[0].answers
    with_lists = [(model, found) for model in results.models if (found := answers[model].lists) is not None]
    lists = {model: found[:, : measure.k] for model, found in with_lists[:MODELS_SHOWN]}
    judged = np.flatnonzero(truth.is_judged)
    if not len(judged) or truth.placement == AUDIENCE:
        return []
    hits = {model: Hits.of(found, truth.relevant) for model, found in lists.items()}
    best = next(iter(lists))

    def title(item: int) -> str:
        return name_of(cut.train, item) if item < cut.train.n_items else str(truth.items.values[item])

    def plain(items: np.ndarray) -> Column:
        return Column([Entry(title(item)) for item in items[:ITEMS_SHOWN].tolist()], len(items))

    def rated(items: np.ndarray, values: np.ndarray) -> Column:
        if not truth.feedback.has_ratings:
            return plain(items)
        pairs = zip(items[:ITEMS_SHOWN].tolist(), values.tolist(), strict=False)
        return Column([Entry(title(item), f"{value:g}") for item, value in pairs], len(items))

    def listed(model: str, row: int) -> Column:
        pairs = zip(lists[model][row].tolist(), hits[model].grades[row].tolist(), strict=True)
        entries = [Entry(title(item), is_hit=grade > 0) for item, grade in pairs if item >= 0]
        return Column(entries[:ITEMS_SHOWN], len(entries))

    def example(row: int, caption: str) -> Example:
        user = int(truth.test_users[row])
        history = cut.known.take(np.array([user if user < len(cut.known) else -1], np.int32))
        held_out, values = truth.held_out.matrix().row(user)
        is_missed = truth.feedback.is_liked(values) & ~np.isin(held_out, lists[best][row])
        return Example(
            caption,
            user=str(truth.users.values[user]),
            history=rated(history.items[::-1], history.values[::-1]),
            context=None if truth.context is None else plain(truth.context.matrix().row(user)[0]),
            missed=plain(held_out[is_missed]),
            lists={model: listed(model, row) for model in lists},
        )

    scores = measure.of_hits(hits[best], measure.k)[judged]
    return [example(int(judged[place]), _caption(scores, place, measure, best)) for place in _picked(scores)]


def _picked(scores: Doubles) -> list[int]:
    """A high, a middling and a low score, no two the same. The first two have hits, since many users have none."""
    order = np.argsort(scores, kind="stable")
    with_hits = order[scores[order] > 0]
    places = [with_hits[int(share * len(with_hits))] for share in (0.9, 0.5) if len(with_hits)]
    places.append(order[int(0.1 * (len(order) - len(with_hits) or len(order)))])
    return list({scores[place]: int(place) for place in places}.values())


def _caption(scores: Doubles, place: int, measure: Measure, model: str) -> str:
    score = scores[place]
    if not score:
        return f"No hit from {model}, as for {percent(np.mean(scores == 0))} of users."
    return f"{measure.label} {number(score)} from {model}, more than for {percent(np.mean(scores < score))} of users."
