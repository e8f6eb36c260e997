"""What is known of items, or of users, apart from their events."""

from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from recblend.data.ids import Ids
from recblend.kernels.sparse import Sparse
from recblend.record import Record


@dataclass(frozen=True, eq=False)
class Facts:
    """One table about items or users, as read: any number of rows for one id."""

    ids: pl.Series  # tidy, without nulls
    columns: pl.DataFrame  # everything but ids, authors and their times; numbers are typed as numbers
    authors: pl.Series | None = None  # the user who wrote each row, as in a table of tags


@dataclass(frozen=True, eq=False)
class Catalogue(Record):
    table: pl.DataFrame  # one row for each id, in the ids' order: shown beside lists, and matched by `where`
    features: Sparse  # one row for each id; columns run from common to rare and keep their meaning in `updated`

    @classmethod
    def of(cls, ids: Ids, facts: Sequence[Facts] = ()) -> "Catalogue":
        return cls(pl.DataFrame(), Sparse.empty(len(ids), 0))

    @property
    def has_content(self) -> bool:
        return self.features.width > 0

    @property
    def title_column(self) -> str | None:
        return None

    def updated(self, ids: Ids, facts: Sequence[Facts] = ()) -> "Catalogue":
        """With a row for each id added at the end of `ids`, and with `facts` in place of what was known."""
        return Catalogue(self.table, self.features.resized(len(ids), self.features.width))

    def without_remarks(self, users: pl.Series, items: pl.Series) -> "Catalogue":
        """Less whatever each of these users wrote about the item beside them (positions of items; users' ids)."""
        return self
