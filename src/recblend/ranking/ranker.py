"""One ranker for every scenario: a linear blend of the features, corrected by a small network."""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated

import numpy as np

from recblend.arrays import Floats
from recblend.kernels.network import UNITS_AT_ONCE, forward
from recblend.record import Record


@dataclass(frozen=True, eq=False)
class Head(Record):
    """What is particular to one scenario."""

    scenario: str
    centres: Annotated[Floats, "features"]
    weights: Annotated[Floats, "features"]
    scales: Annotated[Floats, "features"]  # of the network's inputs; 0 for one that it must not see
    limits: Annotated[Floats, "two features"]  # the range of those inputs in training, which it is held to
    biases: Annotated[Floats, "units"]
    outward: Annotated[Floats, "units"]
    bias: float = 0.0


@dataclass(frozen=True, eq=False)
class Ranker(Record):
    """A score estimates the log of how much likelier the user is to like this item than an average one.

    All scenarios share the network's first layer, so that one with few examples learns from the others.
    """

    features: tuple[str, ...]
    inward: Annotated[Floats, "features units"]
    heads: tuple[Head, ...]

    @cached_property
    def scenarios(self) -> dict[str, Head]:
        return {head.scenario: head for head in self.heads}

    def score(self, scenario: str, features: Floats) -> Floats:
        """From queries by features by items."""
        head = self.scenarios[scenario]
        scores = forward(
            features, head.centres, head.weights, head.scales, head.limits, self.inward, head.biases, head.outward
        )
        scores += np.float32(head.bias)
        return scores

    def credits(self, scenario: str, features: Floats) -> Floats:
        """Each feature's part of each score, for features by items. What remains is the same for every item.

        A unit's change from its value at the centre goes to the features in proportion to their input.
        """
        head = self.scenarios[scenario]
        centred = features - head.centres[:, None]
        scaled, biases = np.clip(centred * head.scales[:, None], *head.limits[:, :, None]), head.biases[:, None]
        inputs = self.inward.T @ scaled
        changes = np.maximum(inputs + biases, 0) - np.maximum(biases, 0)
        slopes = np.divide(changes, inputs, out=np.zeros_like(inputs), where=inputs != 0)
        return head.weights[:, None] * centred + scaled * (self.inward @ (head.outward[:, None] * slopes))

    def is_sound(self) -> bool:
        shapes = {(len(head.weights), len(head.biases)) for head in self.heads}
        fits = shapes == {self.inward.shape} and len(self.features) == len(self.inward)
        return fits and all(len(head.limits) == 2 for head in self.heads) and self.inward.shape[1] % UNITS_AT_ONCE == 0
