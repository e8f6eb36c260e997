"""Checks an item's facts against the catalogue, so that the store takes none that the model cannot."""

from collections.abc import Mapping
from typing import Any

import polars as pl

from recblend.data.content.cells import spelled
from recblend.data.dataset import Dataset
from recblend.data.ids import id_text
from recblend.data.updating import updated
from recblend.errors import DataError, LimitError
from recblend.server.changes import Change, facts_of
from recblend.server.messages import MAX_COLUMNS


def checked_put(data: Dataset, item: str, given: Mapping[str, Any]) -> Change:
    columns = [*data.catalogue.table.columns, *(name for block in data.catalogue.blocks for name in block.sources)]
    facts: dict[str, Any] = {}
    for name, value in given.items():
        if name.casefold() != "item":
            facts[spelled(name, [*columns, *facts]) or name] = None if value == [] else value
        elif id_text(value) != item:
            raise DataError(f"The body names the item {value!r}, and the path {item!r}. Leave it out of the body.")
    if not set(facts) <= set(columns) and len({*columns, *facts}) > MAX_COLUMNS:
        raise LimitError(f"A put can add columns only until the catalogue has {MAX_COLUMNS}.")
    try:
        updated(data, None, facts_of({item: facts}))
    except pl.exceptions.PolarsError as error:
        raise DataError(f"The facts do not suit the catalogue: {str(error).partition(chr(10))[0]}") from error
    return Change("put item", item=item, facts=facts)
