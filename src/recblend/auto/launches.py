"""Tells launches from dead stock, among the items that the catalogue lists and the log does not.

Content says how a launch will fare. An item that was on offer, and that nobody took, has shown that it does worse.
"""

import numpy as np

from recblend.arrays import Flags, Floats
from recblend.data.content.numbers import NumberBlock
from recblend.data.dataset import Dataset

PASSED_OVER = 2.0  # the most that an item's log chance is lowered by
LAUNCH_SHARE, FEW_LAUNCHES = 0.05, 20  # More than this share of the known items, and a few, do not arrive at once.
NEWEST_SHARE = 0.01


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
