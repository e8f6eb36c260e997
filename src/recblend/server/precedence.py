"""Decides between a cell that was put and the same cell in the training files: the later change wins.

A file has one time for all its cells, and an export rewrites it even where nothing changed. So each put notes a
checksum of what the files held, and gives way only to a file that was saved later and holds something else.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import batched
from typing import Any

import numpy as np
import polars as pl
from xxhash import xxh32_intdigest

from recblend.arrays import Flags, Ints
from recblend.data.content.cells import spelled
from recblend.data.dataset import Dataset
from recblend.data.ids import FEW, Ids
from recblend.server.store.rows import IN_CATALOGUE, OUTDATED, Change, Origin

type Puts = dict[str, dict[str, Any]]  # for each id, its columns


@dataclass(frozen=True)
class Files:
    """What the training files say of items, or of users."""

    ids: Ids
    table: pl.DataFrame
    saved: float | None  # None if they were just read from something that has no time
    catalogued: Flags | None = None  # None where no catalogue decides what can be listed

    @classmethod
    def of(cls, data: Dataset, role: str) -> Files:
        if role == "user":
            return cls(data.users, data.attributes.table, data.catalogue_time)
        return cls(data.items, data.catalogue.table, data.catalogue_time, data.catalogued)

    def cells(self, ids: Sequence[str], names: Iterable[str]) -> dict[str, list[Any]]:
        """Each named column that the files have, with None for an unknown id."""
        positions = positions_of(self.ids, ids)
        rows = pl.Series(positions).replace(-1, None)
        found = {name: spelled(name, self.table.columns) for name in names}
        cells = {name: self.table[own].gather(rows).to_list() for name, own in found.items() if own}
        if self.catalogued is not None:
            cells[IN_CATALOGUE] = [is_in or None for is_in in ((positions >= 0) & self.catalogued[positions]).tolist()]
        return cells

    def are_later_than(self, position: int) -> bool:
        return self.saved is None or self.saved * 1e6 > position


def positions_of(known: Ids, ids: Iterable[str]) -> Ints:
    """In runs that `Ids` looks up one by one. For more it would build a table of the whole catalogue each time."""
    return np.concatenate([np.empty(0, np.int32), *map(known.find, batched(ids, FEW, strict=False))])


def origins_for(puts: Puts, files: Files) -> list[dict[str, Origin]]:
    """For new puts, which have no positions yet."""
    cells = files.cells(list(puts), {name for facts in puts.values() for name in facts})
    return [
        {name: (0, checksum(cells[name][row] if name in cells else None)) for name in (IN_CATALOGUE, *facts)}
        for row, facts in enumerate(puts.values())
    ]


def standing_puts(rows: Mapping[str, Change], files: Files) -> tuple[Puts, dict[int, dict[str, Origin]]]:
    """The cells that the files have not changed since, and the new origins of the rows that have others."""
    cells = files.cells(list(rows), _names_in(rows.values()))
    puts: Puts = {}
    changed = {}
    for place, (key, row) in enumerate(rows.items()):
        origins = dict(row.all_origins())
        for name in origins.keys() & cells.keys():
            (position, base), now = origins[name], checksum(cells[name][place])
            if base is None:  # From version 1. It stands, and from now on the files can replace it.
                origins[name] = position, now
            elif base != now and files.are_later_than(position):
                origins[name] = position, OUTDATED
        gone = {name for name, (at, base) in origins.items() if base == OUTDATED and files.are_later_than(at)}
        gone &= cells.keys()
        was_taken_out = IN_CATALOGUE in gone and not cells[IN_CATALOGUE][place]
        if row.facts is not None and not was_taken_out:
            puts[key] = {name: value for name, value in row.facts.items() if name not in gone}
        if _differ(origins, row):
            changed[row.position] = origins
    return puts, changed


def outdated_in_training(rows: Mapping[str, Change], model: Files, read_to: int) -> dict[int, dict[str, Origin]]:
    """The new origins of the rows with cells that gave way when a model was trained with the store."""
    cells = model.cells(list(rows), _names_in(rows.values()))
    changed = {}
    for place, row in enumerate(rows.values()):
        origins, put = dict(row.all_origins()), (row.facts or {}) | {IN_CATALOGUE: True}
        for name in origins.keys() & cells.keys():
            position = origins[name][0]
            if position <= read_to and model.are_later_than(position) and _is_another(put[name], cells[name][place]):
                origins[name] = position, OUTDATED
        if _differ(origins, row):
            changed[row.position] = origins
    return changed


def checksum(cell: Any) -> int:
    """The same whatever type the column has been given."""
    return xxh32_intdigest(_text(cell).encode())


def _text(cell: Any) -> str:
    if isinstance(cell, list):
        return "|".join(map(_text, cell))
    if isinstance(cell, float):
        return str(int(cell)) if cell.is_integer() else str(np.float32(cell))
    return "" if cell is None else str(int(cell) if isinstance(cell, bool) else cell).strip()


def _is_another(put: Any, held: Any) -> bool:
    """A value that the catalogue reads into another type, such as a date given as text, cannot be compared."""
    are_numbers = isinstance(put, int | float) and isinstance(held, int | float)
    return (are_numbers or type(put) is type(held) or None in (put, held)) and _text(put) != _text(held)


def _names_in(rows: Iterable[Change]) -> set[str]:
    return {name for row in rows for name in row.facts or ()}


def _differ(origins: Mapping[str, Origin], row: Change) -> bool:
    return any(origins[name][1] != base for name, (_, base) in row.all_origins().items())
