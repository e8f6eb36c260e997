"""Vectors that were solved at training, found again by the history that they were solved for."""

from dataclasses import dataclass
from typing import Annotated, Self

import numpy as np

from recblend.arrays import Flags, Floats, Longs
from recblend.kernels.hashing import row_hashes
from recblend.kernels.sparse import Sparse
from recblend.record import Record


@dataclass(frozen=True, eq=False)
class SolvedHistories(Record):
    """Keyed by content and not by user, so a history that has changed since is simply not found."""

    hashes: Annotated[Longs, "histories"]  # in ascending order
    vectors: Annotated[Floats, "histories factors"]

    @classmethod
    def of(cls, histories: Sparse, vectors: Floats) -> Self:
        hashes, rows = np.unique(row_hashes(histories), return_index=True)
        return cls(hashes, vectors[rows])

    def find(self, histories: Sparse) -> tuple[Floats, Flags]:
        """A new array with a row for each history, and which of its rows are that history's vector."""
        hashes = row_hashes(histories)
        places = self.hashes[:-1].searchsorted(hashes)
        return self.vectors.take(places, axis=0), self.hashes[places] == hashes

    def is_sound(self) -> bool:
        return len(self.hashes) > 0
