"""Rows that continue the row above: an order's lines, or a product's variants, whose shared fields stand once."""

import polars as pl

from recblend.data.reading.names import roles_among
from recblend.data.reading.table import Table, counted, listed

KEYS_TRIED = 3  # of the first columns
FEWEST_ROWS = 5  # that continue another, where only one column shows it


def filled_down(table: Table) -> Table:
    cells = table.cells
    gappy = [column for column in cells if 0 < column.null_count() < len(cells)]
    if not gappy or not table.is_named:
        return table
    is_empty = cells.select(pl.all_horizontal(pl.all().is_null())).to_series()
    for key in cells.get_columns()[:KEYS_TRIED]:
        continues = _continuing_rows(key, is_empty, is_first=key.name == cells.columns[0])
        shared = [column.name for column in gappy if not (continues & column.is_not_null()).any()]
        if continues.any() and _are_shared_fields(cells.select(shared), continues):
            firsts = pl.select(pl.when(~continues).then(pl.int_range(len(cells))).forward_fill()).to_series()
            note = f"filled in {listed(shared, 3)} from the row above on {counted(int(continues.sum()), 'row')}"
            return table.rewritten(cells.with_columns(cells.select(shared)[firsts]), note=note)
    return table


def _continuing_rows(key: pl.Series, is_empty: pl.Series, is_first: bool) -> pl.Series:
    """Those that repeat the key above them, or that leave it empty as a spreadsheet's merged cells do."""
    nowhere = pl.repeat(False, len(key), eager=True)
    if key.dtype.is_nested() or key.dtype == pl.Null or roles_among([key.name]) & {"rating", "count", "event"}:
        return nowhere
    is_blank = key.is_null() & ~is_empty
    if not is_blank.any():
        return (key == key.shift()).fill_null(False)
    # Guests leave the user empty too, but then other users come again, or few are followed by a gap.
    followed = (key.is_not_null() & is_blank.shift(-1)).sum()
    is_merged = is_first and key[0] is not None and followed >= max(3, key.count() / 4)
    return is_blank if is_merged and key.drop_nulls().is_unique().all() else nowhere


def _are_shared_fields(shared: pl.DataFrame, continues: pl.Series) -> bool:
    """Some are nearly always filled on a group's first row, so their emptiness below is no chance."""
    starts = ~continues & continues.shift(-1, fill_value=False)
    filled = [column.name for column in shared if column.filter(starts).count() >= 0.9 * starts.sum()]
    telling = [name for name in filled if not roles_among([name]) & {"rating", "count"}]
    return len(telling) > 1 or (len(telling) == 1 and continues.sum() >= FEWEST_ROWS and starts.sum() > 2)
