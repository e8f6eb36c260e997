"""Finds the weights of a blend. The members answer once, for held-out data, and every blend reuses their answers."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import combinations_with_replacement, permutations, product
from typing import Any

import numpy as np

from recblend.arrays import Floats, Ints, Longs
from recblend.data.splits import Cut
from recblend.hybrids.fusing import Fusion
from recblend.hybrids.normalising import Normalisation, Normalised
from recblend.kernels.pool import run_blocks
from recblend.kernels.select import highest_columns
from recblend.scoring.pairs import predict_pairs
from recblend.scoring.protocol import Scorer
from recblend.scoring.quality import Hits, Questions
from recblend.scoring.queries import Queries
from recblend.scoring.topk import best_eligible, block_size

STEPS = 10
MOST_MEMBERS_ON_GRID = 4  # 286 blends. With more members the search climbs from blend to blend.
RAMPS = (0.0, 2.0, 8.0, 32.0)
MOST_USERS = 2000
MOST_RATINGS = 50_000
CANDIDATES_A_PLACE = 10
LEAST_WEIGHT = 1e-3


def weight_grid(members: int, steps: int = STEPS) -> list[tuple[float, ...]]:
    """Every way to share a weight of 1 in multiples of `1 / steps`; counted in whole steps, so rounding loses none."""
    ways = combinations_with_replacement(range(members), steps)
    return [tuple(way.count(member) / steps for member in range(members)) for way in ways]


class Trial(ABC):
    @abstractmethod
    def quality(self, fusion: Fusion) -> float:
        """Higher is better; 0 where nothing can be judged."""

    def best(self, start: Fusion, ramps: bool = False) -> Fusion:
        """The best weights and, if asked, ramps. `start` stays unless something beats it."""
        quality = cache(lambda fusion: self.quality(_floored(fusion)))
        best, last = start, None
        while best != last:
            last = best
            best = max([best, *(replace(best, weights=other) for other in _rivals(best.weights))], key=quality)
            if ramps:
                best = max([best, *(Fusion(best.weights, *pair) for pair in product(RAMPS, RAMPS))], key=quality)
        return _floored(best)


@dataclass(frozen=True, eq=False)
class RankingTrial(Trial):
    """Judges by NDCG@k, among each user's candidates: the items that a member or the even blend ranks high."""

    questions: Questions
    candidates: Ints
    members: tuple[Normalised, ...]
    item_events: Longs
    k: int

    @classmethod
    def of(
        cls, scorers: Sequence[Scorer], cut: Cut, normalise: Normalisation = "standard", k: int = 10
    ) -> RankingTrial:
        """The scorers must have been fitted on `cut.train`."""
        questions, counts = Questions.of(cut, MOST_USERS), cut.train.histories.item_counts
        depth, even = min(CANDIDATES_A_PLACE * k, len(counts)), Fusion((1.0,) * len(scorers))
        height, width = len(questions.users), depth * (len(scorers) + 1)
        candidates = np.empty((height, width), np.int32)
        members = tuple(
            Normalised(np.empty((height, width), np.float32), *np.empty((3, height), np.float32)) for _ in scorers
        )

        def ask(start: int, stop: int) -> None:
            block = questions.queries.take(slice(start, stop))
            answers = [Normalised.of(scorer.score(block), normalise) for scorer in scorers]
            rankings = [*(one.raw for one in answers), even.of_scores(answers, block.histories.lengths, counts[None])]
            found = np.sort(np.hstack([best_eligible(scores, block, depth)[0] for scores in rankings]))
            candidates[start:stop] = np.where(np.diff(found, prepend=-1) == 0, -1, found)
            for member, answer in zip(members, answers, strict=True):
                for name, values in vars(answer.of_items(candidates[start:stop])).items():
                    getattr(member, name)[start:stop] = values

        run_blocks(ask, height, block_size(len(counts)))
        return cls(questions, candidates, members, counts[candidates], k)

    def hits(self, fusion: Fusion) -> Hits:
        """The blend's lists beside the truth, for any metric of each user."""
        scores = fusion.of_scores(self.members, self.questions.queries.histories.lengths, self.item_events)
        places, _ = highest_columns(scores, self.k)
        lists = np.where(places >= 0, np.take_along_axis(self.candidates, places, axis=1), -1)
        return Hits.of(lists, self.questions.relevant)

    def quality(self, fusion: Fusion) -> float:
        return _mean(self.hits(fusion).ndcg(self.k))


@dataclass(frozen=True, eq=False)
class RatingTrial(Trial):
    """Judges by squared error, over the held-out ratings that any member predicts; each array has a row for each."""

    actual: Floats
    members: tuple[Floats, ...]
    user_events: Longs
    item_events: Longs

    @classmethod
    def of(cls, scorers: Sequence[Scorer], cut: Cut) -> RatingTrial:
        held_out, queries = cut.held_out, Queries.of(cut.train, histories=cut.known)
        chosen = cut.train.rng(MOST_RATINGS).permutation(len(held_out.items))[:MOST_RATINGS]
        users, items = held_out.users[chosen], held_out.items[chosen]
        silence = np.full(len(chosen), np.nan, np.float32)
        predicted = [predict_pairs(one, queries, users, items) if one.predicts_ratings else silence for one in scorers]
        return cls(
            held_out.values[chosen, None],
            tuple(ratings[:, None] for ratings in predicted),
            cut.known.lengths[users],
            cut.train.histories.item_counts[items, None],
        )

    def quality(self, fusion: Fusion) -> float:
        errors = fusion.of_ratings(self.members, self.user_events, self.item_events) - self.actual
        return -_mean(errors[~np.isnan(errors)] ** 2)


def _floored(fusion: Fusion) -> Fusion:
    """With no weight at 0, so that a member still answers for the items, such as new ones, that it alone knows."""
    return replace(fusion, weights=tuple(max(weight, LEAST_WEIGHT) for weight in fusion.weights))


def _rivals(weights: tuple[float, ...]) -> list[tuple[float, ...]]:
    if len(weights) <= MOST_MEMBERS_ON_GRID:
        return weight_grid(len(weights))
    alone, shares = np.eye(len(weights)), np.array(weights) / sum(weights)
    moved = [shares + min(taken @ shares, 1 / STEPS) * (given - taken) for given, taken in permutations(alone, 2)]
    return [tuple(rival.round(6).tolist()) for rival in (*alone, *moved)]


def _mean(values: Any) -> float:
    return float(values.mean(dtype=np.float64)) if len(values) else 0.0
