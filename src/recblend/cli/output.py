"""Where a command's table goes: a file, a pipe or the terminal."""

import io
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from recblend.cli.console import note, print_table, progress_bars
from recblend.storage.atomic import check_output, replacing
from recblend.storage.tables import table_writer, write_csv

if TYPE_CHECKING:
    import polars as pl

ROWS_ON_A_TERMINAL = 1000


def check_table_output(output: Path | None, inputs: Iterable[Path | str | None]) -> None:
    if output is not None:
        table_writer(output)
        check_output(output, inputs)


def write_tables(batches: Iterable[pl.DataFrame], output: Path | None) -> None:
    if output is not None:
        with progress_bars(), replacing(output) as file:
            table_writer(output)(batches, file)
    elif sys.stdout.isatty():
        _show(batches)
    elif isinstance(sys.stdout.buffer, io.FileIO):  # PYTHONUNBUFFERED: a full disk would cut a write short unnoticed.
        with open(sys.stdout.fileno(), "wb", closefd=False) as file:
            write_csv(batches, file)
    else:
        write_csv(batches, sys.stdout.buffer)
        sys.stdout.flush()


def show_frame(frame: pl.DataFrame, title: str | None = None) -> None:
    """A reason goes under its title, because a column of its own would leave neither any room."""
    import polars as pl

    if "reason" in frame.columns:
        told = [name for name in ("title", "reason") if name in frame.columns]
        shown = frame.columns[: frame.columns.index(told[0]) + 1]
        frame = frame.with_columns(pl.concat_str(told, separator="\n  ", ignore_nulls=True).alias(told[0]))[shown]
    print_table(frame.columns, frame.iter_rows(), title)


def _show(batches: Iterable[pl.DataFrame]) -> None:
    rows = next(batches := iter(batches))
    while len(rows) <= ROWS_ON_A_TERMINAL and (more := next(batches, None)) is not None:
        rows = rows.vstack(more)
    show_frame(rows.head(ROWS_ON_A_TERMINAL))
    if len(rows) > ROWS_ON_A_TERMINAL:
        note(f"These are the first {ROWS_ON_A_TERMINAL:,} rows. --output FILE or a pipe gets all.")
