"""The inner loop of the least-squares solvers: one pass over the rows of factors that a user or item has."""

import numpy as np

from recblend.arrays import Floats, Longs
from recblend.kernels.jit import subroutine
from recblend.kernels.lanes import LANES, load, prefetch, repeated, store, total

GROUP = 4
AHEAD = 8
SPARE = GROUP + AHEAD


@subroutine
def add_misfits(
    other: Floats,
    places: Longs,
    weights: Floats,
    targets: Floats,
    count: int,
    aim: np.float32,
    vector: Floats,
    out: Floats,
    adds: bool,
) -> np.float32:
    """`out += Σ (aim target - weight y·vector) y` if it `adds`. Returns Σ weight (y·vector)².

    The rows y of `other` start at the first `count` of `places`, and are taken a GROUP at a time. So the three lists
    have SPARE further cells, and those that fill up the last group have a weight and a target of 0.
    """
    curvature = np.float32(0)
    for first in range(0, count, GROUP):
        # Unsigned positions spare numba's test for counting from the end.
        one, two, three, four = np.uint64(first), np.uint64(first + 1), np.uint64(first + 2), np.uint64(first + 3)
        a, b, c, d = places[one], places[two], places[three], places[four]
        ahead = np.uint64(AHEAD)
        later = places[one + ahead], places[two + ahead], places[three + ahead], places[four + ahead]
        dot_a = dot_b = dot_c = dot_d = repeated(0)
        for at in range(0, len(vector), LANES):
            for start in later:
                prefetch(other, start + at)
            lanes = load(vector, at)
            dot_a, dot_b = dot_a + lanes * load(other, a + at), dot_b + lanes * load(other, b + at)
            dot_c, dot_d = dot_c + lanes * load(other, c + at), dot_d + lanes * load(other, d + at)
        dots = total(dot_a), total(dot_b), total(dot_c), total(dot_d)
        for place in range(GROUP):
            curvature += weights[np.uint64(first + place)] * dots[place] * dots[place]
        if not adds:
            continue
        of_a = repeated(aim * targets[one] - weights[one] * dots[0])
        of_b = repeated(aim * targets[two] - weights[two] * dots[1])
        of_c = repeated(aim * targets[three] - weights[three] * dots[2])
        of_d = repeated(aim * targets[four] - weights[four] * dots[3])
        for at in range(0, len(vector), LANES):
            lanes = load(out, at) + of_a * load(other, a + at) + of_b * load(other, b + at)
            store(out, at, lanes + of_c * load(other, c + at) + of_d * load(other, d + at))
    return curvature
