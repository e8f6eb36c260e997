"""Whatever a user passes as a table: paths, patterns, frames, matrices, plain Python, or a list of those."""

import os
import sys
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from recblend.data.reading.files import files_of, parts_of, read_file
from recblend.data.reading.options import Reading
from recblend.data.reading.table import Table, distinct_names
from recblend.errors import DataError

PLAIN = (str, int, float, np.generic, type(None))


def sources_in(given: Any) -> list[Any]:
    """A list of sources as it is, and one source, which may be a list of rows, as a list of one."""
    if given is None:
        return []
    return list(given) if isinstance(given, list | tuple) and not _are_rows(given) else [given]


def paths_in(given: Any) -> list[Path]:
    """Every file that reading these sources would open."""
    paths = [path for source in sources_in(given) if _is_path(source) for path, _ in files_of(source)]
    return [file for path in paths for file in (parts_of(path) if path.is_dir() else [path])]


def tables_of(given: Any, reading: Reading, wanted: Collection[str]) -> list[Table]:
    tables = []
    for source in sources_in(given):
        if _is_path(source):
            tables += [read_file(path, part, reading, wanted) for path, part in files_of(source)]
        elif isinstance(source, list | tuple) and not _are_rows(source):
            tables += tables_of(source, reading, wanted)
        else:
            tables.append(_table_of(source))
    if not tables:
        raise DataError("No table was given.")
    return tables


def _is_path(source: Any) -> bool:
    return isinstance(source, str | os.PathLike)


def _are_rows(given: Sequence[Any]) -> bool:
    """Dicts of single values, or tuples such as (user, item, rating)."""
    first = given[0] if given else None
    if isinstance(first, Mapping):
        return any(isinstance(value, PLAIN) for value in first.values())
    return isinstance(first, tuple) and bool(first) and isinstance(first[0], PLAIN)


def _table_of(source: Any) -> Table:
    library = type(source).__module__.partition(".")[0]
    if library == "scipy":
        return Table("the matrix", "SciPy", _from_matrix(source), is_named=False, unit="cell")
    try:
        columns = _columns_of(source, library)
        is_named = [name for name, _ in columns] != list(range(len(columns)))
        names = distinct_names([str(name) if is_named else "" for name, _ in columns])
        cells = pl.DataFrame([_series(values).alias(name) for name, (_, values) in zip(names, columns, strict=True)])
    except (pl.exceptions.PolarsError, TypeError, ValueError) as error:
        raise DataError(f"This {type(source).__name__} is no table: {str(error).splitlines()[0]}") from error
    return Table("the table", "a frame", cells, is_named)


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


def _series(values: Any) -> pl.Series:
    if type(values).__module__.startswith("pandas"):
        values = _from_pandas(values)
    if isinstance(values, pl.Series):
        return _series(values.to_list()) if values.dtype == pl.Object else values
    if isinstance(values, np.ndarray) and values.dtype != object:
        return pl.Series(values)
    cells = [cell.item() if isinstance(cell, np.generic) else cell for cell in values]
    cells = [None if isinstance(cell, float) and cell != cell else cell for cell in cells]
    kinds = set(map(type, cells)) - {type(None)}
    is_huge = int in kinds and any(isinstance(cell, int) and abs(cell) >= 2**53 for cell in cells)
    if not (str in kinds and len(kinds) > 1) and not (is_huge and (len(kinds) > 1 or _exceeds_int64(cells))):
        series = pl.Series(cells, strict=False)
        if series.dtype != pl.Object and series.null_count() == sum(cell is None for cell in cells):
            return series
    return pl.Series([None if cell is None else str(cell) for cell in cells], dtype=pl.String)


def _exceeds_int64(cells: list[Any]) -> bool:
    return any(cell is not None and abs(cell) >= 2**63 for cell in cells)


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
