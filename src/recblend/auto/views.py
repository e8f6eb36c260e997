"""The data with other rows than users, for sources that learn what goes together on one occasion."""

from dataclasses import replace

import numpy as np

from recblend.arrays import rounded_to_half
from recblend.data.catalogue import Catalogue
from recblend.data.clock import ages_in_log
from recblend.data.dataset import Dataset
from recblend.data.feedback import Feedback
from recblend.data.histories import Histories
from recblend.data.ids import Ids
from recblend.data.placement_splits import all_events, grouping_for, groups_of
from recblend.scoring.queries import Placement

RUN_LENGTH = 15  # events


def by_run(data: Dataset) -> Dataset:
    """Each run of a few consecutive events as a user of its own."""
    histories = data.histories
    later = np.repeat(histories.indptr[1:], histories.lengths) - np.arange(len(histories.items))
    bounds = np.union1d(histories.indptr, np.flatnonzero(later % RUN_LENGTH == 0))
    return _with_rows(data, Histories(bounds, histories.items, np.ones_like(histories.values), None, data.n_items))


def by_basket(data: Dataset, half_life: float, placement: Placement = "basket") -> Dataset:
    """Each basket or session, also of no user, as a user of its own. It counts half after that share of the log."""
    log = all_events(data)
    log = log.where(data.feedback.is_liked(log.values))
    groups = groups_of(log, grouping_for(placement, data)).astype(np.int32)
    ones, shape = np.ones(len(groups), np.float32), (int(groups.max(initial=0)) + 1, data.n_items)
    if log.times is None or not len(groups):
        return _with_rows(data, Histories.of_events(groups, log.items, ones, None, shape, has_ratings=True))
    weights = np.exp2(-ages_in_log(log.times) / half_life)
    # A preference is about the root of such a strength, so a pair of items counts for the weight.
    strengths = rounded_to_half(np.exp2(weights) - 1)
    return _with_rows(data, Histories.of_events(groups, log.items, strengths, None, shape, has_ratings=True))


def _with_rows(data: Dataset, rows: Histories) -> Dataset:
    users = Ids.of(range(len(rows)))
    attributes = Catalogue.of(users)
    return replace(data, users=users, histories=rows, feedback=Feedback(), attributes=attributes, log=None)
