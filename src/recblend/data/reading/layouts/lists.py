"""Several items to a row: one in each cell, or a list of them in one cell."""

import re
from dataclasses import replace

import polars as pl

from recblend.data.content.cells import as_text
from recblend.data.content.values import as_lists
from recblend.data.reading.layouts.nested import decoded, flattened
from recblend.data.reading.names import doubt, key, roles_among
from recblend.data.reading.options import Reading
from recblend.data.reading.table import SAMPLE_ROWS, Table, chosen_keys, counted, distinct_names, top_texts

LIST_NAMES = r"(click|view|purchase|watch|user)?(history|sequence|seq)|basket|cart|playlist|(order)?lines|line(item)?s"
CODE = r"^[\w:./-]*\d[\w:./-]*$"
RATED = r"^(.+):(-?\d{1,2}(?:\.\d+)?)$"  # item:rating
FEWEST_ROWS = 8  # from which rows of one length can be told from events


def with_cells_as_items(table: Table, reading: Reading) -> Table | None:
    """For rows that are a user and then their items, or a basket's items alone. None for any other layout."""
    if table.is_named and reading.layout is None:
        return _from_numbered_columns(table)
    if table.is_named and _item_lists(table, reading) is not None:
        return None
    if table.cells.width == 1 and table.cells.dtypes[0] == pl.List and not table.is_named:
        rows = table.cells.to_series()  # as text with rows of many lengths is read
    elif any(dtype.is_nested() for dtype in table.cells.dtypes) or table.cells.width < 3:
        return None
    elif reading.layout or _are_lists(table, reading):
        rows = _joined(table.cells)
    else:
        return None
    numbered = rows.to_frame("cells").with_row_index("row").filter(pl.col("cells").list.len() > 0)
    firsts = numbered["cells"].list.first()
    if reading.layout is None and (as_text(firsts) == (numbered["cells"].list.len() - 1).cast(pl.String)).all():
        events = numbered.select("row", user=pl.col("row") + 1, item=pl.col("cells").list.slice(1))
        note = "read each row as a count and then one user's items, with users numbered from 1"
    elif reading.layout == "baskets" or (reading.layout is None and _start_with_items(numbered["cells"])):
        events = numbered.select("row", basket=pl.col("row") + 1, item="cells")
        note = "read each row as a basket of items. If it starts with its user, say --layout lists"
    else:
        users = firsts.str.strip_suffix(":") if firsts.dtype == pl.String else firsts
        events = numbered.select("row", user=users, item=pl.col("cells").list.slice(1))
        events = events if users.is_unique().all() else events.with_columns(basket="row")
        note = "read each row as a user and then their items. If all are items, say --layout baskets"
    events = events.filter(pl.col("item").list.len() > 0).explode("item")
    if events["item"].dtype == pl.String and events["item"].str.contains(RATED).all():
        items, ratings = events["item"].str.extract_groups(RATED).struct.unnest()
        events = events.with_columns(item=items, rating=ratings)
    return replace(table.rewritten(events.drop("row"), events["row"], note), is_named=True)


def with_lists_as_rows(table: Table, reading: Reading) -> Table:
    """Gives each member of a list of items a row, together with the members of the lists that run beside it."""
    items = _item_lists(table, reading)
    if items is None:
        return table
    lengths = items.list.len().fill_null(0)
    others = table.cells.drop(items.name)
    beside = [_members(column, is_plural=True) for column in others if _runs_beside(column)]
    lists = [items, *(one for one in beside if one is not None and one.list.len().fill_null(0).equals(lengths))]
    rows = pl.int_range(len(lengths), eager=True).repeat_by(lengths).filter(lengths > 0).explode()
    cells = table.cells.drop(one.name for one in lists)[rows] if table.cells.width > len(lists) else pl.DataFrame()
    members = [one.filter(lengths > 0).explode() for one in lists]
    cells = pl.DataFrame([*cells, *members]).select(table.cells.columns)
    if table.is_named:
        names = {one.name: _singular(one.name) for one in lists[1:] if key(one.name) not in chosen_keys(reading)}
        names |= {} if key(items.name) in chosen_keys(reading) else {items.name: _member_name(members[0])}
        cells.columns = distinct_names([names.get(name, name) for name in cells.columns])
    note = f"read the lists in {items.name!r} as {counted(len(rows), 'event')}"
    result = flattened(table.rewritten(cells, rows, note))
    if table.is_named and _rows_are_baskets(result, rows):
        return result.rewritten(result.cells.with_columns(basket=rows + 1))
    return result


def _from_numbered_columns(table: Table) -> Table | None:
    """`user, item 1, item 2, ...`"""
    stems = {name: re.sub(r"\d+$", "", key(name)) for name in table.cells.columns}
    numbered = [name for name, stem in stems.items() if stem != key(name) and stem != "isbn" and _is_item(stem)]
    others = table.cells.drop(numbered)
    if len(numbered) < 2 or any(map(_is_item, others.columns)):
        return None
    items = _joined(table.cells.select(numbered)).alias("item")
    return with_lists_as_rows(table.rewritten(pl.DataFrame([*others, items])), Reading())


def _joined(cells: pl.DataFrame) -> pl.Series:
    """Each row's filled cells."""
    if len(set(cells.dtypes)) > 1:
        cells = pl.DataFrame(list(map(as_text, cells)))
    return cells.select(pl.concat_list(pl.all()).list.drop_nulls()).to_series()


def _are_lists(table: Table, reading: Reading) -> bool:
    """The columns hold one kind of id, none twice in a row. Rows end early, or each starts with another user."""
    top = table.cells.head(SAMPLE_ROWS)
    if top.width < 4 or len(top) < FEWEST_ROWS or chosen_keys(reading):
        return False
    if any(dtype.is_temporal() or dtype == pl.Binary for dtype in top.dtypes):
        return False
    top = pl.DataFrame(list(map(as_text, top)))
    lists = _joined(top[:, 1:])
    is_padded = lists.list.len().n_unique() > 3
    repeats = (lists.list.n_unique() < lists.list.len()).sum()
    if repeats > 0.1 * len(lists) or lists.explode().str.contains(r"^-?\d*\.\d+$").any():
        return False
    if not is_padded and not top.to_series().drop_nulls().is_unique().all():
        return False
    cells = top[:, 1:].unpivot().drop_nulls()
    if cells["value"].str.contains(r"^\d+$").all() and not is_padded:
        highest = cells.group_by("variable").agg(pl.col("value").cast(pl.Float64).max())["value"]
        return highest.sort()[-1] <= 4 * highest.sort()[0]
    is_elsewhere = cells.select(pl.col("variable").n_unique().over("value") > 1).to_series()
    return is_elsewhere.sum() > 0.3 * len(cells) or (is_padded and cells["value"].str.contains(r"^\d+$").all())


def _start_with_items(rows: pl.Series) -> bool:
    """Users come once or in order. Items come again, and also later in a row."""
    firsts, later = as_text(rows.list.first()), as_text(rows.list.slice(1).explode())
    numbers = firsts.cast(pl.Int64, strict=False)
    is_in_order = not numbers.has_nulls() and numbers.is_sorted() and firsts.n_unique() > len(firsts) / 20
    if (firsts.is_unique().all() or is_in_order) and firsts.str.contains(r"\d").all():
        return False
    return firsts.unique().is_in(later.drop_nulls().implode()).sum() > firsts.n_unique() / 2


def _item_lists(table: Table, reading: Reading) -> pl.Series | None:
    """The column of items as lists, if it holds any."""
    cells = table.cells
    chosen = chosen_keys(reading, "item")
    named = [name for place, name in enumerate(cells.columns, 1) if str(place) in chosen or key(name) in chosen]
    named = named or (list(filter(_is_item, cells.columns)) if table.is_named else cells.columns[1:2])
    if named:
        return _members(cells[named[0]], is_plural=_is_plural(named[0]) or reading.layout == "lists")
    columns = [decoded(column, "[{") for column in cells] if table.is_named else []
    for column in columns:
        holds_items = _is_plural(column.name) or any(map(_is_item, _fields(column)))
        if holds_items and (lists := _members(column, is_plural=True)) is not None:
            return lists
    # The item must be among the fields of the only objects, under a name that an option has to give.
    objects = [column for column in columns if _fields(column)]
    return objects[0] if len(objects) == 1 and not roles_among(cells.columns) & {"item", "id"} else None


def _members(column: pl.Series, is_plural: bool) -> pl.Series | None:
    """A title may hold commas and spaces, so under a singular name only lists of codes are split."""
    column = decoded(column, "[{")
    if column.dtype.is_nested():
        return column.arr.to_list() if column.dtype == pl.Array else column if column.dtype == pl.List else None
    top = top_texts(column)
    if column.dtype != pl.String or top.is_empty() or top.str.starts_with("[{").any():
        return None
    if top.str.contains(r"^\[.*\]$").all() or (top.str.contains(r"^\{[^:]*\}$").all() and top.str.contains(",").any()):
        separator = "," if top.str.contains(",").any() else " "
        return as_lists(column.str.strip_chars().str.replace(r"(?s)^\{(.*)\}$", "[${1}]"), separator)
    for separator in "|;, ":
        lists = as_lists(top, separator)
        lengths, are_codes = lists.list.len(), lists.explode().str.contains(CODE).all()
        if (
            (lengths > 1).any()
            and (are_codes or (is_plural and separator != " "))
            and (is_plural or lengths.n_unique() > 2)
        ):
            return as_lists(column, separator)
    return None


def _runs_beside(column: pl.Series) -> bool:
    """Whether a column may hold a member for each item. A time or a number with spaces in it does not."""
    if column.dtype.is_nested() or top_texts(column).str.starts_with("[").any():
        return True
    roles = roles_among([_singular(column.name)])
    return bool(roles & {"rating", "count", "event"}) or ("time" in roles and _singular(column.name) != column.name)


def _rows_are_baskets(table: Table, rows: pl.Series) -> bool:
    """Whether no column groups the events, and the source had no user or several rows for one."""
    if roles_among(table.cells.columns) & {"basket", "session"}:
        return False
    users = [column for column in table.cells if doubt(column.name, "user") is not None]
    return not users or users[0].n_unique() < rows.n_unique()


def _member_name(members: pl.Series) -> str:
    """An object's `id` is the item's only if no other field is."""
    fields = members.struct.fields if members.dtype == pl.Struct else []
    return "line" if any(map(_is_item, fields)) or (fields and "id" not in map(key, fields)) else "item"


def _fields(column: pl.Series) -> list[str]:
    inner = column.dtype.inner if isinstance(column.dtype, pl.List) else None
    return [field.name for field in inner.fields] if isinstance(inner, pl.Struct) else []


def _is_item(name: str) -> bool:
    return doubt(name, "item") in (0, 1, 2)


def _is_plural(name: str) -> bool:
    singular = _singular(name)
    return re.fullmatch(LIST_NAMES, key(name)) is not None or (singular != name and doubt(singular, "item") is not None)


def _singular(name: str) -> str:
    return re.sub(r"(?i)(s|[\W_]?(list|seq|sequence))$", "", re.sub(r"(?<=tit|vit)ies$", "y", name))
