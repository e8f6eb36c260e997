"""How `auto` predicts ratings: a factorisation, corrected by what it got wrong on similar items of the same history.

How much each correction counts is learned on held-out ratings.
"""

from dataclasses import replace

import numpy as np

from recblend.auto.profile import Profile
from recblend.data.dataset import Dataset
from recblend.data.splits import TEST_SHARE
from recblend.kernels.pool import threads
from recblend.models.fm import FM
from recblend.models.mf import MF
from recblend.models.residuals import ResidualCorrection
from recblend.scoring.precision import with_half_floats
from recblend.scoring.protocol import Scorer
from recblend.scoring.queries import Queries

FEWEST_HELD_OUT, MOST_HELD_OUT = 200, 20_000
NEGLIGIBLE_SHARE = 0.02  # Holding out no more than this is not worth a second fit.
FEWEST_SWEEPS = 30  # A shorter chain leaves too few draws to average.


def fit_rating_predictor(data: Dataset, profile: Profile) -> Scorer:
    return with_half_floats(_predictor(data, factorisation_for(data, profile)))


def quick_rating_model(data: Dataset, profile: Profile) -> FM | MF:
    """Stands in for the predictor in validation folds."""
    if not isinstance(factorisation_for(data, profile), FM):
        return MF(14, 8)
    return FM(6, 16) if profile.has("thorough") else FM(6, 12, chains=1)


def _predictor(data: Dataset, model: FM | MF) -> Scorer:
    count = len(data.histories.items)
    share = min(TEST_SHARE, MOST_HELD_OUT / max(count, 1))
    if share * count < FEWEST_HELD_OUT:
        return model.fit(data)
    hidden = data.rng(*b"ratings").random(count) < share
    rest, refit = replace(data, histories=data.histories.where(~hidden), log=None), share > NEGLIGIBLE_SHARE
    with threads(None):
        trial = ResidualCorrection.of(
            (replace(model, iterations=model.iterations // 3) if refit else model).fit(rest), rest
        )
        weights = trial.best_weights(Queries.of(rest), data.histories.where(hidden))
        return replace(ResidualCorrection.of(model.fit(data), data) if refit else trial, weights=weights)


def factorisation_for(data: Dataset, profile: Profile) -> FM | MF:
    """The best that can be had for an effort that grows only with the power 0.4 of the data."""
    size = len(data.histories.items) + 2 * (data.n_users + data.n_items) + len(data.catalogue.features.indices) // 2
    affordable = profile.effort.rating_budget / size**0.6  # dimensions times sweeps
    factors = int(np.clip(affordable // 60, 14, 20))
    iterations = min(int(affordable / (factors + 2)), profile.effort.most_sweeps)
    return (
        FM(factors, iterations) if iterations >= FEWEST_SWEEPS else MF(62, 20) if profile.has("effort") else MF(14, 8)
    )
