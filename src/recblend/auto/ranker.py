"""A linear blend of the features, corrected by boosted trees and by a small network."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np

from recblend.arrays import Floats, Ints
from recblend.kernels.trees import add_trees, credit_features
from recblend.record import Record


@dataclass(frozen=True, eq=False)
class Forest(Record):
    """Complete trees, as `kernels.trees` holds them. An inner node's value is the mean of the leaves below it."""

    tested: Annotated[Ints, "trees forks"]
    thresholds: Annotated[Floats, "trees forks"]
    values: Annotated[Floats, "trees nodes"]

    @classmethod
    def mean(cls, forests: Sequence["Forest"], factor: float) -> "Forest":
        tested, thresholds, values = (np.concatenate(parts) for parts in zip(*(f.arrays for f in forests), strict=True))
        return cls(tested, thresholds, values * np.float32(factor / len(forests)))

    @property
    def arrays(self) -> tuple[Ints, Floats, Floats]:
        return self.tested, self.thresholds, self.values

    def is_sound(self) -> bool:
        forks = self.tested.shape[1]
        return forks % 2 == 1 and self.values.shape[1] == 2 * forks + 1


@dataclass(frozen=True, eq=False)
class Network(Record):
    """One layer of rectifiers. It draws the slanted lines that trees need many steps for."""

    inward: Annotated[Floats, "units features"]
    offsets: Annotated[Floats, "units"]
    outward: Annotated[Floats, "units"]

    @classmethod
    def mean(cls, networks: Sequence["Network"], factor: float) -> "Network":
        inward, offsets, outward = (
            np.concatenate([getattr(one, name) for one in networks]) for name in ("inward", "offsets", "outward")
        )
        return cls(inward, offsets, outward * np.float32(factor / len(networks)))

    def score(self, centred: Floats) -> Floats:
        units = self.inward @ centred
        units += self.offsets[:, None]
        return self.outward @ np.maximum(units, 0, out=units)

    def credits(self, centred: Floats) -> Floats:
        """A unit's change from its value at the centre goes to the features in proportion to their input."""
        inputs, offsets = self.inward @ centred, self.offsets[:, None]
        changes = np.maximum(inputs + offsets, 0) - np.maximum(offsets, 0)
        slopes = np.divide(changes, inputs, out=np.zeros_like(inputs), where=inputs != 0)
        return centred * (self.inward.T @ (self.outward[:, None] * slopes))


@dataclass(frozen=True, eq=False)
class Ranker(Record):
    """A score estimates the log of how much likelier the user is to like this item than an average one."""

    weights: Annotated[Floats, "features"]
    centres: Annotated[Floats, "features"]
    level: float = 0.0
    forest: Forest | None = None
    network: Network | None = None

    def score(self, features: Floats) -> Floats:
        """From queries by features by items."""
        centred = features - self.centres[:, None]
        scores = self.weights @ centred + np.float32(self.level)
        if self.network is not None:
            scores += self.network.score(centred)
        if self.forest is not None:
            add_trees(centred, *self.forest.arrays, scores)
        return scores

    def credits(self, features: Floats) -> Floats:
        """Each feature's part of each score, for features by items. What remains is the same for every item."""
        centred = features - self.centres[:, None]
        credits = self.weights[:, None] * centred
        if self.network is not None:
            credits += self.network.credits(centred)
        if self.forest is not None:
            credits += credit_features(centred, *self.forest.arrays)
        return credits

    def raised(self, amount: float) -> "Ranker":
        return replace(self, level=self.level + float(amount))

    def is_sound(self) -> bool:
        count, forest = len(self.weights), self.forest
        if self.network is not None and self.network.inward.shape[1] != count:
            return False
        return forest is None or bool(((forest.tested >= 0) & (forest.tested < count)).all())
