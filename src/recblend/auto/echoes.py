"""What others did next, at the moments when their latest events were most like the user's."""

from dataclasses import dataclass
from typing import Annotated, Self

import numpy as np

from recblend.arrays import Floats, Ints
from recblend.auto.clock import Clock
from recblend.data.dataset import Dataset
from recblend.kernels.products import sparse_times_sparse
from recblend.kernels.select import highest_columns
from recblend.kernels.sparse import Sparse, bounds_of, row_of_entries
from recblend.scoring.explanation import Explanation
from recblend.scoring.protocol import Scorer
from recblend.scoring.queries import Queries, Weighting

MOST_MOMENTS, NEAREST = 100_000, 300
STRIDE = 3  # events from one moment to the next
BEFORE, AROUND = 24, 10  # events that describe a moment, and that it votes for on each side
LATELY = Weighting("seen", 6.0)
SAME_ERA = 0.15  # in shares of the log


@dataclass(frozen=True, eq=False)
class Echoes(Scorer):
    """Where `sequence` adds up pairs of items, this asks that several agree."""

    contexts: Annotated[Sparse, "items moments"]
    votes: Annotated[Sparse, "moments items"]
    eras: Annotated[Floats, "moments"]
    clock: Clock

    @classmethod
    def of(cls, data: Dataset) -> Self:
        histories = data.histories
        assert histories.times is not None
        users = histories.users
        moments = np.arange(1, len(users), max(STRIDE, len(users) // MOST_MOMENTS))
        moments = moments[users[moments - 1] == users[moments]]
        starts, stops = (histories.indptr[users[moments] + end, None] for end in (0, 1))

        def events_at(offsets: np.ndarray, weights: np.ndarray) -> Sparse:
            events = moments[:, None] + offsets
            own = (events >= starts) & (events < stops)
            values = np.broadcast_to(weights.astype(np.float32), own.shape)[own]
            return Sparse(bounds_of(own.sum(axis=1)), histories.items[events[own]], values, data.n_items)

        back, around, clock = np.arange(BEFORE), np.arange(-AROUND, AROUND), Clock.of(histories.times)
        contexts = events_at(-1 - back, 0.5 ** (back / LATELY.half_life)).unit_rows()
        rarity = np.log1p(len(users) / (100 * np.maximum(histories.item_counts, 1))) ** 0.25
        votes = events_at(around, np.where(around < 0, 0.3, 1 - around / (AROUND + 2)))
        return cls(contexts.scaled(columns=rarity).transposed(), votes, clock.read(histories.times[moments]), clock)

    def _score(self, queries: Queries, items: Ints | None) -> Floats:
        likeness, say = self._nearest(queries)
        return sparse_times_sparse(likeness.with_values(likeness.values * say), self.votes, items)

    def _nearest(self, queries: Queries) -> tuple[Sparse, Floats]:
        """The likeness of the nearest moments, and what it is multiplied by to give their say."""
        histories = queries.histories
        moments, alike = highest_columns(sparse_times_sparse(queries.weights(LATELY), self.contexts), NEAREST)
        found = alike > 0
        likeness = Sparse(bounds_of(found.sum(axis=1)), moments[found], alike[found], len(self.eras))
        say = likeness.values**2
        if histories.times is not None and len(histories.times):
            now = self.clock.read(histories.times[histories.indptr[1:] - 1])[row_of_entries(likeness.indptr)]
            say *= 0.1 + np.exp(-np.abs(self.eras[likeness.indices] - now) / SAME_ERA)
        return likeness, say

    def explain(self, query: Queries, item: int) -> Explanation:
        """A moment's vote goes to the user's items that made it alike."""
        (likeness, say), weights = self._nearest(query), query.weights(LATELY)
        theirs, shares = self.votes.take(likeness.indices), np.zeros(len(self.eras), np.float32)
        shares[likeness.indices] = say * theirs.with_values(theirs.values * (theirs.indices == item)).row_sums()
        amounts = self.contexts.take(weights.indices).scaled(weights.values, shares).row_sums()
        return Explanation.of_items("echoes", "collaborative", weights.indices, amounts)
