"""What the numbers in a log mean."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from recblend.arrays import Flags, Floats
from recblend.errors import DataError, SettingError
from recblend.record import Record

LIKED_SHARE = 0.8  # 4 of 5, 8 of 10
NEUTRAL_SHARE = 0.3  # Ratings in the lowest part of a scale are dislikes.
USUAL_TOPS = (1, 5, 10, 100)


@dataclass(frozen=True)
class Feedback(Record):
    """Ratings from `low` to `high`, or strengths: counts and event weights, of which those above 0 are likes."""

    has_ratings: bool = False
    low: float = 0.0
    high: float = 1.0
    liked: float = 1.0  # the lowest rating that counts as relevant

    @classmethod
    def of_ratings(cls, ratings: Floats, liked: float | None = None) -> Feedback:
        low, high = float(np.nanmin(ratings)), float(np.nanmax(ratings))
        floor = min(low, 0.0)
        return cls(True, low, high, max(low, floor + LIKED_SHARE * (high - floor))).with_liked(liked)

    def with_liked(self, liked: float | None) -> Feedback:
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

    @property
    def plain_dislike(self) -> float:
        """The rating of a dislike that comes with none. A log of only 4 and 5 stars has not shown its lowest."""
        if self.low < self.liked:
            return self.low
        return 1.0 if self.liked > 1 else 0.0 if self.liked > 0 else self.liked - 1

    @property
    def bounds(self) -> tuple[float, float]:
        """Of the ratings that may come later, since a small log may not have used the ends of its scale."""
        return min(self.plain_dislike, self.low, 0), next((top for top in USUAL_TOPS if top >= self.high), self.high)

    def are_placeholders(self, ratings: Any) -> Flags:
        """Exports write 0 for "not rated" where the scale starts above it."""
        return (ratings == 0) & (self.has_ratings and min(self.low, self.plain_dislike) > 0)

    def is_liked(self, values: Floats) -> Flags:
        return values >= np.float32(self.liked) if self.has_ratings else values > 0

    def preference(self, values: Floats) -> Floats:
        """About 1 for a like and below 0 for a dislike. Repeats add less and less."""
        if not self.has_ratings:
            if not np.count_nonzero(values != 1):
                return values
            return np.sign(values) * np.sqrt(np.log2(1 + np.abs(values)))
        if self.liked <= self.low:  # All that the log holds are likes, and what comes later may not be.
            neutral = self.plain_dislike + NEUTRAL_SHARE * (self.liked - self.plain_dislike)
            return np.minimum((values - np.float32(neutral)) / np.float32(self.liked - neutral), np.float32(1))
        neutral = min(self.low + NEUTRAL_SHARE * (self.high - self.low), (self.low + self.liked) / 2)
        neutral = max(neutral, 0.0) if self.low < 0 < self.liked else neutral
        return (values - np.float32(neutral)) / np.float32(self.plain_like - neutral)

    def adopt(self, values: Floats | None, are_ratings: bool, count: int) -> Floats:
        """The values of events that arrive after training, in this feedback's terms. NaN stays, for no rating."""
        if values is None:
            return np.full(count, self.plain_like, np.float32)
        if (
            not self.has_ratings and are_ratings and (np.nan_to_num(values, nan=1) != 1).any()
        ):  # A column of ones is no ratings.
            raise DataError("These events have ratings, and the model was trained without any. Leave them out.")
        if not self.has_ratings:
            return values
        if not are_ratings:
            return np.where(values > 0, self.plain_like, self.plain_dislike).astype(np.float32)
        bottom, top = self.bounds
        outside = values[(values < bottom) | (values > top)]
        if len(outside):
            raise DataError(f"The rating {outside[0]:g} is off the model's scale of {self.low:g} to {self.high:g}.")
        return values

    def clip(self, ratings: Any) -> Floats:
        return np.clip(ratings, self.low, self.high).astype(np.float32, copy=False)
