"""Turns raw scores and traits into the ranker's features, which are queries by features by items."""

import numpy as np

from recblend.arrays import Floats, Ints, Longs
from recblend.kernels.jit import kernel

ZERO = np.float32(0)
BITS_OF_ONE = 0x3F800000
KNEE = 0.3  # Scores below this share of the usual size stay about linear.


@kernel
def add_standardised(totals: Floats, scores: Floats, weight: float) -> None:
    """No opinion counts as 0. Scores that differ by rounding alone add nothing."""
    for query in range(len(scores)):
        row, total, sums, squares = scores[query], totals[query], ZERO, ZERO
        for item in range(len(row)):
            score = row[item] if row[item] == row[item] else ZERO
            sums += score
            squares += score * score
        mean, size = np.float32(sums / len(row)), squares / len(row)
        variance = size - mean * mean
        factor = np.float32(weight / np.sqrt(variance) if variance > 1e-4 * size + 1e-24 else 0)
        for item in range(len(row)):
            total[item] += ((row[item] if row[item] == row[item] else ZERO) - mean) * factor


@kernel
def compress(scores: Floats, reference: Longs, out: Floats) -> None:
    """A signed logarithm of each query's last scores, in units of the size of its first `reference[query]`.

    A float's bits, read as an integer, are its logarithm joined up by straight lines: as good here, and quick.
    """
    skipped = scores.shape[2] - out.shape[2]
    sizes = np.empty(out.shape[2], np.float32)
    bits = sizes.view(np.int32)
    for query in range(len(scores)):
        for signal in range(scores.shape[1]):
            whole, squares = scores[query, signal], ZERO
            for item in range(reference[query]):
                squares += whole[item] * whole[item] if whole[item] == whole[item] else ZERO
            unit = np.float32(1 / (KNEE * np.sqrt(squares / reference[query])) if squares > 1e-20 else 0)
            row, result = whole[skipped:], out[query, signal]
            for item in range(len(row)):
                sizes[item] = np.float32(1) + (abs(row[item]) if row[item] == row[item] else ZERO) * unit
            for item in range(len(row)):
                logarithm = np.float32(bits[item] - BITS_OF_ONE) * np.float32(2.0**-23)
                result[item] = -logarithm if row[item] < 0 else logarithm


@kernel
def pick_traits(traits: Floats, items: Ints, out: Floats, first: int) -> None:
    for query in range(len(items)):
        for place, item in enumerate(items[query]):
            for trait in range(traits.shape[1]):
                out[query, first + trait, place] = traits[item, trait]


@kernel
def compare_traits(
    traits: Floats, compared: int, indptr: Longs, history: Ints, weights: Floats, out: Floats, picked: int, first: int
) -> None:
    """For each trait, already in `out` from `picked` on: how far an item lies from the weighted mean of the user's
    items, how far in their standard deviations, and how far beyond the highest of those that have any weight."""
    for query in range(len(out)):
        for trait in range(compared):
            mass, total, squares, highest = 1e-3, 0.0, 0.0, -np.inf
            for event in range(indptr[query], indptr[query + 1]):
                if weights[event] > 0:
                    value = traits[history[event], trait]
                    mass += weights[event]
                    total += weights[event] * value
                    squares += weights[event] * value * value
                    highest = max(highest, value)
            mean, top = np.float32(total / mass), np.float32(highest if highest > -np.inf else 0)
            scale = np.float32(1 / np.sqrt((abs(squares - total * total / mass) + 0.1) / (mass + 0.1)))
            own, row = out[query, picked + trait], first + 3 * trait
            above, apart, beyond = out[query, row], out[query, row + 1], out[query, row + 2]
            for place in range(len(own)):
                above[place] = own[place] - mean
                apart[place] = np.sqrt(abs(own[place] - mean) * scale)
                beyond[place] = max(own[place] - top, np.float32(-1))


@kernel
def choice_gradients(
    scores: Floats, bounds: Longs, liked: Floats, log_counts: Floats, weights: Floats
) -> tuple[float, Floats, Floats, Floats]:
    """The cross-entropy of a softmax over each list, each row's chance, and the first and second derivatives.

    A row stands for `exp(log_counts)` items, since items that were not liked are sampled.
    """
    chances, first, second, loss = np.empty_like(scores), np.empty_like(scores), np.empty_like(scores), 0.0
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
        slopes, bends = first[rows], second[rows]
        for row in range(len(own)):
            expected = shares[row] * likes
            slopes[row], bends[row] = weight * (expected - aims[row]), weight * expected * (np.float32(1) - shares[row])
    return loss, chances, first, second


@kernel
def lay_out(rough: Floats, items: Ints, scores: Floats) -> None:
    """Writes the shortlisted items' scores over the rough ones, and lowers all the others beneath them."""
    for query in range(len(rough)):
        row, lowest = rough[query], np.float32(0)
        for place, item in enumerate(items[query]):
            lowest = min(lowest, scores[query, place]) if item >= 0 else lowest
        for item in range(len(row)):
            squashed = row[item] / (np.float32(16) + abs(row[item]))
            row[item] = lowest - np.float32(1) + squashed
        for place, item in enumerate(items[query]):
            if item >= 0:
                row[item] = scores[query, place]
