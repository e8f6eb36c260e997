"""The loss, and gradient descent on it, in JAX."""

from collections.abc import Iterable
from functools import partial
from math import prod
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
import optax

from recblend.arrays import Floats, Ints
from recblend.models.sasrec.batches import Batch
from recblend.models.sasrec.transformer import MASKED, Transformer

WARM_UP_STEPS = 30
AVERAGED_SHARE = 0.15  # The weights that count are a running mean over about this share of the steps so far.
WEIGHT_DECAY = 0.05
LEVELS = 256  # of a byte of noise

jax.tree_util.register_dataclass(Transformer)


class Weights(NamedTuple):
    transformer: Transformer
    head: Floats  # the items' own vectors
    features: Floats


class Items(NamedTuple):
    """What the loss needs to know of each item."""

    slots: Ints  # in the head; -1 for none
    features: Ints  # items by a few; padding has the strength 0
    strengths: Floats
    log_draws: Floats  # the log of how often it is among a batch's negatives, on average


class Descent(NamedTuple):
    """How far training has come. An epoch gives a new one, so an earlier one can be taken up again."""

    weights: Weights
    moments: Any
    average: Weights
    steps: Any

    @classmethod
    def start(cls, weights: Weights) -> Self:
        return cls(weights, _optimiser(0.0).init(weights), weights, np.int32(0))

    def after(
        self, batches: Iterable[Batch], items: Items, rate: float, dropout: float, rng: np.random.Generator
    ) -> Descent:
        # Steps overwrite their state, so they get a copy.
        state, items = jax.tree.map(jnp.array, self), jax.device_put(items)
        blocks, factors, _ = self.weights.transformer.query_key.shape
        for batch in batches:
            noise = _random_bytes((1 + 2 * blocks, *batch.items.shape, factors), rng)
            state = jax.block_until_ready(_step(state, items, batch, noise, rate, round(LEVELS * dropout)))
        return state

    @property
    def result(self) -> Weights:
        """As NumPy's arrays."""
        return jax.tree.map(np.array, self.average)


def loss(weights: Weights, items: Items, batch: Batch, dropout: Any = None) -> Any:
    """The mean cross-entropy of each next item, where the negatives stand for the rest of the softmax's sum."""

    def vectors_of(some: Any) -> Any:
        slots = items.slots[some]
        content = weights.features[items.features[some]] * items.strengths[some][..., None]
        return weights.head[slots] * (slots >= 0)[..., None] + content.sum(axis=-2)

    vectors, targets = vectors_of(batch.items), jnp.roll(batch.items, -1, axis=1)
    states = weights.transformer.states(vectors, batch.segments, dropout)
    positive = (states * jnp.roll(vectors, -1, axis=1)).sum(axis=-1) + items.log_draws[targets]
    losses = jax.nn.softplus(log_sum(states, vectors_of(batch.negatives), batch.is_negative) - positive)[:, :-1]
    has_target = (batch.segments[:, 1:] == batch.segments[:, :-1]) & (batch.segments[:, 1:] >= 0)
    return (losses * has_target).sum() / jnp.maximum(has_target.sum(), 1)


@jax.custom_vjp
def log_sum(states: Any, vectors: Any, counts: Any) -> Any:
    """For each state, the log of the sum of `exp(state · vector)` over the vectors that count."""
    return _log_sum_forward(states, vectors, counts)[0]


def _log_sum_forward(states: Any, vectors: Any, counts: Any) -> tuple[Any, Any]:
    rows = states.reshape(-1, states.shape[-1])
    logits = jnp.where(counts.reshape(len(rows), -1), rows @ vectors.T, MASKED)
    highest = logits.max(axis=1, keepdims=True)
    odds = jnp.exp(logits - highest)
    totals = odds.sum(axis=1, keepdims=True)
    return (highest + jnp.log(totals)).reshape(states.shape[:-1]), (rows, vectors, odds, totals)


def _log_sum_backward(kept: Any, gradient: Any) -> tuple[Any, Any, None]:
    """Scales and transposes only the narrow matrices. JAX's own gradient does both to the wide one."""
    rows, vectors, odds, totals = kept
    scales = gradient.reshape(-1, 1) / totals
    columns = jax.lax.optimization_barrier((rows * scales).T)
    of_vectors = jax.lax.optimization_barrier(columns @ odds).T
    return (odds @ vectors * scales).reshape(*gradient.shape, -1), of_vectors, None


log_sum.defvjp(_log_sum_forward, _log_sum_backward)


def _optimiser(rate: Any) -> Any:
    return optax.adamw(rate, b2=0.98, weight_decay=WEIGHT_DECAY)


def _random_bytes(shape: tuple[int, ...], rng: np.random.Generator) -> Any:
    """From NumPy, so that they are the same on every device."""
    return rng.bit_generator.random_raw(prod(shape) // 8 + 1).view(np.uint8)[: prod(shape)].reshape(shape)


@partial(jax.jit, donate_argnums=0)
def _step(state: Descent, items: Items, batch: Batch, noise: Any, rate: Any, cut: Any) -> Descent:
    dropout = (noise >= cut) * (LEVELS / (LEVELS - cut))
    gradient = jax.grad(loss)(state.weights, items, batch, dropout)
    optimiser = _optimiser(rate * jnp.minimum(1, (state.steps + 1) / WARM_UP_STEPS))
    updates, moments = optimiser.update(gradient, state.moments, state.weights)
    weights = optax.apply_updates(state.weights, updates)
    average = optax.incremental_update(weights, state.average, 1 / (1 + AVERAGED_SHARE * state.steps))
    return Descent(weights, moments, average, state.steps + 1)
