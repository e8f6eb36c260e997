"""Adds up the members of a weighted hybrid."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from recblend.arrays import Floats, Longs
from recblend.hybrids.normalising import Normalised
from recblend.kernels.blending import add_departures
from recblend.record import Record

LEAST_TRUST = 1e-6  # Above 0, so that a member still answers when all the others are silent.


@dataclass(frozen=True)
class Fusion(Record):
    """The members' weights. With a ramp, that of each but the last is multiplied by `events / (events + ramp)`.

    `user_events` has a count for each row; `item_events` has a row of counts for all rows, or one for each.
    """

    weights: tuple[float, ...]
    user_ramp: float = 0.0
    item_ramp: float = 0.0

    def of_scores(self, members: Sequence[Normalised], user_events: Longs, item_events: Any) -> Floats:
        """Where a member has no opinion on an item, its mean score for the user stands in. To hand its weight to
        the others would give the items that one member knows a wider spread than the rest, and they would flood
        the top of the list."""
        total = np.full(members[0].raw.shape, np.nan, np.float32)
        level = np.zeros(len(total), np.float32)
        shares, trusts = self.shares(members, user_events), self.trusts(item_events, self.item_ramp)
        for member, share, trust in zip(members, shares, trusts, strict=True):
            if share.any():
                add_departures(total, member.raw, member.means, share * member.scales, trust)
                level += share * member.levels
        total += level[:, None]
        return total

    def of_ratings(self, members: Sequence[Floats], user_events: Longs, item_events: Any) -> Floats:
        """Ratings share a scale already, so each is the weighted mean of those members that predict it."""
        by_user, by_item = self.trusts(user_events[:, None], self.user_ramp), self.trusts(item_events, self.item_ramp)
        weights = [
            ~np.isnan(ratings) * np.float32(weight) * of_user * of_item
            for ratings, weight, of_user, of_item in zip(members, self.weights, by_user, by_item, strict=True)
        ]
        return (_as_shares(np.stack(weights), np.nan) * np.nan_to_num(np.stack(members))).sum(axis=0)

    def shares(self, members: Sequence[Normalised], user_events: Longs) -> Floats:
        """Members by users. For each user they add up to 1 over the members that have any opinion."""
        weights = np.array(self.weights, np.float32)[:, None] * self.trusts(user_events, self.user_ramp)
        return _as_shares(weights * ~np.isnan([member.means for member in members]), 0)

    def trusts(self, events: Any, ramp: float) -> list[Floats]:
        """What each member's weight is multiplied by, in the shape of `events`."""
        full = np.ones(events.shape, np.float32)
        ramped = np.maximum(events / (events + ramp), LEAST_TRUST).astype(np.float32) if ramp else full
        return [ramped] * (len(self.weights) - 1) + [full]

    def is_sound(self) -> bool:
        return all(0 <= number < np.inf for number in (*self.weights, self.user_ramp, self.item_ramp))


def _as_shares(weights: Floats, for_none: float) -> Floats:
    sums = weights.sum(axis=0)
    return np.divide(weights, sums, out=np.full_like(weights, for_none), where=sums > 0)
