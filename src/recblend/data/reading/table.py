"""A table as it was found, and where its header is."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import polars as pl

from recblend.data.reading.names import doubt, key, roles_among
from recblend.data.reading.options import ROLES, Reading

SAMPLE_ROWS = 200
HEADER_WITHIN = 30  # rows
NAME = re.compile(r"[^,;|\t]{1,200}")  # A cell with a separator in it is a line that was split wrongly.
FIGURES = re.compile(r"[-+(]?\d[\d.,:/ TZeE+-]*\)?")  # a number or a time

Grid = Sequence[Sequence[str]]


@dataclass(frozen=True, eq=False)
class Table:
    name: str
    form: str  # what kind of source it was, in words
    cells: pl.DataFrame  # empty rows included, so that a row's line can be told
    is_named: bool = True
    is_text: bool = False  # whether the cells came with no types
    separator: str = ""
    unit: str = "row"
    first_line: int = 1
    notes: tuple[str, ...] = ()
    may_spell_numbers: bool = False  # whether, though cells have types, numbers and dates may have come as text
    source_lines: pl.Series | None = None  # of a table that was reshaped

    def line_of(self, row: int) -> int:
        return int(self.lines[row])

    @cached_property
    def lines(self) -> pl.Series:
        """Where each row starts in the source."""
        if self.source_lines is not None:
            return self.source_lines
        lines = pl.int_range(self.first_line, self.first_line + len(self.cells), eager=True)
        if not self.separator or pl.String not in self.cells.dtypes:
            return lines
        breaks = pl.sum_horizontal(pl.col(pl.String).str.count_matches("\n", literal=True))
        return lines + self.cells.select(breaks.cum_sum().shift(fill_value=0)).to_series()

    def rewritten(self, cells: pl.DataFrame, rows: pl.Series | None = None, note: str = "") -> Table:
        """With other cells, which came from these `rows`, or else each from its own."""
        lines = self.lines if rows is None else self.lines.gather(rows)
        return replace(self, cells=cells, source_lines=lines, notes=(*self.notes, note) if note else self.notes)


@dataclass(frozen=True)
class Header:
    """The top of a grid of text: perhaps a title, perhaps names, then the data."""

    names: list[str] | None
    start: int  # the first row of data
    width: int
    known: int = 0  # how many roles the names stand for
    above: int = 0  # rows before it that are not empty

    @classmethod
    def of(cls, grid: Grid, reading: Reading) -> Header:
        rows = [(place, [cell.strip() for cell in row]) for place, row in enumerate(grid) if "".join(row).strip()]
        if not rows:
            return cls(None, 0, 0)
        if _lacks_corner(rows[0][1], [cells for _, cells in rows[1:]]):
            names = ["", *rows[0][1]]
            return cls(names, rows[0][0] + 1, len(names), _known_roles(names, reading, is_first=True))
        usual = _usual([_filled_width(cells) for _, cells in rows])
        candidates = [
            (known, _filled_width(cells) >= (usual if above else min(usual, 2)), -above)
            for above, (_, cells) in enumerate(rows[:HEADER_WITHIN])
            if (known := _known_roles(cells, reading, is_first=above == 0))
        ]
        # One known word on a short line is a title, such as "Movie" or "Customer:".
        if candidates and (best := max(candidates))[:2] > (1, False):
            place, cells = rows[-best[2]]
            return cls(cells, place + 1, len(cells), best[0], -best[2])
        above = next(
            above
            for above, (_, cells) in enumerate(rows)
            if _filled_width(cells) >= usual or (FIGURES.fullmatch(next(filter(None, cells))) and len(cells) > 1)
        )
        place, cells = rows[above]
        by_place = any(not _is_name(one) for role in ROLES for one in reading.chosen(role) or ())
        below = [cells for _, cells in rows[above + 1 :]]
        if _holds_names(cells, below, by_place) if reading.header is None else reading.header:
            return cls(cells, place + 1, len(cells), 0, above)
        return cls(None, place, max(len(cells), _usual([len(cells) for _, cells in rows])), 0, above)

    @property
    def columns(self) -> list[str]:
        return distinct_names(self.names or [""] * self.width)

    @property
    def notes(self) -> tuple[str, ...]:
        return (f"skipped {counted(self.above, 'line')} above the table",) if self.above else ()


def chosen_keys(reading: Reading, *roles: str) -> set[str]:
    """The columns that options name for these roles, or else for any, spelled as `key` does."""
    return {key(str(choice)) for role in roles or ROLES for choice in reading.chosen(role) or ()}


def fit_of(title: str, names: Sequence[str], reading: Reading, wanted: Collection[str]) -> tuple[bool, ...]:
    """How well a sheet or a database's table suits the `wanted` ids. Higher is better, and all false is not at all."""
    keys, roles = set(map(key, names)), roles_among(names)
    roles |= {role for role in wanted if chosen_keys(reading, role) & keys}
    ids, (subject, *others) = roles & {"user", "item"}, wanted
    is_named_for = not others and doubt(title.removesuffix("s"), subject) in (0, 1) and bool(roles & {subject, "id"})
    is_sure = ids == set(wanted) and all(any(doubt(name, role) in (0, 1) for name in names) for role in wanted)
    return is_named_for, is_sure, ids == set(wanted), ids >= set(wanted)


def distinct_names(names: Sequence[str]) -> list[str]:
    """Nameless columns are numbered. A repeated name gets a mark that leaves its meaning, so that the doubt shows."""
    distinct: dict[str, None] = {}
    for place, given in enumerate(names, 1):
        name = given.strip() or nameless(place)
        while name in distinct:
            name += "'"
        distinct[name] = None
    return list(distinct)


def on_all_cores(column: pl.Series, work: pl.Expr) -> pl.Series:
    """A series' own methods run on one."""
    return column.to_frame().lazy().select(work).collect(engine="streaming").to_series()


def distinct_values(column: pl.Series) -> pl.Series:
    """Without nulls."""
    return on_all_cores(column, pl.first().unique().drop_nulls())


def holds_words(column: pl.Series) -> bool:
    return isinstance(column.dtype, pl.String | pl.Categorical | pl.Enum)


def top_texts(column: pl.Series) -> pl.Series:
    """The first filled cells as text, by which to judge what a column holds. No cells for a type that has no text."""
    if column.dtype.is_nested() or column.dtype in (pl.Duration, pl.Binary):
        return pl.Series(column.name, dtype=pl.String)
    return column.drop_nulls().head(SAMPLE_ROWS).cast(pl.String).str.strip_chars()


def nameless(place: int) -> str:
    return f"column {place}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(values: Sequence[object], most: int = 5) -> str:
    shown = [
        repr(value if not isinstance(value, str) or len(value) < 60 else value[:57] + "...") for value in values[:most]
    ]
    return ", ".join(shown + ["..."] * (len(values) > most))


def _known_roles(cells: list[str], reading: Reading, is_first: bool) -> int:
    """How many roles a row names, if it can be a header: a film may be called "Movie", and a user be an "artist"."""
    if FIGURES.fullmatch(next(filter(None, cells))):
        return 0
    cells_with_words = [cell for cell in cells if NAME.fullmatch(cell) and not FIGURES.fullmatch(cell)]
    keys = set(map(key, cells_with_words))
    chosen = {role for role in ROLES for one in reading.chosen(role) or () if _is_name(one) and key(str(one)) in keys}
    roles = roles_among(cells_with_words) | chosen
    if not roles & {"user", "item", "id"}:
        return 0
    is_data = len(roles) == 1 and not chosen and re.search(r"\d", cells[0] if is_first else "".join(cells))
    return 0 if is_data else len(roles)


def _lacks_corner(first: list[str], rest: list[list[str]]) -> bool:
    """R writes a name in front of each row, and no header for it."""
    if len(first) < 2 or len(rest) < 5 or not all(first) or any(len(row) != len(first) + 1 for row in rest):
        return False
    labels = [row[0] for row in rest]
    if roles_among(first) & {"user", "item", "id"}:
        return labels == [str(number) for number in range(1, len(rest) + 1)] and all(row[-1] for row in rest)
    holds_figures = all(FIGURES.fullmatch(cell) or cell == "NA" for row in rest for cell in row[1:])
    return len(first) > 2 and holds_figures and len(set(labels)) == len(labels) and not FIGURES.fullmatch(first[0])


def _is_name(choice: str | int) -> bool:
    return not str(choice).isdecimal()


def _holds_names(first: list[str], rest: list[list[str]], by_place: bool) -> bool:
    """Words above figures are names, as are words with no digits that do not come again in their column."""
    if any(FIGURES.fullmatch(cell) for cell in first):
        return False
    below = [[row[place] for row in rest if place < len(row) and row[place]] for place in range(len(first))]
    if any(name and cells and all(map(FIGURES.fullmatch, cells)) for name, cells in zip(first, below, strict=True)):
        return True
    comes_again = any(name in cells for name, cells in zip(first, below, strict=True))
    return not (by_place or comes_again or re.search(r"\d", "".join(first[:2])))


def _filled_width(cells: list[str]) -> int:
    return max(place for place, cell in enumerate(cells, 1) if cell)


def _usual(widths: list[int]) -> int:
    return max(Counter(widths).items(), key=lambda pair: pair[::-1])[0]
