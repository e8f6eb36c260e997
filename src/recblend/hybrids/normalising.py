"""Puts the scores of different models on one scale, user by user."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from recblend.arrays import Floats, Ints
from recblend.kernels.blending import row_moments
from recblend.scoring.protocol import picked

Normalisation = Literal["standard", "min-max", "none"]

# A spread below this share of the mean is rounding error, which must not be blown up into an opinion.
ROUNDING = 1e-6


@dataclass(frozen=True, eq=False)
class Normalised:
    """`levels + (raw - means) * scales`, with one level, mean and scale a row. A silent row's mean is NaN."""

    raw: Floats
    means: Floats
    scales: Floats
    levels: Floats

    @classmethod
    def of(cls, scores: Floats, method: Normalisation) -> Normalised:
        """From scores of the whole catalogue, so that no shortlist or filter changes an item's value."""
        means, spreads = row_moments(scores)
        origins = means
        if method == "min-max":
            origins = np.fmin.reduce(scores, axis=1).astype(np.float64)
            spreads = np.fmax.reduce(scores, axis=1) - origins
        varies = spreads > np.maximum(ROUNDING * np.abs(means), 1e-30)
        scales = np.divide(1, spreads, out=np.zeros_like(means), where=varies)
        if method == "none":
            origins, scales = np.zeros_like(means), np.ones_like(means)
        levels = np.nan_to_num((means - origins) * scales)
        return cls(scores, *(column.astype(np.float32) for column in (means, scales, levels)))

    @property
    def values(self) -> Floats:
        return (self.raw - self.means[:, None]) * self.scales[:, None] + self.levels[:, None]

    def of_items(self, items: Ints | None) -> Normalised:
        return replace(self, raw=picked(self.raw, items))
