"""What the data has. Sources, features and scenarios name what they need of it."""

from dataclasses import dataclass
from importlib.util import find_spec
from typing import Self

import numpy as np

from recblend.auto.defaults import (
    COLD_ITEM_PARTS,
    DECAYS,
    EFFORTS,
    FEWEST_EVENTS_IN_HEAD,
    FEWEST_USERS_FOR_FUTURE,
    FLAT_POPULARITY,
    LINKS_AN_EVENT,
    MOST_EVENTS_OF_SMALL_DATA,
    MOST_USERS_FOR_NEIGHBOURS,
    THOROUGH_NETWORKS,
    Effort,
    EffortName,
)
from recblend.data.dataset import Dataset, Validation
from recblend.data.windows import Window
from recblend.models.als import ALS
from recblend.scoring.topk import MOST_ITEMS_FOR_DENSE_PASSES


@dataclass(frozen=True)
class Profile:
    """Made once from the whole data, so that every validation fold gets the same sources and features."""

    split: Validation
    effort: Effort
    facts: frozenset[str]
    n_folds: int
    n_cold_folds: int  # which hide items
    head: int  # the items that have events enough for dense links
    penalty: float  # of regressions among those
    neighbours: int  # that an item keeps in sparse links
    als_penalty: float | None  # None for the usual one
    sweeps: int  # of `als`

    @classmethod
    def of(cls, data: Dataset, effort_name: EffortName) -> Self:
        split, effort, n_events = split_for(data), EFFORTS[effort_name], len(data.histories.items)
        counts = data.histories.item_counts
        top = int(counts.max(initial=0))
        is_flat = top < FLAT_POPULARITY * np.count_nonzero(data.histories.lengths)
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
            "sessions": any(log.sessions is not None for log in logs),
            "few events": is_small,
            "few users": data.n_users <= MOST_USERS_FOR_NEIGHBOURS,
            "few items": data.n_items <= MOST_ITEMS_FOR_DENSE_PASSES,
            "flat popularity": is_flat,
            "effort": effort_name != "low",
            "high effort": effort_name == "high",
            "jax": effort_name == "high" and find_spec("jax") is not None,
            # For the costlier sources and networks, which add nothing on the `future` split.
            "thorough": effort_name == "high" or (effort_name == "normal" and split != "future" and is_small),
        }
        facts |= {f"{count} numbers": True for count in range(1, len(data.catalogue.numbers) + 1)}
        if facts["thorough"] and effort_name == "normal":
            effort = effort._replace(networks=THOROUGH_NETWORKS)
        effort = effort._replace(networks=effort.networks._replace(decay=DECAYS[split]))
        size = n_events + 5 * (data.n_users + data.n_items)
        n_folds = int(np.clip(round(effort.fold_budget / size), 1, effort.most_folds))
        n_cold_folds = min(COLD_ITEM_PARTS, 1 + n_folds) if facts["content"] else 0
        if split == "future":  # A window has lists for every scenario, and more windows than this would overlap.
            n_folds = -(-n_folds // 2)
        head = int(np.clip(np.count_nonzero(counts >= FEWEST_EVENTS_IN_HEAD), 1000, 3000 if is_small else 5000))
        return cls(
            split=split,
            effort=effort,
            facts=frozenset(fact for fact, holds in facts.items() if holds),
            n_folds=n_folds,
            n_cold_folds=n_cold_folds,
            head=head,
            penalty=float(np.clip(3 * np.median(np.sort(counts)[-head:]), 100, 2000)),
            neighbours=int(np.clip(LINKS_AN_EVENT * n_events / max(int(np.count_nonzero(counts)), 1), 40, 100)),
            als_penalty=ALS().penalty(top) / 2 if is_flat else None,
            sweeps=5 if is_small and effort_name != "low" else 3,
        )

    def has(self, *needs: str) -> bool:
        return self.facts.issuperset(needs)


def split_for(data: Dataset) -> Validation:
    """Unless one is asked for, the closest to live use that leaves enough users to learn from."""
    times = data.histories.times
    if data.split is not None or times is None or not len(times):
        return data.validation
    late = Window.future(data).held_out.lengths
    returning = np.count_nonzero((late > 0) & (late < data.histories.lengths))
    return "future" if returning >= FEWEST_USERS_FOR_FUTURE else "next"
