"""Validation folds: the data as the sources see it, and what is held out for the ranker to learn from."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from recblend.arrays import Flags
from recblend.auto.defaults import COLD_ITEM_PARTS, HIDDEN_USER_SHARE, MOST_COLD_ITEMS, UPDATE_SHARES
from recblend.data.dataset import Dataset, Validation
from recblend.data.event_log import EventLog
from recblend.data.histories import Histories
from recblend.data.placement_splits import split_at
from recblend.data.splits import TEST_SHARE, Cut, new_items_cut
from recblend.data.windows import FUTURE_SHARE, Window

HIDDEN_USERS, GROUPS, EVENTS, ITEMS = 110, 111, 112, 114  # random streams
OLDEST_WINDOW = 0.6  # Before this share of the log there is too little to fit the sources on.


@dataclass(frozen=True, eq=False)
class Fold:
    data: Dataset  # the whole
    split: Validation
    number: int
    train: Dataset
    held_out: Histories  # what the users that training knows chose besides
    later: EventLog  # the events of a window of time or, on the other splits, all events of a few hidden users
    opens: float = 0.0  # the share of the log that lies before that window

    @classmethod
    def of(cls, data: Dataset, split: Validation, number: int, n_folds: int, most_users: int) -> Self:
        if split != "future":
            return cls._hiding_users(data, split, number, most_users)
        step = min(FUTURE_SHARE, (1 - FUTURE_SHARE - OLDEST_WINDOW) / max(n_folds - 1, 1))
        return cls._window(data, number, opens=1 - FUTURE_SHARE - number * step)

    @classmethod
    def _window(cls, data: Dataset, number: int, opens: float) -> Self:
        assert data.events.times is not None
        start, end = np.quantile(data.events.times, [opens, min(opens + FUTURE_SHARE, 1)])
        train, later = split_at(data, start, end)
        held_out = later.take(slice(0, data.n_users)).histories(data.feedback.has_ratings)
        return cls(data, "future", number, train, held_out, later, opens)

    @classmethod
    def _hiding_users(cls, data: Dataset, split: Validation, number: int, most_users: int) -> Self:
        """Successive folds take turns among users. The others keep their events, so that sources learn nearly as
        much as they will in the end."""
        judgeable = int(np.count_nonzero(data.histories.lengths > 1)) or 1
        groups, rng = -(-judgeable // most_users), data.rng(EVENTS, number)
        chosen = data.rng(GROUPS).integers(groups, size=data.n_users) == number % groups
        if split == "next":
            window = Window.next(data, rng, number // groups, chosen)
        else:
            window = Window.marked(
                data, chosen[data.histories.users] & (rng.random(len(data.histories.items)) < TEST_SHARE)
            )
        places = data.rng(HIDDEN_USERS).permutation(data.n_users) / data.n_users
        is_hidden: Flags = (places - number * HIDDEN_USER_SHARE) % 1 < min(HIDDEN_USER_SHARE, most_users / judgeable)
        absent = is_hidden[window.pairs.users]
        later = data.events.where(is_hidden[data.events.users])
        return cls(data, split, number, window.before(absent), window.pairs.where(window.hidden & ~absent), later)

    def after_updates(self) -> Fold:
        """The window moved on, with more of the log behind it. The catalogue keeps its vocabulary."""
        same_content = replace(self.data, catalogue=self.train.catalogue)  # It hides no tag that this still holds.
        return self._window(same_content, self.number, self.opens + UPDATE_SHARES[self.number % len(UPDATE_SHARES)])

    def rng(self, name: str) -> np.random.Generator:
        return self.data.rng(self.number, *name.encode())


def cold_item_cut(data: Dataset, number: int) -> Cut:
    """Successive cuts hide different items."""
    active = data.histories.item_counts > 0
    parts = max(COLD_ITEM_PARTS, int(active.sum()) // MOST_COLD_ITEMS)
    return new_items_cut(data, active & (data.rng(ITEMS).permutation(data.n_items) % parts == number))


def is_usable(train: Dataset, data: Dataset) -> bool:
    """A fold of very little data may be left without events or content."""
    return len(train.histories.items) > 0 and train.catalogue.has_content == data.catalogue.has_content
