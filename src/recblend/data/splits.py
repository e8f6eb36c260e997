"""Ways to hold events out. Each works on pairs of user and item, so a pair is never on both sides."""

from dataclasses import dataclass, replace

import numpy as np

from recblend.arrays import Doubles, Flags
from recblend.data.dataset import Dataset, Validation
from recblend.data.histories import Histories
from recblend.errors import SettingError

TEST_SHARE = 0.2
FUTURE_SHARE = 0.1
NEXT_EVENTS = 5
VISITOR_EVENTS = 3


@dataclass(frozen=True, eq=False)
class Cut:
    """Rows and items keep the positions that they have in the whole data."""

    train: Dataset
    known: Histories  # what a model is told of each user when asked
    held_out: Histories
    candidates: Flags | None = None  # the items that may be listed, where not all

    @classmethod
    def hiding(cls, data: Dataset, hidden: Flags, candidates: Flags | None = None) -> "Cut":
        train = data.without(hidden)
        return cls(train, train.histories, data.histories.where(hidden), candidates)


def validation_cut(data: Dataset, split: Validation | None = None, stream: int = 0) -> Cut:
    """One cut in the way that `split`, or else the data, asks for."""
    return Cut.hiding(data, held_out_events(data.histories, split or data.validation, data.rng(stream)))


def held_out_events(histories: Histories, split: Validation, rng: np.random.Generator) -> Flags:
    if split == "random":
        return rng.random(len(histories.items)) < TEST_SHARE
    if split == "future":
        times = require_times(histories, split)
        return times > np.quantile(times, 1 - FUTURE_SHARE)
    return latest_events(histories, rng)


def latest_events(histories: Histories, rng: np.random.Generator, count: int = NEXT_EVENTS) -> Flags:
    """Each user's last `count` events, and never more than half of theirs. Equal times go in random order."""
    times, users = require_times(histories, "next"), histories.users
    # Rows are in time order already, so one sort of (moment, noise) shuffles the ties.
    moment = np.cumsum((np.diff(times, prepend=0.0) != 0) | (np.diff(users, prepend=-1) != 0))
    order = np.argsort(moment + rng.random(len(times)) / 2)
    first_hidden = histories.indptr[1:] - np.minimum(count, histories.lengths // 2)
    hidden = np.empty(len(times), np.bool_)
    hidden[order] = np.arange(len(times)) >= first_hidden[users]
    return hidden


def visitors_cut(data: Dataset, visitors: Flags, rng: np.random.Generator, told: int = VISITOR_EVENTS) -> Cut:
    """Hides the marked users. Each then tells of `told` liked items, picked at random and with no times."""
    hidden = visitors[data.histories.users]
    theirs = data.histories.where(hidden)
    liked = data.feedback.is_liked(theirs.values)
    order = np.argsort(theirs.users + np.where(liked, rng.random(len(liked)) / 2, 0.75))
    is_told = np.empty(len(liked), np.bool_)
    is_told[order] = np.arange(len(liked)) - theirs.indptr[theirs.users] < told
    is_told &= liked
    return Cut(data.without(hidden), replace(theirs.where(is_told), times=None), theirs.where(~is_told))


def new_items_cut(data: Dataset, new: Flags) -> Cut:
    """Hides every event of the marked items; lists are then made of those items alone."""
    return Cut.hiding(data, new[data.histories.items], candidates=new)


def require_times(histories: Histories, split: str) -> Doubles:
    if histories.times is None:
        raise SettingError(f"The split '{split}' goes by time, and the data has no times. Use --split random.")
    return histories.times
