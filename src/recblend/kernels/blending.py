"""The passes over rows of scores that hybrids make. NaN is no opinion throughout."""

import numpy as np

from recblend.arrays import Doubles, Floats, Ints
from recblend.kernels.jit import kernel


@kernel
def row_moments(scores: Floats) -> tuple[Doubles, Doubles]:
    """Each row's mean and standard deviation; NaN for a row with no opinion."""
    means, deviations = np.empty(len(scores)), np.empty(len(scores))
    for row in range(len(scores)):
        count, total, squares = 0.0, 0.0, 0.0
        for score in scores[row]:
            count += 1.0 if score == score else 0.0
            total += np.float64(score) if score == score else 0.0
        mean = total / count
        for score in scores[row]:
            squares += (score - mean) ** 2 if score == score else 0.0
        means[row], deviations[row] = mean, np.sqrt(squares / count)
    return means, deviations


@kernel
def add_departures(total: Floats, scores: Floats, means: Floats, factors: Floats, trust: Floats) -> None:
    """`total += (scores - means) * factors * trust`, where NaN adds nothing and stays only if both sides are NaN.

    `means` and `factors` have a value for each row; `trust` has one row for all, or one for each.
    """
    for row in range(len(total)):
        sums, own, trusted = total[row], scores[row], trust[min(row, len(trust) - 1)]
        mean, factor = means[row], factors[row]
        for column in range(len(sums)):
            before, added = sums[column], (own[column] - mean) * factor * trusted[column]
            sums[column] = before if added != added else added if before != before else before + added


@kernel
def take_turns(lists: Ints, shares: Doubles, n_items: int) -> tuple[Ints, Ints]:
    """Merges each query's lists (members x queries x depth, padded with -1) into one, and says who picked what.

    The member that is furthest behind its share picks its best item that nobody has picked.
    """
    members, height, depth = lists.shape
    merged, pickers = np.full((height, depth), -1, np.int32), np.full((height, depth), -1, np.int32)
    taken_in = np.full(n_items, -1, np.int32)
    for row in range(height):
        cursors, picks = np.zeros(members, np.int64), np.zeros(members)
        for place in range(depth):
            picker, soonest = -1, np.inf
            for member in range(members):
                own = lists[member, row]
                while cursors[member] < depth and own[cursors[member]] >= 0 and taken_in[own[cursors[member]]] == row:
                    cursors[member] += 1
                turn = (picks[member] + 0.5) / shares[member]
                if cursors[member] < depth and own[cursors[member]] >= 0 and turn < soonest:
                    picker, soonest = member, turn
            if picker < 0:
                break
            item = lists[picker, row, cursors[picker]]
            merged[row, place], pickers[row, place], taken_in[item] = item, picker, row
            picks[picker] += 1
    return merged, pickers
