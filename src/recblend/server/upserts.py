"""Puts of items and of users' attributes: checking them, and writing them into a catalogue."""

import copy
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from itertools import batched
from typing import Any

import polars as pl

from recblend.data.catalogue import Catalogue, Facts
from recblend.data.content.cells import spelled
from recblend.data.dataset import Dataset
from recblend.data.updating import updated
from recblend.errors import DataError, LimitError, RecblendError
from recblend.server.logs import log
from recblend.server.messages import MAX_COLUMNS
from recblend.server.precedence import Files, Puts, origins_for, positions_of
from recblend.server.store.rows import Change, Kind

# For a known item, a column of these kinds changes in the table alone. Its content follows at the next training.
QUICK_KINDS = "number", "flag", "date", "ignore"


def checked_puts(
    kind: Kind, given: Iterable[tuple[str, Mapping[str, Any]]], data: Dataset, trained: Dataset
) -> list[Change]:
    """Refuses what the served `data` cannot take. `trained` is that of the model file."""
    role = "user" if kind == "put user" else "item"
    catalogue = data.attributes if role == "user" else data.catalogue
    columns = list(catalogue.kinds)
    spellings: dict[str, str] = {}
    puts: Puts = {}
    for key, facts in given:
        for name in facts.keys() - spellings.keys():
            spellings[name] = spelled(name, columns) or name
            if spellings[name] not in columns:
                columns.append(name)
            if len(columns) > max(MAX_COLUMNS, len(catalogue.kinds)):
                raise LimitError(f"A put can add columns only until the catalogue has {MAX_COLUMNS}.")
        puts.setdefault(key, {}).update((spellings[name], None if cell == [] else cell) for name, cell in facts.items())
    _check(lambda some: (with_user_puts if role == "user" else with_item_puts)(data, some), puts, role)
    origins = origins_for(puts, Files.of(trained, role))
    return [
        Change(kind, facts=facts, origins=origin, **{role: key})  # type: ignore[arg-type]
        for (key, facts), origin in zip(puts.items(), origins, strict=True)
    ]


def _check(apply: Callable[[Puts], Dataset], puts: Puts, role: str) -> None:
    """Names the first id at fault."""
    try:
        apply(puts)
    except (RecblendError, pl.exceptions.PolarsError) as error:
        cause = str(error).partition("\n")[0]
        if len(puts) == 1:
            raise DataError(f"{role} {next(iter(puts))!r}: {cause}") from error
        for half in _halves(puts):
            _check(apply, half, role)
        raise DataError(cause) from error


def with_stored_puts(data: Dataset, puts: Puts, apply: Callable[[Dataset, Puts], Dataset]) -> Dataset:
    """Each put suited the model that took it. A cell that does not suit this one must not hold up the others."""
    try:
        return apply(data, puts)
    except (RecblendError, pl.exceptions.PolarsError) as error:
        cause = error
    if len(puts) > 1:
        parts = _halves(puts)
    else:
        ((key, facts),) = puts.items()
        parts = [{key: {name: cell}} for name, cell in facts.items()]
        if len(parts) <= 1:
            log.warning("A stored put does not suit this model, and is left out: %s", cause)
            return apply(data, {key: {}})
    for part in parts:
        data = with_stored_puts(data, part, apply)
    return data


def with_user_puts(data: Dataset, puts: Puts) -> Dataset:
    return updated(data, None, (), facts_of(puts)) if puts else data


def with_item_puts(data: Dataset, puts: Puts) -> Dataset:
    """Where only prices, stock and their like change, the result shares everything else with `data`."""
    if not puts:
        return data
    kinds, names = data.catalogue.kinds, {name for facts in puts.values() for name in facts}
    content = [name for name in names if kinds.get(spelled(name, list(kinds)) or "", "ignore") not in QUICK_KINDS]
    quick_names = names - set(content)
    present = Files.of(data, "item").cells(list(puts), content) if content else {}
    positions = positions_of(data.items, puts)
    is_listable = (positions >= 0) & (data.catalogued is None or data.catalogued[positions])
    quick: Puts = {}
    slow: Puts = {}
    for row, (item, facts) in enumerate(puts.items()):
        # A feed often repeats titles and the like unchanged.
        is_same = [name in present and present[name][row] == facts[name] for name in content if name in facts]
        if is_listable[row] and all(is_same):
            quick[item] = {name: cell for name, cell in facts.items() if name in quick_names} if content else facts
        else:
            slow[item] = facts
    if slow:
        data = updated(data, None, facts_of(slow))
    catalogue = data.catalogue
    for table in facts_of(quick)[1:]:
        catalogue = catalogue.with_cells(positions_of(data.items, table.ids.to_list()), table.columns)
    return _with_table_of(data, catalogue)


def _with_table_of(data: Dataset, catalogue: Catalogue) -> Dataset:
    """A copy keeps what `data` has cached about its events, which `replace` would work out again from the whole log."""
    if catalogue is data.catalogue:
        return data
    changed = copy.copy(data)
    object.__setattr__(changed, "catalogue", catalogue)
    return changed


def without_remarks_by(data: Dataset, users: Iterable[str]) -> Dataset:
    """Less the tags and other texts that these users wrote. Features keep their meaning."""
    remarks = data.catalogue.remarks
    is_theirs = pl.col("author").is_in(list(users)).fill_null(False)
    touched = remarks.filter(is_theirs).select("column", "row").unique()
    if touched.is_empty():
        return data
    # An item that is left with no remark has one empty row, which empties its cell.
    left = touched.join(remarks.filter(~is_theirs), on=["column", "row"], how="left")
    facts = [
        Facts(data.items.values.gather(rows["row"]), rows["value"].to_frame(str(name)), rows["author"])
        for (name,), rows in left.partition_by("column", as_dict=True).items()
    ]
    return replace(data, catalogue=data.catalogue.updated(data.items, facts))


def facts_of(puts: Puts) -> list[Facts]:
    """A table of all ids, then one for each column and type of value, because each put names its own columns."""
    cells: dict[tuple[str, type, type], dict[str, Any]] = defaultdict(dict)
    for key, facts in puts.items():
        for name, value in facts.items():
            cells[name, type(value), type(value[0] if isinstance(value, list) else None)][key] = value
    tables = [
        Facts(
            pl.Series(list(values)),
            pl.Series(name, list(values.values()), pl.String if kind is type(None) else None).to_frame(),
        )
        for (name, kind, _), values in cells.items()
    ]
    return [Facts(pl.Series(list(puts)), pl.DataFrame()), *tables] if puts else []


def _halves(puts: Puts) -> list[Puts]:
    return [dict(half) for half in batched(puts.items(), (len(puts) + 1) // 2, strict=False)]
