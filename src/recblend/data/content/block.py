"""What every kind of content can do."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Self

import polars as pl

from recblend.arrays import Ints
from recblend.kernels.sparse import Sparse
from recblend.record import Record

EVERY_ROW = slice(None)
DERIVED = ("pairs", "year", "embedding")  # kinds of block that are a second view of a column


@dataclass(frozen=True, eq=False)
class Block(Record, ABC):
    """The features of one column, with a row for each id. Its columns keep their meaning as it grows."""

    name: str
    kind: str
    sources: tuple[str, ...]  # the columns that it is made from

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def matrix(self, tfidf: bool | None = None) -> Sparse:
        """For cosines. `tfidf` concerns terms, and by default follows from their kind."""

    @abstractmethod
    def features(self, rows: slice | Ints = EVERY_ROW) -> Sparse:
        """For learning from: rows are about 1 long, or empty."""

    @abstractmethod
    def rewritten(self, height: int, rows: Ints, cells: pl.DataFrame) -> Self:
        """Grown to `height`, with `cells` as all that is known of `rows`. Their `row` is a place in `rows`."""

    @abstractmethod
    def summary(self) -> str: ...

    def shared(self, row: int, other: int) -> list[tuple[float, str]]:
        """What two rows have in common, each thing after how telling it is."""
        return []
