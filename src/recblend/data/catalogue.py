"""What is known of items, or of users, apart from their events."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Any, NamedTuple

import numpy as np
import polars as pl

from recblend.arrays import Flags, Floats, Ints
from recblend.data.content.block import DERIVED, Block
from recblend.data.content.blocks import blocks_of, rewritten
from recblend.data.content.cells import Facts, cells_of, merged, rows_of
from recblend.data.content.kinds import checked_kinds, kinds_of
from recblend.data.content.numbers import NumberBlock
from recblend.data.content.rows import rows_per_column, side_by_side, with_columns, with_rows
from recblend.data.content.table import Finder, with_values
from recblend.data.content.terms import TermBlock
from recblend.data.ids import Ids, tidy_ids
from recblend.errors import RecblendWarning
from recblend.kernels.sparse import Sparse
from recblend.record import Record

__all__ = ["Catalogue", "Facts"]

MAX_FEATURES = 20_000
MOST_SHARED = 3
LISTED = ("category", "list", "tags")


class ColumnNote(NamedTuple):
    name: str
    kind: str
    detail: str


@dataclass(frozen=True, eq=False)
class Catalogue(Record):
    table: pl.DataFrame  # one row for each id, in the ids' order: shown beside lists, and matched by `where`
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
        given = checked_kinds(kinds)
        columns = cells_of(ids, facts, given)
        found = kinds_of(columns, given)
        shown = [name for name, cells in columns.items() if not cells["value"].dtype.is_nested()]
        table = pl.DataFrame({name: merged(columns[name], len(ids), found[name]) for name in shown})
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

    @property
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

    def matching(self, column: str, values: Any) -> Flags:
        """The rows that have this value, or any of these, in the column."""
        return self._finder.matching(column, values)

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
        columns = cells_of(ids, facts, self._kinds)
        table = (
            pl.concat([self.table, self.table.clear(height - len(self))], rechunk=True)
            if self.table.width
            else self.table
        )
        for name, cells in columns.items():
            if name not in self._kinds:
                note = f"The column '{name}' was not there in training. It is shown, but counts only after retraining."
                warnings.warn(note, RecblendWarning, stacklevel=2)
            if not cells["value"].dtype.is_nested() and self._kinds.get(name) != "vector":
                table = with_values(table, name, self._kinds.get(name, "list"), cells, height)
        blocks = tuple(rewritten(block, columns, self._kinds, table, height) for block in self.blocks)
        rows = np.unique(np.concatenate([np.empty(0, np.int32), *map(rows_of, columns.values())]))
        matrices = [block.features(rows) for block in blocks]
        kept = _starts(matrices)[self.feature_blocks] + self.feature_columns
        features = with_rows(self.features, height, rows, with_columns(side_by_side(matrices, len(rows)), kept))
        return replace(self, table=table, features=features, blocks=blocks, remarks=self._remarks_after(columns))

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
    def _kinds(self) -> dict[str, str]:
        made = [block for block in self.blocks if block.kind not in DERIVED]
        return dict.fromkeys(self.table.columns, "ignore") | {
            one: block.kind for block in made for one in block.sources
        }

    @cached_property
    def _finder(self) -> Finder:
        listed = [block for block in self.blocks if isinstance(block, TermBlock) and block.kind in LISTED]
        years = {one.name: one.values for one in self.blocks if isinstance(one, NumberBlock) and one.kind == "year"}
        return Finder(pl.DataFrame(self.table.to_dict() | years), {block.name: block.separator for block in listed})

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
