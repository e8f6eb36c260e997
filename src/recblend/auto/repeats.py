"""Learns which of their own items users come back for, and how that weighs against trying something new."""

from dataclasses import dataclass, replace
from typing import Annotated, NamedTuple, Self

import numpy as np

from recblend.arrays import Floats, Longs
from recblend.auto.learners import Examples, learn_blend, learn_forest
from recblend.auto.ranker import Ranker
from recblend.auto.traits import Label, Traits
from recblend.data.clock import TICKS
from recblend.data.dataset import Dataset
from recblend.data.histories import Histories
from recblend.data.windows import FUTURE_SHARE, Window
from recblend.kernels.pool import run_each
from recblend.kernels.sparse import bounds_of
from recblend.scoring.protocol import Learned

REPEATS_STREAM = 120
MOST_WINDOWS, EVENTS_IN_ALL_WINDOWS, MOST_ROWS = 4, 4_000_000, 600_000
FEWEST_REPEATS, FEWEST_REPEATS_FOR_TREES, TREES = 50, 5000, 60
OFTEN: Label = "had before", "collaborative"
LATELY: Label = "had lately", "collaborative"
LOYALTY: Label = "others have it again", "popularity"
USER: Label = "the user", "baseline"


@dataclass(frozen=True, eq=False)
class Repeats(Learned):
    """What a log says of each item, and its histories do not."""

    portions: Annotated[Floats, "items"]  # its usual strength in one event, since some things are bought by the dozen
    loyalty: Annotated[Floats, "items"]  # the log of how often it is had again, against an average item
    usual_portion: float

    @classmethod
    def of(cls, data: Dataset) -> Self:
        log, pairs = data.events.where(data.events.net_values > 0), data.histories.item_counts
        sizes, again = np.log(log.values), np.maximum(log.item_counts - pairs, 0)
        usual, rate = sizes.sum(dtype=np.float64) / max(len(sizes), 1), (again.sum() + 1) / (pairs.sum() + 1)
        portions = np.exp((np.bincount(log.items, sizes, log.n_items) + usual) / (log.item_counts + 1))
        loyalty = np.log((again + 2) / (rate * pairs + 2))
        return cls(portions.astype(np.float32), loyalty.astype(np.float32), float(np.exp(usual)))

    def features(self, histories: Histories, traits: Traits) -> Floats:
        """A row for each of `labels`, and a column for each event."""
        assert histories.times is not None and traits.clock is not None
        users, items, strengths = histories.users, histories.items, np.maximum(histories.values, 0)
        first, last, lengths = histories.indptr[users], histories.indptr[users + 1] - 1, histories.lengths[users]
        often = np.log1p(strengths / np.nan_to_num(self.portions[items], nan=self.usual_portion))
        usually = histories.matrix(often).row_sums()[users] / lengths
        when, visits = traits.clock.read(histories.times), np.cumsum(np.diff(histories.times, prepend=np.nan) != 0)
        since = visits[last] - visits
        gaps = np.log(np.array([1 - when, when[last] - when, 1 - when[last], when[last] - when[first]]) + 1 / TICKS)
        pair = often, np.log1p(strengths), often / usually.clip(1e-3), gaps[:2], np.log1p(since), since == 0
        item = np.nan_to_num(self.loyalty[items]), traits.table[items].T
        user = gaps[2:], np.log(lengths), usually, np.log1p(since[first]), np.ones(len(items))
        return np.vstack([*pair, *item, *user], dtype=np.float32)

    @staticmethod
    def labels(traits: Traits) -> tuple[Label, ...]:
        return (*[OFTEN] * 3, *[LATELY] * 4, LOYALTY, *traits.item_labels, *[USER] * 6)


class _Choices(NamedTuple):
    """For each user, a row for each of their items and then one of zeros, which stands for all that is new to them."""

    features: Floats
    chosen: Floats
    lengths: Longs


def learn_repeats(data: Dataset) -> Ranker | None:
    """Its scores are on the other rankers' scale, where an average unseen item has 0. None if too few repeat."""
    count = int(np.clip(EVENTS_IN_ALL_WINDOWS // len(data.events.items), 1, MOST_WINDOWS))
    windows = run_each(lambda number: _choices(data, number, MOST_ROWS // count), range(count))
    features, chosen, lengths = map(np.concatenate, zip(*windows, strict=True))
    bounds = bounds_of(lengths)
    repeats = chosen.sum() - chosen[bounds[1:] - 1].sum()
    if repeats < FEWEST_REPEATS:
        return None
    weights = np.add.reduceat(chosen, bounds[:-1]) ** -0.5
    examples = Examples(features, chosen, np.zeros_like(chosen), bounds, weights * (chosen.sum() / (1 / weights).sum()))
    spreads, zeros = features.std(axis=0), np.zeros(features.shape[1], np.float32)
    ranker = Ranker(learn_blend(examples, zeros, spreads, zeros), zeros)
    if repeats >= FEWEST_REPEATS_FOR_TREES:
        ranker = replace(ranker, forest=learn_forest(examples, ranker.weights, spreads, TREES, 0))
    anything_new = ranker.score(zeros[None, :, None])[0, 0]
    return replace(ranker, level=float(np.log(np.count_nonzero(data.histories.item_counts)) - anything_new))


def _choices(data: Dataset, number: int, most_rows: int) -> _Choices:
    window = Window.future(data, 1 - FUTURE_SHARE * (1 + number), 1 - FUTURE_SHARE * number)
    train, events, novelties = window.before(), window.events(), window.held_out
    again = train.histories.matrix(train.histories.are_among(events.where(events.net_values > 0).histories(False)))
    new = novelties.matrix(novelties.values > 0).row_sums()
    active = np.flatnonzero((again.lengths > 0) & (again.row_sums() + new > 0)).astype(np.int32)
    active = data.rng(REPEATS_STREAM, number).permutation(active)
    users = active[: np.searchsorted(np.cumsum(again.lengths[active]), most_rows) + 1]
    histories = train.histories.take(users)
    features, ends = Repeats.of(train).features(histories, Traits.counted(train)).T, histories.indptr[1:]
    chosen = np.insert(again.take(users).values, ends, new[users])
    return _Choices(np.insert(features, ends, 0, axis=0), chosen, histories.lengths + 1)
