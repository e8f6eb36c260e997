"""What is known of items, or of users, apart from their events."""

import warnings
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Any, NamedTuple

import numpy as np
import polars as pl

from recblend.arrays import Flags, Floats, Ints
from recblend.data.content.block import DERIVED, Block
from recblend.data.content.blocks import blocks_of, rewritten
from recblend.data.content.cells import Facts, cells_of, list_types, merged, rows_of, spelled
from recblend.data.content.columns import Column
from recblend.data.content.kinds import checked_kinds, kinds_of
from recblend.data.content.numbers import NumberBlock
from recblend.data.content.rows import rows_per_column, side_by_side, with_columns, with_rows
from recblend.data.content.table import shown, with_values
from recblend.data.content.terms import TermBlock
from recblend.data.ids import Ids, tidy_ids
from recblend.errors import RecblendWarning, SettingError
from recblend.kernels.sparse import Sparse
from recblend.record import Record

__all__ = ["Catalogue", "Facts"]

MAX_FEATURES = 20_000
MOST_SHARED = 3


class ColumnNote(NamedTuple):
    name: str
    kind: str
    detail: str


@dataclass(frozen=True, eq=False)
class Catalogue(Record):
    table: pl.DataFrame  # one row for each id, in the ids' order: shown beside lists; filters read it through `typed`
    features: Sparse  # one row for each id; columns run from common to rare and keep their meaning in `updated`
    blocks: tuple[Block, ...]
    feature_blocks: Annotated[Ints, "features"]  # the block that each feature comes from
    feature_columns: Annotated[Ints, "features"]  # and its column there
    remarks: pl.DataFrame  # column, row, author and value of every cell of the columns that users wrote

    @classmethod
    def of(
        cls, ids: Ids, facts: Sequence[Facts] = (), kinds: Mapping[str, str] | None = None, embed: str | None = None
    ) -> Catalogue:
        """`kinds` settles what some columns hold. `embed` names a sentence encoder, on a hub or in a folder."""
        names = [name for table in facts for name in table.columns.columns]
        given = {spelled(name, names) or name: kind for name, kind in checked_kinds(kinds).items()}
        columns = cells_of(ids, facts, given)
        found = kinds_of(columns, given)
        lists = list_types(facts, list(columns))
        plain = {name: cells for name, cells in columns.items() if not cells["value"].dtype.is_nested()}
        table = pl.DataFrame({name: shown(name, plain[name], len(ids), found[name], lists.get(name)) for name in plain})
        blocks = blocks_of(columns, found, table, len(ids), embed)
        return cls._learned(table, blocks, _remarks(columns, blocks), len(ids))

    @classmethod
    def _learned(cls, table: pl.DataFrame, blocks: Sequence[Block], remarks: pl.DataFrame, height: int) -> Catalogue:
        matrices = [block.features() for block in blocks]
        everything = side_by_side(matrices, height)
        counts = rows_per_column(everything)
        kept = np.argsort(-counts, kind="stable")[: min(MAX_FEATURES, np.count_nonzero(counts > 1))].astype(np.int32)
        starts = _starts(matrices)
        owners = (np.searchsorted(starts, kept, "right") - 1).astype(np.int32)
        return cls(table, with_columns(everything, kept), tuple(blocks), owners, kept - starts[owners], remarks)

    def __len__(self) -> int:
        return len(self.features)

    @property
    def has_content(self) -> bool:
        return self.features.width > 0

    @cached_property
    def title_column(self) -> str | None:
        return next((block.name for block in self.blocks if block.kind == "title"), None)

    @cached_property
    def numbers(self) -> dict[str, Floats]:
        """Each number, date and year in a title: standardised, and NaN where missing."""
        return {block.name: block.standardised for block in self.blocks if isinstance(block, NumberBlock)}

    def describe(self) -> list[ColumnNote]:
        """How each column was understood."""
        used = {source for block in self.blocks for source in block.sources}
        notes = [ColumnNote(block.name, block.kind, block.summary()) for block in self.blocks if block.kind != "pairs"]
        return notes + [ColumnNote(name, "ignore", "not content") for name in self.table.columns if name not in used]

    @cached_property
    def kinds(self) -> dict[str, str]:
        """Of each column. One that is no content is "ignore"."""
        made = [block for block in self.blocks if block.kind not in DERIVED]
        of_content = {source: block.kind for block in made for source in block.sources}
        return dict.fromkeys(self.table.columns, "ignore") | of_content

    @property
    def filter_columns(self) -> list[str]:
        """The table's columns, and the year in titles."""
        return list(self._columns)

    def typed(self, column: str) -> pl.Series:
        """A column as numbers, booleans, dates, times in UTC, lists or text.

        It stays the same object through updates that change neither it nor the number of rows.
        """
        return self._column(column).typed

    def matching(self, column: str, values: Any) -> Flags:
        """The rows that have this value, or any of these, in the column."""
        return self._column(column).matching(values)

    def shared(self, item: int, other: int) -> tuple[str, ...]:
        """The few most telling things that two items have in common."""
        found = sorted((pair for block in self.blocks for pair in block.shared(item, other)), reverse=True)
        distinct = {label.casefold(): label for _, label in reversed(found)}
        return tuple(dict.fromkeys(distinct[label.casefold()] for _, label in found))[:MOST_SHARED]

    def updated(self, ids: Ids, facts: Sequence[Facts] = ()) -> Catalogue:
        """With a row for each id added at the end of `ids`, and with `facts` in place of what was known.

        A table replaces only the columns that it has, and only for the ids that it has.
        """
        height = len(ids)
        if height == len(self) and not facts:
            return self
        columns = cells_of(ids, facts, self.kinds, strict=True)
        table = self._table_with(columns, facts, height)
        blocks = tuple(rewritten(block, columns, self.kinds, table, height) for block in self.blocks)
        content = [cells for name, cells in columns.items() if self.kinds.get(name, "ignore") != "ignore"]
        features = self.features
        if content or height > len(self):
            rows = np.unique(np.concatenate([np.empty(0, np.int32), *map(rows_of, content)]))
            matrices = [block.features(rows) for block in blocks]
            kept = _starts(matrices)[self.feature_blocks] + self.feature_columns
            features = with_rows(features, height, rows, with_columns(side_by_side(matrices, len(rows)), kept))
        changed = replace(self, table=table, features=features, blocks=blocks, remarks=self._remarks_after(columns))
        return self._passing_caches_to(changed, columns)

    def with_cells(self, rows: Ints, columns: pl.DataFrame) -> Catalogue:
        """With these cells in the table, for showing and filtering. Content stays as it is, so this is cheap."""
        # The positions serve as ids, which spares a search among all ids.
        positions = pl.Series(rows, dtype=pl.Int64)
        touched, facts = Ids.of(positions), [Facts(positions, columns)]
        places = touched.values.cast(pl.Int32)
        found = cells_of(touched, facts, self.kinds, strict=True)
        found = {name: cells.with_columns(row=places.gather(cells["row"])) for name, cells in found.items()}
        return self._passing_caches_to(replace(self, table=self._table_with(found, facts, len(self))), found)

    def without_remarks(self, users: pl.Series, items: pl.Series) -> Catalogue:
        """Less whatever each of these users wrote about the item beside them (positions of items; users' ids)."""
        if self.remarks.is_empty():
            return self
        pairs = pl.DataFrame({"author": users, "row": items.cast(pl.Int32)})
        pairs = pairs.filter(pl.col("row").is_in(self.remarks["row"].implode()))
        pairs = pairs.with_columns(tidy_ids(pairs["author"]).cast(pl.String))
        remarks = self.remarks.join(pairs, on=["author", "row"], how="anti", maintain_order="left")
        if len(remarks) == len(self.remarks):
            return self
        table, blocks = self.table, list(self.blocks)
        for place, block in enumerate(blocks):
            if isinstance(block, TermBlock) and block.name in self.remarks["column"]:
                cells = remarks.filter(pl.col("column") == block.name).drop("column")
                blocks[place] = TermBlock.of(block.name, block.kind, block.sources, block.separator, cells, len(self))
                table = table.with_columns(merged(cells, len(self), block.kind).alias(block.name))
        return self._learned(table, blocks, remarks, len(self))

    def is_sound(self) -> bool:
        if any(len(block) != len(self) for block in self.blocks) or (self.table.width and len(self.table) != len(self)):
            return False
        widths = np.array([block.features(slice(0, 0)).width for block in self.blocks], np.int32)
        owners, columns = self.feature_blocks, self.feature_columns
        if len(owners) != self.features.width or not np.isin(owners, np.arange(len(widths))).all():
            return False
        remarks_fit = self.remarks.schema == REMARKS and self.remarks["row"].is_between(0, len(self) - 1).all()
        return remarks_fit and bool(((columns >= 0) & (columns < widths[owners])).all())

    @cached_property
    def _columns(self) -> dict[str, Column]:
        lists = [block for block in self.blocks if isinstance(block, TermBlock) and block.kind in ("list", "tags")]
        separators = {block.name: block.separator for block in lists}
        columns = {one.name: Column(one, self.kinds[one.name], separators.get(one.name)) for one in self.table}
        for block in self.blocks:
            if isinstance(block, NumberBlock) and block.kind == "year":
                years = pl.Series(block.name, block.values, nan_to_null=True).cast(pl.Int64)
                columns.setdefault(block.name, Column(years, "number"))
        return columns

    def _column(self, name: str) -> Column:
        found = spelled(str(name), self.filter_columns)
        if found is None:
            columns = f"The columns are: {', '.join(self.filter_columns)}." if self.table.width else "Give --items."
            raise SettingError(f"The items have no column {name!r} to filter by. {columns}")
        return self._columns[found]

    def _passing_caches_to(self, changed: Catalogue, names: Collection[str]) -> Catalogue:
        """Lets `changed` keep what filters have worked out about the columns that are not among `names`."""
        if len(changed) == len(self):
            stale = {*names, "year"} if self.title_column in names else names
            changed._columns.update((name, column) for name, column in self._columns.items() if name not in stale)
        return changed

    def _table_with(self, columns: Mapping[str, pl.DataFrame], facts: Sequence[Facts], height: int) -> pl.DataFrame:
        table, lists = self.table, list_types(facts, list(columns))
        if table.width and height > len(self):
            table = pl.concat([table, table.clear(height - len(self))], rechunk=True)
        for name, cells in columns.items():
            if name not in self.kinds:
                note = f"The column '{name}' was not there in training. It is shown, but counts only after retraining."
                warnings.warn(note, RecblendWarning, stacklevel=3)
            if not cells["value"].dtype.is_nested() and self.kinds.get(name) != "vector":
                kind = self.kinds.get(name) or ("list" if cells["row"].is_duplicated().any() else "ignore")
                table = with_values(table, name, kind, cells, height, lists.get(name))
        return table

    def _remarks_after(self, columns: Mapping[str, pl.DataFrame]) -> pl.DataFrame:
        remarks = self.remarks
        for name in set(columns) & set(remarks["column"].unique()):
            stale = (pl.col("column") == name) & pl.col("row").is_in(columns[name]["row"].implode())
            remarks = pl.concat([remarks.filter(~stale), _as_remarks(name, columns[name])])
        return remarks


REMARKS = pl.Schema({"column": pl.String, "row": pl.Int32, "author": pl.String, "value": pl.String})


def _remarks(columns: Mapping[str, pl.DataFrame], blocks: Sequence[Block]) -> pl.DataFrame:
    written = [block.name for block in blocks if isinstance(block, TermBlock) and block.kind not in ("flag", "pairs")]
    frames = [_as_remarks(name, columns[name]) for name in written if "author" in columns[name].columns]
    return pl.concat([REMARKS.to_frame(), *frames]).sort(pl.all())


def _as_remarks(name: str, cells: pl.DataFrame) -> pl.DataFrame:
    cells = cells.drop_nulls("value").with_columns(pl.col("value").cast(pl.String), column=pl.lit(name))
    return pl.concat([REMARKS.to_frame(), cells], how="diagonal")


def _starts(matrices: Sequence[Sparse]) -> Ints:
    return np.cumsum([0, *(matrix.width for matrix in matrices)], dtype=np.int32)
