"""What the data has. Sources, features and scenarios name what they need of it."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Self

import numpy as np

from recblend.auto.defaults import (
    COLD_ITEM_PARTS,
    EFFORTS,
    FEWEST_USERS_FOR_FUTURE,
    MOST_EVENTS_OF_SMALL_DATA,
    MOST_USERS_FOR_NEIGHBOURS,
    THOROUGH_NETWORKS,
    Effort,
    EffortName,
)
from recblend.data.dataset import Dataset, Validation
from recblend.data.windows import Window
from recblend.scoring.topk import MOST_ITEMS_FOR_DENSE_PASSES


@dataclass(frozen=True)
class Profile:
    """Made once from the whole data, so that every validation fold gets the same sources and features."""

    split: Validation
    effort: Effort
    facts: frozenset[str]
    n_folds: int
    n_cold_folds: int  # which hide items

    @classmethod
    def of(cls, data: Dataset, effort_name: EffortName) -> Self:
        split, effort, n_events = split_for(data), EFFORTS[effort_name], len(data.histories.items)
        logs, is_small = (data.events, data.anonymous), n_events <= MOST_EVENTS_OF_SMALL_DATA
        facts = {
            "ratings": data.feedback.has_ratings,
            "times": data.has_times,
            "no times": not data.has_times,
            "order": split != "random",  # What is asked for comes after the history.
            "future": split == "future",
            "content": data.catalogue.has_content,
            "repeats": data.has_repeats and data.has_times,
            "groups": any(log.baskets is not None or log.sessions is not None for log in logs),
            "few events": is_small,
            "few users": data.n_users <= MOST_USERS_FOR_NEIGHBOURS,
            "few items": data.n_items <= MOST_ITEMS_FOR_DENSE_PASSES,
            "effort": effort_name != "low",
            "thorough": effort_name == "high" or (effort_name == "normal" and split != "future" and is_small),
        }
        facts |= {f"{count} numbers": True for count in range(1, len(data.catalogue.numbers) + 1)}
        if facts["thorough"] and effort_name == "normal":
            effort = effort._replace(networks=THOROUGH_NETWORKS)
        size = n_events + 5 * (data.n_users + data.n_items)
        n_folds = int(np.clip(round(effort.fold_budget / size), 1, effort.most_folds))
        n_cold_folds = min(COLD_ITEM_PARTS, 1 + n_folds) if facts["content"] else 0
        if split == "future":  # A window has lists for every scenario, and more windows than this would overlap.
            n_folds = -(-n_folds // 2)
        return cls(split, effort, frozenset(fact for fact, holds in facts.items() if holds), n_folds, n_cold_folds)

    def has(self, needs: Collection[str]) -> bool:
        return self.facts.issuperset(needs)


def split_for(data: Dataset) -> Validation:
    """Unless one is asked for, the closest to live use that leaves enough users to learn from."""
    times = data.histories.times
    if data.split is not None or times is None or not len(times):
        return data.validation
    late = Window.future(data).held_out.lengths
    returning = np.count_nonzero((late > 0) & (late < data.histories.lengths))
    return "future" if returning >= FEWEST_USERS_FOR_FUTURE else "next"
