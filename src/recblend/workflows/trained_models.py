"""Puts models that were trained on different data on an equal footing."""

from collections.abc import Mapping
from functools import reduce

import numpy as np

from recblend.data.dataset import Dataset
from recblend.recommender import Recommender
from recblend.recommender.catching_up import caught_up


def with_shared_past(
    trained: Mapping[str, Recommender], data: Dataset | None
) -> tuple[dict[str, Recommender], Dataset]:
    """Each model updated with all that any of them, or `data`, holds; and those events, which none may be tested on."""
    fullest = max(trained.values(), key=lambda model: len(model.data.events.items))
    others = [model.data for model in trained.values()] + ([] if data is None else [data])
    past = reduce(_updated, others, fullest).data
    return {name: _updated(model, past) for name, model in trained.items()}, past


def _updated(model: Recommender, data: Dataset) -> Recommender:
    return model if _are_same(model.data, data) else caught_up(model, data)


def _are_same(first: Dataset, second: Dataset) -> bool:
    same_ids = first.users.values.equals(second.users.values) and first.items.values.equals(second.items.values)
    ours, theirs = first.events, second.events
    return same_ids and np.array_equal(ours.indptr, theirs.indptr) and np.array_equal(ours.items, theirs.items)
