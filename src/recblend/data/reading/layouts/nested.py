"""Objects within cells, and types within headers."""

import re
from contextlib import suppress

import polars as pl

from recblend.data.content.cells import TYPE_SUFFIX
from recblend.data.content.values import as_lists
from recblend.data.reading.names import key, roles_among
from recblend.data.reading.records import from_python
from recblend.data.reading.table import Table, counted, distinct_names, top_texts

MOST_FIELDS = 50  # of one object
SAYS_LITTLE = ("id", "name", "title", "code", "key", "value", "url", "description", "count", "status")
PROSE = r"(?i)title|name|text|description|review|abstract|summary"


def with_header_types(table: Table) -> Table:
    """`genres:token_seq` becomes `genres`, a list of the words in each cell."""
    if not any(map(TYPE_SUFFIX.search, table.cells.columns)):
        return table
    names = distinct_names([TYPE_SUFFIX.sub("", name) for name in table.cells.columns])
    return table.rewritten(pl.DataFrame(dict(zip(names, map(_as_declared, table.cells), strict=True))))


def flattened(table: Table) -> Table:
    """Each field of an object becomes a column: `{"customer": {"id": 7}}` gives `customer_id`."""
    for name in table.cells.columns if table.is_named else ():
        objects = decoded(table.cells[name], '{"')
        if objects.dtype != pl.Struct:
            continue
        fields = [field for field in objects.struct.unnest() if field.count()]
        commonest = {field.name for field in sorted(fields, key=lambda field: -field.count())[:MOST_FIELDS]}
        columns, place = table.cells.drop(name).get_columns(), table.cells.get_column_index(name)
        taken = [column.name for column in columns]
        kept = [field for field in fields if field.name in commonest]
        columns[place:place] = [field.alias(_field_name(name, field.name, taken)) for field in kept]
        cells = pl.DataFrame(dict(zip(distinct_names([column.name for column in columns]), columns, strict=True)))
        rare = len(fields) - len(kept)
        note = f"left out the {counted(rare, 'rarest field')} of {name!r}" if rare else ""
        return flattened(table.rewritten(cells, note=note))
    return table


def decoded(column: pl.Series, start: str) -> pl.Series:
    """A column of JSON whose cells begin with `start`, parsed. Any other stays as it is."""
    if column.dtype != pl.String:
        return column
    top = top_texts(column).str.head(20).str.replace_all(r"\s", "")
    if not (top.str.starts_with(start).any() and top.str.starts_with(start[0]).all()):
        return column
    texts = column
    if top.str.starts_with("[{'").any():
        texts = pl.Series(column.name, [cell and from_python(cell) for cell in column], pl.String)
    with suppress(pl.exceptions.PolarsError):
        return texts.str.json_decode(infer_schema_length=None)
    return column


def _as_declared(column: pl.Series) -> pl.Series:
    suffix = TYPE_SUFFIX.search(column.name)
    if not suffix or not suffix[2] or column.dtype != pl.String or re.search(PROSE, column.name):
        return column
    lists = as_lists(column, " " if suffix[2] == "_seq" else ";")
    return lists.cast(pl.List(pl.Float64), strict=False) if suffix[1].lower() in ("float", "double") else lists


def _field_name(parent: str, field: str, taken: list[str]) -> str:
    """The field's own, unless that says little or would compete with another column."""
    if field.startswith("$"):  # MongoDB's {"$oid": ...} and {"$date": ...}
        return parent
    competes = key(field) in map(key, taken) or roles_among([field]) & roles_among(taken)
    return f"{parent}_{field}" if competes or key(field) in SAYS_LITTLE else field
