"""Which blocks a set of columns gives."""

from collections.abc import Mapping

import numpy as np
import polars as pl

from recblend.arrays import Ints
from recblend.data.content.block import Block
from recblend.data.content.cells import as_text, rows_of
from recblend.data.content.embedding import pinned
from recblend.data.content.kinds import separator_of
from recblend.data.content.numbers import YEAR, NumberBlock
from recblend.data.content.terms import UNSPACED, TermBlock
from recblend.data.content.values import TRUE
from recblend.data.content.vectors import VectorBlock
from recblend.errors import DataError

DATED_SHARE = 0.3  # of titles that must end in a year for it to be a column of its own
SHORT_TEXT = 200  # bytes


def blocks_of(
    columns: Mapping[str, pl.DataFrame], kinds: Mapping[str, str], table: pl.DataFrame, height: int, embed: str | None
) -> list[Block]:
    blocks: list[Block] = []
    for name, kind in kinds.items():
        cells = columns[name]
        if "author" in cells.columns and kind in ("title", "number", "date", "flag", "vector"):
            continue  # What one user measured, such as the stars of a review, does not describe the item.
        if kind in ("number", "date"):
            blocks.append(NumberBlock.of(name, kind, name, cells, height))
        elif kind == "vector":
            blocks.append(VectorBlock.of(name, (name,), "", cells, height))
        elif kind not in ("flag", "ignore"):
            if name not in table.columns:
                raise DataError(f"The column '{name}' holds vectors, so it cannot be of the kind '{kind}'.")
            told = _cells(table[name]) if kind == "title" else cells
            blocks.append(TermBlock.of(name, kind, (name,), separator_of(cells, kind), told, height))
            if kind == "title" or (kind == "text" and _suits_pairs(cells)):
                blocks.append(TermBlock.of(f"{name} pairs", "pairs", (name,), "|", told, height))
        if kind == "title" and "year" not in map(str.lower, kinds) and _has_years(table[name]):
            blocks.append(NumberBlock.of("year", "year", name, cells, height))
    own = [name for name in table.columns if "author" not in columns[name].columns]
    if flags := tuple(name for name in own if kinds[name] == "flag"):
        blocks.append(TermBlock.of("flags", "flag", flags, "|", _raised(table.select(flags)), height))
    if embed:
        told_in = ("title", "category", "list", "tags", "text")  # An encoder reads only so far, so text comes last.
        sources = tuple(name for kind in told_in for name in own if kinds[name] == kind)
        if not sources:
            raise DataError("There is no text to embed. Give a table of items that has a title or a description.")
        blocks.append(VectorBlock.of("embedding", sources, pinned(embed), _prose(table.select(sources)), height))
    return blocks


def rewritten(
    block: Block, columns: Mapping[str, pl.DataFrame], kinds: Mapping[str, str], table: pl.DataFrame, height: int
) -> Block:
    """The block after `columns` have been written to `table`."""
    given = [columns[name] for name in block.sources if name in columns]
    if not given:
        nothing = _cells(pl.Series(dtype=pl.String))
        return block if len(block) == height else block.rewritten(height, rows_of(nothing), nothing)
    rows: Ints = np.unique(np.concatenate([rows_of(cells) for cells in given]))
    if block.kind in ("flag", "embedding"):
        cells = (_raised if block.kind == "flag" else _prose)(table.select(block.sources)[rows])
    elif kinds[block.sources[0]] == "title":
        cells = _cells(table[block.sources[0]].gather(rows))
    else:
        cells = given[0].with_columns(row=np.searchsorted(rows, given[0]["row"]).astype(np.int32))
    return block.rewritten(height, rows, cells)


def _cells(values: pl.Series) -> pl.DataFrame:
    return pl.DataFrame({"row": np.arange(len(values), dtype=np.int32), "value": values})


def _suits_pairs(cells: pl.DataFrame) -> bool:
    """Short texts gain from pairs of words. Where each character is a term, pairs are what stands for words."""
    if "author" in cells.columns:
        return False
    texts = cells["value"].drop_nulls().cast(pl.String)
    is_short = (texts.str.len_bytes() <= SHORT_TEXT).sum() >= len(texts) / 2
    return is_short or texts.str.head(20).str.contains(f"[{UNSPACED}]").sum() > len(texts) / 2


def _has_years(titles: pl.Series) -> bool:
    return titles.cast(pl.String).str.contains(YEAR).sum() > DATED_SHARE * titles.count()


def _raised(flags: pl.DataFrame) -> pl.DataFrame:
    """Columns of yes and no are one list, of the names of those that say yes."""
    flags = pl.DataFrame([as_text(column) for column in flags])
    names = [
        pl.when(pl.nth(n).str.to_lowercase().is_in(TRUE)).then(pl.lit(name)) for n, name in enumerate(flags.columns)
    ]
    return _cells(flags.select(pl.concat_str(names, separator="|", ignore_nulls=True)).to_series())


def _prose(texts: pl.DataFrame) -> pl.DataFrame:
    texts = pl.DataFrame([as_text(column) for column in texts])
    joined = pl.concat_str(pl.all().str.replace_all("|", ", ", literal=True), separator=". ", ignore_nulls=True)
    return _cells(texts.select(joined).to_series().replace("", None))
