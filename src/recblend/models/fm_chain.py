"""A Markov chain over the weights of a factorisation machine, on standardised ratings."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from recblend.arrays import Floats, Ints, Longs
from recblend.kernels.gibbs import apply_changes, draw_dimension, gather_evidence
from recblend.kernels.sparse import Sparse
from recblend.models.tastes import CONFORMITY, FIRST_FACTOR, GENEROSITY

# What the priors are before the data speaks, and how many well-determined weights that belief is worth.
BIAS_VARIANCE, FACTOR_VARIANCE, BELIEF = 0.04, 0.02, 5.0
# Ratings of ordinary noise imagined for each user and each item, in estimating their own noise.
USER_STEADINESS, ITEM_STEADINESS = 10.0, 30.0
WARM_UP = 4  # sweeps before the priors start to learn


@dataclass(frozen=True, eq=False)
class Design:
    """The users or the items, as every chain sees them. Feature 0 is a constant."""

    rows: Ints  # of each rating
    features: Sparse  # features by rows
    groups: Ints  # of each feature, from 1; a group shares a prior
    steadiness: float
    scaled: bool  # whether a row with more noise also has larger parts of its own

    @cached_property
    def counts(self) -> Longs:
        return np.bincount(self.rows, minlength=self.features.width)


class Side:
    """The present draw for the users or the items. Each array has a row for each dimension."""

    def __init__(self, design: Design, dimensions: int, ones: int, rng: np.random.Generator) -> None:
        self.design, self.rng = design, rng
        n_features, height = design.features.shape
        self.effects = np.zeros((dimensions, n_features), np.float32)
        self._state = np.zeros((dimensions, 4, height), np.float32)
        self.values, self._sums, self.means, self.variances = self._state.swapaxes(0, 1)
        self._state[ones, :3] = 1  # No effect accounts for this, which keeps the dimension from drifting.
        self.precisions = np.full((dimensions, design.groups.max() + 1), 1 / FACTOR_VARIANCE, np.float32)
        self.precisions[:FIRST_FACTOR] = 1 / BIAS_VARIANCE
        self.trust = np.ones(height, np.float32)
        self._evidence = np.empty((height, 2), np.float32)
        self._tallies = np.zeros((2, *self.precisions.shape), np.float32)

    def draw(self, dimension: int, other: Side, weights: Floats, errors: Floats) -> None:
        design, partners = self.design, other.values[dimension]
        gather_evidence(design.rows, other.design.rows, weights, errors, partners, self._evidence)
        normals = self.rng.standard_normal(sum(design.features.shape), np.float32)
        scales = self.trust if design.scaled and dimension != GENEROSITY else np.ones_like(self.trust)
        prior = design.groups, self.precisions[dimension], scales
        changes, self._tallies[:, dimension] = draw_dimension(
            self._evidence, *design.features.arrays, *prior, normals, self.effects[dimension], self._state[dimension]
        )
        apply_changes(design.rows, other.design.rows, changes, partners, errors)

    def learn_priors(self) -> None:
        """MacKay's update, which settles in a few sweeps where drawing the precisions would take thousands."""
        determined, squares = self._tallies
        believed = np.full_like(squares, BIAS_VARIANCE)
        # What a group's weights are like in the other factors says what to expect of them in each.
        pooled_determined, pooled_squares = self._tallies[:, FIRST_FACTOR:].sum(axis=1)
        believed[FIRST_FACTOR:] = (pooled_squares + BELIEF * FACTOR_VARIANCE) / (pooled_determined + BELIEF)
        self.precisions[:] = (determined + BELIEF) / (squares + BELIEF * believed)

    def draw_trust(self, squared_errors: Floats) -> Floats:
        """Returns that of each rating's row."""
        design = self.design
        totals = np.bincount(design.rows, squared_errors, len(self.trust))
        counts = design.counts
        if design.scaled:
            own = (self.values - self._sums)[CONFORMITY:]
            totals, counts = totals + self.precisions[CONFORMITY:, 0] @ own**2, counts + len(own)
        self.trust[:] = self.rng.gamma((design.steadiness + counts) / 2) * 2 / (design.steadiness + totals)
        return self.trust[design.rows]


class Chain:
    """`rating = Σ user's value * item's value + noise`, over dimensions.

    An item's value for generosity is 1, and a user's for conformity is near 1, so these two dimensions hold the biases.
    """

    def __init__(self, users: Design, items: Design, ratings: Floats, factors: int, rng: np.random.Generator) -> None:
        self.users = Side(users, FIRST_FACTOR + factors, CONFORMITY, rng)
        self.items = Side(items, FIRST_FACTOR + factors, GENEROSITY, rng)
        self.noise, self._sweeps = 0.5, 0
        self._errors, self._weights = ratings.copy(), np.full_like(ratings, 1 / self.noise)

    def sweep(self) -> None:
        users, items = self.users, self.items
        for dimension in range(len(users.values)):
            users.draw(dimension, items, self._weights, self._errors)
            if dimension != GENEROSITY:
                items.draw(dimension, users, self._weights, self._errors)
        self._sweeps += 1
        if self._sweeps > WARM_UP:
            users.learn_priors()
            items.learn_priors()
        squares = self._errors**2
        self.noise *= (float(squares @ self._weights) + 0.5 / self.noise) / (len(squares) + 1)
        squares /= np.float32(self.noise)
        by_user = users.draw_trust(squares * items.trust[items.design.rows])
        self._weights = by_user * items.draw_trust(squares * by_user) / np.float32(self.noise)
