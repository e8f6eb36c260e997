"""Cuts of the training data that mirror what the model will be asked: by returning users, by visitors, of new items."""

from dataclasses import dataclass, replace

import numpy as np

from recblend.data.dataset import Dataset, Validation
from recblend.data.splits import TEST_SHARE, Cut, new_items_cut
from recblend.data.updating import with_events
from recblend.data.windows import FUTURE_SHARE, Window, places_in_time

VISITORS, GROUPS, EVENTS, TELLING, ITEMS, VISITS = range(110, 116)  # random streams
VISITOR_SHARE = 1 / 8
TOLD = (1, 2, 3, 3, 4, 5, 8, 12, 25)  # how many items a simulated visitor tells of
TOLD_IN_A_VISIT = (1, 1, 2, 3, 5, 8, 12)
TELL_DISLIKES = 0.25  # the share of visitors who do
NEW_ITEM_PARTS, MOST_NEW_ITEMS = 6, 4000
FEWEST_USERS_FOR_FUTURE = 20
UPDATES = 0.04, 0.02, 0.08  # the share of the log that successive cuts take in after training


def split_for(data: Dataset) -> Validation:
    """Unless one is asked for, the closest to live use that leaves enough users to learn from."""
    times = data.histories.times
    if data.split is not None or times is None or not len(times):
        return data.validation
    late = Window.future(data).held_out.lengths
    returning = np.count_nonzero((late > 0) & (late < data.histories.lengths))
    return "future" if returning >= FEWEST_USERS_FOR_FUTURE else "next"


@dataclass(frozen=True, eq=False)
class Rehearsal:
    """Hides some events of some users, and a few other users whole.

    Everybody else keeps their history, so that signals learn from nearly as much as they will in the end.
    """

    returning: Cut
    visitors: Cut  # all their events are held out

    @classmethod
    def of(cls, data: Dataset, split: Validation, number: int, most_users: int, delay: float = 0.0) -> Rehearsal:
        """`delay` moves a cut of the `future` split on by that share of the log."""
        judgeable = max(int((data.histories.lengths > 1).sum()), 1)
        window = _window(data, split, number, -(-judgeable // most_users), delay)
        pairs, places = window.pairs, data.rng(VISITORS).permutation(data.n_users) / data.n_users
        visiting = ((places - number * VISITOR_SHARE) % 1 < min(VISITOR_SHARE, most_users / judgeable))[pairs.users]
        train = window.before(visiting)
        returning = Cut(train, train.histories, pairs.where(window.hidden & ~visiting))
        return cls(returning, Cut(train, train.histories, pairs.where(visiting & ~window.later)))

    def told(self, draw: int) -> Cut:
        """Each visitor tells of a few of their items, with no times."""
        train, theirs = self.visitors.train, self.visitors.held_out
        rng, users, liked = train.rng(TELLING, draw), theirs.users, train.feedback.is_liked(theirs.values)
        tellable = liked | (rng.random(len(theirs)) < TELL_DISLIKES)[users]
        order = np.argsort(users + np.where(tellable, rng.random(len(users)) / 2, 0.75))
        lengths = rng.choice((0, 0, *TOLD) if train.attributes.has_content else TOLD, len(theirs))
        lengths = np.minimum(lengths, theirs.matrix(liked).row_sums() - 1)
        told = np.empty(len(users), np.bool_)
        told[order] = np.arange(len(users)) - theirs.indptr[users] < lengths[users]
        return Cut(train, replace(theirs.where(told), times=None), theirs.where(~told))


def _window(data: Dataset, split: Validation, number: int, groups: int, delay: float) -> Window:
    """Successive cuts take turns among users, then go back in time."""
    if split == "future":
        opens = 1 - FUTURE_SHARE * (1 + number / 2) + delay
        return Window.future(data, opens, min(opens + FUTURE_SHARE, 1))
    chosen, rng = data.rng(GROUPS).integers(groups, size=data.n_users) == number % groups, data.rng(EVENTS, number)
    if split == "next":
        return Window.next(data, rng, number // groups, chosen)
    return Window.marked(data, chosen[data.histories.users] & (rng.random(len(data.histories.items)) < TEST_SHARE))


def after_updates(data: Dataset, trained: Dataset, number: int, most_users: int) -> Cut:
    """The `future` cut that left `trained`, with more of the log behind it. The catalogue keeps its vocabulary."""
    same_content = replace(data, catalogue=trained.catalogue)  # A later cut hides no tag that this still holds.
    return Rehearsal.of(same_content, "future", number, most_users, UPDATES[number % len(UPDATES)]).returning


def in_visits(cut: Cut, number: int, most_users: int) -> Cut:
    """Some users, new ones too, ask just after the first few events of their window, and the rest is held out."""
    train, rng = cut.train, cut.train.rng(VISITS, number)
    askers = rng.permutation(np.flatnonzero(cut.held_out.lengths > 1))[:most_users]
    rows = np.full(train.n_users, -1, np.int32)
    rows[askers] = askers
    theirs = cut.held_out.take(rows)
    counts = np.minimum(rng.choice(TOLD_IN_A_VISIT, len(theirs)), theirs.lengths // 2)
    is_told = places_in_time(theirs, rng) < counts[theirs.users]
    told, rated = theirs.where(is_told), train.feedback.has_ratings
    known = with_events(cut.known.take(rows), told.users, told.items, told.values, told.times, rated)
    return Cut(train, known, theirs.where(~is_told))


def with_new_items(data: Dataset, number: int) -> Cut:
    """Successive cuts hide different items."""
    active = data.histories.item_counts > 0
    parts = max(NEW_ITEM_PARTS, int(active.sum()) // MOST_NEW_ITEMS)
    return new_items_cut(data, active & (data.rng(ITEMS).permutation(data.n_items) % parts == number))
