"""Parquet and Arrow: single files, and folders of parts."""

import os
from pathlib import Path
from urllib.parse import unquote

import polars as pl

from recblend.data.ids import as_numbers
from recblend.data.reading.frames import allow_any_zone, in_utc, stacked
from recblend.errors import DataError

PARQUET_ENDINGS = (".parquet", ".pq", ".parq")
NO_KEY = "__HIVE_DEFAULT_PARTITION__"
# Each keeps deleted and replaced rows in its Parquet files, and only its log says which are live.
LOGGED_TABLES = {"_delta_log": "a Delta", ".hoodie": "a Hudi", "metadata/*.metadata.json": "an Iceberg"}


def read_columnar(data: bytes) -> tuple[str, pl.DataFrame] | None:
    """The format's name and the cells. None for any other format."""
    readers = {b"PAR1": pl.read_parquet, b"ARROW1": pl.read_ipc, b"\xff\xff\xff\xff": pl.read_ipc_stream}
    for start, read in readers.items():
        if data.startswith(start):
            allow_any_zone()
            return "Parquet" if start == b"PAR1" else "Arrow", in_utc(read(data))
    return None


def read_folder(folder: Path) -> pl.DataFrame:
    """Parts may differ in their columns and their types."""
    return stacked([read_part(part, folder) for part in parts_of(folder)])


def read_part(path: Path, folder: Path | None, start: int = 0, count: int | None = None) -> pl.DataFrame:
    """Names such as `day=2024-01-31` between `folder` and the file are columns."""
    cells = in_utc(scan_part(path).slice(start, count).collect())
    pairs = [name.split("=", 1) for name in path.relative_to(folder).parts[:-1] if "=" in name] if folder else []
    keys = [_key_cell(value).alias(unquote(name)) for name, value in pairs if unquote(name) not in cells.columns]
    return cells.with_columns(key.new_from_index(0, len(cells)) for key in keys)


def scan_part(path: Path) -> pl.LazyFrame:
    allow_any_zone()
    return pl.scan_parquet(path, glob=False, hive_partitioning=False)


def parts_of(folder: Path) -> list[Path]:
    """The files of a Parquet data set. Writers keep their own under names that start with a dot or an underscore."""
    found = sorted(path for path in folder.rglob("*") if path.suffix.lower() in PARQUET_ENDINGS and path.is_file())
    parts = [path for path in found if not any(one.startswith((".", "_")) for one in path.relative_to(folder).parts)]
    if not parts:
        raise DataError(f"{folder} is a folder with no Parquet files. Name a file, or a pattern: '{folder}/*.csv'.")
    refuse_logged_tables(parts)
    return parts


def refuse_logged_tables(paths: list[Path]) -> None:
    parts = [Path(os.path.abspath(path)) for path in paths if path.suffix.lower() in PARQUET_ENDINGS]  # noqa: PTH100
    for folder in sorted({folder for part in parts for folder in part.parents}):
        for pattern, kind in LOGGED_TABLES.items():
            if next(folder.glob(pattern), None):
                raise DataError(
                    f"{folder} is {kind} table, whose files also hold rows that were removed. Export its live rows "
                    "as Parquet, or in Python pass them as a frame, such as that of polars.read_delta."
                )


def _key_cell(value: str) -> pl.Series:
    if value == NO_KEY:
        return pl.Series([None])
    text = pl.Series([unquote(value)])
    return text if as_numbers(text).has_nulls() else as_numbers(text)
