"""Two learners of which candidate of a list was chosen, both by a softmax loss: a linear blend and a network."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from recblend.arrays import Floats, Ints
from recblend.kernels.products import sparse_times_dense
from recblend.kernels.sparse import Sparse
from recblend.ranking.training_set import TrainingSet

RIDGE, NEWTON_STEPS = 40.0, 8
ROWS_A_BATCH, MOST_LISTS_A_BATCH = 1600, 32
RATE = 0.01
FEWEST_EPOCHS, MOST_EPOCHS = 3, 12
WARM_UP = 20  # steps


def learn_blend(examples: TrainingSet, prior: Floats, spreads: Floats) -> Floats:
    """Newton's method, with a ridge that draws the weights towards `prior`. A feature of spread 0 keeps its prior."""
    features, lengths, masses = examples.features, examples.lengths, examples.masses
    free, rows = np.flatnonzero(spreads), np.arange(len(features), dtype=np.int32)
    ridge, weights = RIDGE * float(masses.mean()) ** 0.5 * spreads.astype(np.float64) ** 2, prior.copy()

    def cost(weights: Floats) -> float:
        return examples.loss(features @ weights) + float(ridge @ (weights - prior) ** 2) / 2

    for _ in range(NEWTON_STEPS if len(free) else 0):
        loss, chances, gradients = examples.gradients(features @ weights)
        means = sparse_times_dense(Sparse(examples.bounds, rows, chances, len(rows)), features).astype(np.float64)
        weighted = features * np.sqrt(chances * np.repeat(masses, lengths))[:, None]
        curvature = weighted.T @ weighted - (means.T * masses) @ means + np.diag(ridge)
        slope, step = gradients @ features + ridge * (weights - prior), np.zeros_like(weights)
        step[free] = np.linalg.lstsq(curvature[np.ix_(free, free)], slope[free])[0]
        before = loss + float(ridge @ (weights - prior) ** 2) / 2
        shorter = (step / 2**halvings for halvings in range(8))
        better = next((one for one in shorter if cost(weights - one) < before), None)
        if better is None:
            break
        weights -= better
        if slope @ step < 5e-3 * masses.sum():
            break
    return weights


class Task(NamedTuple):
    """One scenario's part in training the network."""

    examples: TrainingSet  # with centred features
    columns: Ints  # the places of those features among all
    blend: Floats  # the weights whose scores the network corrects
    scales: Floats  # of the features


class Correction(NamedTuple):
    """What the network adds in one scenario: `weights @ x + outward @ relu(inward.T @ x + biases)` of scaled inputs."""

    weights: Floats
    biases: Floats
    outward: Floats


class _Adam:
    """With weight decay. It changes the values in place."""

    def __init__(self, values: Floats, decay: float) -> None:
        self._values, self._decay, self._steps = values, decay, 0
        self._momentum, self._energy = np.zeros_like(values), np.zeros_like(values)

    def step(self, gradient: Floats, rate: float) -> None:
        self._steps += 1
        self._momentum += 0.1 * (gradient - self._momentum)
        self._energy += 0.01 * (gradient * gradient - self._energy)
        size = np.sqrt(self._energy / (1 - 0.99**self._steps)) + 1e-6
        self._values -= rate * (self._momentum / size + self._decay * self._values)


def learn_network(
    tasks: Sequence[Task], shape: tuple[int, int], steps: int, decay: float, rng: np.random.Generator
) -> tuple[Floats, list[Correction]]:
    """The first layer, which the tasks share, and what is particular to each. `shape` is features by units."""
    units, widest = shape[1], max(len(task.columns) for task in tasks)
    inward = rng.standard_normal(shape, np.float32) / np.float32(widest**0.5)
    own = [np.zeros(len(task.columns) + 2 * units, np.float32) for task in tasks]
    corrections = [Correction(*np.split(row, [-2 * units, -units])) for row in own]
    shared_optimiser, optimisers = _Adam(inward, decay), [_Adam(row, decay) for row in own]
    batches = [(number, *batch) for number, task in enumerate(tasks) for batch in _batches(task, rng)]
    # A feature that is the same throughout each list has a slope of rounding errors, which Adam would follow.
    varies = [_varies_within_lists(task.examples) for task in tasks]
    epochs = int(np.clip(round(steps / len(batches)), FEWEST_EPOCHS, MOST_EPOCHS))
    order = np.concatenate([rng.permutation(len(batches)) for _ in range(epochs)]).tolist()
    for step, place in enumerate(order, 1):
        number, batch, start = batches[place]
        inputs, (weights, biases, outward) = batch.features, corrections[number]
        columns, of_inward = tasks[number].columns, np.zeros_like(inward)
        active = inputs @ inward[columns]
        active += biases
        np.maximum(active, 0, out=active)
        gradients = batch.gradients(start + inputs @ weights + active @ outward)[2]
        of_outward = gradients @ active
        passed = np.sign(active, out=active)
        of_biases = gradients @ passed * outward
        passed *= gradients[:, None]
        rate = RATE * min(step / WARM_UP, 1 - step / len(order))
        of_inward[columns] = inputs.T @ passed * outward
        shared_optimiser.step(of_inward, rate)
        optimisers[number].step(np.concatenate([gradients @ inputs * varies[number], of_biases, of_outward]), rate)
    return inward, corrections


def _batches(task: Task, rng: np.random.Generator) -> list[tuple[TrainingSet, Floats]]:
    """Each with scaled features, beside the blend's scores."""
    order, batches = rng.permutation(len(task.examples)).astype(np.int32), []
    size = int(np.clip(ROWS_A_BATCH / task.examples.lengths.mean(), 2, MOST_LISTS_A_BATCH))
    for first in range(0, len(order), size):
        lists = order[first : first + size]
        batch = task.examples.take(np.repeat(lists, 2) if len(lists) == 1 else lists)  # One list would be no copy.
        start = batch.features @ task.blend
        np.multiply(batch.features, task.scales, out=batch.features)
        batches.append((batch, start))
    return batches


def _varies_within_lists(examples: TrainingSet) -> np.ndarray:
    some = examples.take(slice(0, 200))
    return (some.features != np.repeat(some.features[some.bounds[:-1]], some.lengths, axis=0)).any(axis=0)
