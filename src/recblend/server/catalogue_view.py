"""The catalogue as answers show it. Plain lists, because one request cannot afford a frame."""

import copy
import zlib
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import polars as pl

from recblend.arrays import Ints
from recblend.data.dataset import Dataset
from recblend.data.ids import as_numbers


class CatalogueView:
    def __init__(self, data: Dataset) -> None:
        assert data.mark is not None
        self._items, self._catalogue, self._mark = data.items, data.catalogue, data.mark
        self._texts = data.items.values.cast(pl.String)
        self.ids = self.typed(self._texts)
        # Cursors name items by these, which outlast a change of model.
        self.checksums = [zlib.crc32(text.encode()) for text in self._texts.to_list()]
        self._by_checksum = np.argsort(checksums := np.array(self.checksums, np.uint32)).astype(np.int32)
        self._sorted_checksums = checksums[self._by_checksum]
        title = data.catalogue.title_column
        self._titles = data.catalogue.table[title].cast(pl.String) if title else None
        self.titles = None if self._titles is None else self._titles.to_list()

    def of_later(self, data: Dataset) -> CatalogueView:
        """Shares the lists where neither ids nor content have changed."""
        if data.items is not self._items or data.catalogue.blocks is not self._catalogue.blocks:
            return CatalogueView(data)
        view = copy.copy(self)
        view._catalogue = data.catalogue
        return view

    def typed(self, ids: Iterable[str]) -> list[int | str]:
        return _typed(ids, self._mark.numbered_items)

    def typed_users(self, ids: Iterable[str]) -> list[int | str]:
        return _typed(ids, self._mark.numbered_users)

    def with_checksums(self, checksums: Sequence[int]) -> Ints:
        """The position of an item with each, where there is one."""
        wanted = np.array(checksums, np.uint32)
        places = np.searchsorted(self._sorted_checksums, wanted).clip(max=len(self.ids) - 1)
        return self._by_checksum[places[self._sorted_checksums[places] == wanted]]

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
