"""The ground truth for placements other than `for-you`."""

from dataclasses import replace

import numpy as np
import polars as pl

from recblend.arrays import Flags
from recblend.data.dataset import Dataset
from recblend.data.event_log import EventLog
from recblend.data.ids import Ids
from recblend.data.placement_splits import audience_examples, examples_of
from recblend.data.splits import TEST_STREAM, Cut
from recblend.evaluation.truth import Nouns, Truth

AUDIENCE = "audience"
QUESTIONS = {
    "similar": "one item of a {group} is on the page, and its other items are relevant",
    "bought-together": "one item of a {group} is on the page, and its other items are relevant",
    "basket": "half of a {group} is given, 5 items at most, and the rest is relevant",
    "buy-again": "the items of the next {group} that were chosen before are relevant",
    "trending": "the items of a {group} are relevant, and nothing is known of its user",
    "rerank": "the items of a {group} must be put ahead of about 40 others",
    AUDIENCE: "the known users who go on to choose an item are relevant",
}
SHARED_METHODS = {
    "bought-together": "counting what is chosen together",
    "basket": "counting what is chosen together",
    "buy-again": "the user's recent purchases",
    "trending": "recent popularity",
    AUDIENCE: "who chose the item, or ones like it",
}
ASKED_WITHOUT_A_USER = ("similar", "bought-together", "trending")
MOST_AUDIENCES = 1_000  # Each one scores every user.


def placement_cut(
    placement: str, train: Dataset, later: EventLog, candidates: Flags | None = None
) -> tuple[Cut, Truth]:
    """One example for each user, and one for each anonymous basket or session, so that examples are independent."""
    if placement == AUDIENCE:
        return _audience_cut(train, later)
    examples = examples_of(placement, train, later, train.rng(TEST_STREAM)).first_of_each_owner()
    rows = np.full(len(later), -1, np.int32)
    rows[examples.owners] = np.arange(len(examples))
    is_anonymous = placement in ASKED_WITHOUT_A_USER
    nobody = train.histories.take(np.full(train.n_users, -1, np.int32))
    cut = Cut(train, nobody if is_anonymous else train.histories, examples.relevant.take(rows), candidates)
    guests = len(later) - train.n_users
    truth = replace(
        Truth.of(cut),
        users=_with_guests(train.users, guests),
        history_lengths=np.pad(cut.known.lengths, (0, guests)),
        placement=placement,
        context=examples.context.take(rows) if len(examples.context.items) else None,
    )
    return cut, truth


def _audience_cut(train: Dataset, later: EventLog) -> tuple[Cut, Truth]:
    """Users and items change places."""
    relevant = audience_examples(train, later)
    chosen = train.rng(TEST_STREAM).permutation(np.flatnonzero(relevant.lengths))[:MOST_AUDIENCES]
    held_out = relevant.where(np.isin(relevant.users, chosen))
    truth = Truth(
        users=train.items,
        items=train.users,
        held_out=held_out,
        feedback=train.feedback,
        history_lengths=train.histories.item_counts,
        item_counts=train.histories.lengths,
        trained_users=int(np.count_nonzero(train.histories.item_counts)),
        listable_items=train.n_users,
        nouns=Nouns(subject="item", listed="user"),
        placement=AUDIENCE,
    )
    return Cut(train, train.histories, held_out), truth


def _with_guests(users: Ids, count: int) -> Ids:
    if not count:
        return users
    guests = pl.select(pl.format("(guest {})", pl.int_range(1, count + 1))).to_series()
    return Ids(pl.concat([users.values.cast(pl.String), guests]))
