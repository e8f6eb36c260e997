"""Everything that a model may learn from."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Literal

import numpy as np
import polars as pl

from recblend.arrays import Doubles, Flags, Floats, Ints
from recblend.data.catalogue import Catalogue
from recblend.data.feedback import Feedback
from recblend.data.histories import Histories
from recblend.data.ids import Ids
from recblend.record import Record

Validation = Literal["random", "next", "future"]


@dataclass(frozen=True, eq=False)
class StoreMark(Record):
    """How much of a server's store the data holds already, so that nothing in it counts twice."""

    store: str  # its identity
    position: int
    withdrawn: Ids  # deleted items: still learned from, and never listed
    numbered_users: bool  # whether their ids were all numbers before the store added any
    numbered_items: bool


@dataclass(frozen=True, eq=False, repr=False)
class Dataset(Record):
    """Items are all those in the log or the catalogue, so some may have no events; the same goes for users."""

    users: Ids
    items: Ids
    histories: Annotated[Histories, "users items"]
    feedback: Feedback
    catalogue: Catalogue
    attributes: Catalogue  # of the users
    seed: int = 0  # of every random choice made in learning from this data
    split: Validation | None = None  # how a model that validates itself cuts the data
    mark: StoreMark | None = None
    # Every event, where pairs repeat at known times. Cuts by time need it; a trained model does not keep it.
    log: Annotated[Histories | None, "users items"] = None

    @property
    def n_users(self) -> int:
        return len(self.users)

    @property
    def n_items(self) -> int:
        return len(self.items)

    @property
    def has_times(self) -> bool:
        return self.histories.times is not None

    @property
    def validation(self) -> Validation:
        return self.split or ("next" if self.has_times else "random")

    @cached_property
    def available(self) -> Flags | None:
        """The items that may be listed; None for all. Do not write to it."""
        if self.mark is None or not len(self.mark.withdrawn):
            return None
        return self.mark.withdrawn.find(self.items.values) < 0

    @cached_property
    def debuts(self) -> Histories:
        """The histories with each pair at the time of its first event, and not of its last."""
        if self.log is None or self.log.times is None:
            return self.histories
        backwards = replace(self.log, times=-self.log.times).merged()
        assert backwards.times is not None
        return replace(backwards, times=-backwards.times).merged()

    def with_log(self, users: Ints, items: Ints, values: Floats, times: Doubles | None) -> Dataset:
        """Given the events that the histories were made from. They are kept if the histories have lost any."""
        if times is None or self.feedback.has_ratings or len(times) == len(self.histories.items):
            return self
        return replace(self, log=Histories.as_log(users, items, values, times, self.histories.shape))

    def rng(self, *stream: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, *stream])

    def without(self, hidden: Flags) -> Dataset:
        """Less the marked events, and less what their users wrote about those items. Positions stay as they are."""
        gone = self.histories.where(hidden)
        catalogue = self.catalogue.without_remarks(self.users.values.gather(gone.users), pl.Series(gone.items))
        log = None if self.log is None else self.log.where(~self.log.are_among(gone))
        return replace(self, histories=self.histories.where(~hidden), catalogue=catalogue, log=log)

    def is_sound(self) -> bool:
        heights = len(self.attributes.features), len(self.catalogue.features)
        return self.histories.shape == heights == (self.n_users, self.n_items)

    @property
    def description(self) -> str:
        kind = "ratings" if self.feedback.has_ratings else "interactions"
        return f"{len(self.histories.items):,} {kind}, {self.n_users:,} users, {self.n_items:,} items"

    def __repr__(self) -> str:
        return f"<Dataset: {self.description}>"
