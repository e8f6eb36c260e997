"""Excel and OpenDocument workbooks."""

from collections.abc import Collection
from typing import Any

import polars as pl
from fastexcel import read_excel

from recblend.data.reading.options import Reading
from recblend.data.reading.table import SAMPLE_ROWS, Header, Table, fit_of, listed
from recblend.errors import DataError

DAY_ZERO = r"^(1899-12-3[01]|1904-01-01) (\d\d:\d\d:\d\d)"  # what stands before a time of day that has no date
LONG_NUMBER = r"^\d{16,}$"  # A spreadsheet keeps 15 digits.


def read_workbook(data: bytes, name: str, part: str, reading: Reading, wanted: Collection[str]) -> Table:
    book = read_excel(data)
    if part and part not in book.sheet_names:
        raise DataError(f"{name}: there is no such sheet. The sheets are {listed(book.sheet_names, 10)}.")
    sheets = []
    for title in [part] if part else book.sheet_names:
        sheet = book.load_sheet(title, header_row=None, skip_rows=0, dtypes="string")
        grid = pl.DataFrame(sheet) if sheet.width else pl.DataFrame()
        header = Header.of(grid.head(SAMPLE_ROWS).fill_null("").rows(), reading)
        if header.width:
            fit = *fit_of(title, header.names or [], reading, wanted), header.known > 0, sheet.visible == "visible"
            sheets.append((fit, title, header, grid))
    if not sheets:
        raise DataError(f"{name} is empty.")
    best, title, header, grid = max(sheets, key=lambda sheet: sheet[0])
    if len(rivals := [sheet[1] for sheet in sheets if sheet[0] == best]) > 1:
        raise DataError(f"{name}: the sheets {listed(rivals)} all fit. Name each one to read as '{name}#{title}'.")
    grid = _with_rounding_shown(book, title, grid).select(pl.all().str.replace(DAY_ZERO, "${2}"))
    cells = grid.slice(header.start).rename(dict(zip(grid.columns, header.columns, strict=True)))
    form = f"Excel, sheet {title!r}"
    return Table(name, form, cells, header.names is not None, True, first_line=header.start + 1, notes=header.notes)


def _with_rounding_shown(book: Any, title: str, grid: pl.DataFrame) -> pl.DataFrame:
    """Writes each long number as 1.23456789012346E+18, so that it cannot pass for an id. Long text stays."""
    if not any(column.str.contains(LONG_NUMBER).any() for column in grid):
        return grid
    # Read as booleans, numbers are true and text is null.
    numeric = pl.DataFrame(book.load_sheet(title, header_row=None, skip_rows=0, dtypes="boolean"))
    columns = []
    for column, is_number in zip(grid, numeric, strict=True):
        places = (column.str.contains(LONG_NUMBER) & is_number).arg_true()
        rounded = pl.Series([f"{float(cell):.14E}" for cell in column.gather(places)], dtype=pl.String)
        columns.append(column.clone().scatter(places, rounded))
    return pl.DataFrame(columns)
