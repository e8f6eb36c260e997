"""The Gibbs step of a factorisation machine, for one dimension of the users or of the items."""

import numpy as np

from recblend.arrays import Floats, Ints, Longs
from recblend.kernels.jit import kernel

TINY = np.float32(1e-5)


@kernel
def gather_evidence(rows: Ints, others: Ints, weights: Floats, errors: Floats, other: Floats, evidence: Floats) -> None:
    """For each row, the curvature and the slope of the likelihood in its value. `other` multiplies that value."""
    evidence[:] = 0
    for event in range(len(errors)):
        row, partner = np.uint32(rows[event]), other[np.uint32(others[event])]
        evidence[row, 0] += weights[event] * partner * partner
        evidence[row, 1] += weights[event] * partner * errors[event]


@kernel
def draw_dimension(
    evidence: Floats,
    indptr: Longs,
    members: Ints,
    amounts: Floats,
    groups: Ints,
    precisions: Floats,
    scales: Floats,
    normals: Floats,
    effects: Floats,
    state: Floats,
) -> tuple[Floats, Floats]:
    """Draws each feature's effect and then each row's value, which is the sum of its effects and a part of its own.

    Features are the rows of (`indptr`, `members`, `amounts`); each has the prior precision of its group, and the rows'
    own parts have that of group 0, times `scales`. Integrating those parts out of an effect's draw makes it mix fast.
    `state` holds the rows' values, their sums of effects, and the means and variances that the values were drawn from.
    Returns the change in each value and, for each group, how many of its weights the data determines and their squares.
    """
    values, sums, means, variances = state[0], state[1], state[2], state[3]
    own, height = precisions[0] * scales, len(values)
    firmness, gaps = np.empty(height, np.float32), np.empty(height, np.float32)
    for row in range(height):
        curvature = evidence[row, 0]
        firmness[row] = curvature * own[row] / (curvature + own[row])
        gaps[row] = means[row] = values[row] - sums[row] + evidence[row, 1] / (curvature + TINY)
    tallies = np.zeros((2, len(precisions)), np.float32)
    for feature in range(len(effects)):
        first, last = np.uint64(indptr[feature]), np.uint64(indptr[feature + 1])
        curvature = slope = np.float32(0)
        for entry in range(first, last):
            weight = firmness[np.uint32(members[entry])] * amounts[entry]
            curvature += weight * amounts[entry]
            slope += weight * gaps[np.uint32(members[entry])]
        variance = np.float32(1) / (curvature + precisions[groups[feature]])
        mean = (slope + curvature * effects[feature]) * variance
        change = mean + normals[height + feature] * np.sqrt(variance) - effects[feature]
        effects[feature] += change
        tallies[0, groups[feature]] += curvature * variance
        tallies[1, groups[feature]] += mean * mean
        for entry in range(first, last):
            gaps[np.uint32(members[entry])] -= change * amounts[entry]
    changes, determined, squares = firmness, np.float32(0), np.float32(0)
    for row in range(height):
        sums[row] += means[row] - gaps[row]
        variances[row] = np.float32(1) / (evidence[row, 0] + own[row])
        share = evidence[row, 0] * variances[row]
        determined += share
        squares += scales[row] * (share * gaps[row]) ** 2
        means[row] = sums[row] + share * gaps[row]
        changes[row] = means[row] + normals[row] * np.sqrt(variances[row]) - values[row]
        values[row] += changes[row]
    tallies[0, 0], tallies[1, 0] = determined, squares
    return changes, tallies


@kernel
def apply_changes(rows: Ints, others: Ints, changes: Floats, other: Floats, errors: Floats) -> None:
    for event in range(len(errors)):
        errors[event] -= changes[np.uint32(rows[event])] * other[np.uint32(others[event])]
