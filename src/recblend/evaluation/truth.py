"""What one fold holds out, and what each model answered."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl

from recblend.arrays import Flags, Floats, Ints, Longs
from recblend.data.dataset import Dataset
from recblend.data.feedback import Feedback
from recblend.data.histories import Histories
from recblend.data.ids import Ids
from recblend.data.splits import Cut
from recblend.kernels.sparse import Sparse
from recblend.scoring.quality import relevant_items


class Nouns(NamedTuple):
    """What to call the two sides of a list."""

    subject: str = "user"  # whom a list is for
    listed: str = "item"


@dataclass(frozen=True, eq=False)
class Truth:
    """The ground truth of one fold. Users and items that training never heard of come after its own."""

    users: Ids
    items: Ids
    held_out: Histories
    feedback: Feedback
    history_lengths: Longs  # of what a model is told about each user
    item_counts: Longs  # in training
    trained_users: int
    listable_items: int
    already_known: int = 0  # given rows that are left out, because training holds the same pair
    only_new_items: bool = False  # whether lists can hold nothing but items with no events in training
    nouns: Nouns = Nouns()
    placement: str = "for-you"
    context: Histories | None = None  # what is on the page, in the basket or to be reordered

    @classmethod
    def of(cls, cut: Cut) -> Truth:
        train, listable = cut.train, listable_in(cut.train, cut)
        return cls(
            train.users,
            train.items,
            cut.held_out,
            train.feedback,
            cut.known.lengths,
            train.histories.item_counts,
            int(np.count_nonzero(train.histories.lengths)),
            train.n_items if listable is None else int(listable.sum()),
            only_new_items=cut.candidates is not None and not train.histories.item_counts[cut.candidates].any(),
        )

    @classmethod
    def given(cls, train: Dataset, test: Dataset) -> Truth:
        """For test data that was set aside elsewhere, and so has positions of its own."""
        users, items = train.users.extended(test.users.values), train.items.extended(test.items.values)
        events = test.histories.take(test.users.find(users.values))
        events = replace(events, items=items.find(test.items.values)[events.items], n_items=len(items))
        known = events.are_among(train.histories)
        plain = cls.of(Cut(train, train.histories, events.where(~known)))
        return replace(
            plain,
            users=users,
            items=items,
            feedback=train.feedback if train.feedback.has_ratings == test.feedback.has_ratings else test.feedback,
            history_lengths=np.pad(plain.history_lengths, (0, len(users) - train.n_users)),
            item_counts=np.pad(plain.item_counts, (0, len(items) - train.n_items)),
            already_known=int(known.sum()),
        )

    @cached_property
    def _liked(self) -> Sparse:
        return relevant_items(self.held_out, self.feedback)

    @cached_property
    def test_users(self) -> Ints:
        """The users who get a list: those with something relevant."""
        return np.flatnonzero(self._liked.lengths).astype(np.int32)

    @cached_property
    def relevant(self) -> Sparse:
        """A row for each test user."""
        return self._liked.take(self.test_users)

    @cached_property
    def is_judged(self) -> Flags:
        """Which test users count. For `for-you`, those with no history are reported apart."""
        return (self.history_lengths[self.test_users] > 0) | (self.placement != "for-you")


@dataclass(frozen=True, eq=False)
class Answers:
    lists: Ints | None  # a row for each test user, padded with -1
    predictions: Floats | None  # for each held-out event
    train_seconds: float | None = None
    answer_seconds: float | None = None
    notes: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class Fold:
    truth: Truth
    answers: dict[str, Answers]


def listable_in(data: Dataset, cut: Cut) -> Flags | None:
    """The items that both the catalogue and the split allow; None for all."""
    if data.available is None or cut.candidates is None:
        return cut.candidates if data.available is None else data.available
    return data.available & cut.candidates


def events_table(histories: Histories, users: Ids, items: Ids, feedback: Feedback) -> pl.DataFrame:
    """In the columns that `load` reads back."""
    columns = {"user": users.values.gather(histories.users), "item": items.values.gather(histories.items)}
    if feedback.has_ratings or (histories.values != 1).any():
        columns["rating" if feedback.has_ratings else "count"] = pl.Series(histories.values)
    if histories.times is not None:
        is_whole = (histories.times % 1 == 0).all()
        columns["timestamp"] = pl.Series(histories.times.astype(np.int64) if is_whole else histories.times)
    return pl.DataFrame(columns)
