"""Boils any number of draws down to one small model.

A draw says that a user's ratings are `taste @ loadings`, with a taste near `features @ pulls`. Factors turn from draw
to draw, so they cannot be averaged. They are stacked instead, and the stack is cut to its strongest directions.
"""

from dataclasses import dataclass

import numpy as np

from recblend.arrays import Floats, Longs
from recblend.models.fm_chain import Chain
from recblend.models.tastes import CONFORMITY, FIRST_FACTOR


@dataclass(frozen=True, eq=False)
class Summary:
    """Sums over draws, in units in which a user's own part has variance 1."""

    draws: int
    loadings: Floats  # dimensions by the items, followed by the effects of their content
    pulls: Floats  # dimensions by the users' features
    verdicts: Floats  # the typical user's rating, for each column of the loadings
    blur: Floats
    trust: Floats
    noise: float

    @classmethod
    def of(cls, chain: Chain, typical_features: Floats, content: slice) -> Summary:
        """`content` picks the items' features that a new item can have."""
        users, items = chain.users, chain.items
        scales = users.precisions[:, :1] ** np.float32(-0.5)
        values = np.hstack([items.means, items.effects[:, content]])
        variances = items.variances * scales**2
        blur = np.column_stack([variances[CONFORMITY], variances[FIRST_FACTOR:].mean(axis=0)])
        effects = users.effects.copy()
        effects[CONFORMITY, 0] += 1
        verdicts = effects @ typical_features @ values
        return cls(1, values * scales, effects / scales, verdicts, blur, items.trust.copy(), chain.noise)

    def joined(self, other: Summary, width: int, counts: Longs) -> Summary:
        stack = np.vstack([self.loadings[FIRST_FACTOR:], other.loadings[FIRST_FACTOR:]])
        weighted = stack[:, : len(counts)] * (counts + 1).astype(np.float32) ** np.float32(0.25)
        turn = np.ascontiguousarray(np.linalg.eigh(weighted @ weighted.T)[1].T[::-1][: width - FIRST_FACTOR])

        def merged(mine: Floats, theirs: Floats) -> Floats:
            factors = turn @ np.vstack([mine[FIRST_FACTOR:], theirs[FIRST_FACTOR:]])
            return np.vstack([mine[:FIRST_FACTOR] + theirs[:FIRST_FACTOR], factors])

        return Summary(
            self.draws + other.draws,
            merged(self.loadings, other.loadings),
            merged(self.pulls, other.pulls),
            self.verdicts + other.verdicts,
            self.blur + other.blur,
            self.trust + other.trust,
            self.noise + other.noise,
        )

    def mean_of(self, dimensions: Floats, width: int) -> Floats:
        """The loadings or the pulls, with a column for each dimension. Stacked ones share the divisor between them."""
        mean = np.zeros((dimensions.shape[1], width), np.float32)
        mean[:, : len(dimensions)] = dimensions.T / np.sqrt(self.draws)
        mean[:, :FIRST_FACTOR] /= np.sqrt(self.draws)
        return mean
