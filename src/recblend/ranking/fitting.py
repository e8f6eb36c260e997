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
SMALLEST_SPREAD, ROWS_FOR_SPREADS = 1e-4, 20_000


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
    is_linear: bool = False  # whether it does without the network


class Networks(NamedTuple):
    parts: int  # There is one for each, which leaves out that part of the lists.
    units: int  # of each; 0 for linear blends alone
    steps: int  # of training, about
    decay: float = 0.1  # of the weights, at each step and times its rate


class Quality(NamedTuple):
    """NDCG@10 on lists that the ranker did not learn from."""

    lists: int
    ranker: float
    baseline: float
    error: float  # the standard error of their difference


class _Data(NamedTuple):
    """A scenario's examples, with only those features that vary among them."""

    problem: Problem
    parts: list[TrainingSet]  # with centred features
    columns: Ints  # the places of those features among all
    centres: Floats  # of all features
    ranges: Floats  # the lowest and the highest of all features, less the centres
    spreads: Floats  # of the columns; 0 for one that is not to be learned

    def without(self, part: int) -> TrainingSet:
        others = [one for number, one in enumerate(self.parts) if number != part]
        return others[0] if len(others) == 1 else TrainingSet.joined(others)

    def among_all(self, values: Floats, others: Floats | float = 0) -> Floats:
        """From a value for each column to one for each feature."""
        spread_out = np.full(len(self.centres), others, np.float32)
        spread_out[self.columns] = values
        return spread_out


class _Fit(NamedTuple):
    """What was learned without one part of the lists."""

    blends: Mapping[Problem, Floats]
    inward: Floats
    corrections: Mapping[Problem, Correction]


def fit_ranker(
    features: Sequence[str], problems: Sequence[Problem], networks: Networks, rng: np.random.Generator
) -> tuple[Ranker, dict[str, Quality]]:
    """A scenario with too few lists gets its prior, and no quality."""
    n_parts, units, steps, decay = networks
    learnable = [data for data in run_each(lambda one: _prepared(one, n_parts), problems) if data is not None]
    networked = [data for data in learnable if units and not data.problem.is_linear]
    networked = [data for data in networked if sum(map(len, data.parts)) >= FEWEST_LISTS_FOR_NETWORK]
    scales, seeds = _scales(networked), rng.integers(2**31, size=n_parts).tolist()

    def fit_without(part: int) -> _Fit:
        blends, tasks = {}, {}
        for data in learnable:
            problem, examples = data.problem, data.without(part)
            blends[problem] = learn_blend(examples, problem.prior[data.columns], data.spreads)
            if problem in scales:
                tasks[problem] = Task(examples, data.columns, blends[problem], scales[problem])
        if not tasks:
            return _Fit(blends, np.zeros((len(features), 0), np.float32), {})
        shape, own_rng = (len(features), units), np.random.default_rng(seeds[part])
        inward, corrections = learn_network(list(tasks.values()), shape, steps, decay, own_rng)
        return _Fit(blends, inward, dict(zip(tasks, corrections, strict=True)))

    fits = run_blocks(lambda part, _: fit_without(part), n_parts, 1, "Fitting the ranker")
    inward = np.ascontiguousarray(np.hstack([fit.inward for fit in fits]))

    def finished(data: _Data) -> tuple[Head, Quality]:
        members = [_head(data, fit, scales.get(data.problem, np.zeros_like(data.spreads))) for fit in fits]
        rankers = [Ranker(tuple(features), fit.inward, (head,)) for fit, head in zip(fits, members, strict=True)]
        quality, bias = _measured(data.problem, rankers)
        return replace(_mean(members), bias=bias), quality

    heads, qualities = {one.scenario: _untrained_head(one, inward.shape[1]) for one in problems}, {}
    for head, quality in run_each(finished, learnable):
        heads[head.scenario], qualities[head.scenario] = head, quality
    return Ranker(tuple(features), inward, tuple(heads.values())), qualities


def _prepared(problem: Problem, n_parts: int) -> _Data | None:
    found = [sample.training for sample in problem.samples]
    if sum(map(len, found)) < FEWEST_LISTS_TO_LEARN:
        return None
    step = 1 + sum(len(one.labels) for one in found) // ROWS_FOR_SPREADS
    some = np.concatenate([one.features[::step] for one in found])
    centres, spreads = some.mean(axis=0, dtype=np.float64).astype(np.float32), some.std(axis=0, dtype=np.float64)
    ranges = np.array([some.min(axis=0), some.max(axis=0)]) - centres
    columns = _places(spreads > SMALLEST_SPREAD)
    # So that a like counts 1 on average, whatever the lengths of the lists.
    unit = np.float32(sum(one.labels.sum() for one in found) / sum(one.masses.sum() for one in found))
    parts = []
    for part in range(n_parts):
        own = [one.take(_places(one.groups % n_parts == part)) for one in found]
        centred = [one.features.take(columns, axis=1) - centres[columns] for one in own]
        own = [replace(one, features=rows, weights=unit * one.weights) for one, rows in zip(own, centred, strict=True)]
        parts.append(TrainingSet.joined(own))
    if not len(columns) or not all(map(len, parts)):
        return None
    return _Data(problem, parts, columns, centres, ranges, (spreads * problem.learnable)[columns].astype(np.float32))


def _scales(networked: Sequence[_Data]) -> dict[Problem, Floats]:
    """A feature has one scale in all scenarios in which it is learned, or they could not share a layer."""
    widest = np.max([data.among_all(data.spreads) for data in networked], axis=0, initial=0)
    return {data.problem: np.sign(data.spreads) / widest[data.columns].clip(SMALLEST_SPREAD) for data in networked}


def _head(data: _Data, fit: _Fit, scales: Floats) -> Head:
    problem, no_units = data.problem, np.zeros(fit.inward.shape[1], np.float32)
    change, biases, outward = fit.corrections.get(problem, (np.zeros_like(scales), no_units, no_units))
    learned = data.among_all(fit.blends[problem] + change * scales, problem.prior)
    return Head(
        scenario=problem.scenario,
        centres=data.centres,
        weights=learned + problem.fixed + np.float32(problem.shrinkage) * problem.prior,
        scales=data.among_all(scales),
        limits=data.ranges * data.among_all(scales),
        biases=biases.copy(),
        outward=outward.copy(),
    )


def _mean(heads: Sequence[Head]) -> Head:
    return replace(
        heads[0],
        weights=np.mean([head.weights for head in heads], axis=0),
        biases=np.concatenate([head.biases for head in heads]),
        outward=np.concatenate([head.outward for head in heads]) / np.float32(len(heads)),
    )


def _untrained_head(problem: Problem, units: int) -> Head:
    zeros, no_units = np.zeros_like(problem.prior), np.zeros(units, np.float32)
    return Head(
        problem.scenario, zeros, problem.prior + problem.fixed, zeros, np.array([zeros, zeros]), no_units, no_units
    )


def _measured(problem: Problem, rankers: Sequence[Ranker]) -> tuple[Quality, float]:
    """Of each ranker on the lists that it missed. Also the bias with which `exp(score)` averages 1 over all the
    items that the candidates were chosen from."""
    rows = []
    for _, whole, n_choices in problem.samples:
        for part, ranker in enumerate(rankers if len(whole.groups) else ()):
            missed = whole.take(whole.groups % len(rankers) == part)
            scores = ranker.score(problem.scenario, missed.features.astype(np.float32))
            totals = np.logaddexp.reduce(np.where(np.isnan(missed.labels), -np.inf, scores), axis=1)
            covered = (missed.labels > 0).sum(axis=1) / missed.n_relevant * n_choices
            rows.append([missed.ndcg(scores), missed.baseline, totals, covered])
    ndcgs, rivals, totals, covered = np.hstack(rows)
    error = (ndcgs - rivals).std() / max(len(ndcgs) - 1, 1) ** 0.5
    totals = totals[np.isfinite(totals)]
    bias = np.log(max(float(covered.mean()), 1)) - totals.sum() / max(len(totals), 1)
    return Quality(len(ndcgs), float(ndcgs.mean()), float(rivals.mean()), float(error)), float(bias)


def _places(marked: np.ndarray) -> Ints:
    return np.flatnonzero(marked).astype(np.int32)
