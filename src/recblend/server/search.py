"""Finds items by title, as people type it: without regard to case, accents or punctuation."""

from functools import lru_cache

import numpy as np
import polars as pl

from recblend.arrays import Flags, Longs
from recblend.data.catalogue import Catalogue
from recblend.data.content.terms import folded
from recblend.data.dataset import Dataset
from recblend.data.ids import Ids

ARTICLES = "the|an?|l[ae]s?|el|il|der|die|das"
MOST_WORDS = 12


def search_items(data: Dataset, text: str, available: Flags | None) -> Longs:
    """The positions of all matches: the closest first, and among equals those with the most events."""
    index = _index(data.items, data.catalogue)
    index = index if available is None else index.filter(available)
    if text.strip():
        index = _matches(index, text)
    found, closeness = index["position"].to_numpy().astype(np.int64), index["closeness"].to_numpy()
    return found[np.lexsort((-data.histories.item_counts[found], closeness))]


def _matches(index: pl.DataFrame, text: str) -> pl.DataFrame:
    """With `closeness`, where 0 is the very title."""
    phrase = pl.select(_plain(pl.lit(text))).item()
    words, name, title = phrase.split()[:MOST_WORDS], pl.col("name"), pl.col("title")
    if words:
        letters = phrase.replace(" ", "")
        # Spaces are optional, so that "spiderman" finds "Spider-Man" and the other way round.
        spelled_out = rf"\b{' ?'.join(letters)}\b"
        has_words = pl.all_horizontal(title.str.contains(rf"\b{word}") for word in words)
        has_whole_words = pl.all_horizontal(name.str.contains(rf"\b{word}\b") for word in words)
        is_exact = pl.any_horizontal(
            one.str.replace_all(" ", "") == letters for one in (name, title, name.str.replace(f"^({ARTICLES}) ", ""))
        )
        found = index.filter(has_words | title.str.contains(spelled_out)).with_columns(
            closeness=pl.when(is_exact)
            .then(0)
            .when(has_whole_words | name.str.contains(spelled_out))
            .then(1)
            .when(name.str.starts_with(phrase))
            .then(2)
            .otherwise(3)
        )
        if len(found):
            return found
    # An id that is no part of a title, or a script that is written without spaces.
    has_id = pl.col("id") == text.strip().lower()
    return index.filter(has_id | (title.str.contains(phrase, literal=True) & bool(phrase))).with_columns(
        closeness=~has_id
    )


@lru_cache(1)
def _index(items: Ids, catalogue: Catalogue) -> pl.DataFrame:
    """An item with no title goes by its id. `name` is the title less a year or other brackets at its end."""
    ids = items.values.cast(pl.String)
    titles = catalogue.table[catalogue.title_column].cast(pl.String).fill_null(ids) if catalogue.title_column else ids
    in_order = pl.col("title").str.replace(rf"(?i)^(.+?), ({ARTICLES})( \(.*|$)", "$2 $1$3")  # "Matrix, The (1999)"
    return pl.DataFrame({"id": ids, "title": titles}).select(
        position=pl.int_range(pl.len()),
        id=pl.col("id").str.to_lowercase(),
        title=_plain(in_order),
        name=_plain(in_order.str.replace(r" \(.*\)\s*$", "")),
        closeness=0,
    )


def _plain(text: pl.Expr) -> pl.Expr:
    """Lower-case letters and digits, with one space between words."""
    unaccented = folded(text).str.normalize("NFD").str.replace_all(r"[\p{Mn}'\u{2018}\u{2019}`\u{2bc}]", "")
    return unaccented.str.replace_all("&", " and ").str.replace_all(r"[^\p{L}\p{M}\p{N}]+", " ").str.strip_chars()
