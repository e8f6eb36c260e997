"""Categories, lists, tags and text, as counts of terms."""

import re
from dataclasses import dataclass, replace
from typing import Annotated, Self

import numpy as np
import polars as pl

from recblend.arrays import Floats, Ints
from recblend.data.content.block import EVERY_ROW, Block
from recblend.data.content.cells import as_text
from recblend.data.content.rows import rows_per_column, with_rows
from recblend.data.content.values import members
from recblend.kernels.sparse import Sparse

UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
WORD = rf"[{UNSPACED}]|[\w--[{UNSPACED}_]]+"  # Scripts without spaces go by character.
MARKUP = r"</?[a-z][^<>]{0,200}>|&#?\w{2,6};|['’]s\b"  # noqa: RUF001
# Other languages' small words are left to TF-IDF.
STOP_WORDS = (  # noqa: SIM905
    "a an and are as at be been but by can for from had has have he her his in into is it its of on or our she "
    "that the their these they this to was we were which who will with"
).split()
WHOLE_VALUES = ("category", "list", "flag")
VALUE = pl.col("value")
# What a customer would not name as something that two items share: figures, codes, scraps and placeholders.
NOT_A_WORD = re.compile(
    r"^[\W\d_]*$|^[a-z]{1,2}$|^[A-Za-z]$|^(?!\d+s$)\S*\d\S*\d\S*$|^\w+_\w+$"
    r"|(?i:^(true|false|yes|no|none|null|nan|n/a|unknown|others?|misc(ellaneous)?|default( title)?"
    r"|uncategori[sz]ed|\(no .*\))$)"
)
BOOKKEEPING = r"(?i)status|currency|warehouse|supplier|visibility|tax[\W_]"  # names of columns
ENOUGH_ROWS, IDF_OF_MOST = 20, 1 + np.log(1 / 0.6)  # A term that 60% of the rows have says nothing of any two.


@dataclass(frozen=True, eq=False)
class TermBlock(Block):
    separator: str
    vocabulary: pl.Series  # in lower case; grows only at the end
    spellings: pl.Series | None  # of categories, as they were written
    counts: Annotated[Sparse, "rows terms"]
    idf: Annotated[Floats, "terms"]  # as it was in training; a later term counts as rare

    @classmethod
    def of(cls, name: str, kind: str, sources: tuple[str, ...], separator: str, cells: pl.DataFrame, n: int) -> Self:
        nothing = pl.Series("value", [], pl.String)
        spellings = nothing if kind in WHOLE_VALUES else None
        empty = cls(name, kind, sources, separator, nothing, spellings, Sparse.empty(0, 0), np.empty(0, np.float32))
        block = empty.rewritten(n, np.arange(n, dtype=np.int32), cells)
        idf = 1 + np.log((1 + n) / (1 + rows_per_column(block.counts)))
        return replace(block, idf=idf.astype(np.float32))

    def __len__(self) -> int:
        return len(self.counts)

    def matrix(self, tfidf: bool | None = None) -> Sparse:
        tfidf = self.kind in ("tags", "text") if tfidf is None else tfidf
        return self._tfidf(self.counts) if tfidf else self.counts

    def features(self, rows: slice | Ints = EVERY_ROW) -> Sparse:
        counts = self.counts.take(rows)
        return counts.unit_rows() if self.kind in WHOLE_VALUES else self._tfidf(counts)

    def rewritten(self, height: int, rows: Ints, cells: pl.DataFrame) -> Self:
        terms = self._terms(cells)
        distinct = terms["value"].unique().sort()
        places = self.vocabulary.is_in(distinct.implode()).arg_true()
        old = self.vocabulary.gather(places)
        new = distinct.filter(~distinct.is_in(old.implode()))
        vocabulary, spellings = pl.concat([self.vocabulary, new], rechunk=True), self.spellings
        if spellings is not None:
            first = terms.group_by("value").agg(pl.col("spelling").min())
            spellings = pl.concat([spellings, new.replace_strict(*first, return_dtype=pl.String)], rechunk=True)
        columns = np.append(places.to_numpy(), np.arange(len(self.vocabulary), len(vocabulary))).astype(np.int32)
        codes = terms["value"].cast(pl.Enum(pl.concat([old, new]))).to_physical().to_numpy()
        counts = _counted(terms["row"].to_numpy(), columns[codes], len(rows), len(vocabulary))
        idf = np.append(self.idf, np.full(len(new), 1 + np.log((1 + height) / 2), np.float32))
        counts = with_rows(self.counts, height, rows, counts)
        return replace(self, vocabulary=vocabulary, spellings=spellings, counts=counts, idf=idf)

    def summary(self) -> str:
        return f"{len(self.vocabulary):,} {'terms' if self.spellings is None else 'values'}"

    def shared(self, row: int, other: int) -> list[tuple[float, str]]:
        if self.kind == "pairs" or re.search(BOOKKEEPING, self.name):  # Pairs lack their stop words, and read badly.
            return []
        common = np.intersect1d(self.counts.row(row)[0], self.counts.row(other)[0], assume_unique=True).tolist()
        if len(self) >= ENOUGH_ROWS:
            common = [term for term in common if self.idf[term] > IDF_OF_MOST]
        if self.spellings is not None:
            # A category was chosen to describe the item, so it says more than a word that is as rare.
            labels = [(float(self.idf[term]) + 4, self._label(self.spellings[term])) for term in common]
            return [(weight, label) for weight, label in labels if not NOT_A_WORD.search(label)]
        words = [(float(self.idf[term]), self.vocabulary[term]) for term in common]
        phrases = [f" {word} " for _, word in words if " " in word]
        return [
            (idf, word)
            for idf, word in words
            if not NOT_A_WORD.search(word) and (" " in word or not any(f" {word} " in phrase for phrase in phrases))
        ]

    def _label(self, spelling: str) -> str:
        """A flag goes by its column's name: `is_gluten_free` gives "gluten free"."""
        return re.sub(r"^(is|has) ", "", words_in_name(spelling)) if self.kind == "flag" else spelling

    def is_sound(self) -> bool:
        texts = [self.vocabulary] if self.spellings is None else [self.vocabulary, self.spellings]
        return all(one.dtype == pl.String and len(one) == self.counts.width and not one.has_nulls() for one in texts)

    def _tfidf(self, counts: Sparse) -> Sparse:
        return counts.with_values((1 + np.log(counts.values)) * self.idf[counts.indices]).unit_rows()

    def _terms(self, cells: pl.DataFrame) -> pl.DataFrame:
        """A `row` and a `value` for each time that a term occurs."""
        cells = cells.drop_nulls("value")
        cells = cells.with_columns(as_text(cells["value"]))
        if cells["row"].n_unique() < len(cells):  # A repeated row says nothing new, unless somebody else wrote it.
            cells = cells.unique()
        if self.kind in ("title", "text"):
            return _words(cells).drop("cell")
        if self.kind == "pairs":
            pairs = _words(cells).with_columns(VALUE + " " + VALUE.shift(-1))
            return pairs.filter(pl.col("cell") == pl.col("cell").shift(-1)).drop("cell")
        parts = parts_of(cells, self.separator).select("row", value=folded(VALUE), spelling=VALUE)
        if self.kind in WHOLE_VALUES:
            return parts.group_by("row", "value").agg(pl.col("spelling").min())
        phrases = parts.filter(VALUE.str.contains(rf"\W|[{UNSPACED}]."))
        return pl.concat([parts.select("row", "value"), _words(phrases).drop("cell")])


def folded(text: pl.Expr) -> pl.Expr:
    """The spelling in which text is compared."""
    beyond_ascii = pl.when(text.str.len_bytes() > text.str.len_chars()).then(text)  # Normalising is slow.
    return beyond_ascii.str.normalize("NFKC").fill_null(text).str.to_lowercase()


def words_in_name(name: str) -> str:
    """`imdbId` and `IMDB_ID` give "imdb id"."""
    spaced = re.sub(r"[\W_]+", " ", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)).strip().lower()
    return re.sub(r"^([it]mdb|item|movie|product|book|user)(id|name|title)$", r"\1 \2", spaced)


def parts_of(cells: pl.DataFrame, separator: str) -> pl.DataFrame:
    """A row for each member of each list."""
    parts = cells.select("row", members(VALUE, separator)).explode("value")
    return parts.with_columns(VALUE.str.strip_chars()).filter(VALUE != "")


def _words(cells: pl.DataFrame) -> pl.DataFrame:
    words = folded(VALUE).str.replace_all(MARKUP, " ").str.extract_all(WORD)
    found = cells.lazy().select("row", words).with_row_index("cell").explode("value")
    return found.filter(~VALUE.is_in(STOP_WORDS)).collect()


def _counted(rows: Ints, columns: Ints, height: int, width: int) -> Sparse:
    pairs = rows.astype(np.int64) << 32
    pairs |= columns
    pairs.sort()
    firsts = np.flatnonzero(np.append(True, pairs[1:] != pairs[:-1])[: len(pairs)])
    pairs, counts = pairs[firsts], np.diff(firsts, append=len(pairs))
    indptr = np.searchsorted(pairs, np.arange(height + 1, dtype=np.int64) << 32)
    return Sparse(indptr, pairs.astype(np.int32), counts.astype(np.float32), width)
