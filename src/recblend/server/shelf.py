"""The catalogue as answers show it. Plain lists, because one request cannot afford a frame."""

from collections.abc import Iterable
from typing import Any

import polars as pl

from recblend.data.dataset import Dataset
from recblend.data.ids import as_numbers


class Shelf:
    def __init__(self, data: Dataset) -> None:
        assert data.mark is not None
        self._items, self._catalogue = data.items, data.catalogue
        self._texts = data.items.values.cast(pl.String)
        self._mark = data.mark
        self.ids = self.typed(self._texts)
        self.keys = [text.encode() for text in self._texts.to_list()]
        title = data.catalogue.title_column
        self._titles = data.catalogue.table[title].cast(pl.String) if title else None
        self.titles = None if self._titles is None else self._titles.to_list()

    def suits(self, data: Dataset) -> bool:
        return data.items is self._items and data.catalogue is self._catalogue

    def typed(self, ids: Iterable[str]) -> list[int | str]:
        return _typed(ids, self._mark.numbered_items)

    def typed_users(self, ids: Iterable[str]) -> list[int | str]:
        return _typed(ids, self._mark.numbered_users)

    def cards(self, items: list[int], details: bool = False) -> list[dict[str, Any]]:
        ids, titles, table = self.ids, self.titles, self._catalogue.table
        cards: list[dict[str, Any]] = (
            [{"item": ids[item], "title": titles[item]} for item in items]
            if titles
            else [{"item": ids[item]} for item in items]
        )
        if details:
            for card, item in zip(cards, items, strict=True):
                card["details"] = table.row(item, named=True) if table.width else {}
        return cards


def _typed(ids: Iterable[str], numbered: bool) -> list[Any]:
    """Each as a number where ids are numbers, so that one odd id does not turn all the others into text."""
    texts = pl.Series(ids, dtype=pl.String)
    if not numbered:
        return texts.to_list()
    pairs = zip(texts.to_list(), as_numbers(texts).to_list(), strict=True)
    return [text if number is None else number for text, number in pairs]
