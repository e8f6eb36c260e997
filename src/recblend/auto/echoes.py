"""What others chose at the moments when their events were most like the user's."""

from dataclasses import dataclass
from typing import Annotated, NamedTuple, Self

import numpy as np

from recblend.arrays import Floats, Ints, Longs
from recblend.data.clock import Clock
from recblend.data.dataset import Dataset
from recblend.data.histories import Histories
from recblend.kernels.neighbours import highest_products
from recblend.kernels.products import sparse_times_sparse
from recblend.kernels.sparse import Sparse, row_of_entries
from recblend.kernels.touched import sparse_product
from recblend.scoring.explanation import Explanation
from recblend.scoring.protocol import Scorer
from recblend.scoring.queries import Queries, Weighting

MOST_MOMENTS = 100_000
NEAREST, NEAREST_A_RUN = 300, 50
STRIDE = 3  # events from one moment to the next
BEFORE, AROUND = 24, 10  # events that describe a moment, and that it votes for on each side
RUN = 12  # events; a history is asked in runs that overlap by half
LATELY = Weighting("seen", 6.0)
SAME_ERA = 0.15  # in shares of the log


class Matches(NamedTuple):
    runs: Sparse  # the weights of the user's items in each run that asks
    likeness: Sparse  # of the moments nearest to each run
    say: Floats  # what each likeness is multiplied by to give the moment's vote
    bounds: Longs  # of each query's runs


@dataclass(frozen=True, eq=False)
class Echoes(Scorer):
    """Where `sequence` adds up pairs of items, this asks that several agree."""

    contexts: Annotated[Sparse, "items moments"]
    votes: Annotated[Sparse, "moments items"]
    eras: Annotated[Floats, "moments"]
    clock: Clock
    throughout: bool  # whether to fill gaps anywhere in a history, and not to go on from its end

    @classmethod
    def of(cls, data: Dataset, throughout: bool = False) -> Self:
        histories = data.histories
        assert histories.times is not None
        users, clock = histories.users, Clock.of(histories.times)
        moments = np.arange(1, len(users), max(STRIDE, len(users) // MOST_MOMENTS))
        moments = moments[users[moments - 1] == users[moments]]
        if throughout:
            contexts = votes = _runs_at(histories, moments)
        else:
            back, around = np.arange(BEFORE), np.arange(-AROUND, AROUND)
            contexts = _events_near(histories, moments, -1 - back, 0.5 ** (back / LATELY.half_life))
            votes = _events_near(histories, moments, around, np.where(around < 0, 0.3, 1 - around / (AROUND + 2)))
        rarity = np.log1p(len(users) / (100 * np.maximum(histories.item_counts, 1))) ** 0.25
        by_item = contexts.unit_rows().scaled(columns=rarity).transposed()
        return cls(by_item, votes, clock.read(histories.times[moments]), clock, throughout)

    def _score(self, queries: Queries, items: Ints | None) -> Floats:
        return sparse_times_sparse(self._voices(queries), self.votes, items)

    def sparse_score(self, queries: Queries) -> Sparse:
        return sparse_product(self._voices(queries), self.votes)

    def _voices(self, queries: Queries) -> Sparse:
        """Queries by moments. A moment that is near several of a query's runs has an entry for each."""
        _, likeness, say, bounds = self._matches(queries)
        return Sparse(likeness.indptr[bounds], likeness.indices, likeness.values * say, len(self.eras))

    def _matches(self, queries: Queries) -> Matches:
        histories = queries.histories
        if self.throughout:
            places = np.arange(len(histories.items)) - np.repeat(histories.indptr[:-1], histories.lengths)
            anchors = np.flatnonzero(places % (RUN // 2) == 0)
            runs, bounds = _runs_at(histories, anchors), np.searchsorted(anchors, histories.indptr)
        else:
            runs, bounds, anchors = queries.weights(LATELY), np.arange(len(queries) + 1), histories.indptr[1:] - 1
        likeness = highest_products(runs, self.contexts, NEAREST_A_RUN if self.throughout else NEAREST)
        say = likeness.values**2
        if histories.times is not None and len(histories.times):
            now = self.clock.read(histories.times[anchors])[row_of_entries(likeness.indptr)]
            say *= 0.1 + np.exp(-np.abs(self.eras[likeness.indices] - now) / SAME_ERA)
        return Matches(runs, likeness, say, bounds)

    def explain(self, query: Queries, item: int) -> Explanation:
        """A moment's vote goes to the user's items that made it alike."""
        runs, likeness, say, _ = self._matches(query)
        theirs = self.votes.take(likeness.indices)
        shares = likeness.with_values(say * theirs.with_values(theirs.values * (theirs.indices == item)).row_sums())
        # Each run against its own moments: the contexts' cells, weighted by the run's shares.
        by_entry, amounts = self.contexts.take(runs.indices), np.zeros(len(runs.indices), np.float32)
        for run in np.flatnonzero(shares.row_sums()).tolist():
            entries = slice(*runs.indptr[run : run + 2])
            amounts[entries] = (
                by_entry.take(entries).scaled(columns=shares.take(slice(run, run + 1)).dense()[0]).row_sums()
            )
        sources, places = np.unique(runs.indices, return_inverse=True)
        totals = np.bincount(places, amounts * runs.values, len(sources)).astype(np.float32)
        return Explanation.of_items("echoes", "collaborative", sources, totals)


def _runs_at(histories: Histories, anchors: Longs) -> Sparse:
    return _events_near(histories, anchors, np.arange(RUN) - RUN // 2, np.ones(RUN))


def _events_near(histories: Histories, anchors: Longs, offsets: Longs, weights: np.ndarray) -> Sparse:
    """A row for each anchor, with the events at these offsets that lie in the same history."""
    events, ends = anchors[:, None] + offsets, np.searchsorted(histories.indptr, anchors, "right")
    own = (events >= histories.indptr[ends - 1, None]) & (events < histories.indptr[ends, None])
    values = np.broadcast_to(weights.astype(np.float32), own.shape)
    return Sparse.of_lists(histories.items.take(events, mode="clip"), values, own, histories.n_items)
