"""How `auto` predicts ratings: a factorisation, mended by what it got wrong on similar items of the same history.

How much each mend counts is learned on held-out ratings.
"""

from dataclasses import replace

import numpy as np

from recblend.auto.mending import Mended
from recblend.data.dataset import Dataset
from recblend.data.splits import TEST_SHARE
from recblend.kernels.pool import threads
from recblend.models.fm import FM
from recblend.models.mf import MF
from recblend.scoring.protocol import Scorer
from recblend.scoring.queries import Queries

FEWEST_HELD_OUT, MOST_HELD_OUT = 200, 20_000
NEGLIGIBLE_SHARE = 0.02  # Holding out no more than this is not worth a second fit.
EFFORT = 4.5e6
FEWEST_SWEEPS = 30  # A shorter chain leaves too few draws to average.


def fit_rating_predictor(data: Dataset) -> Scorer:
    count = len(data.histories.items)
    model, share = factorisation_for(data), min(TEST_SHARE, MOST_HELD_OUT / max(count, 1))
    if share * count < FEWEST_HELD_OUT:
        return model.fit(data)
    hidden = data.rng(*b"ratings").random(count) < share
    rest, refit = replace(data, histories=data.histories.where(~hidden), log=None), share > NEGLIGIBLE_SHARE
    with threads(None):
        trial = Mended.of((replace(model, iterations=model.iterations // 3) if refit else model).fit(rest), rest)
        weights = trial.best_weights(Queries.of(rest), data.histories.where(hidden))
        return replace(Mended.of(model.fit(data), data) if refit else trial, weights=weights)


def factorisation_for(data: Dataset) -> FM | MF:
    """The best that can be had for an effort that grows only with the power 0.4 of the data."""
    size = len(data.histories.items) + 2 * (data.n_users + data.n_items) + len(data.catalogue.features.indices) // 2
    affordable = EFFORT / size**0.6  # dimensions times sweeps
    factors = int(np.clip(affordable // 60, 14, 20))
    iterations = min(int(affordable / (factors + 2)), 100)
    return FM(factors, iterations) if iterations >= FEWEST_SWEEPS else MF(62, 20)
