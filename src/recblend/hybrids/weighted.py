"""The weighted hybrid: a blend of the members' normalised scores."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np

from recblend.arrays import Floats, Ints
from recblend.data.dataset import Dataset
from recblend.data.splits import validation_cut
from recblend.hybrids.fusing import Fusion
from recblend.hybrids.members import Combined, Team, predictions, reasons_of
from recblend.hybrids.normalising import Normalisation, Normalised
from recblend.hybrids.weights import RankingTrial, RatingTrial
from recblend.models.als import ALS
from recblend.models.content import Content
from recblend.scoring.explanation import Explanation
from recblend.scoring.protocol import Member, Scorer
from recblend.scoring.queries import Queries
from recblend.scoring.settings import setting


@dataclass(frozen=True)
class Weighted(Team):
    """Adds up the members' normalised scores, and averages their predicted ratings."""

    name = "weighted"
    members: tuple[Member, ...] = (Member(ALS(content=0), 0.6), Member(Content(), 0.4))
    normalise: Normalisation = setting("standard", "How each member's scores for a user are put on one scale")
    user_ramp: float = setting(0.0, "The user's events at which each member but the last has half its weight")
    item_ramp: float = setting(0.0, "The item's events at which each member but the last has half its weight")
    learn: bool = setting(False, "Choose the weights on validation data")
    learn_ramps: bool = setting(False, "Choose the weights and both ramps on validation data")

    def fit(self, data: Dataset) -> WeightedScorer:
        total = sum(weight for _, weight in self.members)
        for_scores = for_ratings = Fusion(tuple(w / total for _, w in self.members), self.user_ramp, self.item_ramp)
        learns = self.learn or self.learn_ramps
        if learns:
            for_scores, for_ratings = self._learned(data, for_scores)
        scorers = tuple(model.fit(data) for model, _ in self.members)
        findings = (self._finding(for_scores),) if learns else ()
        counts = data.histories.item_counts.astype(np.int32)
        return WeightedScorer(scorers, self.normalise, for_scores, for_ratings, counts, findings)

    def _learned(self, data: Dataset, start: Fusion) -> tuple[Fusion, Fusion]:
        """Members that had seen the validation data would win by remembering it, so they are fitted without."""
        cut = validation_cut(data)
        if not len(cut.train.histories.items):
            return start, start
        scorers = [model.fit(cut.train) for model, _ in self.members]
        return (
            RankingTrial.of(scorers, cut, self.normalise).best(start, self.learn_ramps),
            RatingTrial.of(scorers, cut).best(start, self.learn_ramps),
        )

    def _finding(self, fusion: Fusion) -> str:
        named = zip(self.members, fusion.weights, strict=True)
        ramps = f"; user_ramp {fusion.user_ramp:g}, item_ramp {fusion.item_ramp:g}" if self.learn_ramps else ""
        return f"Learned weights: {', '.join(f'{model.name} {weight:.2g}' for (model, _), weight in named)}{ramps}."


@dataclass(frozen=True, eq=False)
class WeightedScorer(Combined):
    members: tuple[Scorer, ...]
    normalise: Normalisation
    for_scores: Fusion
    for_ratings: Fusion
    item_events: Annotated[Ints, "items"]  # those that the members learned from; -1 for an item added since
    findings: tuple[str, ...]

    @property
    def scorers(self) -> tuple[Scorer, ...]:
        return self.members

    def _score(self, queries: Queries, items: Ints | None) -> Floats:
        return self._fused(self._normalised(member.score(queries) for member in self.members), queries, items)

    def similar(self, queries: Queries) -> Floats:
        answers = self._normalised(member.similar(queries) for member in self.members)
        return replace(self.for_scores, user_ramp=0).of_scores(answers, queries.histories.lengths, self._events(None))

    def _predict(self, queries: Queries, items: Ints | None) -> Floats:
        ratings = [predictions(member, queries, items) for member in self.members]
        return self.for_ratings.of_ratings(ratings, queries.histories.lengths, self._events(items))

    def explain_each(self, query: Queries, items: Ints) -> list[Explanation]:
        fusion, answers = self.for_scores, self._normalised(member.score(query) for member in self.members)
        shares = fusion.shares(answers, query.histories.lengths)[:, 0]
        trusts = fusion.trusts(self._events(items), fusion.item_ramp)
        by_member = []
        for member, answer, share, trust in zip(self.members, answers, shares, trusts, strict=True):
            reasons = reasons_of(member, query, items, ~np.isnan(answer.raw[0, items]) & (share > 0))
            by_member.append(map(Explanation.scaled, reasons, share * answer.scales[0] * trust, strict=True))
        return [
            Explanation.joined(reasons).adding_up_to(score, Weighted.name)
            for score, *reasons in zip(self._fused(answers, query, items[None])[0], *by_member, strict=True)
        ]

    @property
    def summary(self) -> tuple[str, ...]:
        return super().summary + self.findings

    def _normalised(self, answers: Iterable[Floats]) -> list[Normalised]:
        return [Normalised.of(scores, self.normalise) for scores in answers]

    def _fused(self, answers: list[Normalised], queries: Queries, items: Ints | None) -> Floats:
        wanted = [answer.of_items(items) for answer in answers]
        return self.for_scores.of_scores(wanted, queries.histories.lengths, self._events(items))

    def _events(self, items: Ints | None) -> Ints:
        return np.maximum(self.item_events[None] if items is None else self.item_events[items], 0)

    def is_sound(self) -> bool:
        return 0 < len(self.members) == len(self.for_scores.weights) == len(self.for_ratings.weights)
