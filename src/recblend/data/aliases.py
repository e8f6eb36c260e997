"""The types of the ids and tables that the public API takes."""

from collections.abc import Iterable, Mapping, Sequence
from os import PathLike
from typing import Protocol

import numpy as np

from recblend.data.reading.locations import Query


class Frame(Protocol):
    """A pandas, Polars or Arrow frame."""

    @property
    def columns(self) -> object: ...


class SparseMatrix(Protocol):
    """A SciPy matrix of users by items."""

    def tocoo(self) -> object: ...


type Id = str | int | np.integer

# A mapping is invariant in its keys, so `Mapping[Id, V]` alone would refuse a `dict[int, V]`.
type ById[V] = Mapping[str, V] | Mapping[int, V] | Mapping[Id, V]

type Source = str | PathLike[str] | Query | Frame | SparseMatrix | ById[object]
type Row = Mapping[str, object] | Sequence[object]
type TableLike = Source | Sequence[Row]
type TablesLike = Source | Sequence[Source | Row]
type IdsLike = Id | Iterable[Id] | PathLike[str] | Query | Frame
type HistoryLike = Iterable[Id] | ById[float] | TableLike
type ContextLike = IdsLike | TableLike
