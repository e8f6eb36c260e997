"""Tests for live experiments, which stay valid however often they are looked at.

The interval inverts a mixture sequential probability ratio test on the logarithm of the ratio of two means. The check
of the traffic's split is a Bayes factor of a Dirichlet-multinomial against the planned shares. Without a true
difference each is a martingale, so by Ville's inequality it passes 1/alpha with a chance of at most alpha, ever. For
the means that rests on the normal approximation, hence the least numbers of users below.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from recblend.arrays import Doubles

ALPHA = 0.05
SPLIT_ALPHA = 0.001
USUAL_LIFT = 0.1  # the mixture's deviation, as a logarithm: lifts of 5% to 25% are found soonest
SPLIT_PRIOR_USERS = 100  # The check is quickest for splits that are off by a few points.
LEAST_USERS = 100  # in each variant
LEAST_ACTIVE_USERS = 30  # in the two together: those whose value is above 0
CAP_QUANTILE = 0.99  # of the values above 0, so that one crawler or bulk buyer does not drown the others


class Sample(NamedTuple):
    """One variant's users, as how many have each value of the goal."""

    values: Doubles
    counts: Doubles

    @classmethod
    def of(cls, per_user: Doubles) -> Sample:
        values, counts = np.unique(per_user, return_counts=True)
        return cls(values.astype(np.float64), counts.astype(np.float64))

    @property
    def users(self) -> int:
        return int(self.counts.sum())

    @property
    def mean(self) -> float:
        return float(self.values @ self.counts) / max(self.users, 1)

    @property
    def relative_variance(self) -> float:
        """Of one user's value, over the squared mean."""
        return float((self.values / self.mean - 1) ** 2 @ self.counts) / (self.users - 1)

    def joined(self, other: Sample) -> Sample:
        return Sample(np.append(self.values, other.values), np.append(self.counts, other.counts))

    def capped(self, cap: float) -> Sample:
        return Sample(np.minimum(self.values, cap), self.counts)


class Lift(NamedTuple):
    """By what share a variant's mean is above the control's: 0.2 is 20% more."""

    estimate: float
    low: float
    high: float


def lift(control: Sample, variant: Sample, alpha: float = ALPHA) -> Lift | None:
    """None while there are too few users to say anything."""
    both = control.joined(variant)
    active = Sample(both.values[both.values > 0], both.counts[both.values > 0])
    if min(control.users, variant.users) < LEAST_USERS or active.users < LEAST_ACTIVE_USERS:
        return None
    cap = float(np.quantile(active.values, CAP_QUANTILE, weights=active.counts, method="inverted_cdf"))
    # Each side gains a user with nothing and a typical active one, so that neither a mean nor a variance is 0.
    added = Sample(np.array([0, active.capped(cap).mean]), np.ones(2))
    control, variant, both = (sample.capped(cap).joined(added) for sample in (control, variant, both))

    log_ratio = math.log(variant.mean / control.mean)
    variance = control.relative_variance / control.users + variant.relative_variance / variant.users
    # Pooled, so that a variant with next to no clicks does not make the experiment look young.
    information = USUAL_LIFT**2 / (both.relative_variance * (1 / control.users + 1 / variant.users))
    margin = math.sqrt(variance * (1 + 1 / information) * (math.log1p(information) - 2 * math.log(alpha)))
    return Lift(*(math.expm1(min(log_ratio + step, 700)) for step in (0, -margin, margin)))


def is_split_off(users: Sequence[int], shares: Sequence[float]) -> bool:
    """Whether the variants' numbers of users are further from their shares than chance explains."""
    log_factor = math.lgamma(SPLIT_PRIOR_USERS) - math.lgamma(SPLIT_PRIOR_USERS + sum(users))
    for count, share in zip(users, shares, strict=True):
        prior = SPLIT_PRIOR_USERS * share
        log_factor += math.lgamma(prior + count) - math.lgamma(prior) - count * math.log(share)
    return log_factor > -math.log(SPLIT_ALPHA)
