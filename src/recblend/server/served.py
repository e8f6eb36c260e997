"""A model with the store's changes folded in. One never changes, so any thread may use it or make the next."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress

import numpy as np
import polars as pl

from recblend.arrays import Flags
from recblend.data.dataset import Dataset, StoreMark
from recblend.data.ids import Ids
from recblend.recommender import Recommender
from recblend.server.catalogue_view import CatalogueView
from recblend.server.changes import Digest, puts_after, with_events, with_users, withdrawn_after, without_users
from recblend.server.precedence import Puts
from recblend.server.store import Change
from recblend.server.upserts import with_item_puts, with_stored_puts


@dataclass(frozen=True, eq=False)
class Served:
    """Items have a position of their own: they follow the store at once, while events are folded in each minute."""

    recommender: Recommender
    trained: Dataset  # as in the model file
    view: CatalogueView
    position: int  # up to which events and changes of users are in the data
    item_position: int  # likewise for items
    withdrawn: Ids  # the deleted items
    available: Flags | None  # the items that may be listed; None for all
    forgotten: frozenset[str] = frozenset()  # the deleted users whom the model was trained on
    latest_time: float | None = None  # of the data, once events have been posted

    @classmethod
    def of(cls, recommender: Recommender, mark: StoreMark) -> Served:
        data = replace(recommender.data, mark=replace(mark, withdrawn=Ids.of([])))  # Items can be brought back.
        available = without_items(data, data.available, mark.withdrawn.values)
        recommender, view = replace(recommender, data=data), CatalogueView(data)
        return cls(recommender, data, view, mark.position, mark.position, mark.withdrawn, available)

    def __post_init__(self) -> None:
        for ids in self.data.users, self.data.items:  # Else a request would build it, on the event loop.
            ids.build_index()

    @property
    def data(self) -> Dataset:
        return self.recommender.data

    @cached_property
    def authors(self) -> frozenset[str]:
        """The users who wrote tags or other cells of the catalogue."""
        return frozenset(self.data.catalogue.remarks["author"].unique())

    def with_item_rows(self, rows: Sequence[Change], position: int) -> Served:
        """`rows` are all those of items after `item_position` and up to `position`."""
        items = {str(row.item): row for row in rows}
        return self.with_items(puts_after(items, self.item_position), items, position)

    def with_items(self, puts: Puts, rows: dict[str, Change], position: int) -> Served:
        data = with_stored_puts(self.data, puts, with_item_puts)
        return replace(self._with(data, withdrawn_after(self.withdrawn, rows)), item_position=position)

    def with_changes(self, changes: Sequence[Change]) -> Served:
        """The next events and changes of users."""
        digest = Digest.of([changes])
        return self.with_digest(digest, puts_after(digest.users, self.position))

    def with_digest(self, digest: Digest, user_puts: Puts) -> Served:
        erased = list(digest.erased)
        forgotten = self.forgotten.union(compress(erased, self.trained.users.find(erased) >= 0))
        data = with_users(self.data, digest, user_puts)
        data = with_events(data, digest, without_users(self.trained, forgotten))
        latest = digest.events["time"].max()
        if isinstance(latest, float):
            latest = max(latest, self.latest_time or data.latest_time or 0.0)
        return replace(
            self._with(data, self.withdrawn),
            position=max(self.position, digest.position),
            forgotten=forgotten,
            latest_time=latest if isinstance(latest, float) else self.latest_time,
        )

    def _with(self, data: Dataset, withdrawn: Ids) -> Served:
        old, recommender, available = self.data, self.recommender, self.available
        is_only_the_table = (
            data.histories is old.histories
            and data.attributes is old.attributes
            and data.catalogue.blocks is old.catalogue.blocks
        )
        if not is_only_the_table:
            recommender = recommender.with_data(data)
        elif data is not old:
            recommender = replace(recommender, data=data)
        if not is_only_the_table or withdrawn is not self.withdrawn:
            available = without_items(data, data.available, withdrawn.values)
        view = self.view.of_later(data)
        return replace(self, recommender=recommender, view=view, withdrawn=withdrawn, available=available)


def without_items(data: Dataset, available: Flags | None, items: pl.Series | list[str]) -> Flags | None:
    if not len(items):
        return available
    positions = data.items.find(items)
    left = np.ones(data.n_items, np.bool_) if available is None else available.copy()
    left[positions[positions >= 0]] = False
    return left
