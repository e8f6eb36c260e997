"""The trained default model."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Self

import numpy as np

from recblend.arrays import Flags, Floats, Ints
from recblend.auto.evidence import Evidence, Shortlists
from recblend.auto.fashion import Favourites
from recblend.auto.launches import Newcomers
from recblend.auto.ranker import Ranker
from recblend.auto.rough import SparseRough
from recblend.auto.traits import Label, by_label
from recblend.auto.visits import Visits
from recblend.data.dataset import Dataset
from recblend.kernels.evidence import lay_out
from recblend.kernels.products import cosines
from recblend.kernels.sparse import Sparse
from recblend.models.als import Factors
from recblend.scoring.explanation import Explanation, Part
from recblend.scoring.protocol import Scorer, picked
from recblend.scoring.queries import Queries, Weighting
from recblend.scoring.topk import best_eligible

SIGNALS_TRACED, ITEMS_TRACED = 4, 3
CONTENT_IN_SIMILARITY = 0.7
STALE_GROWTH = 1.01  # of the log since training


@dataclass(frozen=True, eq=False)
class Ranked:
    evidence: Evidence
    ranker: Ranker  # that of a single query
    shortlists: Shortlists
    scores: Floats


@dataclass(frozen=True, eq=False)
class Ranking(Scorer):
    """Shortlists of known items and of new ones, each scored by a ranker. Other items follow in a rough order."""

    evidence: Evidence
    ranker: Ranker
    timeless_ranker: Ranker | None  # for histories without times, where the data has them
    newcomers: Newcomers | None
    ratings: Scorer | None
    counts: Annotated[Floats, "items"]  # of events in training
    lines: tuple[str, ...]
    stale_ranker: Ranker | None = None  # knows how far to trust signals that the log has moved on from
    met: Annotated[Flags | None, "items"] = None  # the items with events, once it is that ranker's turn
    visits: Visits | None = None
    favourites: Favourites | None = None  # for those with neither history nor attributes

    @property
    def summary(self) -> tuple[str, ...]:
        return self.lines

    def _score(self, queries: Queries, items: Ints | None) -> Floats:
        lengths = queries.histories.lengths
        if lengths.all():
            return picked(self._laid_out(self._ranked(queries)), items)
        scores = np.full(queries.histories.shape, np.nan, np.float32)
        strangers = queries.cold
        if self.favourites is not None:
            scores[strangers] = self.favourites.score(queries.take(slice(0, 1)))
        for marked in lengths > 0, (lengths == 0) & ~strangers:
            if len(rows := np.flatnonzero(marked).astype(np.int32)):
                scores[rows] = self._laid_out(self._ranked(queries.take(rows)))
        return picked(scores, items)

    def best(self, queries: Queries, k: int) -> tuple[Ints, Floats] | None:
        if not queries.histories.lengths.all():
            return None
        ranked = self._ranked(queries)
        items, scores = _side_by_side(ranked)
        listed = SparseRough(Sparse.of_lists(items, scores, items >= 0, queries.histories.n_items))
        if listed.personal.lengths.min(initial=k) >= k:
            return listed.best(queries, k)
        return best_eligible(self._laid_out(ranked), queries, k)

    def _ranked(self, queries: Queries) -> list[Ranked]:
        """For queries that all have a history, or all have none."""
        histories = queries.histories
        is_timed = histories.times is not None and len(histories.times) > 0
        if is_timed and self.met is not None:
            return self._stale._ranked(queries)
        if self.timeless_ranker is not None and not is_timed:
            ranked = [self._stage(queries, self.evidence.timeless, self.timeless_ranker)]
        else:
            ranked = [self._stage(queries, self.evidence, self.ranker, self.visits)]
        if (new := self.newcomers) is not None:
            is_filled = np.count_nonzero(self.evidence.allowed(queries)) >= self.evidence.length
            of_new = new.contenders if is_filled else new.evidence
            ranked += [self._stage(queries, of_new, new.ranker)] if of_new.allowed(queries).any() else []
        return ranked

    def _stage(self, queries: Queries, evidence: Evidence, ranker: Ranker, visits: Visits | None = None) -> Ranked:
        shortlists = evidence.shortlists(queries)
        if visits is None or not (visiting := visits.under_way(queries.histories)).any():
            scores = ranker.score(shortlists.features)
        elif visiting.all():
            ranker, scores = visits.ranker, visits.ranker.score(shortlists.features)
        else:
            scores = np.empty(shortlists.items.shape, np.float32)
            for rows, theirs in (visiting, visits.ranker), (~visiting, ranker):
                scores[rows] = theirs.score(shortlists.features[rows])
        for _, bonus in self._bonuses(queries, evidence, shortlists.items):
            scores += bonus
        return Ranked(evidence, ranker, shortlists, scores)

    @cached_property
    def _stale(self) -> Ranking:
        """That ranker has also learned what a new item's events say, so it takes over from content at the first."""
        assert self.stale_ranker is not None and self.met is not None
        known, new = replace(self.evidence, pool=self.met), self.newcomers
        if new is not None:
            new = replace(new, evidence=replace(new.evidence, pool=new.evidence.pool & ~self.met))
        return replace(self, evidence=known, ranker=self.stale_ranker, newcomers=new, met=None)

    def _bonuses(self, queries: Queries, evidence: Evidence, items: Ints) -> Iterator[tuple[Label, Floats]]:
        """What no held-out event can teach."""
        if self.newcomers is not None and evidence.reference is not None:
            yield ("popular", "popularity"), self.newcomers.bonuses[items]
        if self.favourites is not None and not len(queries.histories.items):
            yield ("trending", "popularity"), self.favourites.lifts[items]
        if queries.include_seen:
            yield ("had before", "collaborative"), np.nan_to_num(picked(queries.weights(Weighting()).dense(), items))

    @staticmethod
    def _laid_out(ranked: list[Ranked]) -> Floats:
        rough = ranked[0].shortlists.rough.dense()
        for other in ranked[1:]:
            np.copyto(rough, other.shortlists.rough.dense(), where=other.evidence.pool)
        lay_out(rough, *_side_by_side(ranked))
        return rough

    def _predict(self, queries: Queries, items: Ints | None) -> Floats:
        assert self.ratings is not None
        return self.ratings.predict(queries, items)

    @property
    def predicts_ratings(self) -> bool:
        return self.ratings is not None

    def explain(self, query: Queries, item: int) -> Explanation:
        return self.explain_each(query, np.array([item], np.int32))[0]

    def explain_each(self, query: Queries, items: Ints) -> list[Explanation]:
        if self.favourites is not None and query.cold[0]:
            return self.favourites.explain_each(query, items)
        ranked = self._ranked(query)
        scores = self._laid_out(ranked)[0]
        explanations = []
        for item in items.tolist():
            stage = next((one for one in ranked if item in one.shortlists.items[0]), None)
            if stage is None:
                explanations.append(Explanation.whole("below the shortlist", "baseline", scores[item]))
            else:
                explanations.append(self._explained(query, stage, item).adding_up_to(scores[item], "an average item"))
        return explanations

    def _explained(self, query: Queries, stage: Ranked, item: int) -> Explanation:
        """The ranker's credit to each feature. That of the strongest signals goes on to the user's items."""
        evidence, place = stage.evidence, stage.shortlists.items[0] == item
        credits = stage.ranker.credits(stage.shortlists.features[0][:, place])[:, 0].tolist()
        totals = by_label(evidence.labels, credits)
        for label, bonus in self._bonuses(query, evidence, np.array([[item]], np.int32)):
            totals[label] += float(bonus[0, 0])
        by_credit = sorted(zip(credits, evidence.signals, strict=False), key=lambda pair: pair[0])
        strongest = {
            (signal.name, signal.kind): signal.scorer for _, signal in by_credit if signal.kind != "popularity"
        }
        traced = sorted(strongest, key=lambda label: -totals[label])[:SIGNALS_TRACED]
        parts: list[Part] = []
        for label, amount in totals.items():
            sources = _sources(strongest[label], query, item) if label in traced and amount > 0 else []
            whole = sum(part.amount for part in sources)
            parts += [Part(*label, amount * part.amount / whole, part.item, part.shares) for part in sources]
            parts += [Part(*label, amount)] if amount and not sources else []
        return Explanation(tuple(parts))

    def similar(self, queries: Queries) -> Floats:
        """Cosines of factors, trusted as far as both items had events, plus cosines of content."""
        trust = np.sqrt(self._trust[queries.histories.items][:, None] * self._trust)
        factors = self._factors
        alike = np.nan_to_num(cosines(factors[queries.histories.items], factors)) * trust
        if self.newcomers is not None:
            alike += CONTENT_IN_SIMILARITY * np.nan_to_num(self.newcomers.teachers.highest.similar(queries))
        alike[~alike.any(axis=1)] = np.nan
        return alike

    @cached_property
    def _trust(self) -> Floats:
        counts = np.nan_to_num(self.counts)
        return counts / (counts + 10)

    @cached_property
    def _factors(self) -> Floats:
        """Whitened, or the few directions that all popular items share would decide."""
        als = next(signal.scorer for signal in self.evidence.signals if isinstance(signal.scorer, Factors))
        return np.divide(np.nan_to_num(als.factors), als.diagonal, dtype=np.float32)

    def extend(self, data: Dataset) -> Self:
        new, met = self.newcomers, data.histories.item_counts > 0
        is_stale = len(data.histories.items) > STALE_GROWTH * np.nansum(self.counts, dtype=np.float64)
        grown = replace(super().extend(data), met=met if is_stale and self.stale_ranker is not None else None)
        if new is None:  # With no content to go by, an item joins the others at its first event.
            return replace(grown, evidence=replace(grown.evidence, pool=met))
        teachers, evidence = new.teachers, new.evidence
        if data.catalogue is not teachers.ridge.catalogue:
            teachers = teachers.extend(data)
            evidence = teachers.evidence(data, evidence.length)
        return replace(grown, newcomers=Newcomers.of(teachers, evidence, new.ranker, new.handicaps, data))

    def is_sound(self) -> bool:
        if self.met is not None and self.stale_ranker is None:
            return False
        cases = (
            (self.evidence, self.ranker),
            (self.evidence, self.stale_ranker),
            (self.evidence, None if self.visits is None else self.visits.ranker),
            (self.evidence.timeless, self.timeless_ranker),
        )
        return all(ranker is None or len(evidence.labels) == len(ranker.weights) for evidence, ranker in cases)


def _side_by_side(ranked: list[Ranked]) -> tuple[Ints, Floats]:
    return np.hstack([one.shortlists.items for one in ranked]), np.hstack([one.scores for one in ranked])


def _sources(scorer: Scorer, query: Queries, item: int) -> list[Part]:
    if np.isnan(scorer.score(query, np.array([item], np.int32))).any():
        return []
    parts = [part for part in scorer.explain(query, item).parts if part.item >= 0 and part.amount > 0]
    return sorted(parts, key=lambda part: -part.amount)[:ITEMS_TRACED]
