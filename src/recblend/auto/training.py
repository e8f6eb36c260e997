"""How `auto` is trained: fit the sources on validation folds, learn the rankers there, and fit them on everything."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from recblend.arrays import Floats, Ints
from recblend.auto import audience, cold_items, defaults
from recblend.auto.cold_items import ContentMapping
from recblend.auto.examples import Examples
from recblend.auto.folds import Fold, cold_item_cut, is_usable
from recblend.auto.launches import event_counts
from recblend.auto.profile import Profile
from recblend.auto.scenarios import SCENARIOS, Priors, Scenario
from recblend.auto.sources import CandidateSource, Fit
from recblend.auto.validation import relevant_of, samples_of
from recblend.data.dataset import Dataset
from recblend.models.popular import Popular, Trending
from recblend.ranking.features import ItemStatistics, ItemTable
from recblend.ranking.fitting import Problem, Quality, Sample, fit_ranker
from recblend.ranking.pipeline import Pipeline
from recblend.ranking.ranker import Ranker
from recblend.scoring.protocol import Scorer
from recblend.scoring.queries import Queries

Samples = dict[str, list[Sample]]  # by scenario


@dataclass(frozen=True, eq=False)
class Training:
    """All that is settled before the first fit."""

    data: Dataset
    profile: Profile
    sources: Sequence[CandidateSource]
    item_features: tuple[str, ...]
    request_features: tuple[str, ...]
    shortlist: int
    lists: int
    focus: float

    @cached_property
    def scenarios(self) -> list[Scenario]:
        return [scenario for scenario in SCENARIOS if self.profile.has(*scenario.needs)]

    @cached_property
    def fits(self) -> list[Fit]:
        return list(dict.fromkeys(source.fit for source in self.sources))

    def pipeline(self, data: Dataset, scorers: Mapping[Fit, Scorer]) -> Pipeline:
        table = ItemTable.computed(self.item_features, ItemStatistics(data, data.histories.item_counts))
        sources = tuple(source.fitted(scorers) for source in self.sources)
        return Pipeline(sources, table, self.request_features, event_counts(data) > 0, self.shortlist)

    def fold_samples(self, number: int) -> Samples:
        """The labelled candidates of one validation fold."""
        profile = self.profile
        fold = Fold.of(self.data, profile.split, number, profile.n_folds, self.lists // max(profile.n_folds, 2))
        if not is_usable(fold.train, self.data):
            return {}
        pipeline = self.pipeline(fold.train, {fit: fit.run(fold.train) for fit in self.fits})
        samples = merged({scenario.name: self._samples(scenario, fold, pipeline)} for scenario in self.scenarios)
        if number < defaults.AUDIENCE_FOLDS:
            pipeline = audience.audience_pipeline(pipeline, fold.train.histories.item_counts)
            samples[audience.SCENARIO] = list(audience.audience_samples(fold, pipeline, prior_weights(pipeline)))
        return samples

    def cold_samples(self, number: int) -> Samples:
        """The same for a fold that hides items."""
        cut, n_folds = cold_item_cut(self.data, number), self.profile.n_cold_folds
        if cut.candidates is None or not is_usable(cut.train, self.data):
            return {}
        mapping = ContentMapping.of(cut.train, {fit: fit.run(cut.train) for fit in cold_items.FITS})
        pipeline, rng = mapping.pipeline(cut.train, self.shortlist, cut.candidates), self.data.rng(number, *b"cold")
        liked = cut.held_out.where(self.data.feedback.is_liked(cut.held_out.values))
        users = np.flatnonzero((liked.lengths > 0) & (cut.known.lengths > 0)).astype(np.int32)
        users = rng.permutation(users)[: self.lists // 2 // n_folds + 1]
        queries = Queries.of(cut.train, users, allowed=cut.candidates)
        relevant = relevant_of(Examples(users, queries, liked.take(users)))
        likes = relevant.column_sums()
        hit = defaults.HIT_SHARE * likes.sum() + 1e-6
        relevant = relevant.scaled(columns=(1 + likes / hit) ** -defaults.HIT_DAMPING)
        options = self._options(pipeline, Popular().fit(cut.train), n_folds, rng)
        groups = self._groups(users, number, n_folds)
        return {cold_items.SCENARIO: samples_of(pipeline, cold_items.SCENARIO, queries, relevant, groups, **options)}

    @property
    def priors(self) -> dict[str, Priors]:
        """Of each scenario of the main ranker."""
        is_future = self.profile.split == "future"
        return {one.name: one.priors if is_future else replace(one.priors, shrinkage=0.0) for one in self.scenarios}

    def ranker(
        self, pipeline: Pipeline, priors: Mapping[str, Priors], samples: Samples
    ) -> tuple[Ranker, dict[str, Quality]]:
        problems = [self.problem(name, own, pipeline, samples.get(name, [])) for name, own in priors.items()]
        names = [name for name, _ in pipeline.labels]
        networks = self.profile.effort.networks
        if cold_items.SCENARIO in priors:
            networks = networks._replace(decay=defaults.COLD_ITEM_DECAY)
        return fit_ranker(names, problems, networks, self.data.rng(*b"ranker"))

    def problem(self, scenario: str, priors: Priors, pipeline: Pipeline, samples: Sequence[Sample]) -> Problem:
        fixed = _weights(pipeline, defaults.FIXED_WEIGHTS)
        learnable = fixed == 0 if priors.learned is None else _weights(pipeline, dict.fromkeys(priors.learned, 1)) > 0
        if priors.is_focused:
            focus = {
                "content, common categories": defaults.FOCUS_ON_CATEGORIES[self.profile.split],
                "popularity, against the hits": -defaults.FOCUS_AGAINST_HITS[self.profile.split],
            }
            fixed += self.focus * _weights(pipeline, focus)
        prior = prior_weights(pipeline, scenario) if priors.weights is None else _weights(pipeline, priors.weights)
        return Problem(
            scenario, samples, prior, fixed, learnable, priors.shrinkage, is_linear=priors.learned is not None
        )

    def _samples(self, scenario: Scenario, fold: Fold, pipeline: Pipeline) -> list[Sample]:
        n_folds, rng = self.profile.n_folds, fold.rng(scenario.name)
        if scenario.after_updates:
            counts, fold = fold.train.histories.item_counts, fold.after_updates()
            pipeline = replace(updated_pipeline(pipeline, fold.train, counts), pool=event_counts(fold.train) > 0)
        examples = scenario.examples(fold, int(scenario.share * self.lists / max(n_folds, 2)) + 1, rng)
        groups = self._groups(examples.users, fold.number, n_folds) if fold.split == "future" else examples.users
        baseline = (Trending() if fold.split == "future" else Popular()).fit(fold.train)
        options = self._options(pipeline, baseline, n_folds if scenario.share >= 1 else 3 * n_folds, rng)
        return samples_of(pipeline, scenario.name, examples.queries, relevant_of(examples), groups, **options)

    def _groups(self, users: Ints, fold: int, n_folds: int) -> Ints:
        """The lists of one fold share the fortunes of its items, so a ranker is checked on other folds if it can be."""
        return np.full(len(users), fold, np.int32) if n_folds >= self.profile.effort.networks.parts else users

    def _options(self, pipeline: Pipeline, baseline: Scorer, shares: int, rng: np.random.Generator) -> dict[str, Any]:
        n_measured, seed = defaults.LISTS_MEASURED // shares, int(rng.integers(2**31))
        return {"prior": prior_weights(pipeline), "baseline": baseline, "n_measured": n_measured, "seed": seed}


def prior_weights(pipeline: Pipeline, scenario: str | None = None) -> Floats:
    """With nothing to learn from, sources count as they do in retrieval."""
    asked = [one for one in pipeline.sources if scenario is None or scenario in (one.scenarios or [scenario])]
    total = sum(source.weight for source in asked)
    return _weights(pipeline, {one.name: one.weight / total for one in asked} | defaults.WEIGHTS_WITHOUT_EXAMPLES)


def updated_pipeline(pipeline: Pipeline, data: Dataset, trained_counts: np.ndarray) -> Pipeline:
    """With the sources extended, and the item features worked out again."""
    table = ItemTable.computed(pipeline.table.names, ItemStatistics(data, trained_counts))
    return replace(pipeline, table=table).extend(data)


def merged(parts: Iterable[Samples]) -> Samples:
    samples: Samples = defaultdict(list)
    for part in parts:
        for scenario, some in part.items():
            samples[scenario] += some
    return samples


def _weights(pipeline: Pipeline, by_name: Mapping[str, float]) -> Floats:
    return np.array([by_name.get(name, 0.0) for name, _ in pipeline.labels], np.float32)
