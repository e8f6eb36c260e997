"""How items that the catalogue lists and the log does not enter lists: as launches, or as dead stock.

Content says how a launch will fare. An item that was on offer, and that nobody took, has shown that it does worse.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Self

import numpy as np

from recblend.arrays import Flags, Floats
from recblend.auto.evidence import Evidence
from recblend.auto.newcomers import Teachers
from recblend.auto.ranker import Ranker
from recblend.data.content.numbers import NumberBlock
from recblend.data.dataset import Dataset
from recblend.models.popular import Popular
from recblend.record import Record

PASSED_OVER = 2.0  # the most that an item's log chance is lowered by
LAUNCH_SHARE, FEW_LAUNCHES = 0.05, 20  # More than this share of the known items, and a few, do not arrive at once.
NEWEST_SHARE = 0.01
MOST_CONTENDERS = 10_000


@dataclass(frozen=True, eq=False)
class Newcomers(Record):
    teachers: Teachers
    evidence: Evidence
    ranker: Ranker
    handicaps: Annotated[Floats, "items"]  # each holds until the item's first event
    bonuses: Annotated[Floats, "items"]

    @classmethod
    def of(cls, teachers: Teachers, evidence: Evidence, ranker: Ranker, handicaps: Floats, data: Dataset) -> Self:
        """Content says nothing of how an item has done, so its chance also grows with its likes."""
        totals, handicaps = Popular().fit(data).totals, np.pad(handicaps, (0, data.n_items - len(handicaps)))
        bonuses = np.where(data.histories.item_counts > 0, np.sign(totals) * np.log1p(np.abs(totals)) / 2, -handicaps)
        return cls(teachers, evidence, ranker, handicaps, bonuses)

    @cached_property
    def contenders(self) -> Evidence:
        """For lists that known items can fill, which a vast dead stock must not slow: launches, then by appeal."""
        items = np.flatnonzero(self.evidence.pool)
        if len(items) <= MOST_CONTENDERS:
            return self.evidence
        order = np.lexsort((-self.teachers.ridge.appeal[items], -self.bonuses[items]))
        pool = np.zeros_like(self.evidence.pool)
        pool[items[order[:MOST_CONTENDERS]]] = True
        return replace(self.evidence, pool=pool)

    def is_sound(self) -> bool:
        return len(self.evidence.labels) == len(self.ranker.weights)


def handicaps(data: Dataset) -> Floats:
    """For each item without events, minus the log of the chance that it is a launch."""
    unmet = data.histories.item_counts == 0
    chances = np.where(_newest(data, ~unmet), 1, _launched_share(data))
    return (-np.log(np.maximum(chances, np.exp(-PASSED_OVER))) * unmet).astype(np.float32)


def _launched_share(data: Dataset) -> float:
    """Where many items have one or two events, many have none by chance. Chao's estimator (1987) says how many."""
    none, one, two = np.bincount(np.minimum(data.histories.item_counts, 3), minlength=4)[:3].tolist()
    unexplained = none - one * (one - 1) / (2 * (two + 1))
    return min(unexplained, FEW_LAUNCHES + LAUNCH_SHARE * (data.n_items - none)) / max(none, 1)


def _newest(data: Dataset, known: Flags) -> Flags:
    """The items that are newer, by a date or a year of theirs, than all but a few known ones."""
    newest = np.zeros_like(known)
    for block in data.catalogue.blocks:
        if isinstance(block, NumberBlock) and block.kind in ("date", "year"):
            dates = block.values[known & ~np.isnan(block.values)]
            newest |= block.values > (np.quantile(dates, 1 - NEWEST_SHARE) if len(dates) else np.inf)
    return newest
