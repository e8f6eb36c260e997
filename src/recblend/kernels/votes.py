"""The mean opinion of neighbours: of users near a user, or of items near an item."""

import numpy as np

from recblend.arrays import Floats, Ints, Longs
from recblend.kernels.jit import kernel
from recblend.kernels.select import column_of, offer, order_key


@kernel
def nearest_votes(
    closeness: Floats, indptr: Longs, raters: Ints, opinions: Floats, items: Ints, k: int, damping: float
) -> Floats:
    """`sum(closeness * opinion) / (sum(closeness) + damping)` over each item's k closest raters, if above 0."""
    votes = np.empty(items.shape, np.float32)
    heap = np.empty(k, np.int64)
    for row in range(len(items)):
        near = closeness[row]
        for place in range(items.shape[1]):
            start, size = indptr[items[row, place]], np.int64(0)
            for rank in range(indptr[items[row, place] + 1] - start):
                if near[raters[start + rank]] > 0:
                    size = offer(heap, size, order_key(near[raters[start + rank]], rank))
            total, weight = 0.0, damping
            for key in heap[:size]:
                entry = start + column_of(key)
                total += near[raters[entry]] * opinions[entry]
                weight += near[raters[entry]]
            votes[row, place] = total / weight
    return votes


@kernel
def linked_votes(
    indptr: Longs,
    rated: Ints,
    opinions: Floats,
    bounds: Longs,
    neighbours: Ints,
    links: Floats,
    firsts: Longs,
    asked: Ints,
) -> Floats:
    """`sum(link * opinion) / (sum(link) + 1)` over those of an item's neighbours that are in a row's history.

    Each row is asked for the items `asked[firsts[row] : firsts[row + 1]]`.
    """
    votes, own = np.empty(len(asked), np.float32), np.zeros((len(bounds) - 1, 2), np.float32)
    for row in range(len(indptr) - 1):
        for entry in range(indptr[row], indptr[row + 1]):
            own[rated[entry], 0], own[rated[entry], 1] = opinions[entry], 1
        for place in range(firsts[row], firsts[row + 1]):
            total, weight = np.float32(0), np.float32(1)
            for entry in range(np.uint64(bounds[asked[place]]), np.uint64(bounds[asked[place] + 1])):
                total += links[entry] * own[np.uint32(neighbours[entry]), 0]
                weight += links[entry] * own[np.uint32(neighbours[entry]), 1]
            votes[place] = total / weight
        for entry in range(indptr[row], indptr[row + 1]):
            own[rated[entry], 0] = own[rated[entry], 1] = 0
    return votes


@kernel
def likelihood_votes(indptr: Longs, log_odds: Floats, n_likes: Floats) -> Floats:
    """From the log odds of each row's neighbours to their votes, of which the highest is about 1."""
    votes = np.empty_like(log_odds)
    for row in range(len(n_likes)):
        # A history's events are not independent, so a long one must not make the odds extreme.
        temper = np.float32(min(1, 1.5 / np.sqrt(n_likes[row] + 1e-3)))
        first = second = np.float32(0)
        for odds in log_odds[indptr[row] : indptr[row + 1]]:
            first, second = max(first, odds), max(second, min(first, odds))
        top = temper * (second if second > 0 else first)  # The likeliest is often the user, and would drown the rest.
        for entry in range(indptr[row], indptr[row + 1]):
            votes[entry] = np.exp(min(temper * log_odds[entry] - top, np.float32(0))) - np.exp(-top)
    return votes
