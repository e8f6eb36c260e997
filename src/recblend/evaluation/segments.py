"""Groups of users and of items, to show for whom a model fails."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from recblend.arrays import Flags, Longs
from recblend.evaluation.truth import Truth

Chooser = Callable[[Truth], Flags | None]

HISTORY, POPULARITY = "history length", "item popularity"
TIERS = ("head", "middle", "tail")
FEWEST_IN_A_SEGMENT = 20  # users; with fewer, an interval spans most of the scale


@dataclass(frozen=True)
class Segment:
    by: str = ""
    name: str = ""
    label: str = ""  # the name in full, for where `by` is not shown
    users: Chooser = lambda _: None
    items: Chooser = lambda _: None

    @property
    def is_cold(self) -> bool:
        """Whether its users or items have no events in training."""
        return self.name.startswith("new")


def segments_of(truths: Sequence[Truth]) -> list[Segment]:
    """Users by quartile of history length; items by the third of the training events that they belong to."""
    lengths, nouns = _mean_history_lengths(truths), truths[0].nouns
    new_users, new_items = f"new {nouns.subject}s", f"new {nouns.listed}s"
    segments = [Segment(HISTORY, new_users, new_users, users=lambda truth: truth.history_lengths == 0)]
    for low, high in _quartiles(lengths[lengths > 0]):
        name = f"{low:,}" if low == high else f"{low:,} to {high:,}"
        members = (lengths >= low) & (lengths <= high)
        label = f"{name} {nouns.listed}{'s' * (high > 1)}"
        segments.append(Segment(HISTORY, name, label, users=partial(_with_history, members)))
    for tier, name in enumerate(TIERS):
        segments.append(Segment(POPULARITY, name, f"{name} {nouns.listed}s", items=partial(_items_in_tier, tier)))
    return [*segments, Segment(POPULARITY, new_items, new_items, items=lambda truth: truth.item_counts == 0)]


def _mean_history_lengths(truths: Sequence[Truth]) -> Longs:
    """Over the folds that test each user, so that a user is in one group however many folds there are."""
    totals, folds = np.zeros((2, len(truths[0].users)))
    for truth in truths:
        tested = (truth.held_out.lengths > 0) & (truth.history_lengths > 0)
        totals += truth.history_lengths * tested
        folds += tested
    return np.round(totals / np.maximum(folds, 1)).astype(np.int64)


def _quartiles(lengths: Longs) -> list[tuple[int, int]]:
    """The least and the greatest length in each. Equal lengths stay together, so there may be fewer than four."""
    if not len(lengths):
        return []
    tops = np.unique(np.quantile(lengths, [0.25, 0.5, 0.75, 1], method="lower")).tolist()
    return [(int(lengths[lengths > below].min()), top) for below, top in zip([0, *tops], tops, strict=False)]


def _with_history(members: Flags, truth: Truth) -> Flags:
    return members & (truth.history_lengths > 0)


def _items_in_tier(tier: int, truth: Truth) -> Flags:
    """Items with as many events share a tier."""
    counts = truth.item_counts
    items_with = np.bincount(counts)
    events_above = counts.sum() - np.cumsum(items_with * np.arange(len(items_with)))
    return (counts > 0) & (len(TIERS) * events_above[counts] // max(counts.sum(), 1) == tier)
