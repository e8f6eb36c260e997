"""The network's weights and its forward pass, which runs on NumPy's arrays and on JAX's alike."""

from dataclasses import dataclass
from typing import Annotated, Any, Self

import numpy as np

from recblend.arrays import Floats
from recblend.record import Record

WIDENING = 2  # of the feed-forward layer
MASKED = -1e9


@dataclass(frozen=True, eq=False)
class Transformer(Record):
    """Attention has one head, so one matrix does for query and key together, and one for value and output."""

    query_key: Annotated[Floats, "blocks factors factors"]
    distance_bias: Annotated[Floats, "blocks positions"]  # of attention, by how many events back it looks
    value_output: Annotated[Floats, "blocks factors factors"]
    inward: Annotated[Floats, "blocks factors hidden"]
    outward: Annotated[Floats, "blocks hidden factors"]
    gain: Annotated[Floats, "factors"]

    @classmethod
    def untrained(cls, blocks: int, factors: int, positions: int, rng: np.random.Generator) -> Self:
        """It starts out attending to the latest events."""

        def matrices(height: int, width: int) -> Floats:
            return rng.standard_normal((blocks, height, width), np.float32) * np.float32(0.3 / height**0.5)

        return cls(
            query_key=matrices(factors, factors),
            distance_bias=np.tile(-np.log1p(np.arange(positions, dtype=np.float32)), (blocks, 1)),
            value_output=matrices(factors, factors) + np.eye(factors, dtype=np.float32),
            inward=matrices(factors, WIDENING * factors),
            outward=matrices(WIDENING * factors, factors),
            gain=np.ones(factors, np.float32),
        )

    @property
    def positions(self) -> int:
        return self.distance_bias.shape[1]

    def states(self, vectors: Any, segments: Any, dropout: Any = None, last_only: bool = False) -> Any:
        """From rows of item vectors, the state after each one, which sees only earlier ones of its own segment.

        `dropout` has a multiplier for the input and two for each block.
        """
        xp, places = vectors.__array_namespace__(), np.arange(vectors.shape[1])
        distances = places[:, None] - places
        masks = xp.where((segments[:, :, None] == segments[:, None]) & (distances >= 0), 0, np.float32(MASKED))

        def dropped(values: Any, layer: int) -> Any:
            return values if dropout is None else values * dropout[layer]

        states = dropped(_normalised(vectors), 0)
        for block in range(len(self.query_key)):
            asking = slice(-1, None) if last_only and block == len(self.query_key) - 1 else slice(None)
            inputs = _normalised(states)
            logits = (inputs[:, asking] @ self.query_key[block]) @ inputs.mT / states.shape[-1] ** 0.5
            logits += self.distance_bias[block][distances[asking].clip(0, self.positions - 1)] + masks[:, asking]
            attended = _softmax(logits) @ inputs @ self.value_output[block]
            states = states[:, asking] + dropped(attended, 2 * block + 1)
            hidden = xp.maximum(_normalised(states) @ self.inward[block], 0)
            states += dropped(hidden @ self.outward[block], 2 * block + 2)
        return _normalised(states) * self.gain

    def is_sound(self) -> bool:
        return self.distance_bias.size > 0 and self.gain.size > 0


def _normalised(values: Any) -> Any:
    xp = values.__array_namespace__()
    return values * (1 / xp.sqrt((values * values).mean(axis=-1, keepdims=True) + 1e-8))


def _softmax(logits: Any) -> Any:
    odds = logits.__array_namespace__().exp(logits - logits.max(axis=-1, keepdims=True))
    return odds / odds.sum(axis=-1, keepdims=True)
