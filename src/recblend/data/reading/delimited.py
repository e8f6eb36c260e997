"""Tables in text: CSV, TSV and their kin."""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

import polars as pl

from recblend.data.reading.options import Reading
from recblend.data.reading.table import SAMPLE_ROWS, Header, Table
from recblend.errors import DataError

UNIT_SEPARATOR = "\x1f"  # stands in for "::", since parsers take one character
# Where several fit, the first is taken: the later ones also occur within cells.
SEPARATORS = {"::": "'::'", "\t": "tabs", ";": "semicolons", ",": "commas", "|": "'|'", " ": "spaces"}
# Quotes within a cell are doubled; some databases put a backslash before them; and some writers never quote.
QUOTINGS: tuple[dict[str, Any], ...] = ({}, {"escapechar": "\\"}, {"quoting": csv.QUOTE_NONE})
SAMPLE_BYTES = 1 << 20
ROWS_A_BATCH = 50_000


@dataclass(frozen=True)
class Layout:
    separator: str
    header: Header
    lines_above: int  # before the first row of data
    sample: list[list[str]]

    @classmethod
    def of(cls, top: str, separator: str, reading: Reading) -> Layout:
        parser = _parser(top.replace("::", UNIT_SEPARATOR) if separator == "::" else top, separator)
        rows = [(row, parser.line_num) for row in islice(parser, SAMPLE_ROWS)]
        header = Header.of([row for row, _ in rows], reading)
        sample = [row for row, _ in rows[header.start :] if "".join(row).strip()]
        return cls(separator, header, rows[header.start - 1][1] if header.start else 0, sample)

    @property
    def fit(self) -> tuple[bool, ...]:
        """Known names show the separator; failing that, rows that split evenly do."""
        widths = [len(row) for row in self.sample]
        even = widths.count(self.header.width) >= 0.9 * len(widths)
        # Spaces split any title or phrase, so they count only where nothing else does.
        named = self.header.known > 0 and (even or self.separator != " ")
        return named and self.header.known > 1, named and even, named, even and self.header.width > 1


def read_delimited(text: bytes, name: str, reading: Reading) -> Table:
    """From UTF-8. Cells stay text, so that `007` and `7` can be told apart."""
    if text.find(b"\r") >= 0:
        text = text.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    top = b"\n".join(text[:SAMPLE_BYTES].split(b"\n", 5 * SAMPLE_ROWS)[: 5 * SAMPLE_ROWS]).decode(errors="ignore")
    possible = [mark for mark in SEPARATORS if mark in top or mark == ","]
    layout = max((Layout.of(top, mark, reading) for mark in possible), key=lambda layout: layout.fit)
    if not layout.header.width:
        raise DataError(f"{name} is empty.")
    if layout.separator == "::":
        text = text.replace(b"::", UNIT_SEPARATOR.encode())
    cells = _read_regular(text, layout)
    if cells is None:
        cells = _read_irregular(text.decode(), layout, name)
    named = layout.header.names is not None
    form = f"text separated by {SEPARATORS[layout.separator]}" + ("" if named else ", with no header")
    return Table(name, form, cells, named, True, layout.separator, "line", layout.lines_above + 1, layout.header.notes)


def _read_regular(text: bytes, layout: Layout) -> pl.DataFrame | None:
    mark, has_quotes = _mark(layout.separator), b'"' in text
    if has_quotes and re.search(rb'\\"\w', text):  # Polars would keep the backslash and drop the quote.
        return None
    try:
        cells = pl.read_csv(
            text,
            has_header=False,
            separator=mark,
            quote_char=None if mark == UNIT_SEPARATOR else '"',
            skip_lines=layout.lines_above,
            schema=dict.fromkeys(layout.header.columns, pl.String),
            missing_columns="insert",
        )
    except pl.exceptions.PolarsError:
        return None
    if not has_quotes:
        return cells
    # Polars takes a quote after a space as part of the cell, and lets a stray quote swallow the lines below it.
    has_long_rows = layout.lines_above + len(cells) < text.count(b"\n") + (not text.endswith(b"\n"))
    return None if has_long_rows or any(column.str.starts_with(' "').any() for column in cells) else cells


def _read_irregular(text: str, layout: Layout, name: str) -> pl.DataFrame:
    """Slower, but it puts up with stray quotes and separators, and can tell the line of a fault."""
    body, faults = "".join(text.split("\n", layout.lines_above)[layout.lines_above :]), []
    for quoting in QUOTINGS:
        try:
            return _frame_of(_rows(body, layout, name, quoting), layout)
        except DataError as fault:
            faults.append(fault)
    raise faults[0]


def _rows(body: str, layout: Layout, name: str, quoting: dict[str, Any]) -> Iterator[list[str]]:
    """With any but the usual quoting, every line has to be a whole row."""
    parser = _parser(body, layout.separator, strict=True, **quoting)
    width, line = layout.header.width, layout.lines_above + 1
    try:
        for row in parser:
            if len(row) != width:
                if "".join(row if quoting else row[width:]).strip():
                    raise DataError(
                        f"{name}, line {line}: there are {len(row)} cells, and the table has {width} columns. Put "
                        f"quotes around a cell that holds {SEPARATORS[layout.separator]}."
                    )
                row = (row + [""] * width)[:width]
            yield row
            line = layout.lines_above + parser.line_num + 1
    except csv.Error:
        raise DataError(
            f'{name}, line {line}: a quote is not closed at the end of its cell. Within a cell, write " as "".'
        ) from None


def _frame_of(rows: Iterator[list[str]], layout: Layout) -> pl.DataFrame:
    schema = dict.fromkeys(layout.header.columns, pl.String)
    batches = iter(lambda: list(islice(rows, ROWS_A_BATCH)), [])
    frames = [pl.DataFrame(batch, schema, orient="row") for batch in batches]
    return pl.concat([pl.DataFrame(schema=schema), *frames]).select(pl.nth(range(len(schema))).replace("", None))


def _parser(text: str, separator: str, **dialect: Any) -> Any:
    csv.field_size_limit(max(csv.field_size_limit(), min(len(text), 2**31 - 1)))
    dialect |= QUOTINGS[-1] if separator == "::" else {}
    return csv.reader(io.StringIO(text), delimiter=_mark(separator), skipinitialspace=True, **dialect)


def _mark(separator: str) -> str:
    return UNIT_SEPARATOR if separator == "::" else separator
