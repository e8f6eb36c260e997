"""What the numbers in a log mean."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from recblend.arrays import Flags, Floats
from recblend.errors import SettingError
from recblend.record import Record

LIKED_SHARE = 0.8  # 4 of 5, 8 of 10
NEUTRAL_SHARE = 0.3  # Ratings in the lowest part of a scale are dislikes.


@dataclass(frozen=True)
class Feedback(Record):
    """Ratings from `low` to `high`, or strengths: counts and event weights, of which those above 0 are likes."""

    has_ratings: bool = False
    low: float = 0.0
    high: float = 1.0
    liked: float = 1.0  # the lowest rating that counts as relevant

    @classmethod
    def of_ratings(cls, ratings: Floats, liked: float | None = None) -> "Feedback":
        low, high = float(ratings.min()), float(ratings.max())
        floor = min(low, 0.0)
        return cls(True, low, high, max(low, floor + LIKED_SHARE * (high - floor))).with_liked(liked)

    def with_liked(self, liked: float | None) -> "Feedback":
        if liked is None:
            return self
        if not self.has_ratings:
            raise SettingError("--liked is a rating, and the data has no ratings. Leave it out.")
        if not np.float32(liked) <= self.high:
            raise SettingError(f"--liked is {liked:g}, but the ratings run from {self.low:g} to {self.high:g}.")
        return replace(self, liked=float(liked))

    @property
    def plain_like(self) -> float:
        """The value of an event that comes with none, such as an item in a visitor's list."""
        return (max(self.liked, self.low) + self.high) / 2 if self.has_ratings else 1.0

    def is_liked(self, values: Floats) -> Flags:
        return values >= np.float32(self.liked) if self.has_ratings else values > 0

    def preference(self, values: Floats) -> Floats:
        """About 1 for a like and below 0 for a dislike. Repeats add less and less."""
        if not self.has_ratings:
            if (values == 1).all():
                return values
            return np.sign(values) * np.sqrt(np.log2(1 + np.abs(values)))
        if self.liked <= self.low:
            return np.ones_like(values)
        neutral = min(self.low + NEUTRAL_SHARE * (self.high - self.low), (self.low + self.liked) / 2)
        neutral = max(neutral, 0.0) if self.low < 0 < self.liked else neutral
        return (values - np.float32(neutral)) / np.float32(self.plain_like - neutral)

    def clip(self, ratings: Any) -> Floats:
        return np.clip(ratings, self.low, self.high).astype(np.float32, copy=False)
