"""A linear blend of the features, corrected by boosted trees and by a small network."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np

from recblend.arrays import Floats, Ints
from recblend.kernels.trees import FORKS, add_trees, credit_features
from recblend.record import Record


@dataclass(frozen=True, eq=False)
class Forest(Record):
    """Complete trees, as `kernels.trees` holds them. An inner node's value is the mean of the leaves below it."""

    tested: Annotated[Ints, "trees forks"]
    thresholds: Annotated[Floats, "trees forks"]
    values: Annotated[Floats, "trees nodes"]

    @property
    def arrays(self) -> tuple[Ints, Floats, Floats]:
        return self.tested, self.thresholds, self.values

    def is_sound(self) -> bool:
        return (self.tested.shape[1], self.values.shape[1]) == (FORKS, 2 * FORKS + 1)


@dataclass(frozen=True, eq=False)
class Network(Record):
    """One layer of rectifiers. It draws the slanted lines that trees need many steps for."""

    inward: Annotated[Floats, "units features"]
    offsets: Annotated[Floats, "units"]
    outward: Annotated[Floats, "units"]

    @property
    def arrays(self) -> tuple[Floats, Floats, Floats]:
        return self.inward, self.offsets, self.outward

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
    """A score estimates the log of how much likelier the user is to like this item than an average one.

    Where events can be dislikes, that is the chance of meeting the item, times that of then liking it.
    """

    weights: Annotated[Floats, "features"]
    centres: Annotated[Floats, "features"]
    level: float = 0.0
    forest: Forest | None = None
    network: Network | None = None
    liking: Ranker | None = None  # its score is the log of the odds that an item, once met, is liked

    @classmethod
    def mean(cls, rankers: Sequence[Ranker]) -> Ranker:
        """Of rankers with the same centres."""

        def pooled(parts: list[Forest | Network | None]) -> Any:
            if not (some := [part for part in parts if part is not None]):
                return None
            *shape, outputs = map(np.concatenate, zip(*(part.arrays for part in some), strict=True))
            return type(some[0])(*shape, outputs / np.float32(len(parts)))  # type: ignore[call-arg]

        forest, network = pooled([one.forest for one in rankers]), pooled([one.network for one in rankers])
        weights, level = np.mean([one.weights for one in rankers], axis=0), np.mean([one.level for one in rankers])
        likings = [one.liking for one in rankers if one.liking is not None]
        return cls(weights, rankers[0].centres, float(level), forest, network, cls.mean(likings) if likings else None)

    def score(self, features: Floats) -> Floats:
        """From queries by features by items."""
        centred = features - self.centres[:, None]
        scores = self.weights @ centred + np.float32(self.level)
        if self.network is not None:
            scores += self.network.score(centred)
        if self.forest is not None:
            add_trees(centred, *self.forest.arrays, scores)
        if self.liking is not None:
            scores += _log_chance(self.liking.score(features))
        return scores

    def credits(self, features: Floats) -> Floats:
        """Each feature's part of each score, for features by items. What remains is the same for every item."""
        centred = features - self.centres[:, None]
        credits = self.weights[:, None] * centred
        if self.network is not None:
            credits += self.network.credits(centred)
        if self.forest is not None:
            credits += credit_features(centred, *self.forest.arrays)
        if self.liking is not None:
            odds, theirs = self.liking.score(features[None])[0], self.liking.credits(features)
            moved = theirs.sum(axis=0)
            gains = _log_chance(odds) - _log_chance(odds - moved)
            credits += theirs * np.divide(gains, moved, out=np.zeros_like(moved), where=moved != 0)
        return credits

    def is_sound(self) -> bool:
        count, forest = len(self.weights), self.forest
        if self.network is not None and self.network.inward.shape[1] != count:
            return False
        if self.liking is not None and (len(self.liking.weights) != count or self.liking.liking is not None):
            return False
        return forest is None or bool(((forest.tested >= 0) & (forest.tested < count)).all())


def _log_chance(log_odds: Floats) -> Floats:
    return np.minimum(log_odds, 0) - np.log1p(np.exp(-np.abs(log_odds)))
