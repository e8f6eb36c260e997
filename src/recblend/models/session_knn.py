"""Session kNN (Jannach and Ludewig, 2017): what others chose at the points where their history was like the user's."""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, NamedTuple, Self

import numpy as np

from recblend.arrays import Floats, Ints, Longs
from recblend.data.bounds import bounded
from recblend.data.clock import Clock
from recblend.data.dataset import Dataset
from recblend.data.feedback import Feedback
from recblend.data.histories import Histories
from recblend.errors import DataError
from recblend.kernels.neighbours import highest_products
from recblend.kernels.products import sparse_times_sparse
from recblend.kernels.sparse import Sparse, row_of_entries
from recblend.kernels.touched import sparse_product
from recblend.scoring.explanation import Explanation
from recblend.scoring.protocol import Model, Scorer
from recblend.scoring.queries import Queries, Weighting
from recblend.scoring.settings import setting

MOST_SESSIONS = 100_000
LOOKBACK, LOOKAHEAD = 20, 10  # events that describe a session, and that it votes for on each side of its end
WINDOW = 12  # events in a session where order does not count
FAINTEST = 0.1  # An older event of the query costs as much as a later one, and adds little.
SAME_ERA = 0.15  # in shares of the log


@dataclass(frozen=True)
class SessionKNN(Model):
    """Cuts every history into overlapping sessions. Where `sequence` adds up pairs, this asks that several agree."""

    name = "session-knn"
    neighbours: int = setting(300, "Sessions that vote", 1, 100_000, (20, 1000), True)
    half_life: float = setting(6.0, "Events after which one counts half", 0.1, 1e3, (1, 20), True)
    ordered: bool = setting(True, "Whether to go on from the end of a history, and not to fill gaps anywhere in it")

    def fit(self, data: Dataset) -> SessionNeighbours:
        if not data.has_times:
            raise DataError("The model 'session-knn' needs times, and the data has none. Try 'item-knn'.")
        return SessionNeighbours(self, data.histories, data.feedback)


class _Index(NamedTuple):
    sessions: Sparse  # items by the sessions that they describe
    votes: Sparse  # sessions by items
    eras: Floats  # where in the log each session lies
    clock: Clock


class _Matches(NamedTuple):
    windows: Sparse  # the weights of the user's items in each part of the history that asks
    similarities: Sparse  # of the sessions nearest to each window
    factors: Floats  # what each similarity is multiplied by to give the session's vote
    bounds: Longs  # of each query's windows


@dataclass(frozen=True, eq=False)
class SessionNeighbours(Scorer):
    """Holds only the histories, which a model file has anyway. The index is made from them when first needed."""

    model: SessionKNN
    histories: Annotated[Histories, "users items"]
    feedback: Feedback

    def _score(self, queries: Queries, items: Ints | None) -> Floats:
        return sparse_times_sparse(self._voters(queries), self._index.votes, items)

    def sparse_score(self, queries: Queries) -> Sparse:
        return sparse_product(self._voters(queries), self._index.votes)

    def explain(self, query: Queries, item: int) -> Explanation:
        """A session's vote goes to the user's items that made it similar."""
        windows, similarities, factors, _ = self._matches(query)
        theirs = self._index.votes.take(similarities.indices)
        votes = theirs.with_values(theirs.values * (theirs.indices == item)).row_sums()
        shares = similarities.with_values(factors * votes)
        by_entry, amounts = self._index.sessions.take(windows.indices), np.zeros(len(windows.indices), np.float32)
        for window in np.flatnonzero(shares.row_sums()).tolist():
            entries, own = slice(*windows.indptr[window : window + 2]), shares.take(slice(window, window + 1))
            amounts[entries] = by_entry.take(entries).scaled(columns=own.dense()[0]).row_sums()
        sources, places = np.unique(windows.indices, return_inverse=True)
        totals = np.bincount(places, amounts * windows.values, len(sources)).astype(np.float32)
        parts = Explanation.of_items(self.model.name, "collaborative", sources, totals)
        return parts if parts.parts else Explanation.whole(self.model.name, "collaborative", 0)

    def extend(self, data: Dataset) -> Self:
        """New events count too."""
        extended = type(self)(self.model, bounded(data).histories, data.feedback)
        _ = extended._index  # Made now, so that no request waits for it.
        return extended

    def is_sound(self) -> bool:
        return self.histories.times is not None

    @cached_property
    def _index(self) -> _Index:
        histories = self.histories
        assert histories.times is not None
        users, clock = histories.users, Clock.of(histories.times)
        # Neighbouring sessions of a long history say nearly the same, so fewer of them are kept.
        usual_length = len(users) / (np.count_nonzero(histories.lengths) or 1)
        stride = max(int(np.clip(usual_length**0.5 / 2, 1, 4)), len(users) // MOST_SESSIONS)
        ends = np.arange(1, len(users), stride)
        ends = ends[users[ends - 1] == users[ends]]
        if self.model.ordered:
            back, around = np.arange(LOOKBACK), np.arange(-LOOKAHEAD, LOOKAHEAD)
            sessions = _events_near(histories, ends, -1 - back, 0.5 ** (back / self.model.half_life))
            weights = np.where(around < 0, 0.3, 1 - around / (LOOKAHEAD + 2))
        else:
            sessions, around, weights = _windows_at(histories, ends), np.arange(WINDOW) - WINDOW // 2, np.ones(WINDOW)
        votes = _events_near(histories, ends, around, weights, self.feedback.preference(histories.values) > 0)
        rarity = np.log1p(len(users) / (100 * np.maximum(histories.item_counts, 1))) ** 0.25
        by_item = sessions.unit_rows().scaled(columns=rarity).transposed()
        return _Index(by_item, votes, clock.read(histories.times[ends]), clock)

    def _voters(self, queries: Queries) -> Sparse:
        """Queries by sessions. A session that is near several of a query's windows has an entry for each."""
        _, similarities, factors, bounds = self._matches(queries)
        indptr, sessions, values = similarities.arrays
        return Sparse(indptr[bounds], sessions, values * factors, similarities.width)

    def _matches(self, queries: Queries) -> _Matches:
        return queries.kept(self, lambda: self._find_matches(queries))

    def _find_matches(self, queries: Queries) -> _Matches:
        histories, index, count = queries.histories, self._index, self.model.neighbours
        if self.model.ordered:
            latest = queries.weights(Weighting("seen", self.model.half_life))
            peaks = np.repeat(latest.values[histories.indptr[1:] - 1], histories.lengths) if len(latest.values) else 0
            windows = latest.where(latest.values >= FAINTEST * peaks)
            bounds, anchors = np.arange(len(queries) + 1), histories.indptr[1:] - 1
        else:
            places = np.arange(len(histories.items)) - np.repeat(histories.indptr[:-1], histories.lengths)
            middles = np.repeat(np.minimum(histories.lengths, WINDOW) // 2, histories.lengths)
            anchors = np.flatnonzero(places % WINDOW == middles)
            windows, bounds = _windows_at(histories, anchors), np.searchsorted(anchors, histories.indptr)
            count = -(-count // 6)
        similarities = highest_products(windows, index.sessions, count)
        factors = similarities.values**2
        if histories.times is not None and len(histories.times):
            now = index.clock.read(histories.times[anchors])[row_of_entries(similarities.indptr)]
            factors *= 0.1 + np.exp(-np.abs(index.eras[similarities.indices] - now) / SAME_ERA)
        return _Matches(windows, similarities, factors, bounds)


def _windows_at(histories: Histories, anchors: Longs) -> Sparse:
    return _events_near(histories, anchors, np.arange(WINDOW) - WINDOW // 2, np.ones(WINDOW))


def _events_near(
    histories: Histories, anchors: Longs, offsets: Longs, weights: np.ndarray, among: np.ndarray | None = None
) -> Sparse:
    """A row for each anchor, with the events at these offsets that lie in the same history."""
    events, ends = anchors[:, None] + offsets, np.searchsorted(histories.indptr, anchors, "right")
    own = (events >= histories.indptr[ends - 1, None]) & (events < histories.indptr[ends, None])
    if among is not None:
        own &= among.take(events, mode="clip")
    values = np.broadcast_to(weights.astype(np.float32), own.shape)
    return Sparse.of_lists(histories.items.take(events, mode="clip"), values, own, histories.n_items)
