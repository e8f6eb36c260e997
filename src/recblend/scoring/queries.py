"""A batch of questions. A known user and a visitor look the same here: each is a history."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from recblend.arrays import Flags, Ints
from recblend.data.dataset import Dataset
from recblend.data.feedback import Feedback
from recblend.data.histories import Histories
from recblend.kernels.events import decay_by_order
from recblend.kernels.sparse import Sparse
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
        weights = histories.values
        if self.values == "seen":
            weights = np.ones_like(weights)
        elif self.values == "liked":
            weights = feedback.is_liked(weights).astype(np.float32)
        elif self.values == "centred":
            means = histories.matrix().row_sums() / np.maximum(histories.lengths, 1)
            weights = weights - np.repeat(means.astype(np.float32), histories.lengths)
        else:
            weights = feedback.preference(weights)
            weights = np.maximum(weights, 0) if self.values == "positive" else weights
        if self.half_life > 0 and histories.times is not None:
            weights = weights * decay_by_order(histories.indptr, histories.times, self.half_life)
        return histories.matrix(weights)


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
        """For these rows (-1 is a stranger) of the data's histories, or of others that have the data's rows."""
        attributes = data.attributes.features.take(users) if data.attributes.has_content else None
        chosen = (data.histories if histories is None else histories).take(users)
        return cls(chosen, data.feedback, attributes, allowed, include_seen)

    def __len__(self) -> int:
        return len(self.histories)

    @property
    def strangers(self) -> Flags:
        """Those of whom nothing is known."""
        lacking = self.histories.lengths == 0
        return lacking if self.attributes is None else lacking & (self.attributes.lengths == 0)

    def take(self, rows: slice | Ints) -> Queries:
        attributes = None if self.attributes is None else self.attributes.take(rows)
        context = None if self.context is None else self.context.take(rows)
        return replace(self, histories=self.histories.take(rows), attributes=attributes, context=context)

    def weights(self, weighting: Weighting) -> Sparse:
        return self.kept(weighting, lambda: weighting.matrix(self.histories, self.feedback))

    def kept[T](self, key: Hashable, work: Callable[[], T]) -> T:
        """Worked out once, because the members of a hybrid often ask for the same. Do not write to it."""
        if key not in self._kept:
            self._kept[key] = work()
        return self._kept[key]
