"""Tables in text: CSV, TSV and their kin."""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

import polars as pl

from recblend.data.reading.broken_rows import with_broken_rows_joined
from recblend.data.reading.names import roles_among
from recblend.data.reading.options import Reading
from recblend.data.reading.table import FIGURES, SAMPLE_ROWS, Header, Table
from recblend.errors import DataError

UNIT_SEPARATOR = "\x1f"  # stands in for "::", since parsers take one character
# Where several fit, the first is taken: the later ones also occur within cells.
SEPARATORS = {"::": "'::'", "\t": "tabs", ";": "semicolons", ",": "commas", "|": "'|'", " ": "spaces"}
# Quotes within a cell are doubled; some databases put a backslash before them; and some writers never quote.
QUOTINGS: tuple[dict[str, Any], ...] = ({}, {"escapechar": "\\"}, {"quoting": csv.QUOTE_NONE})
HEADING = re.compile(rb"\d+:\n[^,\n]+,")
SAMPLE_BYTES = 1 << 20
ROWS_A_BATCH = 50_000


@dataclass(frozen=True)
class Dialect:
    separator: str
    header: Header
    lines_above: int  # before the first row of data
    sample: list[list[str]]

    @classmethod
    def of(cls, top: str, separator: str, reading: Reading) -> Dialect:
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

    def is_table(self, needs_header: bool) -> bool:
        """Whether most rows fit under known names, or else all are of one length."""
        names = set(filter(None, self.header.names or ()))
        below = {cell for row in self.sample if set(filter(None, row)) != names for cell in row}
        again = [name for name in names & below if not FIGURES.fullmatch(name)]
        if 2 * len(again) > len(names):  # They are items, and no header.
            return False
        width, known = self.header.width, self.header.known
        is_headed = known > (1 if self.header.above else 0) and width > 1
        fitting = sum(not "".join(row[width:]).strip() for row in self.sample)
        return (is_headed and 2 * fitting >= len(self.sample)) or (self.fit[-1] and (width == 2 or not needs_header))


def read_delimited(text: bytes, name: str, reading: Reading, is_log: bool) -> Table:
    """From UTF-8. Cells stay text, so that `007` and `7` can be told apart."""
    if b"\r" in text:
        text = text.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    if is_log and HEADING.match(text):
        table = read_delimited(_with_headings_as_cells(text), name, reading, is_log)
        return table.rewritten(table.cells, note="each id that heads a block, as in '7:', was taken as column 2")
    top = b"\n".join(text[:SAMPLE_BYTES].split(b"\n", 5 * SAMPLE_ROWS)[: 5 * SAMPLE_ROWS]).decode(errors="ignore")
    dialects = [Dialect.of(top, mark, reading) for mark in SEPARATORS if mark in top or mark == ","]
    dialect = max(dialects, key=lambda dialect: dialect.fit)
    if not dialect.header.width:
        raise DataError(f"{name} is empty.")
    if is_log and (separator := _separator_of_lists(top, dialects, reading)):
        return _read_lists(text.decode(), name, separator)
    if dialect.separator == "::":
        text = text.replace(b"::", UNIT_SEPARATOR.encode())
    cells = _read_regular(text, dialect)
    if cells is None:
        cells = _read_irregular(text.decode(), dialect, name)
    named = dialect.header.names is not None
    form = f"text separated by {SEPARATORS[dialect.separator]}" + ("" if named else ", with no header")
    table = Table(
        name, form, cells, named, True, dialect.separator, "line", dialect.lines_above + 1, dialect.header.notes
    )
    return with_broken_rows_joined(table, text, _mark(dialect.separator))


def _with_headings_as_cells(text: bytes) -> bytes:
    """For blocks of rows, each under a line with its id. The id goes second, where a log has its item."""
    lines = pl.Series(text.decode().split("\n"))
    headings = lines.str.extract(r"^(\d+):$")
    first, rest = lines.str.splitn(",", 2).struct.unnest()
    rows = first + "," + headings.forward_fill() + "," + rest
    return rows.fill_null(lines.set(headings.is_not_null(), "")).str.join("\n").item().encode()


def _separator_of_lists(top: str, dialects: list[Dialect], reading: Reading) -> str | None:
    """Where each line is a list of ids, of a length of its own."""
    is_said = reading.layout in ("lists", "baskets")
    if not is_said and (reading.layout or any(reading.chosen(role) for role in ("user", "item"))):
        return None
    if any(dialect.is_table(is_said) for dialect in dialects):
        return None
    # Spaces also occur within names, so they count only where nothing else splits a line.
    separators = [one.separator for one in dialects if one.separator in top and one.separator != "::"]
    separator = next(iter(separators), None)
    if separator is None or is_said:
        return separator
    padded = [row for row in islice(_parser(top, separator), 1, SAMPLE_ROWS) if any(row)]
    rows = [list(filter(None, row)) for row in padded]
    if any(row != whole[: len(row)] for row, whole in zip(rows, padded, strict=True)):  # A list has no gaps.
        return None
    cells = [cell for row in rows for cell in row]
    lengths, starts_anew = len(set(map(len, rows))), len({row[0] for row in rows}) == len(rows)
    are_codes = all(re.fullmatch(r"\S*\d\S*", cell.strip()) for cell in cells)
    are_ids = are_codes or (separator != " " and len(set(cells)) < 0.7 * len(cells))
    return separator if are_ids and lengths >= (3 if starts_anew else 4) else None


def _read_lists(text: str, name: str, separator: str) -> Table:
    rows = [[cell.strip() for cell in row if cell.strip()] for row in _parser(text, separator)]
    if rows[0] and not re.search(r"\d", rows[0][0]) and roles_among(rows[0][:1]) & {"user", "id"}:
        rows[0] = []  # a header
    cells = pl.Series("cells", rows, pl.List(pl.String)).to_frame()
    return Table(name, f"lists separated by {SEPARATORS[separator]}", cells, False, True, separator, "line")


def _read_regular(text: bytes, dialect: Dialect) -> pl.DataFrame | None:
    mark, has_quotes = _mark(dialect.separator), b'"' in text
    if has_quotes and re.search(rb'\\"\w', text):  # Polars would keep the backslash and drop the quote.
        return None
    try:
        cells = pl.read_csv(
            text,
            has_header=False,
            separator=mark,
            quote_char=None if mark == UNIT_SEPARATOR else '"',
            skip_lines=dialect.lines_above,
            schema=dict.fromkeys(dialect.header.columns, pl.String),
            missing_columns="insert",
        )
    except pl.exceptions.PolarsError:
        return None
    if not has_quotes:
        return cells
    # Polars takes a quote after a space as part of the cell, and lets a stray quote swallow the lines below it.
    has_long_rows = dialect.lines_above + len(cells) < text.count(b"\n") + (not text.endswith(b"\n"))
    return None if has_long_rows or any(column.str.starts_with(' "').any() for column in cells) else cells


def _read_irregular(text: str, dialect: Dialect, name: str) -> pl.DataFrame:
    """Slower, but it puts up with stray quotes and separators, and can tell the line of a fault."""
    body, faults = "".join(text.split("\n", dialect.lines_above)[dialect.lines_above :]), []
    for quoting in QUOTINGS:
        try:
            return _frame_of(_rows(body, dialect, name, quoting), dialect)
        except DataError as fault:
            faults.append(fault)
    raise faults[0]


def _rows(body: str, dialect: Dialect, name: str, quoting: dict[str, Any]) -> Iterator[list[str]]:
    """With any but the usual quoting, every line has to be a whole row."""
    parser = _parser(body, dialect.separator, strict=True, **quoting)
    width, line = dialect.header.width, dialect.lines_above + 1
    try:
        for row in parser:
            if len(row) != width:
                if "".join(row if quoting else row[width:]).strip():
                    raise DataError(
                        f"{name}, line {line}: there are {len(row)} cells, and the table has {width} columns. Put "
                        f"quotes around a cell that holds {SEPARATORS[dialect.separator]}."
                    )
                row = (row + [""] * width)[:width]
            yield row
            line = dialect.lines_above + parser.line_num + 1
    except csv.Error:
        raise DataError(
            f'{name}, line {line}: a quote is not closed at the end of its cell. Within a cell, write " as "".'
        ) from None


def _frame_of(rows: Iterator[list[str]], dialect: Dialect) -> pl.DataFrame:
    schema = dict.fromkeys(dialect.header.columns, pl.String)
    batches = iter(lambda: list(islice(rows, ROWS_A_BATCH)), [])
    frames = [pl.DataFrame(batch, schema, orient="row") for batch in batches]
    return pl.concat([pl.DataFrame(schema=schema), *frames]).select(pl.nth(range(len(schema))).replace("", None))


def _parser(text: str, separator: str, **options: Any) -> Any:
    csv.field_size_limit(max(csv.field_size_limit(), min(len(text), 2**31 - 1)))
    options |= QUOTINGS[-1] if separator == "::" else {}
    return csv.reader(io.StringIO(text), delimiter=_mark(separator), skipinitialspace=True, **options)


def _mark(separator: str) -> str:
    return UNIT_SEPARATOR if separator == "::" else separator
