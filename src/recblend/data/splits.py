"""Ways to hold events out. Each works on pairs of user and item, so a pair is never on both sides."""

from dataclasses import dataclass, replace
from typing import Literal, get_args

import numpy as np

from recblend.arrays import Flags
from recblend.data.dataset import Dataset, Validation
from recblend.data.histories import Histories
from recblend.data.windows import FUTURE_SHARE, NEXT_EVENTS, Window
from recblend.errors import SettingError

TEST_SHARE = 0.2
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
    def of(cls, window: Window, candidates: Flags | None = None) -> Cut:
        train = window.before()
        return cls(train, train.histories, window.held_out, candidates)

    @classmethod
    def hiding(cls, data: Dataset, hidden: Flags, candidates: Flags | None = None) -> Cut:
        return cls.of(Window.marked(data, hidden), candidates)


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
        if self.split == "next":
            return Cut.of(Window.next(data, rng, fold))
        return Cut.of(Window.future(data, 1 - self.window_share * (fold + 1), 1 - self.window_share * fold))

    def __str__(self) -> str:
        share = f"a random {TEST_SHARE:.0%}" if self.count == 1 else f"in turn, each of {self.count} random parts"
        rolling = f", in {self.count} windows that roll back through time" if self.count > 1 else ""
        return {
            "random": f"{share} of the interactions",
            "next": f"each user's latest {NEXT_EVENTS} interactions (half of theirs at most){rolling}",
            "future": f"the latest {self.window_share:.0%} of all interactions{rolling}",
            "new-users": f"{share} of the users, who then tell of {VISITOR_EVENTS} items that they like",
            "new-items": f"{share} of the items, of which alone the lists are made",
        }[self.split]

    @property
    def window_share(self) -> float:
        return min(FUTURE_SHARE, 0.5 / self.count)

    def _part(self, among: Flags, fold: int, rng: np.random.Generator) -> Flags:
        places, part = rng.permutation(np.count_nonzero(among)), np.zeros_like(among)
        part[among] = places < round(TEST_SHARE * len(places)) if self.count == 1 else places % self.count == fold
        return part


def validation_cut(data: Dataset, split: Validation | None = None) -> Cut:
    """One cut in the way that `split`, or else the data, asks for."""
    split, rng = split or data.validation, data.rng(0)
    if split == "random":
        return Cut.hiding(data, rng.random(len(data.histories.items)) < TEST_SHARE)
    return Cut.of(Window.next(data, rng) if split == "next" else Window.future(data))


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
    train = _without_remarks(data, (authors >= 0) & visitors[authors]).without_users(visitors)
    return Cut(train, replace(theirs.where(is_told), times=None), theirs.where(~is_told))


def new_items_cut(data: Dataset, new: Flags) -> Cut:
    """Hides every event and tag of the marked items; lists are then made of those items alone."""
    untagged = _without_remarks(data, new[data.catalogue.remarks["row"].to_numpy()])
    untagged = untagged.with_anonymous(data.anonymous.where(~new[data.anonymous.items]))
    return Cut.hiding(untagged, new[data.histories.items], candidates=new)


def _without_remarks(data: Dataset, marked: Flags) -> Dataset:
    """People also tag what they have not rated, and hiding events leaves those tags in place."""
    gone = data.catalogue.remarks.filter(marked)
    return replace(data, catalogue=data.catalogue.without_remarks(gone["author"], gone["row"]))
