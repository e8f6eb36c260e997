"""Rows that continue the row above: an order's lines, or a product's variants, whose shared fields stand once."""

import polars as pl

from recblend.data.reading.names import roles_among
from recblend.data.reading.table import Table, counted, listed

ROWS_JUDGED, KEYS_TRIED = 5000, 40
FEWEST_ROWS = 5  # that continue another, where only one column shows it
NEARLY_ALL = 0.9


def filled_down(table: Table) -> Table:
    """The key is the column whose runs best explain where other columns are empty."""
    if not table.is_named or len(table.cells) < 3:
        return table
    top = _without_empty_rows(table.cells.head(ROWS_JUDGED))[0]
    if not any(0 < column.null_count() < len(top) for column in top):
        return table
    keys = [name for name in top.columns[:KEYS_TRIED] if _may_be_key(top[name])]
    fits = {key: marked.sum() for key in keys if _explains_gaps(top, key, marked := _continuing_rows(top, key))}
    if not fits:
        return table
    cells, rows = _without_empty_rows(table.cells)
    continues = _continuing_rows(cells, max(fits, key=fits.__getitem__))
    if not (shared := _shared_fields(cells, continues)):
        return table
    firsts = pl.when(~continues).then(pl.int_range(pl.len())).forward_fill()
    cells = cells.with_columns(pl.col(shared).fill_null(pl.col(shared).gather(firsts)))
    note = f"filled in {listed(shared, 3)} from the row above on {counted(int(continues.sum()), 'row')}"
    return table.rewritten(cells, rows, note)


def _without_empty_rows(cells: pl.DataFrame) -> tuple[pl.DataFrame, pl.Series]:
    """With null in every blank cell, and the place of each row that is left."""
    text = pl.col(pl.String)
    cells = cells.with_columns(pl.when(text.str.strip_chars() != "").then(text))
    rows = cells.select(pl.any_horizontal(pl.all().is_not_null())).to_series().arg_true()
    return cells[rows], rows


def _may_be_key(column: pl.Series) -> bool:
    is_plain = not column.dtype.is_nested() and column.count() > 0
    return is_plain and not roles_among([column.name]) & {"rating", "count", "event"}


def _continuing_rows(cells: pl.DataFrame, name: str) -> pl.Series:
    """Those that repeat the key above them, or that leave it empty as a spreadsheet's merged cells do."""
    key = cells[name]
    # Guests leave the user empty too, but then other users come again, or few are followed by a gap.
    followed = (key.is_not_null() & key.is_null().shift(-1)).sum()
    is_merged = name == cells.columns[0] and key[0] is not None and followed >= max(3, key.count() / 4)
    if is_merged and key.drop_nulls().is_unique().all():
        return key.is_null()
    repeats = (key == key.shift()).fill_null(False)
    stays_together = key.n_unique() >= NEARLY_ALL * (key.count() - int(repeats.sum()))
    return repeats & stays_together


def _explains_gaps(cells: pl.DataFrame, key: str, continues: pl.Series) -> bool:
    """A guest's row may repeat the row above by chance, so only what could be an order hands its user down."""
    shared, roles = _shared_fields(cells, continues), roles_among([key])
    if "user" not in roles_among(shared) or roles & {"user", "basket", "session"}:
        return bool(shared)
    return not roles & {"item", "time"} and (key == cells.columns[0] or continues.sum() >= FEWEST_ROWS)


def _shared_fields(cells: pl.DataFrame, continues: pl.Series) -> list[str]:
    """The columns that continuing rows leave empty, if some of them are empty there and hardly anywhere else."""
    count = int(continues.sum())
    if not count:
        return []
    filled, filled_below = cells.count().row(0, named=True), cells.filter(continues).count().row(0, named=True)
    shared = [name for name in cells.columns if filled[name] and filled_below[name] <= (1 - NEARLY_ALL) * count]
    starts = ~continues & continues.shift(-1, fill_value=False)
    telling = [
        name
        for name in shared
        if cells[name].filter(starts).count() >= NEARLY_ALL * int(starts.sum())
        and len(cells) - filled[name] <= 1.5 * count
        and not roles_among([name]) & {"rating", "count"}
    ]
    return shared if len(telling) > 1 or (telling and count >= FEWEST_ROWS and starts.sum() > 2) else []
