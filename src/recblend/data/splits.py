"""Ways to hold events out. Each works on pairs of user and item, so a pair is never on both sides."""

from dataclasses import dataclass, replace
from typing import Literal, get_args

import numpy as np

from recblend.arrays import Doubles, Flags
from recblend.data.dataset import Dataset, Validation
from recblend.data.histories import Histories
from recblend.errors import SettingError

TEST_SHARE = 0.2
FUTURE_SHARE = 0.1
NEXT_EVENTS = 5
VISITOR_EVENTS = 3
MAX_FOLDS = 100
# Apart from the streams that models draw from, or one that validates itself would pick the test's users and items.
TEST_STREAM, TUNING_STREAM = 7001, 7002

Split = Literal["random", "next", "future", "new-users", "new-items"]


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


@dataclass(frozen=True)
class Folds:
    """One cut, or several that hold out different events: a partition, or windows that roll back through time."""

    split: Split
    count: int = 1
    stream: int = TEST_STREAM

    def __post_init__(self) -> None:
        if self.split not in get_args(Split):
            raise SettingError(f"The split must be one of {', '.join(get_args(Split))}, not {self.split!r}.")
        if not isinstance(self.count, int) or not 1 <= self.count <= MAX_FOLDS:
            raise SettingError(f"folds must be a whole number from 1 to {MAX_FOLDS}, not {self.count!r}.")

    def cut(self, data: Dataset, fold: int = 0) -> Cut:
        """Its training data asks models that validate themselves to do so in the same way."""
        rng, histories = data.rng(self.stream), data.histories
        if self.split == "new-users":
            return visitors_cut(data, self._part(histories.lengths > 0, fold, rng), rng)
        if self.split == "new-items":
            return new_items_cut(data, self._part(histories.item_counts > 0, fold, rng))
        data = replace(data, split=self.split)
        if self.split == "random":
            return Cut.hiding(data, self._part(np.ones(len(histories.items), np.bool_), fold, rng))
        hidden, later = self._window(histories, fold, rng)
        train = data.without(hidden | later)
        return Cut(train, train.histories, histories.where(hidden))

    def __str__(self) -> str:
        share = f"a random {TEST_SHARE:.0%}" if self.count == 1 else f"in turn, each of {self.count} random parts"
        rolling = f", in {self.count} windows that roll back through time" if self.count > 1 else ""
        return {
            "random": f"{share} of the interactions",
            "next": f"each user's latest {NEXT_EVENTS} interactions (half of theirs at most){rolling}",
            "future": f"the latest {self._window_share:.0%} of all interactions{rolling}",
            "new-users": f"{share} of the users, who then tell of {VISITOR_EVENTS} items that they like",
            "new-items": f"{share} of the items, of which alone the lists are made",
        }[self.split]

    @property
    def _window_share(self) -> float:
        return min(FUTURE_SHARE, 0.5 / self.count)

    def _part(self, among: Flags, fold: int, rng: np.random.Generator) -> Flags:
        places, part = rng.permutation(np.count_nonzero(among)), np.zeros_like(among)
        part[among] = places < round(TEST_SHARE * len(places)) if self.count == 1 else places % self.count == fold
        return part

    def _window(self, histories: Histories, fold: int, rng: np.random.Generator) -> tuple[Flags, Flags]:
        """The events of the fold's window, and those after it."""
        times = require_times(histories, self.split)
        if self.split == "future":
            start, end = np.quantile(times, 1 - self._window_share * np.array([fold + 1, fold]))
            return (times > start) & (times <= end), times > end
        hidden, later = latest_events(histories, rng), np.zeros(len(times), np.bool_)
        for _ in range(fold):
            later |= hidden
            hidden = np.zeros_like(later)
            hidden[~later] = latest_events(histories.where(~later), rng)
        return hidden, later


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
    authors = data.users.find(data.catalogue.remarks["author"])
    train = _without_remarks(data, (authors >= 0) & visitors[authors]).without(hidden)
    return Cut(train, replace(theirs.where(is_told), times=None), theirs.where(~is_told))


def new_items_cut(data: Dataset, new: Flags) -> Cut:
    """Hides every event and tag of the marked items; lists are then made of those items alone."""
    untagged = _without_remarks(data, new[data.catalogue.remarks["row"].to_numpy()])
    return Cut.hiding(untagged, new[data.histories.items], candidates=new)


def _without_remarks(data: Dataset, marked: Flags) -> Dataset:
    """People also tag what they have not rated, and hiding events leaves those tags in place."""
    gone = data.catalogue.remarks.filter(marked)
    return replace(data, catalogue=data.catalogue.without_remarks(gone["author"], gone["row"]))


def require_times(histories: Histories, split: str) -> Doubles:
    if histories.times is None:
        raise SettingError(f"The split '{split}' goes by time, and the data has no times. Use --split random.")
    return histories.times
