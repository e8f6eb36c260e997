"""The loops of two-stage ranking. Features are arrays of queries by features by items."""

import numpy as np

from recblend.arrays import Flags, Floats, Ints, Longs
from recblend.kernels.jit import kernel, subroutine

ZERO = np.float32(0)
BITS_OF_ONE = 0x3F800000
KNEE = 0.3  # Scores below this share of the usual size stay about linear.


@subroutine
def _or_zero(score: np.float32) -> np.float32:
    return score if score == score else ZERO


@kernel
def add_standardised(totals: Floats, scores: Floats, weight: float) -> None:
    """No opinion counts as 0. Scores that differ by rounding alone add nothing."""
    for query in range(len(scores)):
        row, total, sums, squares = scores[query], totals[query], ZERO, ZERO
        for item in range(len(row)):
            score = _or_zero(row[item])
            sums += score
            squares += score * score
        mean, size = np.float32(sums / len(row)), squares / len(row)
        variance = size - mean * mean
        factor = np.float32(weight / np.sqrt(variance) if variance > 1e-4 * size + 1e-24 else 0)
        for item in range(len(row)):
            total[item] += (_or_zero(row[item]) - mean) * factor


@kernel
def compress(scores: Floats, reference: Ints, is_raw: Flags, out: Floats) -> None:
    """A signed logarithm of each source's last scores, in units of their size on the reference items, which come first.

    A float's bits, read as an integer, are its logarithm joined up by straight lines: as good here, and quick.
    """
    skipped = scores.shape[2] - out.shape[2]
    for query in range(len(scores)):
        count = 0
        for place in range(reference.shape[1]):
            count += reference[query, place] >= 0
        for source in range(scores.shape[1]):
            row, result, squares = scores[query, source], out[query, source], ZERO
            for item in range(count):
                score = _or_zero(row[item])
                squares += score * score
            unit = np.float32(1 / (KNEE * np.sqrt(squares / count)) if squares > 1e-20 else 0)
            stays = is_raw[source]
            for item in range(len(result)):
                score = _or_zero(row[np.uint64(skipped + item)])
                bits = np.float32(np.float32(1) + abs(score) * unit).view(np.int32)
                logarithm = np.float32(np.int32(bits - BITS_OF_ONE)) * np.float32(2.0**-23)
                result[item] = score if stays else -logarithm if score < 0 else logarithm


@kernel
def pick_item_features(table: Floats, items: Ints, out: Floats, first: int) -> None:
    for query in range(len(items)):
        for place in range(items.shape[1]):
            item = items[query, place]
            for feature in range(table.shape[1]):
                out[query, first + feature, place] = table[item, feature]


@kernel
def compare_with_history(
    table: Floats, compared: int, indptr: Longs, history: Ints, weights: Floats, out: Floats, picked: int, first: int
) -> None:
    """For each feature, which is in `out` from `picked` on: how far an item lies from the weighted mean of the user's
    items, how far in their standard deviations, and how far beyond the highest of those that have any weight."""
    for query in range(len(out)):
        for feature in range(compared):
            mass, total, squares, highest = 1e-3, 0.0, 0.0, -np.inf
            for event in range(indptr[query], indptr[query + 1]):
                weight = weights[event]
                if weight > 0:
                    value = table[history[event], feature]
                    mass += weight
                    total += weight * value
                    squares += weight * value * value
                    highest = value if value > highest else highest
            mean, top = np.float32(total / mass), np.float32(highest if highest > -np.inf else 0)
            scale = np.float32(1 / np.sqrt((abs(squares - total * total / mass) + 0.1) / (mass + 0.1)))
            own, row = out[query, picked + feature], first + 3 * feature
            above, apart, beyond = out[query, row], out[query, row + 1], out[query, row + 2]
            for place in range(len(own)):
                value = own[place]
                above[place] = value - mean
                apart[place] = np.sqrt(abs(value - mean) * scale)
                beyond[place] = np.float32(-1) if value - top < -1 else value - top


@kernel
def softmax_gradients(
    scores: Floats, bounds: Longs, liked: Floats, log_counts: Floats, weights: Floats
) -> tuple[float, Floats, Floats]:
    """The cross-entropy of a softmax over each list, each row's chance, and the derivative by its score.

    A row stands for `exp(log_counts)` items, since items that were not liked are sampled.
    """
    chances, gradients, loss = np.empty_like(scores), np.empty_like(scores), 0.0
    for query in range(len(bounds) - 1):
        rows = slice(bounds[query], bounds[query + 1])
        own, aims, counts, shares = scores[rows], liked[rows], log_counts[rows], chances[rows]
        highest, likes, weight = own.max(), aims.sum(), weights[query]
        for row in range(len(own)):
            shares[row] = np.exp(own[row] - highest + counts[row])
        # Sums stay out of loops that write: those are vectorised or not by where the arrays lie, and round otherwise.
        total = shares.sum()
        for row in range(len(own)):
            loss += weight * aims[row] * (np.log(total) + highest - own[row]) if aims[row] else 0.0
        shares *= np.float32(1) / total
        slopes = gradients[rows]
        for row in range(len(own)):
            slopes[row] = weight * (shares[row] * likes - aims[row])
    return loss, chances, gradients


@kernel
def lay_out(retrieval: Floats, items: Ints, scores: Floats, floor: float) -> None:
    """Writes the shortlisted items' scores over the retrieval scores, and lowers all the others beneath those that
    are above the floor."""
    for query in range(len(retrieval)):
        row, lowest = retrieval[query], np.float32(0)
        for place, item in enumerate(items[query]):
            lowest = min(lowest, scores[query, place]) if item >= 0 and scores[query, place] > floor else lowest
        for item in range(len(row)):
            squashed = row[item] / (np.float32(16) + abs(row[item]))
            row[item] = lowest - np.float32(1) + squashed
        for place, item in enumerate(items[query]):
            if item >= 0:
                row[item] = scores[query, place]


@kernel
def last_of_rows(indptr: Longs, items: Ints, most: int) -> Ints:
    """The last items of each row, padded with -1 to the length of the longest."""
    width = 0
    for row in range(len(indptr) - 1):
        width = max(width, min(indptr[row + 1] - indptr[row], most))
    last = np.full((len(indptr) - 1, width), -1, np.int32)
    for row in range(len(last)):
        for place in range(min(indptr[row + 1] - indptr[row], most)):
            last[row, place] = items[indptr[row + 1] - 1 - place]
    return last
