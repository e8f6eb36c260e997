"""The one idea: a model is a set of settings, and fitting it gives a scorer."""

import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple, Self
from weakref import ref

import numpy as np
from numpy.typing import NDArray

from recblend.arrays import Floats, Ints
from recblend.data.dataset import Dataset
from recblend.errors import DataError, LimitError, SettingError
from recblend.kernels.products import pick_columns
from recblend.kernels.select import highest_columns
from recblend.kernels.sparse import Sparse
from recblend.record import Layout, Record, layouts
from recblend.scoring.explanation import Explanation
from recblend.scoring.queries import Placement, Queries
from recblend.scoring.settings import settings_of

MAX_NESTING = 8
LEADING = 500

_successors: dict[tuple[int, int], tuple[ref[Any], ...]] = {}


class Learned(Record):
    """A frozen dataclass of learned arrays."""

    def extend(self, data: Dataset) -> Self:
        """Takes in items added at the end of the catalogue, and whatever else needs no retraining.

        By default each axis named `items` grows with NaN, -1, False or empty rows, and learned members extend.
        """
        grown = {name: _grown(getattr(self, name), layout, data) for name, layout in layouts(type(self)).items()}
        return self if all(value is getattr(self, name) for name, value in grown.items()) else replace(self, **grown)


class Scorer(Learned, ABC):
    """What a model's `fit` returns. It answers for any history.

    Results are new float32 arrays with a row for each query; NaN is no opinion.
    `items` is None for the whole catalogue, or a shortlist: one for all queries, or a row for each.
    Filters are not a scorer's concern: `top_k` applies them.
    """

    def score(self, queries: Queries, items: Ints | None = None) -> Floats:
        """Higher is better. A subclass writes `_score`, with the same arguments."""
        return self._score(queries, None if items is None else _rows(items, queries))

    def predict(self, queries: Queries, items: Ints | None = None) -> Floats:
        """Ratings, within the scale."""
        return queries.feedback.clip(self._predict(queries, None if items is None else _rows(items, queries)))

    @abstractmethod
    def _score(self, queries: Queries, items: Ints | None) -> Floats:
        """Here a shortlist always has a row for each query."""

    def _predict(self, queries: Queries, items: Ints | None) -> Floats:
        raise NotImplementedError

    @property
    def predicts_ratings(self) -> bool:
        return False

    @abstractmethod
    def explain(self, query: Queries, item: int) -> Explanation:
        """The parts of one query's score for an item that this scorer has an opinion on."""

    def explain_each(self, query: Queries, items: Ints) -> list[Explanation]:
        """For a whole list, where a scorer can share work among its items."""
        return [self.explain(query, item) for item in items.tolist()]

    @property
    def summary(self) -> tuple[str, ...]:
        """A few lines on what training chose by itself."""
        return ()

    def best(self, queries: Queries, k: int) -> tuple[Ints, Floats] | None:
        """What `best_eligible` would pick from all scores, for a scorer that can tell without working them all out."""
        return None

    def sparse_score(self, queries: Queries) -> Sparse:
        """The scores that are neither 0 nor NaN. Where nearly every item has one, the highest stand in for them."""
        everything = Queries(queries.histories, queries.feedback, queries.attributes, include_seen=True)
        count = min(LEADING, queries.histories.n_items)
        items, scores = self.best(everything, count) or highest_columns(self.score(queries), count)
        return Sparse.of_lists(items, scores, items >= 0, queries.histories.n_items)

    @property
    def placements(self) -> frozenset[Placement]:
        """Those that `score` has learned to answer from `queries.placement` and `queries.context`."""
        return frozenset({"for-you"})

    def audience(self, users: Queries, items: Ints) -> Floats | None:
        """Users by items, in scores that compare across users; None where the scorer has not learned any."""
        return None

    def similar(self, queries: Queries) -> Floats:
        """How alike each item is to the one item in each history."""
        return self.score(queries)

    def sources(self, queries: Queries, items: Ints) -> NDArray[np.object_] | None:
        """For a hybrid that picks among members, the name of the one behind each of these items."""
        return None


@dataclass(frozen=True)
class Model(Record, ABC):
    """The base of every model: a frozen dataclass of settings. A hybrid's fields also hold models."""

    name: ClassVar[str]

    def __post_init__(self) -> None:
        for key, declared in settings_of(self).items():
            value = declared.checked(getattr(self, key), layouts(type(self))[key].type, f"{self.name}: {key}")
            object.__setattr__(self, key, value)
        for key, layout in layouts(type(self)).items():
            if layout.type is Model and not isinstance(getattr(self, key), Model):
                raise SettingError(f"{self.name}: {key} must be a model, not {getattr(self, key)!r}.")
        if self.depth > MAX_NESTING:
            raise LimitError(f"Hybrids can be nested {MAX_NESTING} deep at most.")

    @abstractmethod
    def fit(self, data: Dataset) -> Scorer:
        """Learns from the data, and changes neither it nor this model."""

    def submodels(self) -> Iterator[Model]:
        for key in layouts(type(self)):
            value = getattr(self, key)
            for one in value if isinstance(value, tuple) else (value,):
                if isinstance(one, Model | Member):
                    yield one.model if isinstance(one, Member) else one

    @property
    def depth(self) -> int:
        return 1 + max((member.depth for member in self.submodels()), default=0)

    def require_ratings(self, data: Dataset) -> None:
        if not data.feedback.has_ratings:
            raise DataError(f"The model '{self.name}' learns from ratings, and the data has none. Try 'als'.")

    def require_content(self, data: Dataset) -> None:
        if not data.catalogue.has_content:
            raise DataError(f"The model '{self.name}' needs item content. Give a table of items with --items.")


class Member(NamedTuple):
    """A model with its weight in a hybrid."""

    model: Model
    weight: float = 1.0


def picked(scores: Floats, items: Ints | None) -> Floats:
    """The shortlist's columns, for a scorer that works out whole rows anyway."""
    return scores if items is None else pick_columns(scores, items)


def for_each_query(item_values: Floats, count: int, items: Ints | None) -> Floats:
    """Values that are the same for everybody, in the shape of a result."""
    return item_values[None].repeat(count, axis=0) if items is None else item_values.take(items, axis=0)


def _rows(items: Ints, queries: Queries) -> Ints:
    items = np.ascontiguousarray(items, np.int32)
    return items[None].repeat(len(queries), axis=0) if items.ndim == 1 else items


def once_for[T](old: Any, data: Dataset, grow: Callable[[Dataset], T]) -> T:
    """What follows from an object and this data is made for the first scorer that asks, and shared while it lives."""
    key = id(old), id(data)
    was_old, was_data, new = (one() for one in _successors[key]) if key in _successors else (None, None, None)
    if was_old is not old or was_data is not data or new is None:
        new = grow(data)
        _successors[key] = ref(old), ref(data, lambda _: _successors.pop(key, None)), ref(new)
    return new


def _grown(value: Any, layout: Layout, data: Dataset) -> Any:
    if isinstance(value, Learned):
        return once_for(value, data, value.extend)
    if isinstance(value, tuple):
        members = tuple(_grown(one, layout, data) for one in value)
        return value if all(map(operator.is_, members, value, strict=True)) else members
    if value is None or "items" not in layout.axes:
        return value
    shape = [data.n_items if axis == "items" else size for axis, size in zip(layout.axes, value.shape, strict=True)]
    if tuple(shape) == value.shape:
        return value
    if isinstance(value, Sparse):
        return value.resized(*shape)
    padding = [(0, new - old) for new, old in zip(shape, value.shape, strict=True)]
    filler = {"f": np.nan, "i": -1, "b": False}[value.dtype.kind]
    return np.pad(value, padding, constant_values=filler)
