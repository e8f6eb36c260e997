"""A compressed sparse row matrix that kernels take apart with no conversion.

SciPy's own costs tens of microseconds to construct, which one request cannot afford; `scipy()` gives a view.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np

from recblend.arrays import Flags, Floats, Ints, Longs
from recblend.kernels.jit import kernel
from recblend.kernels.lanes import prefetch
from recblend.kernels.pool import run_each, thread_count
from recblend.record import Record

if TYPE_CHECKING:
    from scipy.sparse import csr_array

ENTRIES_TO_SHARE, MOST_SHARES = 2**18, 4
AHEAD = 16


@dataclass(frozen=True, eq=False)
class Sparse(Record):
    """Within a row, columns are distinct but in any order. A stored 0 is an entry like any other."""

    indptr: Annotated[Longs, "bounds"]
    indices: Annotated[Ints, "entries"]
    values: Annotated[Floats, "entries"]
    width: int

    @classmethod
    def of(cls, matrix: Any) -> Sparse:
        """From a SciPy matrix or a dense array."""
        from scipy.sparse import csr_array

        rows = csr_array(matrix)
        indices, values = rows.indices.astype(np.int32, copy=False), rows.data.astype(np.float32, copy=False)
        return cls(rows.indptr.astype(np.int64), indices, values, int(rows.shape[1]))

    @classmethod
    def empty(cls, height: int, width: int) -> Sparse:
        return cls(np.zeros(height + 1, np.int64), np.empty(0, np.int32), np.empty(0, np.float32), width)

    @classmethod
    def identity(cls, size: int) -> Sparse:
        return cls(np.arange(size + 1), np.arange(size, dtype=np.int32), np.ones(size, np.float32), size)

    @classmethod
    def of_lists(cls, columns: Ints, values: Floats, kept: Flags, width: int) -> Sparse:
        """From three arrays with a row for each row."""
        return cls(bounds_of(kept.sum(axis=1)), columns[kept], values[kept], width)

    @classmethod
    def stacked(cls, parts: Sequence[Sparse]) -> Sparse:
        """One below the other."""
        indices, values = np.concatenate([p.indices for p in parts]), np.concatenate([p.values for p in parts])
        return cls(bounds_of(np.concatenate([part.lengths for part in parts])), indices, values, parts[0].width)

    def __len__(self) -> int:
        return len(self.indptr) - 1

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), self.width

    @property
    def arrays(self) -> tuple[Longs, Ints, Floats]:
        return self.indptr, self.indices, self.values

    @cached_property
    def lengths(self) -> Longs:
        return self.indptr[1:] - self.indptr[:-1]

    def scipy(self) -> csr_array:
        """A copy, because SciPy sorts the columns of its operands in place."""
        from scipy.sparse import csr_array

        indptr = self.indptr.astype(np.int32) if self.indptr[-1] < 2**31 else self.indptr
        return csr_array((self.values, self.indices, indptr), shape=self.shape, copy=True)

    def dense(self) -> Floats:
        matrix = np.zeros(self.shape, np.float32)
        matrix[row_of_entries(self.indptr), self.indices] = self.values
        return matrix

    def row(self, row: int) -> tuple[Ints, Floats]:
        span = slice(self.indptr[row], self.indptr[row + 1])
        return self.indices[span], self.values[span]

    def take(self, rows: slice | Ints) -> Sparse:
        indptr, entries = entries_of_rows(self.indptr, rows)
        return Sparse(indptr, self.indices[entries], self.values[entries], self.width)

    def where(self, kept: Flags) -> Sparse:
        return Sparse(bounds_of_kept(self.indptr, kept), self.indices[kept], self.values[kept], self.width)

    def picked(self, columns: Ints) -> Floats:
        """The cells in each row's own columns; 0 where there is no entry, and for column -1."""
        return _picked(*self.arrays, self.width, columns)

    def with_values(self, values: Any) -> Sparse:
        return Sparse(self.indptr, self.indices, np.asarray(values, np.float32), self.width)

    def scaled(self, rows: Any = None, columns: Any = None) -> Sparse:
        """Multiplies each row, each column or both by its own factor."""
        values = self.values
        if rows is not None:
            values = values * np.asarray(rows, np.float32).repeat(self.lengths)
        if columns is not None:
            values = values * np.asarray(columns, np.float32)[self.indices]
        return self.with_values(values)

    def row_sums(self) -> Floats:
        return _row_sums(self.indptr, self.values)

    def column_sums(self) -> Floats:
        return _column_sums(self.indices, self.values, self.width).astype(np.float32)

    def unit_rows(self) -> Sparse:
        norms = np.sqrt(_row_sums(self.indptr, self.values * self.values))
        return self.scaled(rows=1 / np.where(norms > 0, norms, 1))

    def resized(self, height: int, width: int) -> Sparse:
        """With empty rows and columns added."""
        return Sparse(np.pad(self.indptr, (0, height - len(self)), "edge"), self.indices, self.values, width)

    def transposed(self) -> Sparse:
        """Each thread counts and deals out a share of the rows, which gives the same result for any shares."""
        count = min(thread_count(), MOST_SHARES) if len(self.indices) > max(ENTRIES_TO_SHARE, 8 * self.width) else 1
        cuts = np.searchsorted(self.indptr, len(self.indices) * np.arange(1, count) // count).tolist()
        shares = list(pairwise([0, *cuts, len(self)]))
        tallies = run_each(lambda share: _column_counts(self.take(slice(*share)).indices, self.width), shares)
        bounds, dealt = bounds_of(sum(tallies)), (np.empty_like(self.indices), np.empty_like(self.values))
        cursors = np.cumsum([bounds[:-1], *tallies[:-1]], axis=0)
        run_each(lambda n: _deal_entries(*self.arrays, *shares[n], cursors[n], *dealt), range(count))
        return Sparse(bounds, *dealt, len(self))

    def is_sound(self) -> bool:
        return self.width >= 0 and are_sound_rows(self.indptr, self.indices, self.width)


def are_sound_rows(indptr: Longs, indices: Ints, width: int) -> bool:
    if not len(indptr) or indptr[0] != 0 or indptr[-1] != len(indices) or (indptr[1:] < indptr[:-1]).any():
        return False
    return not len(indices) or int(indices.view(np.uint32).max()) < min(width, 2**31)


def row_of_entries(indptr: Longs) -> Ints:
    return np.arange(len(indptr) - 1, dtype=np.int32).repeat(indptr[1:] - indptr[:-1])


def entries_of_rows(indptr: Longs, rows: slice | Ints) -> tuple[Longs, slice | Longs]:
    """The bounds of the chosen rows when put side by side, and where their entries lie now. Row -1 is empty."""
    if isinstance(rows, slice):
        start, stop, _ = rows.indices(len(indptr) - 1)
        return indptr[start : stop + 1] - indptr[start], slice(indptr[start], indptr[stop])
    if len(rows) == 1 and (row := rows.item()) >= 0:
        start, stop = indptr.item(row), indptr.item(row + 1)
        return np.array([0, stop - start]), slice(start, stop)
    lengths = np.where(rows >= 0, indptr[rows + 1] - indptr[rows], 0)
    bounds = bounds_of(lengths)
    return bounds, np.repeat(indptr[rows] - bounds[:-1], lengths) + np.arange(bounds[-1])


def bounds_of(lengths: Any) -> Longs:
    bounds = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=bounds[1:])
    return bounds


@kernel
def bounds_of_kept(indptr: Longs, kept: Flags) -> Longs:
    bounds = np.empty(len(indptr), np.int64)
    bounds[0] = count = 0
    for row in range(len(indptr) - 1):
        for entry in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            count += kept[entry]
        bounds[row + 1] = count
    return bounds


@kernel
def _picked(indptr: Longs, indices: Ints, values: Floats, width: int, columns: Ints) -> Floats:
    """Only the wanted cells are ever cleared, so the width costs nothing."""
    picked, cells = np.empty(columns.shape, np.float32), np.empty(width + 1, np.float32)
    for row in range(len(picked)):
        for column in columns[row]:
            cells[column] = 0
        for entry in range(indptr[row], indptr[row + 1]):
            cells[indices[entry]] = values[entry]
        for place, column in enumerate(columns[row]):
            picked[row, place] = cells[column]
    return picked


@kernel
def _row_sums(indptr: Longs, values: Floats) -> Floats:
    sums = np.empty(len(indptr) - 1, np.float32)
    for row in range(len(sums)):
        total = 0.0
        for entry in range(indptr[row], indptr[row + 1]):
            total += values[entry]
        sums[row] = total
    return sums


@kernel
def _column_sums(indices: Ints, values: Floats, width: int) -> Any:
    sums = np.zeros(width, np.float64)
    for entry in range(len(indices)):
        sums[np.uint32(indices[entry])] += values[entry]
    return sums


@kernel
def _column_counts(indices: Ints, width: int) -> Longs:
    counts = np.zeros(width, np.int64)
    for column in indices:
        counts[np.uint32(column)] += 1
    return counts


@kernel
def _deal_entries(
    indptr: Longs, indices: Ints, values: Floats, start: int, stop: int, cursors: Longs, rows: Ints, moved: Floats
) -> None:
    for row in range(start, stop):
        for entry in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            later = cursors[np.uint32(indices[min(entry + np.uint64(AHEAD), np.uint64(len(indices) - 1))])]
            prefetch(rows, later)
            prefetch(moved, later)
            place = np.uint64(cursors[np.uint32(indices[entry])])
            cursors[np.uint32(indices[entry])] += 1
            rows[place], moved[place] = row, values[entry]
