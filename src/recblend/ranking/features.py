"""What a ranker knows of a candidate beside the sources' scores. A feature has a name and a function.

Models refer to features by name. So a formula never changes under its name: a new formula gets a new one.
"""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, NamedTuple, Self

import numpy as np

from recblend.arrays import Floats, Ints, Longs
from recblend.data.clock import Clock
from recblend.data.dataset import Dataset
from recblend.data.placement_splits import all_events
from recblend.errors import SettingError
from recblend.kernels.ranking import compare_with_history, pick_item_features
from recblend.scoring.explanation import Kind
from recblend.scoring.protocol import Learned
from recblend.scoring.queries import Queries, Weighting

Label = tuple[str, Kind]  # a feature's name and kind
COMPARISONS = ("above the mean of", "apart from", "beyond")
COMPARED_WITH = {"the history": Weighting("positive"), "the latest events": Weighting("seen", 3.0)}


class Candidates(NamedTuple):
    """What a request feature is worked out from."""

    queries: Queries
    items: Ints  # a row of item positions for each query
    clock: Clock | None  # reads a time as the share of the log that had passed
    table: ItemTable


@dataclass(frozen=True, eq=False)
class ItemStatistics:
    """What an item feature is worked out from."""

    data: Dataset
    trained_counts: np.ndarray  # each item's events when the model was trained

    @cached_property
    def clock(self) -> Clock | None:
        times = self.data.histories.times
        return None if times is None else Clock.of(times)

    @cached_property
    def ages(self) -> Floats:
        """For each entry of the histories, the share of the log that came after it."""
        assert self.clock is not None and self.data.histories.times is not None
        return 1 - self.clock.read(self.data.histories.times)

    @cached_property
    def orders(self) -> tuple[Ints, Floats, Longs]:
        """For each like in the log, with a user or not: its item, its age, and how many its row has at that time."""
        log = all_events(self.data)
        log = log.where(self.data.feedback.is_liked(log.values))
        assert self.clock is not None and log.times is not None
        is_first = (np.diff(log.times, prepend=np.nan) != 0) | (np.diff(log.users, prepend=-1) != 0)
        sizes = np.diff(np.flatnonzero(is_first), append=len(is_first))
        return log.items, np.repeat(1 - self.clock.read(log.times[is_first]), sizes), np.repeat(sizes, sizes)

    def sums(self, values: Any) -> Floats:
        """For each item, from a value for each entry of the histories."""
        return self.data.histories.matrix(values).column_sums()

    def means(self, values: Any, shrinkage: float) -> Floats:
        """Less the mean of all entries, and drawn towards 0 where an item has few."""
        centred = values - np.float32(values.mean(dtype=np.float64) if len(values) else 0)
        return self.sums(centred) / (self.data.histories.item_counts + shrinkage)


@dataclass(frozen=True)
class Feature:
    names: tuple[str, ...]  # Several, where one function works them out together.
    kind: Kind
    function: Callable[[Any], Any]
    needs: frozenset[str]  # what the data must have
    compared: bool = False  # whether an item feature is also held against the user's own items


ITEM_FEATURES: dict[str, Feature] = {}
REQUEST_FEATURES: dict[str, Feature] = {}


def item_feature[F: Callable[[ItemStatistics], Any]](
    name: str, kind: Kind = "content", needs: Collection[str] = (), compared: bool = False
) -> Callable[[F], F]:
    """Registers a function that gives a finite number for each item, with a spread of about 1.

    It runs in training and after each update. `compared` also holds it against the items of the user's history.
    """
    return _registering(ITEM_FEATURES, (name,), kind, needs, compared)


def request_feature[F: Callable[[Candidates], Any]](
    *names: str, kind: Kind = "collaborative", needs: Collection[str] = ()
) -> Callable[[F], F]:
    """Registers a function that gives a finite number for each query (a column), or for each query and candidate.

    With several names it gives a sequence of such arrays. None stands for all zeros.
    """
    return _registering(REQUEST_FEATURES, names, kind, needs, compared=False)


def _registering(
    registry: dict[str, Feature], names: tuple[str, ...], kind: Kind, needs: Collection[str], compared: bool
) -> Callable[[Any], Any]:
    def register(function: Any) -> Any:
        earlier = ITEM_FEATURES.get(names[0]) or REQUEST_FEATURES.get(names[0])
        if earlier and is_built_in(earlier):
            raise SettingError(f"There is a built-in feature named {names[0]!r}. Choose another name.")
        registry[names[0]] = Feature(names, kind, function, frozenset(needs), compared)
        return function

    return register


def is_built_in(feature: Feature) -> bool:
    return getattr(feature.function, "func", feature.function).__module__.startswith("recblend.")


def features_named(names: Iterable[str], registry: dict[str, Feature]) -> list[Feature]:
    try:
        return [registry[name] for name in names]
    except KeyError as error:
        raise SettingError(
            f"There is no feature named {error.args[0]!r}. If it is one of your own, import the module that registers "
            "it first. If not, train the model again."
        ) from None


class ItemColumn(NamedTuple):
    name: str
    kind: Kind
    values: np.ndarray
    compared: bool = False


@dataclass(frozen=True, eq=False)
class ItemTable(Learned):
    """The values of the item features."""

    labels: tuple[tuple[str, Kind], ...]
    values: Annotated[Floats, "items features"]
    compared: int  # These come first.
    clock: Clock | None

    @classmethod
    def of(cls, columns: Iterable[ItemColumn], clock: Clock | None) -> Self:
        ordered = sorted(columns, key=lambda column: not column.compared)
        values = np.column_stack([column.values for column in ordered]).astype(np.float16).astype(np.float32)
        if not np.isfinite(values).all():
            name = ordered[int(np.isfinite(values).all(axis=0).argmin())].name
            raise SettingError(f"The feature {name!r} must give each item a finite number, below 65,504.")
        return cls(tuple(column[:2] for column in ordered), values, sum(column.compared for column in ordered), clock)

    @classmethod
    def computed(cls, names: Iterable[str], statistics: ItemStatistics) -> Self:
        features = features_named(names, ITEM_FEATURES)
        columns = (ItemColumn(one.names[0], one.kind, one.function(statistics), one.compared) for one in features)
        return cls.of(columns, statistics.clock)

    @cached_property
    def names(self) -> list[str]:
        return [name for name, _ in self.labels]

    def column(self, name: str) -> Floats:
        return self.values[:, self.names.index(name)]

    @cached_property
    def all_labels(self) -> tuple[Label, ...]:
        """With those of the comparisons, in the order of `write`."""
        compared = self.labels[: self.compared]
        return self.labels + tuple(
            (f"{name}, {how} {what}", kind)
            for what in self._compared_with
            for name, kind in compared
            for how in COMPARISONS
        )

    def write(self, queries: Queries, items: Ints, out: Floats, first: int) -> None:
        pick_item_features(self.values, items, out, first)
        row = first + len(self.labels)
        for what in self._compared_with:
            # What is on the page or in the basket is later than any event.
            context = queries.context if what == "the latest events" else None
            indptr, own, weights = (
                queries.weights(COMPARED_WITH[what]) if context is None else context.matrix()
            ).arrays
            compare_with_history(self.values, self.compared, indptr, own, weights, out, first, row)
            row += len(COMPARISONS) * self.compared

    @cached_property
    def _compared_with(self) -> list[str]:
        return list(COMPARED_WITH)[: 1 if self.clock is None else 2]

    def is_sound(self) -> bool:
        return 0 <= self.compared <= len(self.labels) == self.values.shape[1]
