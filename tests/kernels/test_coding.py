import numpy as np
import pytest

from recblend.kernels.coding import LONGEST, coded_cells, first_places


def spans_of(cells):
    lengths = np.array([len(cell.encode()) for cell in cells], np.int64)
    return (np.cumsum(lengths + 1) - lengths - 1) * LONGEST + lengths


@pytest.mark.parametrize("count", [0, 1, 2, 5, 300, 20_000])
@pytest.mark.parametrize("seed", range(3))
def test_cells_are_numbered_as_a_dictionary_would(count, seed):
    rng = np.random.default_rng(seed)
    # Few letters, so that many cells differ only in their length or in their last byte.
    kinds = ["".join(rng.choice(list("aaaab\0é"), rng.integers(20))) for _ in range(count // 3 + 1)]
    cells = [kinds[place] for place in rng.integers(len(kinds), size=count)]
    distinct, codes = coded_cells(",".join(cells).encode(), spans_of(cells))
    assert distinct == list(dict.fromkeys(cells))
    assert [distinct[code] for code in codes] == cells


@pytest.mark.parametrize("count", [0, 1, 500])
def test_first_places_are_numpys(count):
    codes = np.random.default_rng(count).integers(300, size=count, dtype=np.uint32)
    assert first_places(codes).tolist() == sorted(np.unique(codes, return_index=True)[1])
