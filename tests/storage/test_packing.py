from dataclasses import dataclass

import numpy as np
import polars as pl
import pytest
from numpy.typing import NDArray

from recblend.arrays import Floats, rounded_to_half
from recblend.errors import ModelFileError, RecblendError
from recblend.record import Record
from recblend.storage.model_file import read_model, write_model
from recblend.storage.packing import TYPES

COUNT = 300_000  # more than one chunk
RNG = np.random.default_rng(0)


@dataclass(frozen=True, eq=False)
class Holder(Record):
    arrays: tuple[np.ndarray, ...] = ()
    table: pl.DataFrame | None = None
    halves: NDArray[np.float16] | Floats | None = None


def saved(folder, *arrays, compact=True, mapped=False, **others):
    write_model(Holder(arrays, **others), 0, folder / "file", compact=compact)
    return read_model(folder / "file", Holder, mapped=mapped), (folder / "file").stat().st_size


@pytest.mark.parametrize("mapped", [False, True])
@pytest.mark.parametrize("name", TYPES)
def test_every_bit_of_any_array_survives(name, mapped, tmp_path):
    edges = [0, -0.0, 1, -1, 0.5, 0.1, 127, 128, 255, 256, -129, 65_504, 65_535, 65_536, 2**31, 2**32, np.nan, np.inf]
    with np.errstate(all="ignore"):
        arrays = [np.array([1, edge]).astype(name) for edge in edges]
    arrays += [np.zeros((0, 3), name), np.ones((), name), np.arange(12).astype(name).reshape(3, 4).T]
    for found, given in zip(saved(tmp_path, *arrays, mapped=mapped)[0].arrays, arrays, strict=True):
        assert (found.dtype, found.shape, found.tobytes()) == (given.dtype, given.shape, given.tobytes())
        assert found.flags.writeable and found.flags.c_contiguous


@pytest.mark.parametrize(
    ("array", "bytes_each"),
    [
        (RNG.integers(200, size=COUNT, dtype=np.int32), 1),
        (RNG.integers(-1, 30_000, size=COUNT, dtype=np.int32), 2),
        (np.append(np.zeros(COUNT - 1, np.int32), np.int32(70_000)), 4),
        (RNG.integers(1, 11, size=COUNT).astype(np.float32) / 2, 2),
        (rounded_to_half(RNG.standard_normal(COUNT, np.float32)), 2),
        (RNG.standard_normal(COUNT, np.float32), 4),
        (1.7e9 + RNG.integers(10**8, size=COUNT), 4),
    ],
)
def test_an_array_takes_no_more_room_than_its_values_need(array, bytes_each, tmp_path):
    found, size = saved(tmp_path, array, array.copy())
    assert size // COUNT == bytes_each and np.array_equal(found.arrays[1], array)
    assert saved(tmp_path, array, compact=False)[1] // COUNT == array.itemsize


def test_rounding_to_half_keeps_three_digits_and_never_overflows():
    np.testing.assert_allclose(rounded_to_half(np.float32([0.1, 123.456])), [0.1, 123.456], rtol=2**-11)
    assert np.isfinite(rounded_to_half(np.float32([0.1, 1e6]))).all()


def test_a_table_is_compressed_and_keeps_no_text_of_removed_rows(tmp_path):
    table = pl.DataFrame({"text": ["a long text that was removed"] + ["a long text that stays"] * 10_000}).slice(1)
    found, size = saved(tmp_path, table=table)
    assert found.table.equals(table) and size < 50_000
    saved(tmp_path, table=table, compact=False)
    assert b"was removed" not in (tmp_path / "file").read_bytes()


def test_a_field_holds_only_the_types_that_it_declares(tmp_path):
    assert saved(tmp_path, halves=np.ones(3, np.float16))[0].halves.dtype == np.float16
    with pytest.raises(ModelFileError, match="wrong type"):
        saved(tmp_path, halves=np.ones(3, np.int8))
    with pytest.raises(RecblendError, match="cannot hold an array of object"):
        saved(tmp_path, np.array([None]))
