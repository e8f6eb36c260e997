"""The plainest predictor of ratings: the mean, plus how good the item is, plus how generous the user is."""

from dataclasses import dataclass
from typing import Annotated, Self

import numpy as np

from recblend.arrays import Floats, Ints, Longs
from recblend.data.dataset import Dataset
from recblend.data.histories import Histories
from recblend.kernels.jit import kernel
from recblend.kernels.sparse import Sparse
from recblend.models.totals import item_totals
from recblend.scoring.explanation import Explanation, Part
from recblend.scoring.protocol import Model, Scorer, for_each_query, once_for
from recblend.scoring.queries import Queries
from recblend.scoring.settings import setting

SWEEPS = 6


class RatingScorer(Scorer):
    """A scorer whose score is the predicted rating, before that is held within the scale."""

    def _predict(self, queries: Queries, items: Ints | None) -> Floats:
        return self._score(queries, items)

    @property
    def predicts_ratings(self) -> bool:
        return True


@dataclass(frozen=True)
class Bias(Model):
    """Least squares for `rating = mean + item's bias + user's bias`, with both biases pulled towards 0."""

    name = "bias"
    item_damping: float = setting(3.0, "Average ratings imagined for each item", 0, 1e9, (0.5, 50), True)
    user_damping: float = setting(3.0, "Average ratings imagined for each user", 0, 1e9, (0.5, 50), True)

    def fit(self, data: Dataset) -> Biases:
        self.require_ratings(data)
        mean, counts = mean_rating(data), data.histories.item_counts
        biases = Biases(self, mean, np.zeros(data.n_items, np.float32))
        for _ in range(SWEEPS):
            biases = Biases(self, mean, _damped_means(item_totals(data, biases.surplus), counts, self.item_damping))
        return biases


@dataclass(frozen=True, eq=False)
class Biases(RatingScorer):
    """Has an opinion on every item, for every history."""

    model: Bias
    mean: float
    items: Annotated[Floats, "items"]

    def levels(self, histories: Histories) -> Floats:
        """The rating that each user would give an average item."""
        return _levels(*histories.matrix().arrays, self.items, float(self.mean), float(self.model.user_damping))

    def surplus(self, histories: Histories) -> Sparse:
        """Each rating, less its user's level."""
        levels = np.repeat(self.levels(histories), histories.lengths)
        return histories.matrix(np.subtract(histories.values, levels, out=levels))

    def residuals(self, histories: Histories) -> Sparse:
        """Each rating, less what the biases expect."""
        expected = np.repeat(self.levels(histories), histories.lengths) + self.items[histories.items]
        return histories.matrix(histories.values - expected)

    def predict_unlisted(self, queries: Queries) -> Floats:
        """Each query's rating of an item that is not in the catalogue."""
        return queries.feedback.clip(self.levels(queries.histories))

    def _score(self, queries: Queries, items: Ints | None) -> Floats:
        return for_each_query(self.items, len(queries), items) + self.levels(queries.histories)[:, None]

    def explain(self, query: Queries, item: int) -> Explanation:
        return explain_biases(self.mean, self.levels(query.histories)[0] - self.mean, self.items[item])

    def extend(self, data: Dataset) -> Self:
        """Fits again, so that new ratings count too."""
        return usual_biases(data) if self.model == USUAL else self.model.fit(data)  # type: ignore[return-value]


USUAL = Bias()


def usual_biases(data: Dataset) -> Biases:
    """Fitted once for all the scorers of a recommender."""
    return once_for(USUAL, data, USUAL.fit)


def mean_rating(data: Dataset) -> float:
    ratings, scale = data.histories.values, data.feedback
    return float(ratings.mean(dtype=np.float64)) if len(ratings) else (scale.low + scale.high) / 2


def standardised(data: Dataset) -> tuple[Floats, float, float]:
    """The ratings with mean 0 and deviation 1, so that one set of defaults suits every scale; and those two figures."""
    mean = mean_rating(data)
    centred = data.histories.values - np.float32(mean)
    deviation = float(np.sqrt(np.square(centred).sum(dtype=np.float64) / max(len(centred), 1))) or 1.0
    centred /= np.float32(deviation)
    return centred, mean, deviation


def explain_biases(mean: float, user: float, item: float) -> Explanation:
    return Explanation(
        (
            Part("mean rating", "baseline", float(mean)),
            Part("user bias", "baseline", float(user)),
            Part("item bias", "popularity", float(item)),
        )
    )


@kernel
def _levels(indptr: Longs, items: Ints, ratings: Floats, biases: Floats, mean: float, damping: float) -> Floats:
    levels = np.empty(len(indptr) - 1, np.float32)
    for user in range(len(levels)):
        total, count = 0.0, indptr[user + 1] - indptr[user]
        for event in range(np.uint64(indptr[user]), np.uint64(indptr[user + 1])):
            total += ratings[event] - biases[np.uint32(items[event])]
        levels[user] = mean + (total - count * mean) / (max(count, 1) + damping)
    return levels


def _damped_means(sums: Floats, counts: np.ndarray, damping: float) -> Floats:
    return (sums / (np.maximum(counts, 1) + damping)).astype(np.float32)
