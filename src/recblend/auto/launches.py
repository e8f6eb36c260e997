"""How cold items enter lists: as launches, or as dead stock.

Content says how a launch will fare. An item that was on offer, and that nobody took, has shown that it does worse.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Self

import numpy as np

from recblend.arrays import Flags, Floats
from recblend.auto.cold_items import ContentMapping
from recblend.auto.defaults import DEAD_STOCK_PENALTY, FEW_LAUNCHES, LAUNCH_SHARE, MOST_LAUNCHES, NEWEST_SHARE
from recblend.data.content.numbers import NumberBlock
from recblend.data.dataset import Dataset
from recblend.models.popular import Popular
from recblend.ranking.pipeline import Pipeline
from recblend.ranking.ranker import Ranker
from recblend.scoring.protocol import Learned, once_for


@dataclass(frozen=True, eq=False)
class ColdItems(Learned):
    mapping: ContentMapping
    pipeline: Pipeline
    ranker: Ranker
    penalties: Annotated[Floats, "items"]  # Each holds until the item's first event.

    def with_events(self, data: Dataset, pool: Flags) -> Self:
        """Content says nothing of how an item has done, so its odds also grow with its likes."""
        totals, table = Popular().fit(data).totals, self.pipeline.table
        odds = np.where(data.histories.item_counts > 0, np.sign(totals) * np.log1p(np.abs(totals)) / 2, -self.penalties)
        values = table.values.copy()
        values[:, -1] = odds.astype(np.float16)
        return replace(self, pipeline=replace(self.pipeline, table=replace(table, values=values), pool=pool))

    def extend(self, data: Dataset) -> Self:
        if data.catalogue is self.mapping.ridge.catalogue:
            return self
        mapping = once_for(self.mapping, data, self.mapping.extend)
        pipeline = mapping.pipeline(data, self.pipeline.length, ~mapping.known)
        return type(self)(
            mapping, pipeline, self.ranker, np.pad(self.penalties, (0, data.n_items - len(self.penalties)))
        )

    @cached_property
    def launches(self) -> Pipeline | None:
        """For lists that known items can fill, which dead stock must not slow. None if there are no others."""
        odds = self.pipeline.table.values[:, -1]
        items = np.flatnonzero(self.pipeline.pool & (odds > -DEAD_STOCK_PENALTY))
        pool = np.zeros_like(self.pipeline.pool)
        pool[items[np.lexsort((-self.mapping.ridge.appeal[items], -odds[items]))[:MOST_LAUNCHES]]] = True
        return replace(self.pipeline, pool=pool) if len(items) else None


def dead_stock_penalties(data: Dataset) -> Floats:
    """For each item without events, minus the log of the chance that it is a launch."""
    counts = event_counts(data)
    chances = np.where(_newest(data, counts > 0), 1, _launched_share(counts))
    return (-np.log(np.maximum(chances, np.exp(-DEAD_STOCK_PENALTY))) * (counts == 0)).astype(np.float32)


def event_counts(data: Dataset) -> np.ndarray:
    """Of each item: its users, and its events of no user."""
    return data.histories.item_counts + data.anonymous.item_counts


def _launched_share(counts: np.ndarray) -> float:
    """Where many items have one or two events, many have none by chance. Chao's estimator (1987) says how many."""
    none, one, two = np.bincount(np.minimum(counts, 3), minlength=4)[:3].tolist()
    unexplained = none - one * (one - 1) / (2 * (two + 1))
    return min(unexplained, FEW_LAUNCHES + LAUNCH_SHARE * (len(counts) - none)) / max(none, 1)


def _newest(data: Dataset, known: Flags) -> Flags:
    """The items that are newer, by a date or a year of theirs, than all but a few known ones."""
    newest = np.zeros_like(known)
    for block in data.catalogue.blocks:
        if isinstance(block, NumberBlock) and block.kind in ("date", "year"):
            dates = block.values[known & ~np.isnan(block.values)]
            newest |= block.values > (np.quantile(dates, 1 - NEWEST_SHARE) if len(dates) else np.inf)
    return newest
