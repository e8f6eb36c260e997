"""64-bit hashes of the rows of a sparse matrix."""

import numpy as np

from recblend.arrays import Ints, Longs
from recblend.kernels.jit import kernel
from recblend.kernels.sparse import Sparse


def row_hashes(matrix: Sparse) -> Longs:
    """Equal for rows with the same entries, in any order. An entry of 0 counts for nothing."""
    hashes = np.empty(len(matrix), np.int64)
    _sum_mixed_entries(matrix.indptr, matrix.indices, matrix.values.view(np.uint32), hashes)
    return hashes


@kernel
def _sum_mixed_entries(indptr: Longs, indices: Ints, value_bits: np.ndarray, hashes: Longs) -> None:
    """Each entry goes through SplitMix64's mixing function, in which every bit changes half of the result's."""
    for row in range(len(hashes)):
        total = np.uint64(0)
        for entry in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            bits = np.uint64(indices[entry] + 1) << np.uint64(32) | np.uint64(value_bits[entry])
            bits = (bits ^ bits >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
            bits = (bits ^ bits >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
            total += (bits ^ bits >> np.uint64(31)) * np.uint64(value_bits[entry] != 0)
        hashes[row] = total
