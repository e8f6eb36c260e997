"""The default model's settings, and the order in which it is fitted."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from recblend.auto import audience, cold_items
from recblend.auto.cold_items import ContentMapping
from recblend.auto.defaults import COLD_ITEM_SHRINKAGE, EffortName
from recblend.auto.launches import ColdItems, dead_stock_penalties
from recblend.auto.profile import Profile
from recblend.auto.ratings import fit_rating_predictor, quick_rating_model
from recblend.auto.scenarios import Priors
from recblend.auto.scorer import AutoScorer
from recblend.auto.sources import Fit, sources_for
from recblend.auto.summary import summary_of
from recblend.auto.training import Training, merged
from recblend.data.dataset import Dataset
from recblend.errors import SettingError
from recblend.kernels.pool import run_blocks, thread_count, threads
from recblend.models.residuals import ResidualCorrection
from recblend.progress import track
from recblend.ranking.features import ITEM_FEATURES, REQUEST_FEATURES, Feature, features_named, is_built_in
from recblend.scoring.protocol import Model
from recblend.scoring.settings import setting


@dataclass(frozen=True)
class Auto(Model):
    """Picks its candidate sources from the data, and learns from held-out events how far to trust each."""

    name = "auto"
    shortlist: int = setting(200, "Items that the ranker orders for each user", 10, 5000, (100, 400), True)
    lists: int = setting(8000, "Validation lists of known users that the ranker learns from, at most", 100, 1_000_000)
    members: tuple[Model, ...] = ()  # further sources
    effort: EffortName = setting("normal", "How long to train: low, normal or high")
    focus: float = setting(1.0, "How far a visitor's list keeps to their kinds of item, and away from hits", 0, 10)
    features: tuple[str, ...] = setting((), "Names of further features, which you have registered")

    def __post_init__(self) -> None:
        for name, kind, what in ("members", Model, "models"), ("features", str, "names"):
            given = getattr(self, name)
            if not isinstance(given, tuple | list) or not all(isinstance(one, kind) for one in given):
                raise SettingError(f"auto: {name} must be a list of {what}, not {given!r}.")
            object.__setattr__(self, name, tuple(given))
        super().__post_init__()

    def fit(self, data: Dataset) -> AutoScorer:
        with threads(None):
            return _fitted(self.training(data))

    def training(self, data: Dataset) -> Training:
        features_named(self.features, ITEM_FEATURES | REQUEST_FEATURES)
        profile = Profile.of(data, self.effort)

        def chosen(registry: dict[str, Feature]) -> tuple[str, ...]:
            wanted = {name: one for name, one in registry.items() if is_built_in(one) or name in self.features}
            return tuple(name for name, feature in wanted.items() if profile.has(*feature.needs))

        sources, lists = sources_for(data, profile, self.members), int(self.lists * profile.effort.lists)
        features = chosen(ITEM_FEATURES), chosen(REQUEST_FEATURES)
        return Training(data, profile, sources, *features, self.shortlist, lists, self.focus)


def _fitted(training: Training) -> AutoScorer:
    data, profile = training.data, training.profile
    has_content = profile.has("content") and len(data.histories.items) > 0
    stand_in = Fit(quick_rating_model(data, profile)) if profile.has("ratings") else None
    fits = [fit for fit in dict.fromkeys([*training.fits, *(cold_items.FITS * has_content)]) if fit != stand_in]
    jobs: dict[Any, Callable[[], Any]] = {"ratings": partial(fit_rating_predictor, data, profile)} if stand_in else {}
    jobs |= {("fold", number): partial(training.fold_samples, number) for number in range(profile.n_folds)}
    jobs |= {("cold", number): partial(training.cold_samples, number) for number in range(profile.n_cold_folds)}
    jobs |= {fit: partial(fit.run, data) for fit in fits}
    done = dict(zip(jobs, _run(list(jobs.values()), side_by_side=profile.n_folds >= thread_count()), strict=True))

    ratings, scorers = done.pop("ratings", None), {fit: done.pop(fit) for fit in fits}
    if stand_in:
        scorers[stand_in] = ratings.base if isinstance(ratings, ResidualCorrection) else ratings
    samples, counts = merged(done.values()), data.histories.item_counts.astype(np.int32)
    del done
    pipeline = training.pipeline(data, scorers)
    ranker, qualities = training.ranker(pipeline, training.priors, samples)
    for_audiences = audience.audience_pipeline(pipeline, counts)
    of_audiences, found = training.ranker(for_audiences, {audience.SCENARIO: Priors()}, samples)
    qualities |= found
    cold = None
    if has_content:
        mapping = ContentMapping.of(data, scorers)
        of_cold = mapping.pipeline(data, training.shortlist, ~mapping.known)
        cold_ranker, found = training.ranker(of_cold, {cold_items.SCENARIO: Priors(COLD_ITEM_SHRINKAGE)}, samples)
        qualities |= found
        cold = ColdItems(mapping, of_cold, cold_ranker, dead_stock_penalties(data)).with_events(data, ~pipeline.pool)
    return AutoScorer(
        pipeline=pipeline,
        ranker=ranker,
        audience_ranker=of_audiences if audience.SCENARIO in qualities else None,
        cold_items=cold,
        ratings=ratings,
        trained_counts=counts,
        is_ordered=profile.has("order"),
        latest_time=data.latest_time,
        session_start=data.latest_time,
        is_stale=False,
        lines=summary_of(pipeline, profile, qualities),
    )


def _run(jobs: Sequence[Callable[[], Any]], side_by_side: bool) -> list[Any]:
    """Small jobs keep the threads busier side by side than in turn. Large ones would take too much memory."""
    label = "Fitting sources and validating them"
    if side_by_side:
        return run_blocks(lambda number, _: jobs[number](), len(jobs), 1, label)
    return [job() for job in track(jobs, label)]
