"""Rows of an id, a property and its value."""

import re
from dataclasses import replace

import polars as pl

from recblend.data.content.cells import as_text
from recblend.data.reading.names import doubt, key
from recblend.data.reading.options import Reading
from recblend.data.reading.rows import Rows
from recblend.data.reading.table import Table, chosen_keys, counted, distinct_names
from recblend.data.reading.times import read_times

SURE_PROPERTY = r"(property|prop|attribute|attr|feature|characteristic|spec|meta)(name|key|code|id|type)?"
PROPERTY = rf"{SURE_PROPERTY}|(field|variable|option|param(eter)?)(name|key)?|key|name"
VALUE = rf"({SURE_PROPERTY}|field|option)?(value|val)"
MOST_PROPERTIES = 100


def with_properties_as_columns(table: Table, reading: Reading, is_log: bool) -> Table | None:
    """None for a table of any other layout. Where rows have times, a property's latest value counts."""
    found = _columns(table, reading, SURE_PROPERTY if is_log else PROPERTY)
    if not table.is_named and not is_log:
        found = _nameless_columns(table.cells)
    if found is None:
        return None
    owner, name, value, time = found
    cells = table.cells
    long = pl.DataFrame(
        {"id": cells[owner], "name": as_text(cells[name]).str.strip_chars(), "value": as_text(cells[value])}
    )
    long = long.with_row_index("row")
    if time:
        rows = Rows([table], [{"time": time}])
        read_times(rows, reading)
        if "time" in rows:
            long = long.with_columns(time=rows["time"]).filter(
                pl.col("time") == pl.col("time").max().over("id", "name")
            )
    long = long.drop_nulls(["id", "name"])
    names = long["name"].value_counts().sort("count", "name", descending=[True, False])["name"]
    owners = long.group_by("id", maintain_order=True).agg(pl.col("row").first())
    filled = long.drop_nulls("value").unique(["id", "name", "value"], maintain_order=True)
    joined = filled.group_by("name", "id").agg(pl.col("value").str.join("|")).partition_by("name", as_dict=True)
    kept = [one for one in names.head(MOST_PROPERTIES) if (one,) in joined]
    columns = [owners["id"], *(owners["id"].replace_strict(*joined[one,]["id", "value"], default=None) for one in kept)]
    note = f"read each {name!r} as a column"
    if len(names) > MOST_PROPERTIES:
        note += f", and left out the {counted(len(names) - MOST_PROPERTIES, 'rarest one')}"
    wide = pl.DataFrame(dict(zip(distinct_names([owner if table.is_named else "id", *kept]), columns, strict=True)))
    return replace(table.rewritten(wide, owners["row"], note), is_named=True, may_spell_numbers=True)


def _columns(table: Table, reading: Reading, pattern: str) -> tuple[str, str, str, str | None] | None:
    """The id, the property, the value and any time. Only a number for each row may stand beside them."""
    cells = table.cells
    chosen = chosen_keys(reading) - chosen_keys(reading, "time")
    value = next((name for name in cells.columns if re.fullmatch(VALUE, key(name))), None)
    names = [name for name in cells.columns if re.fullmatch(pattern, key(name)) and not cells[name].dtype.is_nested()]
    name = next((name for name in names if not cells[name].is_unique().all()), None)
    if not value or not name or cells.width > 5 or {key(value), key(name)} & chosen:
        return None
    time = next((name for name in cells.columns if doubt(name, "time") is not None), None)
    others = cells.drop(value, name, *[time] if time else [])
    owners = [column.name for column in others if not column.dtype.is_nested() and not column.is_unique().all()]
    return (owners[0], name, value, time) if len(owners) == 1 and not cells[value].dtype.is_nested() else None


def _nameless_columns(cells: pl.DataFrame) -> tuple[str, str, str, None] | None:
    """Three, of which the second has a few words, each for many ids and with values of its own."""
    if cells.width != 3 or len(cells) < 6 or cells.dtypes[1:] != [pl.String, pl.String]:
        return None
    owner, name, value = cells.drop_nulls().get_columns()
    are_words = 1 < name.n_unique() <= len(cells) / 3 and name.str.contains(r"^\p{L}").all()
    are_apart = cells[:, 1:].drop_nulls().n_unique() <= 1.1 * value.n_unique()
    fits = are_words and are_apart and owner.n_unique() < 0.7 * len(cells) and value.str.contains(r"\p{L}").any()
    return (owner.name, name.name, value.name, None) if fits and cells[:, :2].n_unique() > owner.n_unique() else None
