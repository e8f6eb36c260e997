"""Writes results, batch by batch, as CSV, JSON Lines or Parquet."""

import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from recblend.errors import SettingError

if TYPE_CHECKING:
    import polars as pl

Writer = Callable[["Iterable[pl.DataFrame]", BinaryIO], None]

ID_COLUMNS = ("user", "item")  # These go out exactly as they came in.
FORMULA_START = r"^(\s*[=+\-@])"
CONTROL_CODES = r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]"


def table_writer(path: Path) -> Writer:
    writers = {".csv": write_csv, ".jsonl": write_json_lines, ".ndjson": write_json_lines, ".parquet": write_parquet}
    if path.suffix.lower() not in writers:
        raise SettingError(f"The output's name must end in .csv, .jsonl or .parquet, and {path.name} does not.")
    return writers[path.suffix.lower()]


def write_csv(batches: Iterable[pl.DataFrame], file: BinaryIO) -> None:
    """Text that a spreadsheet would run as a formula gets an apostrophe before it, and escape codes are replaced."""
    import polars as pl

    text = pl.col(pl.String).exclude(ID_COLUMNS)
    inert = text.str.replace_all(CONTROL_CODES, "\N{REPLACEMENT CHARACTER}").str.replace(FORMULA_START, "'${1}")
    for number, batch in enumerate(batches):
        file.write(batch.with_columns(inert).write_csv(include_header=number == 0).encode())


def write_json_lines(batches: Iterable[pl.DataFrame], file: BinaryIO) -> None:
    for batch in batches:
        file.write(batch.write_ndjson().encode())


def write_parquet(batches: Iterable[pl.DataFrame], file: BinaryIO) -> None:
    """Polars cannot append to Parquet, so batches wait on disk and stream from there."""
    import polars as pl

    with tempfile.TemporaryDirectory(prefix=".recblend-", dir=Path(file.name).parent) as folder:
        parts: list[Path] = []
        try:
            for batch in batches:
                parts.append(Path(folder, f"{len(parts)}.parquet"))
                batch.write_parquet(parts[-1], compression="lz4")
            pl.scan_parquet(parts, glob=False).sink_parquet(file)
        except pl.exceptions.ComputeError as error:  # how Polars reports a full disk
            raise OSError(str(error)) from error
