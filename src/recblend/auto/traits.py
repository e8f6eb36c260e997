"""Plain facts about the item and the user, which tell the ranker when to trust which signal."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, NamedTuple, Self

import numpy as np

from recblend.arrays import Doubles, Floats, Ints
from recblend.data.clock import TICKS, Clock
from recblend.data.dataset import Dataset
from recblend.kernels.evidence import compare_traits, pick_traits
from recblend.scoring.explanation import Kind
from recblend.scoring.protocol import Learned
from recblend.scoring.queries import Queries, Weighting

MOST_NUMBERS, USER_TRAITS = 3, 4
TREND_HALF_LIVES = (0.005, 0.03, 0.15)  # in shares of the log
Label = tuple[str, Kind]


class Trait(NamedTuple):
    name: str
    kind: Kind
    values: np.ndarray  # one for each item, with a spread of about 1
    compared: bool = False  # whether it is also held against the user's own items


@dataclass(frozen=True, eq=False)
class Traits(Learned):
    item_labels: tuple[Label, ...]
    table: Annotated[Floats, "items traits"]
    compared: int  # these come first
    clock: Clock | None

    @classmethod
    def of(cls, traits: list[Trait], clock: Clock | None) -> Self:
        traits = sorted(traits, key=lambda trait: not trait.compared)
        table = np.column_stack([trait.values for trait in traits]).astype(np.float32)
        return cls(tuple(trait[:2] for trait in traits), table, sum(trait.compared for trait in traits), clock)

    @classmethod
    def counted(cls, data: Dataset) -> Self:
        """From the events of each item."""
        histories, feedback = data.histories, data.feedback
        per_event = 1e5 / max(len(histories.items), 1)  # so that cuts of different sizes agree
        traits = [
            *number_traits(data),
            Trait("popular", "popularity", np.log(per_event * (histories.item_counts + 1)), compared=True),
            Trait("its audience", "collaborative", audience_of(data)),
            Trait("how well it is liked", "popularity", mean_by_item(data, feedback.preference(histories.values), 3)),
        ]
        if feedback.has_ratings:
            traits += [
                Trait("how well it is liked", "popularity", mean_by_item(data, feedback.is_liked(histories.values), 8))
            ]
        if histories.times is None:
            return cls.of(traits, None)
        clock = Clock.of(histories.times)
        return cls.of(traits + _time_traits(data, clock, histories.times), clock)

    @cached_property
    def labels(self) -> tuple[Label, ...]:
        against_user = [label for label in self.item_labels[: self.compared] for _ in range(3)]
        against_user *= 1 if self.clock is None else 2  # the whole history, then its latest events
        user: list[Label] = [("the user", "baseline")] * (USER_TRAITS + (0 if self.clock is None else 4))
        return (*self.item_labels, *against_user, *user)

    def write(self, queries: Queries, items: Ints, out: Floats, first: int) -> None:
        """Into the features from `first` to the last, one for each label."""
        histories, likes = queries.histories, queries.weights(Weighting("positive"))
        pick_traits(self.table, items, out, first)
        row = first + len(self.item_labels)
        compare_traits(self.table, self.compared, *likes.arrays, out, first, row)
        lengths = histories.lengths
        liked, mean = queries.weights(Weighting("liked")).row_sums(), (likes.row_sums() + 1) / (lengths + 1)
        variance = (likes.with_values(likes.values**2).row_sums() + 1) / (lengths + 1) - mean**2
        user = [np.log1p(lengths), mean, np.log((liked + 0.5) / (lengths - liked + 1)), np.log(variance + 0.01)]
        if self.clock is not None:
            lately = queries.weights(Weighting("seen", 3.0))
            compare_traits(self.table, self.compared, *lately.arrays, out, first, row + 3 * self.compared)
            mood = (lately.with_values(lately.values * likes.values).row_sums() + 0.5) / (lately.row_sums() + 0.5)
            start = end = alone = np.zeros(len(lengths), np.float32)
            if histories.times is not None and len(histories.times):
                ends = np.array([histories.indptr[:-1], histories.indptr[1:] - 1]) * (lengths > 0)
                start, end = self.clock.read(histories.times[ends.ravel()]).reshape(2, -1) * (lengths > 0)
                alone = queries.weights(Weighting("seen", 1.0)).values[ends[1]] * (lengths > 0)  # less in a basket
            user += [np.log(1 - end + 1 / TICKS), np.log(end - start + 1 / TICKS), alone, mood]
        out[:, -len(user) :] = np.array(user).T[:, :, None]

    def extend(self, data: Dataset) -> Self:
        """Counts again, so that new events count too."""
        return self.counted(data)

    def is_sound(self) -> bool:
        return 0 <= self.compared <= len(self.item_labels) == self.table.shape[1]


def by_label(labels: Sequence[Label], amounts: Sequence[float]) -> dict[Label, float]:
    totals: dict[Label, float] = defaultdict(float)
    for label, amount in zip(labels, amounts, strict=True):
        totals[label] += amount
    return totals


def number_traits(data: Dataset) -> list[Trait]:
    numbers = list(data.catalogue.numbers.items())[:MOST_NUMBERS]
    return [Trait(name, "content", np.clip(np.nan_to_num(values), -4, 4), compared=True) for name, values in numbers]


def audience_of(data: Dataset) -> Floats:
    """How active each item's users are."""
    lengths = data.histories.lengths
    return mean_by_item(data, np.repeat(np.log(np.maximum(lengths, 1), dtype=np.float32), lengths), 2)


def mean_by_item(data: Dataset, values: np.ndarray, damping: float) -> Floats:
    """Less the mean of all events, and drawn towards 0 where an item has few."""
    centred = values - np.float32(values.mean(dtype=np.float64) if len(values) else 0)
    return data.histories.matrix(centred).column_sums() / (data.histories.item_counts + damping)


def _time_traits(data: Dataset, clock: Clock, times: Doubles) -> list[Trait]:
    histories, ages = data.histories, 1 - clock.read(times)
    oldest, newest = np.zeros(data.n_items, np.float32), np.ones(data.n_items, np.float32)
    np.maximum.at(oldest, histories.items, ages)
    np.minimum.at(newest, histories.items, ages)
    # One event of any age is imagined for each item.
    counts = histories.item_counts + 1
    middle = (histories.matrix(ages).column_sums() + 1 / 2) / counts
    variance = (histories.matrix((ages - middle[histories.items]) ** 2).column_sums() + 1 / 12) / counts
    traits = [
        Trait("its age", "popularity", -3 * oldest, compared=True),
        Trait("its age", "popularity", 4 * middle),
        Trait("its age", "popularity", np.log(variance) / 2),
        Trait("its age", "popularity", np.log(oldest + 1 / TICKS)),
        Trait("trending", "popularity", np.log(newest + 1 / TICKS)),
    ]
    for half_life in TREND_HALF_LIVES:
        recent = histories.matrix(np.exp2(-ages / half_life)).column_sums()
        if_steady = histories.item_counts * half_life / np.log(2)
        traits.append(Trait("trending", "popularity", np.log((recent + 0.3) / (if_steady + 0.3))))
    return traits
