"""What users have bought, and whether they buy things again. In a log without purchases, a like stands for one."""

import numpy as np

from recblend.arrays import Flags
from recblend.data.dataset import Dataset
from recblend.data.event_log import EventLog
from recblend.data.histories import Histories
from recblend.scoring.cache import cached_for

REPEAT_SHARE = 0.02  # of purchases; fewer repeats than this may well be rows that were exported twice
USERS_SAMPLED = 2_000


def are_purchases(data: Dataset, events: EventLog) -> Flags:
    """An event with no type is one, and so is any like where the data has no such type."""
    is_liked = data.feedback.is_liked(events.values)
    if events.types is None or not any(one.kind == "purchase" for one in data.events.event_types):
        return is_liked
    return is_liked & (events.are_of_kind("purchase") | (events.types < 0))


def purchases(data: Dataset, histories: Histories, events: EventLog | None) -> Histories:
    """Of each history, the items that were bought, and not returned or disliked."""
    liked = histories.where(data.feedback.is_liked(histories.values))
    if events is None or events.types is None:
        return liked
    return liked.where(liked.are_among(events.where(are_purchases(data, events)).histories(has_ratings=False)))


def buys_again(data: Dataset) -> bool:
    """Whether users come back for items that they have bought before."""

    def measure() -> bool:
        events = data.events.take(np.arange(0, data.n_users, 1 + data.n_users // USERS_SAMPLED, dtype=np.int32))
        bought = events.where(are_purchases(data, events))
        pairs = np.unique(bought.users.astype(np.int64) * data.n_items + bought.items)
        return len(pairs) < (1 - REPEAT_SHARE) * len(bought.items)

    return data.has_repeats and cached_for(data.histories, "buys again", measure)
