"""The trained default model."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, NamedTuple, Self

import numpy as np

from recblend.arrays import Flags, Floats, Ints
from recblend.auto import audience, cold_items, defaults
from recblend.auto.launches import ColdItems, event_counts
from recblend.auto.scenarios import SCENARIOS, Situation
from recblend.auto.training import updated_pipeline
from recblend.data.clock import TICKS
from recblend.data.dataset import Dataset
from recblend.kernels.pool import run_blocks
from recblend.kernels.products import cosines
from recblend.kernels.ranking import lay_out
from recblend.kernels.select import select_listed
from recblend.models.als import Factors
from recblend.ranking.explain import explained
from recblend.ranking.pipeline import Pipeline, Shortlists
from recblend.ranking.ranker import Ranker
from recblend.scoring.explanation import Explanation
from recblend.scoring.protocol import Scorer, picked
from recblend.scoring.queries import Placement, Queries
from recblend.scoring.topk import QUERIES_A_BLOCK, best_eligible, filters_of

OF_PURCHASES: tuple[Placement, ...] = ("bought-together", "basket", "buy-again")
OWN_PLACEMENTS: tuple[Placement, ...] = (*OF_PURCHASES, "similar")
EVERY_ROW = slice(None)


class _Stage(NamedTuple):
    """Shortlists, as one ranker has scored them."""

    pipeline: Pipeline
    ranker: Ranker
    scenario: str
    queries: Queries
    shortlists: Shortlists
    scores: Floats

    @classmethod
    def of(cls, pipeline: Pipeline, ranker: Ranker, scenario: str, queries: Queries) -> Self:
        shortlists = pipeline.shortlists(queries, scenario)
        return cls(pipeline, ranker, scenario, queries, shortlists, ranker.score(scenario, shortlists.features))


@dataclass(frozen=True, eq=False)
class AutoScorer(Scorer):
    """Ranks a shortlist of known items and one of cold items. The others follow in the order of retrieval."""

    pipeline: Pipeline
    ranker: Ranker
    audience_ranker: Ranker | None
    cold_items: ColdItems | None
    ratings: Scorer | None
    trained_counts: Annotated[Ints, "items"]  # of users; -1 for an item that was added since
    is_ordered: bool  # whether it has learned what follows a history, and not what belongs anywhere in it
    latest_time: float | None
    session_start: float | None  # A later event is part of a session under way.
    is_stale: bool
    lines: tuple[str, ...]

    @property
    def summary(self) -> tuple[str, ...]:
        return self.lines

    @property
    def placements(self) -> frozenset[Placement]:
        return frozenset(["for-you", *(name for name in OWN_PLACEMENTS if name in self.ranker.scenarios)])

    def _score(self, queries: Queries, items: Ints | None) -> Floats:
        scores = np.empty(queries.histories.shape, np.float32)
        for rows, some, scenario in self._by_scenario(queries):
            scores[rows] = _all_scores(self._stages(some, scenario))
        return picked(scores, items)

    def best(self, queries: Queries, k: int) -> tuple[Ints, Floats]:
        items, scores = np.empty((len(queries), k), np.int32), np.empty((len(queries), k), np.float32)
        for rows, some, scenario in self._by_scenario(queries):
            items[rows], scores[rows] = _best(self._stages(some, scenario), some, k)
        return items, scores

    def audience(self, users: Queries, items: Ints) -> Floats | None:
        if (ranker := self.audience_ranker) is None:
            return None

        def block(start: int, stop: int) -> Floats:
            features = audience.audience_features(self._audience_pipeline, users.take(slice(start, stop)), items)
            return ranker.score(audience.SCENARIO, features)

        return np.concatenate(run_blocks(block, len(users), QUERIES_A_BLOCK))

    def _by_scenario(self, queries: Queries) -> Iterator[tuple[slice | Ints, Queries, str]]:
        """The rows of each scenario, with their queries."""
        situation, left = self._situation(queries), None
        queries = self._with_times(queries)
        for scenario in SCENARIOS:
            if scenario.name not in self.ranker.scenarios:
                continue
            matches = scenario.matches(situation)
            matches = matches if left is None else matches & left
            count = len(queries) * matches if isinstance(matches, bool) else np.count_nonzero(matches)
            if count == len(queries):
                yield EVERY_ROW, queries, scenario.name
                return
            if count:
                rows = np.flatnonzero(matches).astype(np.int32)
                yield rows, queries.take(rows), scenario.name
                left = np.logical_not(matches) if left is None else left & np.logical_not(matches)

    def _situation(self, queries: Queries) -> Situation:
        histories = queries.histories
        has_history, times = histories.lengths > 0, histories.times
        in_session: Flags | bool
        is_visitor: Flags | bool
        if times is None or not len(times) or self.session_start is None or "session" not in self.ranker.scenarios:
            in_session, is_visitor = False, times is None
        else:
            start = self.session_start if queries.time is None else queries.time - defaults.SESSION_PAUSE
            in_session = times[histories.indptr[1:] - 1] > start
            is_visitor = times.take(histories.indptr[:-1], mode="clip") > start
        return Situation(queries.placement, queries.include_seen, has_history, in_session, is_visitor, self.is_stale)

    def _with_times(self, queries: Queries) -> Queries:
        """A history without times is a session under way, in the order given."""
        histories = queries.histories
        if histories.times is not None or self.latest_time is None or not self.is_ordered:
            return queries
        times = self.latest_time + 1 + np.arange(len(histories.items)) - histories.indptr[histories.users]
        return replace(queries, histories=replace(histories, times=times), events=None)

    def _stages(self, queries: Queries, scenario: str) -> list[_Stage]:
        stages = [_Stage.of(self.pipeline, self.ranker, scenario, queries)]
        if (cold := self.cold_items) is None or scenario in OF_PURCHASES:
            return stages
        if scenario == "similar" and queries.context is not None:  # A cold item is as likely as it is like the page's.
            queries = replace(queries, histories=queries.context, events=None, consumed=None)
        pipeline = cold.launches
        if queries.allowed is not None or queries.candidates is not None:
            allowed = filters_of(queries)[0]
            # A filter that leaves few known items is asking for the others, dead stock too.
            pipeline = (
                cold.pipeline if np.count_nonzero(allowed & self.pipeline.pool) < self.pipeline.length else pipeline
            )
            pipeline = pipeline if pipeline is not None and (allowed & pipeline.pool).any() else None
        return stages if pipeline is None else [*stages, _Stage.of(pipeline, cold.ranker, cold_items.SCENARIO, queries)]

    def _predict(self, queries: Queries, items: Ints | None) -> Floats:
        assert self.ratings is not None
        return self.ratings.predict(queries, items)

    @property
    def predicts_ratings(self) -> bool:
        return self.ratings is not None

    def explain(self, query: Queries, item: int) -> Explanation:
        return self.explain_each(query, np.array([item], np.int32))[0]

    def explain_each(self, query: Queries, items: Ints) -> list[Explanation]:
        ((_, query, scenario),) = self._by_scenario(query)
        stages = self._stages(query, scenario)
        scores, explanations = _all_scores(stages)[0], []
        for item in items.tolist():
            stage = next((one for one in stages if item in one.shortlists.items[0]), None)
            if stage is None:
                explanations.append(Explanation.whole("below the shortlist", "baseline", scores[item]))
                continue
            features = stage.shortlists.features[0][:, stage.shortlists.items[0] == item]
            credits = stage.ranker.credits(stage.scenario, features)[:, 0]
            parts = explained(stage.pipeline, stage.queries, item, credits)
            explanations.append(parts.adding_up_to(scores[item], "an average item"))
        return explanations

    def similar(self, queries: Queries) -> Floats:
        """Cosines of factors, trusted as far as both items had events, plus cosines of content."""
        items = queries.histories.items
        alike = np.nan_to_num(cosines(self._factors[items], self._factors)) * np.sqrt(
            self._trust[items, None] * self._trust
        )
        if self.cold_items is not None:
            alike += defaults.CONTENT_IN_SIMILARITY * np.nan_to_num(self.cold_items.mapping.nearest.similar(queries))
        alike[~alike.any(axis=1)] = np.nan
        return alike

    def extend(self, data: Dataset) -> Self:
        counts = np.pad(self.trained_counts, (0, data.n_items - len(self.trained_counts)), constant_values=-1)
        has_grown = len(data.histories.items) > defaults.STALE_GROWTH * counts.clip(0).sum()
        is_stale = bool(has_grown and "updated" in self.ranker.scenarios)
        pipeline = updated_pipeline(self.pipeline, data, counts.clip(0))
        # That scenario has learned what a new item's events say, so it takes over from content at the first.
        if is_stale or self.cold_items is None:
            pipeline = replace(pipeline, pool=event_counts(data) > 0)
        cold = self.cold_items and self.cold_items.extend(data).with_events(data, ~pipeline.pool)
        ratings = self.ratings and self.ratings.extend(data)
        start, clock = self.session_start, pipeline.table.clock
        if start is not None and clock is not None and data.latest_time is not None:
            by_share = clock.ticks[-round(defaults.SESSION_SHARE_OF_LOG * TICKS)]
            start = float(max(start, data.latest_time - defaults.SESSION_PAUSE, by_share))
        return replace(
            self,
            pipeline=pipeline,
            cold_items=cold,
            ratings=ratings,
            trained_counts=counts,
            latest_time=data.latest_time,
            session_start=start,
            is_stale=is_stale,
        )

    @cached_property
    def _audience_pipeline(self) -> Pipeline:
        return audience.audience_pipeline(self.pipeline, self.trained_counts)

    @cached_property
    def _trust(self) -> Floats:
        counts = self.trained_counts.clip(0).astype(np.float32)
        return counts / (counts + defaults.EVENTS_FOR_TRUST)

    @cached_property
    def _factors(self) -> Floats:
        """Divided by their strengths, or the few directions that all popular items share would decide."""
        als = next(source.scorer for source in self.pipeline.sources if isinstance(source.scorer, Factors))
        return np.divide(np.nan_to_num(als.factors), als.diagonal, dtype=np.float32)

    def is_sound(self) -> bool:
        pairs = [(self.pipeline, self.ranker), (self._audience_pipeline, self.audience_ranker)]
        pairs += [] if self.cold_items is None else [(self.cold_items.pipeline, self.cold_items.ranker)]
        fit = all(one is None or one.features == tuple(name for name, _ in pipeline.labels) for pipeline, one in pairs)
        return fit and "returning" in self.ranker.scenarios


def _best(stages: list[_Stage], queries: Queries, k: int) -> tuple[Ints, Floats]:
    items, scores = _side_by_side(stages)
    best = select_listed(items, scores, *filters_of(queries), k)
    is_full = best[1][:, -1].min() > defaults.REJECTED_BELOW  # A short list ends in NaN.
    return best if is_full else best_eligible(_all_scores(stages), queries, k)


def _all_scores(stages: list[_Stage]) -> Floats:
    scores = stages[0].shortlists.retrieval.dense()
    for other in stages[1:]:
        np.copyto(scores, other.shortlists.retrieval.dense(), where=other.pipeline.pool)
    lay_out(scores, *_side_by_side(stages), defaults.REJECTED_BELOW)
    return scores


def _side_by_side(stages: list[_Stage]) -> tuple[Ints, Floats]:
    if len(stages) == 1:
        return stages[0].shortlists.items, stages[0].scores
    return np.hstack([stage.shortlists.items for stage in stages]), np.hstack([stage.scores for stage in stages])
