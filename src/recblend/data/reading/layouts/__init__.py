"""Brings a table of any layout to one event a row, or to one column a property."""

from collections.abc import Collection

from recblend.data.reading.layouts.groups import filled_down
from recblend.data.reading.layouts.lists import with_cells_as_items, with_lists_as_rows
from recblend.data.reading.layouts.matrix import from_matrix
from recblend.data.reading.layouts.nested import flattened, with_header_types
from recblend.data.reading.layouts.properties import with_properties_as_columns
from recblend.data.reading.options import Reading
from recblend.data.reading.table import Table


def reshaped(table: Table, reading: Reading, wanted: Collection[str]) -> Table:
    """The table itself if it needs no change. `wanted` are its ids: a log's are the user and the item."""
    if table.cells.is_empty() or table.form == "SciPy":
        return table
    table = flattened(with_header_types(table))
    if len(wanted) == 1:
        return with_properties_as_columns(table, reading, is_log=False) or filled_down(table)
    if reading.layout == "events":
        return table
    return (
        with_properties_as_columns(table, reading, is_log=True)
        or from_matrix(table, reading)
        or with_cells_as_items(table, reading)
        or with_lists_as_rows(filled_down(table), reading)
    )
