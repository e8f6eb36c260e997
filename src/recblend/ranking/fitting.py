"""Fits a ranker by cross-validation: the mean of several, each of which is checked on the lists that it missed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from recblend.arrays import Floats, Ints
from recblend.kernels.pool import run_blocks, run_each
from recblend.ranking.learning import Correction, Task, learn_blend, learn_network
from recblend.ranking.ranker import Head, Ranker
from recblend.ranking.training_set import Lists, TrainingSet

FEWEST_LISTS_TO_LEARN, FEWEST_LISTS_FOR_NETWORK = 20, 200
NETWORK_SHARES = (0.0, 0.5, 1.0)
SMALLEST_SPREAD = 1e-4


class Sample(NamedTuple):
    """One scenario's lists from one validation fold."""

    training: TrainingSet
    whole: Lists  # a few of them, for measuring
    n_choices: int  # the items that the candidates were chosen from


@dataclass(frozen=True, eq=False)
class Problem:
    """What a ranker has to learn for one scenario. Arrays have a value for each feature."""

    scenario: str
    samples: Sequence[Sample]
    prior: Floats  # the weights where there is nothing to learn from
    fixed: Floats  # weights that are added to the learned ones
    learnable: np.ndarray
    shrinkage: float = 0.0  # the share of the prior that is added to the learned weights


class Quality(NamedTuple):
    """NDCG@10 on lists that the ranker did not learn from."""

    lists: int
    ranker: float
    baseline: float
    error: float  # the standard error of their difference


class _Data(NamedTuple):
    problem: Problem
    parts: list[TrainingSet]  # with centred features
    centres: Floats
    spreads: Floats  # 0 for a feature that is not to be learned

    def without(self, part: int) -> TrainingSet:
        others = [one for number, one in enumerate(self.parts) if number != part]
        return others[0] if len(others) == 1 else TrainingSet.joined(others)


def fit_ranker(
    features: Sequence[str], problems: Sequence[Problem], n_parts: int, units: int, rng: np.random.Generator
) -> tuple[Ranker, dict[str, Quality]]:
    """Each of `n_parts` networks has `units` units. A scenario with too few lists gets its prior, and no quality."""
    learnable = [data for data in run_each(lambda one: _prepared(one, n_parts), problems) if data is not None]
    networked = [data for data in learnable if units and sum(map(len, data.parts)) >= FEWEST_LISTS_FOR_NETWORK]
    scales, seeds = _scales(networked), rng.integers(2**31, size=n_parts).tolist()

    def fit_without(part: int) -> _Fit:
        examples = {data.problem: data.without(part) for data in learnable}
        blends = {}
        for data in learnable:
            problem = data.problem
            blends[problem] = learn_blend(examples[problem], problem.prior, data.spreads, problem.prior)
        tasks = [Task(examples[one.problem], blends[one.problem], scales[one.problem]) for one in networked]
        if not tasks:
            return _Fit(blends, np.zeros((len(features), 0), np.float32), {})
        inward, corrections = learn_network(tasks, units, np.random.default_rng(seeds[part]))
        return _Fit(blends, inward, dict(zip((one.problem for one in networked), corrections, strict=True)))

    fits = run_blocks(lambda part, _: fit_without(part), n_parts, 1, "Fitting the ranker")
    inward = np.ascontiguousarray(np.hstack([fit.inward for fit in fits]))
    heads, qualities = {one.scenario: _untrained_head(one, inward.shape[1]) for one in problems}, {}
    for data in learnable:
        problem = data.problem
        members = _heads(data, fits, scales.get(problem, np.zeros_like(data.spreads)))
        rankers = [Ranker(tuple(features), fit.inward, (head,)) for fit, head in zip(fits, members, strict=True)]
        qualities[problem.scenario] = _quality(problem, rankers)
        heads[problem.scenario] = _calibrated(_mean(members), inward, problem)
    return Ranker(tuple(features), inward, tuple(heads.values())), qualities


class _Fit(NamedTuple):
    """What was learned without one part of the lists."""

    blends: Mapping[Problem, Floats]
    inward: Floats
    corrections: Mapping[Problem, Correction]


def _prepared(problem: Problem, n_parts: int) -> _Data | None:
    if sum(len(sample.training) for sample in problem.samples) < FEWEST_LISTS_TO_LEARN:
        return None
    examples = TrainingSet.joined([sample.training for sample in problem.samples])
    parts = [_places(examples.groups % n_parts == part) for part in range(n_parts)]
    if not all(map(len, parts)):
        return None
    some = examples.features[:: 1 + len(examples.features) // 20_000]
    centres, spreads = some.mean(axis=0, dtype=np.float64).astype(np.float32), some.std(axis=0, dtype=np.float64)
    np.subtract(examples.features, centres, out=examples.features)
    # So that a like counts 1 on average, whatever the lengths of the lists.
    np.multiply(examples.weights, examples.labels.sum() / examples.masses.sum(), out=examples.weights)
    spreads = (spreads * ((spreads > SMALLEST_SPREAD) & problem.learnable)).astype(np.float32)
    return _Data(problem, [examples.take(part) for part in parts], centres, spreads)


def _scales(networked: Sequence[_Data]) -> dict[Problem, Floats]:
    """A feature has one scale in all scenarios in which it varies, or they could not share a layer."""
    if not networked:
        return {}
    widest = np.max([data.spreads for data in networked], axis=0)
    return {data.problem: np.sign(data.spreads) / widest.clip(SMALLEST_SPREAD) for data in networked}


def _heads(data: _Data, fits: Sequence[_Fit], scales: Floats) -> list[Head]:
    """One for each fit. The networks count for the share that lowers the loss most on the lists that they missed."""
    problem, share = data.problem, 0.0
    nothing = [Correction(np.zeros_like(scales), *np.zeros((2, fit.inward.shape[1]), np.float32)) for fit in fits]
    corrections = [fit.corrections.get(problem, zero) for fit, zero in zip(fits, nothing, strict=True)]
    if problem in fits[0].corrections:
        losses = np.zeros(len(NETWORK_SHARES))
        for fit, correction, missed in zip(fits, corrections, data.parts, strict=True):
            start, change = (
                missed.features @ fit.blends[problem],
                correction.scores(missed.features * scales, fit.inward),
            )
            losses += [missed.loss(start + np.float32(one) * change) for one in NETWORK_SHARES]
        share = NETWORK_SHARES[losses.argmin()]
    added = problem.fixed + np.float32(problem.shrinkage) * problem.prior
    return [
        Head(
            problem.scenario,
            data.centres,
            fit.blends[problem] + share * weights * scales + added,
            scales,
            biases.copy(),
            share * outward,
        )
        for fit, (weights, biases, outward) in zip(fits, corrections, strict=True)
    ]


def _mean(heads: Sequence[Head]) -> Head:
    return replace(
        heads[0],
        weights=np.mean([head.weights for head in heads], axis=0),
        biases=np.concatenate([head.biases for head in heads]),
        outward=np.concatenate([head.outward for head in heads]) / np.float32(len(heads)),
    )


def _untrained_head(problem: Problem, units: int) -> Head:
    zeros, no_units = np.zeros_like(problem.prior), np.zeros(units, np.float32)
    return Head(problem.scenario, zeros, problem.prior + problem.fixed, zeros, no_units, no_units)


def _quality(problem: Problem, rankers: Sequence[Ranker]) -> Quality:
    own, baseline = [], []
    for sample in problem.samples:
        for part, ranker in enumerate(rankers):
            missed = sample.whole.take(sample.whole.groups % len(rankers) == part)
            own.append(missed.ndcg(ranker.score(problem.scenario, missed.features.astype(np.float32))))
            baseline.append(missed.baseline)
    ndcgs, rivals = np.concatenate(own), np.concatenate(baseline)
    error = (ndcgs - rivals).std() / max(len(ndcgs) - 1, 1) ** 0.5
    return Quality(len(ndcgs), float(ndcgs.mean()), float(rivals.mean()), float(error))


def _calibrated(head: Head, inward: Floats, problem: Problem) -> Head:
    """Shifted so that `exp(score)` averages 1 over all the items that the candidates were chosen from."""
    ranker, totals, choices = Ranker((), inward, (head,)), [], []
    for _, whole, n_choices in problem.samples:
        whole = whole.take(slice(0, 100))
        scores = np.where(
            np.isnan(whole.labels), -np.inf, ranker.score(head.scenario, whole.features.astype(np.float32))
        )
        totals.append(np.logaddexp.reduce(scores, axis=1))
        choices.append((whole.labels > 0).sum(axis=1) / whole.n_relevant * n_choices)
    sums = np.concatenate(totals)
    bias = np.log(max(float(np.concatenate(choices).mean()), 1)) - sums[np.isfinite(sums)].mean()
    return replace(head, bias=float(np.nan_to_num(bias)))


def _places(marked: np.ndarray) -> Ints:
    return np.flatnonzero(marked).astype(np.int32)
