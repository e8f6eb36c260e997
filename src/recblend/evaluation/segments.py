"""Groups of users and of items, to show for whom a model fails."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from recblend.arrays import Flags
from recblend.evaluation.truth import Truth

Chooser = Callable[[Truth], Flags | None]

HISTORY, POPULARITY = "history length", "item popularity"
TIERS = ("head", "middle", "tail")


@dataclass(frozen=True)
class Segment:
    by: str = ""
    name: str = ""
    users: Chooser = lambda _: None
    items: Chooser = lambda _: None

    @property
    def label(self) -> str:
        """Its name, for where `by` is not shown."""
        return (
            self.name if self.name.startswith("new") else f"{self.name} {'events' if self.by == HISTORY else 'items'}"
        )


def segments_of(truths: Sequence[Truth]) -> list[Segment]:
    """Users by quartile of history length; items by the third of the training events that they belong to."""
    lengths = np.concatenate([truth.history_lengths[truth.held_out.lengths > 0] for truth in truths])
    lengths = lengths[lengths > 0]
    tops = np.unique(np.quantile(lengths, [0.25, 0.5, 0.75, 1], method="lower")).tolist() if len(lengths) else []
    spans = [(int(lengths[lengths > below].min()), top) for below, top in zip([0, *tops], tops, strict=False)]
    return [
        Segment(HISTORY, "new users", users=partial(_users_within, 0, 0)),
        *(Segment(HISTORY, _span_name(*span), users=partial(_users_within, *span)) for span in spans),
        *(Segment(POPULARITY, name, items=partial(_items_in_tier, tier)) for tier, name in enumerate(TIERS)),
        Segment(POPULARITY, "new items", items=lambda truth: truth.item_counts == 0),
    ]


def _span_name(low: int, high: int) -> str:
    return f"{low:,}" if low == high else f"{low:,} to {high:,}"


def _users_within(low: int, high: int, truth: Truth) -> Flags:
    return (truth.history_lengths >= low) & (truth.history_lengths <= high)


def _items_in_tier(tier: int, truth: Truth) -> Flags:
    """Items with as many events share a tier."""
    counts = truth.item_counts
    items_with = np.bincount(counts)
    events_above = counts.sum() - np.cumsum(items_with * np.arange(len(items_with)))
    return (counts > 0) & (len(TIERS) * events_above[counts] // max(counts.sum(), 1) == tier)
