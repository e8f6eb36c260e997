"""Vectors: given in a column, or embedded from text."""

from dataclasses import dataclass, replace
from typing import Annotated, Any, Self

import numpy as np
import polars as pl

from recblend.arrays import Floats, Ints
from recblend.data.content.block import EVERY_ROW, Block
from recblend.data.content.cells import VECTOR
from recblend.data.content.embedding import MEAN, embedded, pooling_of
from recblend.errors import DataError
from recblend.kernels.pool import threads
from recblend.kernels.sparse import Sparse, bounds_of

MOST_DIRECTIONS = 128
SAMPLE = 20_000


@dataclass(frozen=True, eq=False)
class VectorBlock(Block):
    encoder: str  # the pretrained model that embeds the text of the sources, or "" for given vectors
    vectors: Annotated[Floats, "rows dimensions"]  # of length 1, or 0 where missing
    centre: Annotated[Floats, "dimensions"]
    directions: Annotated[Floats, "dimensions directions"]  # the principal ones, which `features` keeps
    pooling: tuple[str, ...] = MEAN  # how the encoder's token vectors become one

    @classmethod
    def of(cls, name: str, sources: tuple[str, ...], encoder: str, cells: pl.DataFrame, height: int) -> Self:
        pooling = pooling_of(encoder) if encoder else MEAN
        vectors = _read(name, encoder, pooling, cells, height, None)
        known = np.flatnonzero(vectors.any(axis=1))
        sample = vectors[known[:: len(known) // SAMPLE + 1]].astype(np.float64)
        centre = sample.sum(axis=0) / max(len(sample), 1)
        with threads(None):
            spreads, directions = np.linalg.eigh((sample - centre).T @ (sample - centre))
        kept = np.flatnonzero(spreads > 1e-9)[::-1][:MOST_DIRECTIONS]
        scaled = directions[:, kept] * np.sqrt(len(sample) / (spreads[kept].sum() or 1))
        kind = "embedding" if encoder else "vector"
        fitted = centre.astype(np.float32), scaled.astype(np.float32, "C")
        return cls(name, kind, sources, encoder, vectors, *fitted, pooling)

    def __len__(self) -> int:
        return len(self.vectors)

    def matrix(self, tfidf: bool | None = None) -> Sparse:
        known = self.vectors.any(axis=1)
        return _sparse(self.vectors[known], known)

    def features(self, rows: slice | Ints = EVERY_ROW) -> Sparse:
        known = self.vectors[rows].any(axis=1)
        with threads(None):
            return _sparse((self.vectors[rows][known] - self.centre) @ self.directions, known)

    def rewritten(self, height: int, rows: Ints, cells: pl.DataFrame) -> Self:
        if height == len(self) and not len(rows):
            return self
        vectors = np.pad(self.vectors, ((0, height - len(self)), (0, 0)))
        vectors[rows] = _read(self.name, self.encoder, self.pooling, cells, len(rows), len(self.centre))
        return replace(self, vectors=vectors)

    def summary(self) -> str:
        return f"{len(self.centre):,} dimensions" + (f" from {self.encoder}" if self.encoder else "")


def _read(
    name: str, encoder: str, pooling: tuple[str, ...], cells: pl.DataFrame, height: int, size: int | None
) -> Floats:
    """The direction of the sum of each row's vectors."""
    cells = cells.drop_nulls("value")
    if len(cells) and not encoder:
        if cells["value"].dtype != VECTOR:
            raise DataError(f"The column '{name}' must hold vectors such as [0.1, 0.2], not {cells['value'][0]!r}.")
        cells = cells.filter(pl.col("value").list.len() > 0)
    if cells.is_empty():
        return np.zeros((height, size or 1), np.float32)
    given = embedded(encoder, cells["value"].to_list(), pooling) if encoder else _stacked(name, cells["value"])
    if size and given.shape[1] != size:
        raise DataError(f"The vectors in '{name}' have {size} numbers each, and a new one has {given.shape[1]}.")
    rows = cells["row"].to_numpy()
    firsts = np.flatnonzero(np.diff(rows, prepend=-1))
    sums = given if len(firsts) == len(rows) else np.add.reduceat(given, firsts, dtype=np.float64)
    norms = np.sqrt(np.einsum("ij,ij->i", sums, sums, dtype=np.float64))[:, None]
    vectors = np.zeros((height, given.shape[1]), np.float32)
    vectors[rows[firsts]] = sums / np.where(norms > 0, norms, 1).astype(sums.dtype)
    return vectors


def _stacked(name: str, lists: pl.Series) -> Floats:
    lengths = lists.list.len().unique().sort()
    if len(lengths) > 1:
        raise DataError(
            f"The vectors in '{name}' differ in length, from {lengths[0]} to {lengths[-1]}. Make them alike, or give "
            "the column the kind 'list' or 'ignore'."
        )
    return np.nan_to_num(lists.list.to_array(lengths[0]).to_numpy(), posinf=0, neginf=0)


def _sparse(dense: Floats, known: Any) -> Sparse:
    width = dense.shape[1]
    return Sparse(bounds_of(width * known), np.tile(np.arange(width, dtype=np.int32), len(dense)), dense.ravel(), width)
