"""Three ways to learn which item of a list was chosen, by one softmax loss; and two to learn whether it pleased."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from recblend.arrays import Flags, Floats, Ints, Longs
from recblend.auto.ranker import Forest, Network
from recblend.kernels.evidence import choice_gradients
from recblend.kernels.products import sparse_times_dense
from recblend.kernels.sparse import Sparse, bounds_of_kept, entries_of_rows
from recblend.kernels.trees import DEPTH, FORKS

RIDGE, NEWTON_STEPS = 30.0, 8
UNITS, EPOCHS, LISTS_A_BATCH, RATE, DECAY = 32, 4, 32, 0.01, 0.2
BINS, ROWS_FOR_BINS, DRAWS = 64, 3000, 15
LEVEL_SPREAD = 0.1  # leaves the level all but free of the ridge


@dataclass(frozen=True, eq=False)
class Examples:
    """Lists, as runs of rows."""

    features: Floats  # rows by features, centred
    liked: Floats
    log_counts: Floats  # of the items that each row stands for
    bounds: Longs
    weights: Floats  # of each list

    def __len__(self) -> int:
        return len(self.weights)

    def take(self, lists: slice | Ints) -> Examples:
        bounds, rows = entries_of_rows(self.bounds, lists)
        return Examples(self.features[rows], self.liked[rows], self.log_counts[rows], bounds, self.weights[lists])

    def thinned(self, scores: Floats, draws: int, rng: np.random.Generator) -> Examples:
        """The liked rows, and a weighted sample of the others by their chance under these scores."""
        odds = np.where(self.liked > 0, 1, np.minimum(1, 0.1 + draws * self.gradients(scores)[1]))
        kept = rng.random(len(odds)) < odds
        log_counts, bounds = (self.log_counts - np.log(odds))[kept], bounds_of_kept(self.bounds, kept)
        return Examples(self.features[kept], self.liked[kept], log_counts, bounds, self.weights)

    def gradients(self, scores: Floats) -> tuple[float, Floats, Floats, Floats]:
        return choice_gradients(scores, self.bounds, self.liked, self.log_counts, self.weights)

    def loss(self, scores: Floats) -> float:
        return self.gradients(scores)[0]


def learn_blend(examples: Examples, prior: Floats, spreads: Floats, start: Floats) -> Floats:
    """Newton's method, with a ridge that draws the weights towards `prior`. A feature of spread 0 keeps its prior."""
    features, lengths = examples.features, np.diff(examples.bounds)
    free, rows = np.flatnonzero(spreads), np.arange(len(features), dtype=np.int32)
    ridge, weights = RIDGE * spreads.astype(np.float64) ** 2, start.copy()

    def cost(weights: Floats) -> float:
        return examples.loss(features @ weights) + float(ridge @ (weights - prior) ** 2) / 2

    masses = examples.weights * np.add.reduceat(examples.liked, examples.bounds[:-1])
    for _ in range(NEWTON_STEPS):
        _, chances, first, _ = examples.gradients(features @ weights)
        means = sparse_times_dense(Sparse(examples.bounds, rows, chances, len(rows)), features).astype(np.float64)
        weighted = features * np.sqrt(chances * np.repeat(masses, lengths))[:, None]
        curvature = weighted.T @ weighted - (means.T * masses) @ means + np.diag(ridge)
        slope, step = first @ features + ridge * (weights - prior), np.zeros_like(weights)
        step[free] = np.linalg.lstsq(curvature[np.ix_(free, free)], slope[free])[0]
        before = cost(weights)
        shorter = (step / 2**halvings for halvings in range(8))
        better = next((one for one in shorter if cost(weights - one) < before), None)
        if better is None:
            break
        weights -= better
        if slope @ step < 1e-3 * masses.sum():
            break
    return weights


def learn_network(
    examples: Examples, blend: Floats, spreads: Floats, rng: np.random.Generator
) -> tuple[Network, Floats]:
    """By Adam with weight decay. The blend's weights learn along, and are given too."""
    count = len(blend)
    scales = np.divide(1, spreads, out=np.zeros_like(spreads), where=spreads > 0)
    # A feature that is the same throughout each list has a slope of rounding errors, which Adam would follow.
    varies = (examples.features[examples.bounds[:-1]] != examples.features[examples.bounds[1:] - 1]).any(axis=0)
    inward = rng.standard_normal((count, UNITS), np.float32) / count**0.5
    learned = [inward, np.zeros(UNITS, np.float32), np.zeros(UNITS, np.float32), np.zeros(count, np.float32)]
    _, offsets, outward, change = learned
    momenta, energies = [np.zeros_like(one) for one in learned], [np.zeros_like(one) for one in learned]
    shuffled = examples.take(rng.permutation(len(examples)).astype(np.int32))
    batches = [shuffled.take(slice(start, start + LISTS_A_BATCH)) for start in range(0, len(examples), LISTS_A_BATCH)]
    order = np.concatenate([rng.permutation(len(batches)) for _ in range(EPOCHS)])
    for step, number in enumerate(order.tolist(), 1):
        batch = batches[number]
        inputs = batch.features * scales
        active = np.maximum(inputs @ inward + offsets, 0)
        first = batch.gradients(batch.features @ blend + inputs @ change + active @ outward)[2]
        passed = (active > 0) * first[:, None]
        slopes = inputs.T @ passed * outward, passed.sum(axis=0) * outward, first @ active, first @ inputs * varies
        rate = RATE * min(step / 20, 1 - step / len(order))
        for values, slope, momentum, energy in zip(learned, slopes, momenta, energies, strict=True):
            momentum += 0.1 * (slope - momentum)
            energy += 0.01 * (slope * slope - energy)
            values -= rate * (momentum / (np.sqrt(energy / (1 - 0.99**step)) + 1e-6) + DECAY * values)
    return Network(np.ascontiguousarray(inward.T * scales), offsets, outward), blend + change * scales


def learn_forest(examples: Examples, blend: Floats, spreads: Floats, trees: int, seed: int) -> Forest:
    examples = examples.thinned(examples.features @ blend, DRAWS, np.random.default_rng(seed))
    start = examples.features @ blend
    return _boosted(examples.features, lambda grown: examples.gradients(start + grown)[2:], spreads, trees, seed)


def learn_odds(features: Floats, liked: Flags, spreads: Floats) -> tuple[Floats, float]:
    """The weights and level of a logistic regression, which is a softmax over each row and a row of zeros."""
    rows, ones = np.zeros((2 * len(liked), len(spreads) + 1), np.float32), np.ones(len(liked), np.float32)
    rows[::2, :-1], rows[::2, -1] = features, 1
    chosen, nothing = np.column_stack([liked, ~liked]).astype(np.float32).ravel(), np.zeros(rows.shape[1], np.float32)
    pairs = Examples(rows, chosen, np.zeros_like(chosen), 2 * np.arange(len(liked) + 1), ones)
    weights = learn_blend(pairs, nothing, np.append(spreads, np.float32(LEVEL_SPREAD)), nothing)
    return weights[:-1].copy(), float(weights[-1])


def learn_odds_forest(features: Floats, liked: Flags, start: Floats, spreads: Floats, trees: int, seed: int) -> Forest:
    """Corrects the log odds in `start`."""

    def gradients(grown: Floats) -> tuple[Floats, Floats]:
        chances = (1 + np.tanh((start + grown) / 2)) / 2
        return chances - liked, chances * (1 - chances)

    return _boosted(features, gradients, spreads, trees, seed)


def _boosted(
    features: Floats, gradients: Callable[[Floats], tuple[Floats, Floats]], spreads: Floats, trees: int, seed: int
) -> Forest:
    """On one thread, so that the trees are the same on any machine."""
    import xgboost

    used = np.flatnonzero(spreads).astype(np.int32)
    features = features.take(used, axis=1)
    settings = {
        "max_depth": DEPTH,
        "eta": 0.18,
        "min_child_weight": 10,
        "colsample_bytree": 0.4,
        "lambda": 50,
        "max_bin": BINS,
        "base_score": 0,
        "nthread": 1,
        "seed": seed,
    }
    # Finding the bins from every row would take longer than growing the trees.
    binned = partial(xgboost.QuantileDMatrix, max_bin=BINS, nthread=1)
    rows = binned(features, ref=binned(features[:: 1 + len(features) // ROWS_FOR_BINS]))
    booster = xgboost.train(settings, rows, trees, obj=lambda grown, _: gradients(grown))
    return forest_of(json.loads(booster.save_raw("json"))["learner"]["gradient_booster"]["model"]["trees"], used)


def forest_of(trees: list[dict[str, list[float]]], used: Ints) -> Forest:
    """From XGBoost's JSON, where a leaf has no children and keeps its value in `split_conditions`."""
    tested, thresholds = np.zeros((len(trees), FORKS), np.int32), np.zeros((len(trees), FORKS), np.float32)
    values = np.zeros((len(trees), 2 * FORKS + 1), np.float32)

    def place(number: int, node: int, slot: int) -> float:
        tree = trees[number]
        left, right, value = (
            int(tree["left_children"][node]),
            int(tree["right_children"][node]),
            tree["split_conditions"][node],
        )
        if left >= 0:
            tested[number, slot], thresholds[number, slot] = used[int(tree["split_indices"][node])], value
            below = place(number, left, 2 * slot + 1), place(number, right, 2 * slot + 2)
            low, high = tree["sum_hessian"][left], tree["sum_hessian"][right]
            value = (low * below[0] + high * below[1]) / (low + high)
        elif slot < FORKS:  # A leaf above the last level stands for all below it.
            place(number, node, 2 * slot + 1)
            place(number, node, 2 * slot + 2)
        values[number, slot] = value
        return value

    for number in range(len(trees)):
        place(number, 0, 0)
    return Forest(tested, thresholds, values)
