"""Time as the share of the log that has passed, so that a busy week and a quiet year can be compared."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from recblend.arrays import Doubles, Floats, Ints
from recblend.data.dataset import Dataset
from recblend.kernels.neighbours import strongest_products
from recblend.kernels.products import dot_rows
from recblend.kernels.searching import count_up_to
from recblend.kernels.sparse import Sparse, row_of_entries
from recblend.record import Record
from recblend.scoring.explanation import Explanation
from recblend.scoring.links import LinkScorer, SparseLinks
from recblend.scoring.protocol import Scorer
from recblend.scoring.queries import Queries, Weighting

TICKS, PERIODS = 1024, 256
TIMES_SAMPLED = 2**18
RECENT = 0.02  # a half-life, in shares of the log


@dataclass(frozen=True, eq=False)
class Clock(Record):
    ticks: Annotated[Doubles, "ticks"]

    @classmethod
    def of(cls, times: Doubles) -> "Clock":
        ordered = np.sort(np.append(times[:: 1 + len(times) // TIMES_SAMPLED], times.max(initial=0)))
        return cls(ordered[np.linspace(0, len(ordered) - 1, TICKS).astype(np.int64)])

    def read(self, times: Doubles) -> Floats:
        """From 0 at the first event to 1 at the last."""
        return np.divide(count_up_to(self.ticks, times), len(self.ticks), dtype=np.float32)

    def is_sound(self) -> bool:
        return len(self.ticks) > 0


@dataclass(frozen=True, eq=False)
class Contemporary(Scorer):
    """What others were choosing when the user was active."""

    clock: Clock
    counts: Annotated[Sparse, "items periods"]
    blur: Annotated[Floats, "periods periods"]
    weighting: Weighting

    @classmethod
    def of(cls, data: Dataset) -> "Contemporary":
        from scipy.sparse import coo_array

        histories, periods = data.histories, PERIODS
        assert histories.times is not None
        clock = Clock.of(histories.times)
        likes = Weighting("positive").matrix(histories, data.feedback)
        likes = likes.scaled(rows=np.maximum(likes.lengths, 1) ** -0.3)
        cells = likes.values, (histories.items, _period(clock, histories.times, periods))
        counts = Sparse.of(coo_array(cells, shape=(data.n_items, periods)).tocsr())
        return cls(clock, counts, np.eye(periods, dtype=np.float32), Weighting("seen"))

    def blurred(self, before: float, after: float, half_life: float) -> "Contemporary":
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


def trending_among_peers(data: Dataset) -> LinkScorer:
    """Links each item to what its users have liked of late."""
    histories = data.histories
    assert histories.times is not None
    ages, likes = (
        1 - Clock.of(histories.times).read(histories.times),
        Weighting("positive").matrix(histories, data.feedback),
    )
    recent = likes.with_values(likes.values * np.exp2(-ages / RECENT)).where(ages < 6 * RECENT)
    seen = Weighting("seen").matrix(histories, data.feedback).scaled(rows=np.maximum(histories.lengths, 1) ** -0.5)
    links = strongest_products(seen.transposed(), recent, 200, row_norms=seen.column_sums() + 2)
    return LinkScorer("trending", "collaborative", SparseLinks(links), Weighting("seen", 4), histories.item_counts > 0)


def _period(clock: Clock, times: Doubles, periods: int) -> Ints:
    return np.minimum(clock.read(times) * periods, periods - 1).astype(np.int32)
