"""Intervals and paired tests. The user is the unit: all of one user's rows, in all folds, count as one observation."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from recblend.arrays import Doubles, Ints

CONFIDENCE = 0.95
SIGNIFICANCE = 1 - CONFIDENCE


@dataclass(frozen=True, eq=False)
class Estimate:
    value: float
    influence: Doubles  # how far each user of the data pulls the value; it adds up to 0
    users: int  # how many of them count
    is_share: bool = False  # whether the value lies between 0 and 1

    @classmethod
    def of_ratio(cls, users: Ints, amounts: Doubles, weights: Doubles, n_users: int, is_share: bool) -> Estimate:
        """All amounts over all weights. With weights of 1 that is a mean."""
        amounts, weights = np.bincount(users, amounts, n_users), np.bincount(users, weights, n_users)
        value = amounts.sum() / weights.sum()
        return cls(float(value), (amounts - value * weights) / weights.sum(), int(np.count_nonzero(weights)), is_share)

    def root(self) -> Estimate:
        root = self.value**0.5
        return replace(self, value=root, influence=self.influence / (2 * root or 1))

    def interval(self) -> tuple[float, float] | tuple[None, None]:
        from scipy.special import stdtrit

        if self.users < 2:
            return None, None
        t, error = float(stdtrit(self.users - 1, 1 - SIGNIFICANCE / 2)), _error(self.influence, self.users)
        if not self.is_share:
            return max(self.value - t * error, 0.0), self.value + t * error
        # Most users score 0, so the plain interval sits too low. Wilson's, on as many coin tosses as would give the
        # same error, leans away from the bounds and keeps a width when nobody has a hit.
        share = min(max(self.value, 0.0), 1.0)
        pull = t * t * (error**2 / (share * (1 - share)) if error > 1e-12 and 0 < share < 1 else 1 / self.users)
        reach = (pull * share * (1 - share) + pull**2 / 4) ** 0.5
        low, high = ((share + pull / 2 + side * reach) / (1 + pull) for side in (-1, 1))
        return max(min(low, share), 0.0), min(max(high, share), 1.0)


def paired_p(first: Estimate, second: Estimate) -> float:
    """Student's paired test, two-sided."""
    from scipy.special import stdtr

    users, gap = min(first.users, second.users), abs(first.value - second.value)
    if users < 2 or gap < 1e-12:
        return 1.0
    error = _error(first.influence - second.influence, users)
    # Where every user differs by the same amount, only the signs say anything.
    return float(2 * stdtr(users - 1, -gap / error)) if error > 1e-12 else 0.5 ** (users - 1)


def tests_against(best: str, estimates: Mapping[str, Estimate]) -> dict[str, float]:
    """Each other model's p-value. The same data picked the best, so Holm's correction covers all pairs of models."""
    tests = sorted((paired_p(estimates[a], estimates[b]), a, b) for a, b in combinations(estimates, 2))
    corrected = np.maximum.accumulate([min(p * (len(tests) - place), 1.0) for place, (p, _, _) in enumerate(tests)])
    return {b if a == best else a: float(p) for p, (_, a, b) in zip(corrected, tests, strict=True) if best in (a, b)}


def _error(influence: Doubles, users: int) -> float:
    return float(np.sqrt(np.square(influence).sum() * users / (users - 1)))
