"""Signals of what was in fashion: while the user was active, lately among the users of the same items, or for all."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated

import numpy as np

from recblend.arrays import Doubles, Floats, Ints
from recblend.auto.evidence import Signal
from recblend.data.clock import Clock, ages_in_log
from recblend.data.dataset import Dataset
from recblend.kernels.neighbours import strongest_products
from recblend.kernels.products import dot_rows
from recblend.kernels.sparse import Sparse, row_of_entries
from recblend.models.popular import Popular, Tally, Trending
from recblend.scoring.explanation import Explanation, Part
from recblend.scoring.links import LinkScorer, SparseLinks
from recblend.scoring.protocol import Scorer, for_each_query
from recblend.scoring.queries import Queries, Weighting

PERIODS = 256
IMAGINED_LIKES = 5
RECENT = 0.02  # a half-life, in shares of the log


@dataclass(frozen=True, eq=False)
class Contemporary(Scorer):
    """What others were choosing when the user was active."""

    clock: Clock
    counts: Annotated[Sparse, "items periods"]
    blur: Annotated[Floats, "periods periods"]
    weighting: Weighting

    @classmethod
    def of(cls, data: Dataset) -> Contemporary:
        from scipy.sparse import coo_array

        histories, periods = data.histories, PERIODS
        assert histories.times is not None
        clock = Clock.of(histories.times)
        likes = Weighting("positive").matrix(histories, data.feedback)
        likes = likes.scaled(rows=np.maximum(likes.lengths, 1) ** -0.3)
        cells = likes.values, (histories.items, _period(clock, histories.times, periods))
        counts = Sparse.of(coo_array(cells, shape=(data.n_items, periods)).tocsr())
        return cls(clock, counts, np.eye(periods, dtype=np.float32), Weighting("seen"))

    def blurred(self, before: float, after: float, half_life: float) -> Contemporary:
        """Periods count half for each such share of the log that they lie before or after the user's events."""
        periods = np.linspace(0, 1, len(self.blur), dtype=np.float32)
        later = periods - periods[:, None]
        blur = np.exp2(np.maximum(np.where(later > 0, -later / after, later / before), -30))
        return Contemporary(self.clock, self.counts, blur, Weighting("seen", half_life))

    def _score(self, queries: Queries, items: Ints | None) -> Floats:
        times, periods = queries.histories.times, len(self.blur)
        active = np.zeros((len(queries), periods), np.float32)
        if times is not None:
            weights = queries.weights(self.weighting)
            np.add.at(active, (row_of_entries(weights.indptr), _period(self.clock, times, periods)), weights.values)
        return dot_rows(active @ self.blur, self.counts, items)

    def explain(self, query: Queries, item: int) -> Explanation:
        return Explanation.whole("popular at the time", "popularity", self.score(query, np.array([item]))[0, 0])

    def is_sound(self) -> bool:
        return len(self.blur) > 0


@dataclass(frozen=True, eq=False)
class Favourites(Scorer):
    """For somebody of whom nothing is known. Newcomers want both: what is in fashion, and what always was."""

    lately: Tally
    ever: Tally

    @classmethod
    def of(cls, data: Dataset, signals: Iterable[Signal]) -> Favourites:
        """Shares the signals' tally of all likes, so that an update counts it once."""
        tallies = (signal.scorer for signal in signals if isinstance(signal.scorer, Tally))
        ever = next(tally for tally in tallies if tally.model == Popular())
        return cls(Trending(half_life_share=RECENT).fit(data), ever)

    @cached_property
    def _shares(self) -> Floats:
        totals = np.array([self.lately.totals, self.ever.totals])
        return totals / np.abs(totals).sum(axis=1, keepdims=True).clip(1e-12)

    @cached_property
    def lifts(self) -> Floats:
        """The log of how much likelier a newcomer is to like each item now than at any time in the log."""
        shares = self._shares.clip(0) + IMAGINED_LIKES / (np.abs(self.ever.totals).sum() + 1)
        return np.log(shares.mean(axis=0) / shares[1])

    def _score(self, queries: Queries, items: Ints | None) -> Floats:
        return for_each_query(self._shares.sum(axis=0), len(queries), items)

    def explain(self, query: Queries, item: int) -> Explanation:
        lately, ever = self._shares[:, item].tolist()
        return Explanation((Part("trending", "popularity", lately), Part("popular", "popularity", ever)))


def trending_among_peers(data: Dataset) -> LinkScorer:
    """Links each item to what its users have liked of late."""
    histories = data.histories
    assert histories.times is not None
    ages, likes = ages_in_log(histories.times), Weighting("positive").matrix(histories, data.feedback)
    recent = likes.with_values(likes.values * np.exp2(-ages / RECENT)).where(ages < 6 * RECENT)
    seen = Weighting("seen").matrix(histories, data.feedback).scaled(rows=np.maximum(histories.lengths, 1) ** -0.5)
    links = strongest_products(seen.transposed(), recent, 200, row_norms=seen.column_sums() + 2)
    return LinkScorer("trending", "collaborative", SparseLinks(links), Weighting("seen", 4), histories.item_counts > 0)


def _period(clock: Clock, times: Doubles, periods: int) -> Ints:
    return np.minimum(clock.read(times) * periods, periods - 1).astype(np.int32)
