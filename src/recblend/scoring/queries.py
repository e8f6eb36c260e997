"""What a scorer is asked, a row for each list. A known user and a visitor look the same here: each is a history."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from recblend.arrays import Flags, Ints
from recblend.data.dataset import Dataset
from recblend.data.event_log import EventLog
from recblend.data.feedback import Feedback
from recblend.data.histories import Histories
from recblend.kernels.events import decay_by_order
from recblend.kernels.sparse import Sparse, bounds_of
from recblend.record import Record

# preference: signed, about 1 for a like. positive: the same, with dislikes at 0. seen: 1 for any event.
# liked: 1 for a like, else 0. centred: the value less the user's own mean.
Values = Literal["preference", "positive", "seen", "liked", "centred"]
Placement = Literal["for-you", "similar", "bought-together", "basket", "buy-again", "trending", "rerank"]


@dataclass(frozen=True)
class Weighting(Record):
    """How the events of a history become weights."""

    values: Values = "preference"
    half_life: float = 0.0  # in events; 0 for no decay

    def matrix(self, histories: Histories, feedback: Feedback) -> Sparse:
        return self.decayed(self.undecayed(histories, feedback), histories)

    def undecayed(self, histories: Histories, feedback: Feedback) -> Sparse:
        weights = histories.values
        if self.values == "seen":
            weights = np.empty(len(weights), np.float32)
            weights.fill(1)
        elif self.values == "liked":
            weights = feedback.is_liked(weights).astype(np.float32)
        elif self.values == "centred":
            means = histories.matrix().row_sums() / np.maximum(histories.lengths, 1)
            weights = weights - means.astype(np.float32).repeat(histories.lengths)
        else:
            weights = feedback.preference(weights)
            weights = np.maximum(weights, 0) if self.values == "positive" else weights
        return histories.matrix(weights)

    def decayed(self, weights: Sparse, histories: Histories) -> Sparse:
        if not self.half_life > 0 or histories.times is None:
            return weights
        values = decay_by_order(histories.indptr, histories.times, float(self.half_life))
        values *= weights.values
        return Sparse(weights.indptr, weights.indices, values, weights.width)


@dataclass(frozen=True, eq=False)
class Queries:
    histories: Histories
    feedback: Feedback
    attributes: Sparse | None = None  # rows as in `Dataset.attributes.features`
    allowed: Flags | None = None  # the items that may be listed; None for all
    include_seen: bool = False
    placement: Placement = "for-you"
    context: Histories | None = None  # a row for each query: what is on the page, in the basket or to be reordered
    time: float | None = None  # of the request, in seconds since 1970; None for that of the model's latest event
    candidates: Histories | None = None  # a row for each query: the only items that it may list
    barred: Histories | None = None  # a row for each query: items that it may not list, seen or not
    events: EventLog | None = None  # a row for each query, where events say more than the histories
    consumed: Histories | None = None  # a row for each query, where it differs from the history: see `seen`
    _kept: dict[Hashable, Any] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def of(
        cls,
        data: Dataset,
        users: Ints | slice = slice(None),
        histories: Histories | None = None,
        allowed: Flags | None = None,
        include_seen: bool = False,
    ) -> Queries:
        """For these rows (-1 is an unknown user) of the data's histories, or of others that have the data's rows."""
        attributes = data.attributes.features.take(users) if data.attributes.has_content else None
        chosen = (data.histories if histories is None else histories).take(users)
        if data.log is None or not (histories is None or histories is data.histories):
            return cls(chosen, data.feedback, attributes, allowed, include_seen)
        events = data.log.take(users)
        consumed = data.consumed_in(events)
        return cls(chosen, data.feedback, attributes, allowed, include_seen, events=events, consumed=consumed)

    @classmethod
    def of_events(cls, data: Dataset, events: EventLog, attributes: Sparse | None = None) -> Queries:
        """For rows of events that are not the data's own, such as a visitor's."""
        histories = events.histories(data.feedback.has_ratings)
        return cls(histories, data.feedback, attributes, events=events, consumed=data.consumed_in(events))

    def __len__(self) -> int:
        return len(self.histories.indptr) - 1

    @property
    def cold(self) -> Flags:
        """The queries with neither a history nor attributes."""
        lacking = self.histories.lengths == 0
        return lacking if self.attributes is None else lacking & (self.attributes.lengths == 0)

    @property
    def seen(self) -> Histories:
        """The items that lists leave out unless `include_seen` is set."""
        return self.histories if self.consumed is None else self.consumed

    @property
    def lists_history(self) -> bool:
        """Whether a list may hold items of its own history."""
        return self.include_seen or self.seen is not self.histories

    def take(self, rows: slice | Ints) -> Queries:
        names = "histories", "attributes", "context", "candidates", "barred", "events", "consumed"
        return replace(self, **rows_taken(self, names, rows))

    def weights(self, weighting: Weighting) -> Sparse:
        """Kept under plain keys, which hash several times as quickly as a dataclass."""
        kept, key = self._kept, (weighting.values, weighting.half_life)
        if key not in kept:
            if (undecayed := (weighting.values, 0.0)) not in kept:
                kept[undecayed] = weighting.undecayed(self.histories, self.feedback)
            kept[key] = weighting.decayed(kept[undecayed], self.histories)
        return kept[key]

    def kept[T](self, key: Hashable, work: Callable[[], T]) -> T:
        """Worked out once, because the members of a hybrid often ask for the same. Do not write to it."""
        if key not in self._kept:
            self._kept[key] = work()
        return self._kept[key]


def rows_taken(owner: Any, names: Sequence[str], rows: slice | Ints) -> dict[str, Any]:
    """These rows of each named field that is not None."""
    return {name: value.take(rows) for name in names if (value := getattr(owner, name)) is not None}


def item_rows(rows: Sequence[Sequence[int] | Ints], n_items: int) -> Histories:
    """Rows of item positions as histories without times, in the order given."""
    items = np.concatenate([np.empty(0, np.int32), *(np.asarray(row, np.int32) for row in rows)])
    return Histories(bounds_of([len(row) for row in rows]), items, np.ones(len(items), np.float32), None, n_items)


def side_by_side(left: Histories | None, right: Histories) -> Histories:
    """Each row of `left` followed by the same row of `right`, without times. An item in both comes twice."""
    if left is None or not len(left.items):
        return right
    order = np.argsort(np.concatenate([left.users, right.users]), kind="stable") if len(left) > 1 else slice(None)
    items, values = np.concatenate([left.items, right.items]), np.concatenate([left.values, right.values])
    return Histories(left.indptr + right.indptr, items[order], values[order], None, right.n_items)
