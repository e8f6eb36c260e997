"""Rows of delimited text that a line break within an unquoted cell has cut in two."""

import csv

import polars as pl

from recblend.data.reading.numbers import is_missing
from recblend.data.reading.table import SAMPLE_ROWS, Table, counted

MOST = 1000  # Where more rows look broken, that is how the file is meant.


def with_broken_rows_joined(table: Table, text: bytes, mark: str) -> Table:
    """The second half is a short line with words where numbers belong. It is joined to the first if the two add up
    to a row, and else left out: read by itself, one of its cells would pass for an id."""
    suspects = _suspects(table.cells)
    if not 0 < len(suspects) <= min(MOST, max(2, len(table.cells) // 10)):
        return table
    lines, width = text.split(b"\n"), table.cells.width
    changes: dict[int, list[str]] = {}
    joined, left_out = [], []
    for row in suspects.filter(suspects > 0):
        above, own = (_cells(lines[table.line_of(one) - 1], mark) for one in (row - 1, row))
        is_prose = len(own) == 1 and " " in own[0].strip()
        if len(own) >= width or not above or (len(above) >= width and not is_prose):
            continue
        changes[row] = []
        if len(above) + len(own) - 1 == width and row - 1 not in changes and len(above) < width:
            changes[row - 1] = [*above[:-1], f"{above[-1]} {own[0].strip()}", *own[1:]]
            joined.append(table.line_of(row))
        else:
            left_out.append(table.line_of(row))
    for found, fate in ((joined, "joined {} to the line above"), (left_out, "left out {}")):
        if found:
            which = f"{counted(len(found), 'line')} (first: line {found[0]})"
            table = table.rewritten(table.cells, note=f"{fate.format(which)}, as the rest of a row that broke in two")
    return table.rewritten(_with_rows(table.cells, changes)) if changes else table


def _suspects(cells: pl.DataFrame) -> pl.Series:
    """The rows that end early, and have a word in a column of numbers."""
    ends_early = cells.to_series(-1).is_null()
    is_odd = pl.repeat(False, int(ends_early.sum()), eager=True)
    if len(is_odd) and cells.width > 2:
        top = cells.head(SAMPLE_ROWS)
        for column in top:
            filled = column.filter(~is_missing(column))
            if len(filled) > 2 and _has_words(filled).sum() <= min(len(filled) // 10, 2):
                is_odd |= _has_words(cells[column.name].filter(ends_early))
    return ends_early.arg_true().filter(is_odd)


def _has_words(texts: pl.Series) -> pl.Series:
    return texts.str.contains(r"[^\d\s.,+-]|\d-\d") & ~is_missing(texts)


def _cells(line: bytes, mark: str) -> list[str]:
    return next(csv.reader([line.decode()], delimiter=mark), [])


def _with_rows(cells: pl.DataFrame, changes: dict[int, list[str]]) -> pl.DataFrame:
    rows = sorted(changes)
    return pl.DataFrame(
        column.clone().scatter(
            rows, pl.Series([changes[row][place] or None if changes[row] else None for row in rows], dtype=pl.String)
        )
        for place, column in enumerate(cells)
    )
