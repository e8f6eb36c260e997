"""The rows of one or more tables on their way in: each is either kept, left out and counted, or refused by its line."""

import warnings
from collections import Counter
from collections.abc import Sequence
from itertools import groupby
from typing import Any, NoReturn

import polars as pl

from recblend.data.event_types import EventType, TypeValues
from recblend.data.reading.names import key
from recblend.data.reading.options import GROUPS
from recblend.data.reading.table import Table, counted, listed
from recblend.errors import DataError, RecblendWarning

LINES_SHOWN = 3


class Rows:
    """Columns go by their names in the first table. Indexing is by role."""

    def __init__(self, tables: Sequence[Table], roles: Sequence[dict[str, str]]) -> None:
        self.tables, self.roles = tables, dict(roles[0])
        for own in roles[1:]:  # Orders have baskets, say, and the views beside them have none.
            self.roles |= {role: own[role] for role in GROUPS if role in own and role not in self.roles}
        self.name = tables[0].name + (f" and {len(tables) - 1:,} more" if tables[1:] else "")
        self.cells = _stacked(tables, roles, self.roles) if tables[1:] else tables[0].cells
        self.notes = [f"{table.name}: {note}." for table in tables for note in table.notes]
        self.left_out: Counter[str] = Counter()
        self.event_types: dict[str, EventType] = {}
        self.type_values: TypeValues | None = None
        self.settled: dict[str, Any] = {}  # fields of `Reading` that the cells decided
        self.cancelled_in: str | None = None  # a `returned` column that has been merged into the types of event
        self.unrated_count = 0  # of rows that are kept only to mark their items as seen
        self.has_verdicts = False  # whether the ratings are yes and no
        self._origins: pl.Series | None = None  # where each kept row was, once some are gone

    def __len__(self) -> int:
        return len(self.cells)

    def __contains__(self, role: str) -> bool:
        return role in self.roles

    def __getitem__(self, role: str) -> pl.Series:
        return self.cells[self.roles[role]]

    def get(self, role: str) -> pl.Series | None:
        return self.cells[self.roles[role]] if role in self.roles else None

    def __setitem__(self, role: str, column: pl.Series) -> None:
        self.cells = self.cells.with_columns(column.alias(self.roles[role]))

    @property
    def given_roles(self) -> dict[str, str]:
        """The roles as a user would name them."""
        if self.cancelled_in is None:
            return self.roles
        return {role: name for role, name in self.roles.items() if name != self.cancelled_in} | {
            "returned": self.cancelled_in
        }

    @property
    def others(self) -> pl.DataFrame:
        """The columns with no role."""
        return self.cells.drop(set(self.given_roles.values()))

    def note(self, text: str) -> None:
        self.notes.append(f"{self.name}: {text}")

    def warn(self) -> None:
        for note in self.notes:
            warnings.warn(note, RecblendWarning, stacklevel=3)

    def drop(self, marked: pl.Series) -> None:
        """Without a word: for rows that hold nothing."""
        if marked.any():
            kept = ~marked.fill_null(False)
            origins = kept.arg_true() if self._origins is None else self._origins.filter(kept)
            self.cells, self._origins = self.cells.filter(kept), origins

    def leave_out(self, marked: pl.Series, reason: str) -> None:
        if count := int(marked.sum()):
            self.note(f"left out {counted(count, 'row')} {reason} ({self.places(marked)}).")
            self.left_out[reason] += count
            self.drop(marked)

    def keep_as_seen(self, marked: pl.Series, reason: str) -> None:
        """Leaves them out of the ratings, and keeps them with none."""
        if count := int(marked.sum()):
            seen = "Its item still counts" if count == 1 else "Their items still count"
            self.note(f"left out {counted(count, 'row')} {reason} ({self.places(marked)}). {seen} as seen.")
            self.left_out[reason] += count
            self.unrated_count += count
            self["rating"] = self["rating"].set(marked.fill_null(False), None)

    def refuse(self, cells: pl.Series, marked: pl.Series, complaint: str) -> NoReturn:
        """Names the first marked cell."""
        row, count = marked.arg_true()[0], int(marked.sum())
        table, line = self._place(row)
        more = f" The same goes for {counted(count - 1, 'more row')}." if count > 1 else ""
        raise DataError(
            f"{table.name}, {table.unit} {line}, column {cells.name!r}: "
            f"{listed(cells.slice(row, 1).to_list())} {complaint}{more}"
        )

    def places(self, marked: pl.Series) -> str:
        rows = marked.arg_true()
        parts = []
        for table, places in groupby(map(self._place, rows.head(LINES_SHOWN)), lambda place: place[0]):
            lines = [str(line) for _, line in places]
            unit = table.unit + "s" * (len(lines) > 1)
            parts.append(f"{table.name + ', ' if self.tables[1:] else ''}{unit} {', '.join(lines)}")
        return "; ".join(parts) + ", ..." * (len(rows) > LINES_SHOWN)

    def _place(self, row: int) -> tuple[Table, int]:
        row = row if self._origins is None else self._origins[row]
        for table in self.tables:
            if row < len(table.cells):
                break
            row -= len(table.cells)
        return table, table.line_of(row)


def _stacked(tables: Sequence[Table], roles: Sequence[dict[str, str]], names: dict[str, str]) -> pl.DataFrame:
    spellings = {key(name): name for name in tables[0].cells.columns if name not in roles[0].values()}
    frames = []
    for table, own in zip(tables, roles, strict=True):
        for role in sorted((own.keys() ^ names.keys()) - set(GROUPS)):
            having, lacking = (table, tables[0]) if role in own else (tables[0], table)
            raise DataError(
                f"{having.name} has a {role} column, and {lacking.name} has none. Give them the same columns, or "
                f"ignore this one with --column {'rating' if role == 'value' else role}=."
            )
        columns = {
            spellings.get(key(column.name), column.name): column for column in table.cells.drop(set(own.values()))
        }
        frames.append(pl.DataFrame(columns | {names[role]: table.cells[name] for role, name in own.items()}))
    # Text is the one type into which any two go without loss.
    typings = {pair for frame in frames for pair in frame.schema.items() if pair[1] != pl.Null}
    types = Counter(name for name, kind in typings if not kind.is_nested())
    texts = [frame.cast({name: pl.String for name in frame.columns if types[name] > 1}) for frame in frames]
    try:
        return pl.concat(texts, how="diagonal_relaxed")
    except pl.exceptions.PolarsError as error:
        raise DataError(f"{tables[0].name} and the tables with it differ in their columns' types: {error}") from error
