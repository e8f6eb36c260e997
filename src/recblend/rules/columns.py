"""The columns of items and users as rules see them."""

import numpy as np
import polars as pl

from recblend.data.catalogue import Catalogue
from recblend.data.content.cells import spelled
from recblend.data.dataset import Dataset
from recblend.data.ids import Ids
from recblend.errors import SettingError
from recblend.kernels.sparse import Sparse, bounds_of
from recblend.scoring.cache import cached_for


def item_column(data: Dataset, name: str) -> pl.Series:
    """A value for each item; a list where cells hold several, as in `Action|Comedy`. `item` is the id."""
    return _column(data.catalogue, data.items, "item", name)


def user_column(data: Dataset, name: str) -> pl.Series:
    return _column(data.attributes, data.users, "user", name)


def item_groups(data: Dataset, name: str) -> Sparse:
    """Items by the distinct values of a column. An item with a missing value is in no group."""
    values = item_column(data, name)
    return cached_for(values, "groups", lambda: _groups(values))


def _column(catalogue: Catalogue, ids: Ids, role: str, name: str) -> pl.Series:
    if (found := spelled(name, catalogue.filter_columns)) is not None:
        return catalogue.typed(found)
    if name.casefold() == role:
        return ids.values
    option, names = "--items" if role == "item" else "--user-features", ", ".join(catalogue.filter_columns)
    advice = f"The columns are: {names}." if names else f"Train with {option} to have some."
    raise SettingError(f"The {role}s have no column {name!r}. {advice}")


def _groups(values: pl.Series) -> Sparse:
    cells = values.to_frame("value").with_row_index("row")
    if values.dtype == pl.List:
        cells = cells.explode("value").unique(maintain_order=True)
    cells = cells.drop_nulls()
    distinct = cells["value"].unique()
    groups = cells["value"].replace_strict(distinct, pl.int_range(len(distinct), dtype=pl.Int32, eager=True))
    indptr = bounds_of(np.bincount(cells["row"].to_numpy(), minlength=len(values)))
    return Sparse(indptr, groups.cast(pl.Int32).to_numpy(writable=True), np.ones(len(cells), np.float32), len(distinct))
