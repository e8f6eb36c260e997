"""Tables in memory: pandas, Polars and Arrow frames, SciPy matrices, and plain Python."""

import json
import os
import sys
from collections import defaultdict
from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Any

import numpy as np
import polars as pl

from recblend.data.reading.names import roles_among
from recblend.data.reading.table import Table, distinct_names
from recblend.errors import DataError

PLAIN = (str, int, float, np.generic, type(None))

FRAME_NAME, MATRIX_NAME = "the table", "the matrix"  # in messages, since these have no file


def table_of(source: Any) -> Table:
    library = type(source).__module__.partition(".")[0]
    if library == "scipy":
        return Table(MATRIX_NAME, "SciPy", _from_matrix(source), is_named=False, unit="cell")
    allow_any_zone()
    try:
        columns = _columns_of(by_user(source) or source, library)
        is_named = [name for name, _ in columns] != list(range(len(columns)))
        names = distinct_names([str(name) if is_named else "" for name, _ in columns])
        cells = pl.DataFrame([series_of(values).alias(name) for name, (_, values) in zip(names, columns, strict=True)])
    except (pl.exceptions.PolarsError, TypeError, ValueError) as error:
        raise DataError(f"This {type(source).__name__} is no table: {str(error).splitlines()[0]}") from error
    return Table(FRAME_NAME, "a frame", in_utc(cells), is_named)


def by_user(source: Any) -> dict[str, list[Any]] | None:
    """The columns of a dict from each user to their ratings by item, or to a list of their items. Else None."""
    if (
        not isinstance(source, Mapping)
        or len(source) < 2
        or roles_among(list(map(str, source))) & {"item", "user", "id"}
    ):
        return None
    users, rows = list(source), list(source.values())
    if all(isinstance(row, Mapping) and all(isinstance(one, int | float) for one in row.values()) for row in rows):
        triples = [(user, *pair) for user, row in source.items() for pair in row.items()]
        return dict(zip(("user", "item", "rating"), map(list, zip(*triples, strict=True)), strict=False))
    if not all(isinstance(row, list) and all(isinstance(one, str | int) for one in row) for row in rows):
        return None
    are_columns = len(set(map(len, rows))) == 1 and not all(any(map(str.isdigit, str(user))) for user in users)
    return None if are_columns else {"user": users, "items": rows}


def stacked(frames: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """Batches of one table. A column is text where it is text in one batch and something else in another."""
    types = defaultdict(set)
    for name, dtype in (pair for frame in frames for pair in frame.schema.items()):
        types[name].add(dtype)
    mixed = {name for name, found in types.items() if pl.String in found and not any(one.is_nested() for one in found)}
    frames = [frame.cast(dict.fromkeys(mixed & set(frame.columns), pl.String)) for frame in frames]
    return pl.concat(frames, how="diagonal_relaxed")


def allow_any_zone() -> None:
    """Arrow allows a zone such as +05:30. Polars fails on it unless told so, and has no other way to be told."""
    os.environ.setdefault("POLARS_IGNORE_TIMEZONE_PARSE_ERROR", "1")


def in_utc(cells: pl.DataFrame) -> pl.DataFrame:
    """With every time that has a zone in UTC and without one, so that any two columns of times go together."""
    zoned = [column for column in cells if isinstance(column.dtype, pl.Datetime) and column.dtype.time_zone]
    return cells.with_columns(pl.from_epoch(column.dt.epoch("us"), "us") for column in zoned) if zoned else cells


def series_of(values: Any) -> pl.Series:
    """Cells of mixed types, and whole numbers that no type holds exactly, become text. Dicts become JSON."""
    if type(values).__module__.startswith("pandas"):
        values = _from_pandas(values)
    if isinstance(values, pl.Series):
        return series_of(values.to_list()) if values.dtype == pl.Object else values
    if isinstance(values, np.ndarray) and values.dtype != object:
        return pl.Series(values)
    cells = list(values)
    if not set(map(type, cells)) <= {int, str, type(None)}:
        cells = list(map(_plain, cells))
    kinds = set(map(type, cells)) - {type(None)}
    if not (len(kinds) > 1 and kinds & {str, list}) and not _loses_digits(cells, kinds):
        series = pl.Series(cells, strict=False)
        if series.dtype != pl.Object and series.null_count() == sum(cell is None for cell in cells):
            return series
    return pl.Series([None if cell is None else str(cell) for cell in cells], dtype=pl.String)


def _plain(cell: Any) -> Any:
    if isinstance(cell, np.generic | np.ndarray):
        cell = cell.tolist()
    if isinstance(cell, Decimal):
        cell = int(cell) if cell.is_finite() and cell == cell.to_integral() else float(cell)
    if isinstance(cell, dict) or (isinstance(cell, list) and cell and isinstance(cell[0], dict)):
        return json.dumps(cell, ensure_ascii=False, default=_for_json)
    return None if isinstance(cell, float) and cell != cell else cell


def _for_json(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.generic | np.ndarray) else str(value)


def _loses_digits(cells: list[Any], kinds: set[type]) -> bool:
    largest = max((abs(cell) for cell in cells if type(cell) is int), default=0) if int in kinds else 0
    return largest >= (2**53 if len(kinds) > 1 else 2**63)


def _columns_of(source: Any, library: str) -> list[tuple[Any, Any]]:
    if library == "pandas":
        frame = source if source.ndim == 2 else source.to_frame()
        levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
        return [(name, frame.index.get_level_values(name).to_series()) for name in levels] + list(frame.items())
    if isinstance(source, Mapping):
        is_one_row = any(isinstance(value, PLAIN) for value in source.values())
        return [(name, [value] if is_one_row else value) for name, value in source.items()]
    if isinstance(source, list | tuple) and isinstance(source[0], Mapping):
        names = dict.fromkeys(name for row in source for name in row)
        return [(name, [row.get(name) for row in source]) for name in names]
    if isinstance(source, list | tuple):
        return list(enumerate(map(list, zip(*source, strict=True))))
    if isinstance(source, pl.LazyFrame):
        source = source.collect()
    if not hasattr(source, "__arrow_c_stream__"):
        raise TypeError("give a path, a pandas, Polars or Arrow frame, a SciPy sparse matrix or a list of rows.")
    return [(column.name, column) for column in (source if isinstance(source, pl.DataFrame) else pl.DataFrame(source))]


def _from_pandas(column: Any) -> Any:
    """Polars converts only NumPy's own types unless pyarrow is installed."""
    if column.dtype.kind == "M":
        return (column.dt.tz_convert(None) if column.dt.tz else column).to_numpy("datetime64[us]")
    if isinstance(column.dtype, np.dtype) and column.dtype != object:
        return column.to_numpy()
    if column.dtype != object and sys.modules.get("pyarrow"):
        return pl.from_pandas(column.rename(None))
    return column.astype(object).where(column.notna(), None).tolist()


def _from_matrix(matrix: Any) -> pl.DataFrame:
    if matrix.ndim != 2:
        raise DataError("A matrix of interactions has a row for each user and a column for each item.")
    cells = matrix.tocsr(copy=True)
    cells.sum_duplicates()
    cells.eliminate_zeros()
    cells = cells.tocoo()
    return pl.DataFrame([cells.row, cells.col, cells.data.astype(np.float32)], distinct_names([""] * 3), orient="col")
