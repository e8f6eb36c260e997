"""Writes well-formed model files that are each wrong in one way, then loads and uses them.

A test runs this in a process of its own, because a kernel that reads out of bounds may kill it. Each line of output
is a fault tried and its fate. With NUMBA_BOUNDSCHECK=1, such reads raise instead.
"""

import os
import sys
import warnings
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import polars as pl
from every_model import EVERY_MODEL, described_data, with_every_part

import recblend as rb
from recblend.kernels.sparse import Sparse
from recblend.record import Record, layouts
from recblend.scoring.protocol import Model, Scorer
from recblend.storage import packing
from recblend.storage.model_file import write_model

WRONG_TYPES = (":text", ":retyped", ":another-axis", ":fraction")


def wrong_values(value):
    yield "text", "text"
    if isinstance(value, Scorer):
        yield "none", None
    if isinstance(value, np.ndarray):
        yield "retyped", value.astype(np.float32 if value.dtype == np.float64 else np.float64)
        yield "another-axis", value[None]
        for axis in range(value.ndim):
            yield f"shorter-{axis}", resized(value, axis, -1)
        if value.dtype.kind == "i" and value.size:
            for name, index in ("far", 2**30), ("negative", -(2**30)), ("next", value.max() + 1):
                yield (
                    name,
                    np.where(np.arange(value.size).reshape(value.shape) == value.size // 2, index, value).astype(
                        value.dtype
                    ),
                )
    elif isinstance(value, Sparse):
        yield from (("lower", resized(value, 0, -1)), ("narrower", resized(value, 1, -1)))
        yield from (("higher", resized(value, 0, 40)), ("wider", resized(value, 1, 40)))
    elif isinstance(value, pl.Series | pl.DataFrame):
        yield "shorter", value.head(-1)
    elif isinstance(value, tuple):
        yield from (("shorter", value[:-1]), ("longer", value + value[-1:]))
    elif isinstance(value, int) and not isinstance(value, bool):
        yield from (("zero", 0), ("negative", -3), ("next", value + 1), ("far", 2**70), ("fraction", 0.5))


def resized(value, axis, change):
    size = max(value.shape[axis] + change, 0)
    if not isinstance(value, Sparse):
        return np.ascontiguousarray(np.take(value, np.arange(size), axis, mode="wrap")) if value.size else value
    if change > 0:
        grown = value.resized(*(size if one == axis else value.shape[one] for one in (0, 1)))
        return (
            Sparse(
                grown.indptr, np.where(axis and grown.indices == 0, size - 1, grown.indices), grown.values, grown.width
            )
            if axis
            else grown
        )
    if axis == 0:
        return value.take(slice(0, size))
    kept = value.where(value.indices < size)
    return Sparse(*kept.arrays, size)


def faults_of(record):
    """One field at a time; then one axis in all fields at once, which only its neighbours can tell is wrong."""
    fields = {name: (getattr(record, name), layout) for name, layout in layouts(type(record)).items()}
    for name, (value, _) in fields.items():
        for how, wrong in wrong_values(value):
            yield f"{name}:{how}", {name: wrong}
    for axis in sorted({axis for _, layout in fields.values() for axis in layout.axes}):
        for change in -1, 16:
            changes = {}
            for name, (value, layout) in fields.items():
                for place, own in enumerate(layout.axes):
                    if own == axis and isinstance(value, np.ndarray | Sparse):
                        changes[name] = value = resized(value, place, change)
            yield f"axis-{axis}{change:+}", changes


def records_in(value, owner=""):
    if isinstance(value, tuple):
        for one in value:
            yield from records_in(one, owner)
    elif isinstance(value, Record) and not isinstance(value, Model):  # Settings check themselves.
        yield f"{'' if isinstance(value, Sparse) else owner}/{type(value).__name__}", value
        for name in layouts(type(value)):
            yield from records_in(getattr(value, name), f"{type(value).__name__}.{name}")


@contextmanager
def altered(record, changes):
    before = {name: getattr(record, name) for name in changes}
    record.__dict__.update(changes)
    yield
    record.__dict__.update(before)


def use(rec):
    rec.recommend([1, 2, 3, 4, 5, 6, 7, 8, 9999], k=3)
    rec.recommend([2], k=1, explain=True, diversity=0.3), rec.similar(rec.data.items.values[-1])
    if rec.biases is not None:
        rec.predict([(1, rec.data.items.values[-1]), (2, 101)])


def remember_tables():
    """Nearly all tables are the same in every file, and packing them again would take most of the time."""
    pack, unpack, packed = packing.table_bytes, packing.table_from, {}

    def table_bytes(table, compressed):
        if id(table) not in packed:
            packed[id(table)] = table, pack(table, compressed)  # A table that is kept keeps its id.
        return packed[id(table)][1]

    @cache
    def table_of_bytes(content, is_series):
        return unpack(np.frombuffer(content, np.uint8), is_series)

    packing.table_bytes = table_bytes
    packing.table_from = lambda content, is_series: table_of_bytes(content.tobytes(), is_series).clone()


def main(path, names):
    os.fsync = lambda _: None
    remember_tables()
    warnings.simplefilter("ignore")
    tried = set()
    for name in names:
        rec = rb.train(described_data(), EVERY_MODEL[name])
        rec = replace(rec, scorer=with_every_part(rec.scorer, rec.data)) if name == "auto" else rec
        n_items = rec.data.n_items
        for place, record in list(records_in(rec)):
            for fault, changes in [] if place in tried else list(faults_of(record)):
                if fault.endswith(WRONG_TYPES) and len(tried) > 8:  # One check refuses these for every record.
                    continue
                print(name, place, fault, end=" ", flush=True)
                with altered(record, changes):
                    write_model(rec, n_items, path, compact=False)
                print(fate(path), flush=True)
            tried.add(place)


def fate(path):
    try:
        use(rb.Recommender.load(path))
    except rb.ModelFileError:
        return "refused"
    except (Exception, pl.exceptions.PanicException) as error:
        return f"FAILED {error!r:.120}"
    return "harmless"


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:] or EVERY_MODEL)
