"""Labelled candidates for a ranker to learn from, with sampled negatives."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from recblend.arrays import Doubles, Flags, Floats, Ints, Longs
from recblend.kernels.ranking import softmax_gradients
from recblend.kernels.select import highest_columns
from recblend.kernels.sparse import bounds_of, entries_of_rows

CUTOFF = 10
NEGATIVES_A_LIST = 45


class Lists(NamedTuple):
    """Whole lists of candidates, a row for each."""

    features: np.ndarray  # lists by features by candidates
    labels: Floats  # above 0 for a relevant candidate; NaN in a place that holds none
    n_relevant: Longs  # also those that are not among the candidates
    groups: Ints  # Lists that could give each other away share one.
    baseline: Doubles  # the NDCG of a plain rival on each

    def take(self, rows: slice | Flags) -> Lists:
        arrays: list[Any] = [array[rows] for array in self]
        return Lists(*arrays)

    def ndcg(self, scores: Floats) -> Doubles:
        order = highest_columns(np.where(np.isnan(self.labels), np.float32(-np.inf), scores), CUTOFF)[0]
        hits = (np.take_along_axis(self.labels, order, axis=1) > 0) & (order >= 0)
        discounts = 1 / np.log2(np.arange(2, CUTOFF + 2))
        return hits @ discounts / discounts.cumsum()[np.minimum(self.n_relevant, CUTOFF) - 1]


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """Lists as runs of rows: every candidate with a label above 0, and a sample of the others."""

    features: Floats  # rows by features
    labels: Floats
    log_counts: Floats  # of the candidates that each row stands for
    bounds: Longs
    weights: Floats  # of each list
    groups: Ints

    @classmethod
    def sampled(cls, lists: Lists, scores: Floats, rng: np.random.Generator) -> Self:
        """Negatives come mostly from the top of these scores. Lists that hold no positive are left out."""
        is_candidate = ~np.isnan(lists.labels)
        is_positive = lists.labels > 0
        ranks = np.empty(scores.shape, np.int32)
        np.put_along_axis(
            ranks, np.argsort(np.where(is_candidate, -scores, np.inf)), np.arange(scores.shape[1]), axis=1
        )
        chances = (np.arange(scores.shape[1]) + 10.0) ** -0.7
        chances = np.minimum(1, chances * NEGATIVES_A_LIST / chances[:200].sum()).astype(np.float32)[ranks]
        is_useful = is_positive.any(axis=1)
        kept = (is_positive | (rng.random(scores.shape) < chances)) & is_candidate & is_useful[:, None]
        rows, places = np.nonzero(kept)
        log_counts = np.where(is_positive[kept], np.float32(0), -np.log(chances[kept]))
        # Between each user counting the same, as in the metrics, and each like, which is less noisy.
        weights = lists.n_relevant[is_useful].astype(np.float32) ** np.float32(-0.5)
        bounds = bounds_of(kept[is_useful].sum(axis=1))
        return cls(
            lists.features[rows, :, places],
            lists.labels[kept],
            log_counts,
            bounds,
            weights,
            lists.groups[is_useful],
        )

    @classmethod
    def joined(cls, parts: Sequence[TrainingSet]) -> Self:
        arrays: dict[str, Any] = {
            name: np.concatenate([getattr(part, name) for part in parts]) for name in vars(parts[0])
        }
        arrays["bounds"] = bounds_of(np.concatenate([part.lengths for part in parts]))
        return cls(**arrays)

    def __len__(self) -> int:
        return len(self.weights)

    @property
    def lengths(self) -> Longs:
        return np.diff(self.bounds)

    @property
    def masses(self) -> Floats:
        """How much each list counts in the loss."""
        return self.weights * np.add.reduceat(self.labels, self.bounds[:-1])

    def take(self, lists: slice | Ints) -> TrainingSet:
        bounds, rows = entries_of_rows(self.bounds, lists)
        by_row = self.features[rows], self.labels[rows], self.log_counts[rows]
        return TrainingSet(*by_row, bounds, self.weights[lists], self.groups[lists])

    def gradients(self, scores: Floats) -> tuple[float, Floats, Floats]:
        """The softmax loss, each row's chance within its list, and the loss's derivative by each score."""
        return softmax_gradients(scores, self.bounds, self.labels, self.log_counts, self.weights)

    def loss(self, scores: Floats) -> float:
        return self.gradients(scores)[0]
