"""Alternating least squares for implicit feedback (Hu, Koren and Volinsky, 2008), with item and user features."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Self

import numpy as np

from recblend.arrays import Flags, Floats, Ints
from recblend.data.dataset import Dataset
from recblend.kernels.lanes import LANES, aligned_zeros, padded
from recblend.kernels.least_squares import EXACT_STEPS, eigenbasis, gram_of, improve_ridge, rotate, solve_rows
from recblend.kernels.lengths import ByLength
from recblend.kernels.pool import threads
from recblend.kernels.products import blanked, cosines, dot_rows, sparse_times_dense, without_zeros
from recblend.kernels.sparse import Sparse
from recblend.memory import require_memory
from recblend.models.solved_histories import SolvedHistories
from recblend.models.totals import like_totals
from recblend.progress import track
from recblend.scoring.explanation import Explanation
from recblend.scoring.protocol import Model, Scorer
from recblend.scoring.queries import Queries, Weighting
from recblend.scoring.settings import setting
from recblend.scoring.topk import filters_of

PREFERENCE = Weighting()
FIRST_LENGTH = 0.05
USUAL_CUT = 6.5
FEWEST_SWEEPS_TO_KEEP_USERS = 10  # Solving for every user exactly costs as much as two sweeps.


@dataclass(frozen=True)
class ALS(Model):
    """Fits 1 to every like and 0 to everything else; an event, like or dislike, adds confidence to its cell."""

    name = "als"
    factors: int = setting(64, "Length of each user's and item's vector", 1, 4096, (8, 256), True)
    iterations: int = setting(10, "Sweeps over users and items", 1, 10_000, (4, 20))
    regularization: float | None = setting(None, "Ridge penalty; by default it follows alpha", 0, 1e9, (3, 500), True)
    alpha: float = setting(10.0, "Confidence that a plain like adds to the 1 of any cell", 0, 1e6, (0.3, 50), True)
    content: float = setting(0.3, "How freely features pull the vectors; 0 leaves them out", 0, 1e3, (0.01, 10), True)

    def fit(self, data: Dataset) -> Factors:
        needed = 4 * padded(self.factors) * (data.n_users + 2 * data.n_items) + 8 * len(data.histories.items)
        require_memory(needed, f"als with {self.factors} factors", "Ask for fewer.")
        preferences = without_zeros(PREFERENCE.matrix(data.histories, data.feedback))
        penalty = self.penalty(int(data.histories.item_counts.max(initial=0)))
        users = _Side(self, penalty, preferences, data.attributes.features)
        items = _Side(self, penalty, preferences.transposed(), data.catalogue.features)
        items.factors[:] = self.first_factors(items.active, data.rng())
        with threads(None):
            for solved, fixed in track([(users, items), (items, users)] * self.iterations, "Fitting factors"):
                solved.improve(fixed.factors, solved.align_with(fixed))
            diagonal = users.align_with(items)
        learned = Factors(self, items.factors, diagonal, items.active, items.weights, penalty * users.weights)
        learned = learned.finished(data)
        return learned.keeping(preferences) if self._keeps_users(preferences, learned) else learned

    def _keeps_users(self, preferences: Sparse, learned: Factors) -> bool:
        """Solving for long histories takes most of a list's time, and their vectors less room than their events."""
        has_long_histories = len(preferences.indices) >= self.factors * len(preferences) > 0
        return has_long_histories and self.iterations >= FEWEST_SWEEPS_TO_KEEP_USERS and not len(learned.user_pulls)

    def penalty(self, top_count: int) -> float:
        """A penalty wipes out each direction whose singular value is below about `penalty / (1 + alpha)`.

        The root of the most popular item's count is a floor under the strongest, so small data gets less.
        """
        by_default = (1 + self.alpha) * min(USUAL_CUT, 0.4 * top_count**0.5)
        return by_default if self.regularization is None else self.regularization

    def first_factors(self, active: Flags, rng: np.random.Generator) -> Floats:
        """Where items start from. Users start from 0."""
        factors = aligned_zeros(len(active), padded(self.factors))
        factors[active, : self.factors] = rng.standard_normal((active.sum(), self.factors), np.float32)
        factors *= FIRST_LENGTH / self.factors**0.5
        return factors


class _Side:
    """The users or the items during training. The penalty pulls each vector towards `its features @ weights`."""

    def __init__(self, model: ALS, penalty: float, preferences: Sparse, features: Sparse) -> None:
        self.model, self.penalty, self.preferences, self.active = model, penalty, preferences, preferences.lengths > 0
        self.factors = aligned_zeros(len(preferences), padded(model.factors))
        self.weights = np.zeros((features.width if model.content else 0, padded(model.factors)), np.float32)
        if len(self.weights):
            self.features = features.unit_rows().where(np.repeat(self.active, features.lengths))
            self.transposed = self.features.transposed()

    def align_with(self, fixed: Self) -> Floats:
        turn, diagonal = eigenbasis(gram_of(fixed.factors), self.model.factors, self.penalty)
        for matrix in fixed.factors, fixed.weights, self.factors, self.weights:
            rotate(matrix, turn)
        return diagonal

    def improve(self, other: Floats, diagonal: Floats) -> None:
        model = self.model
        pull = sparse_times_dense(self.features, self.penalty * self.weights) if len(self.weights) else None
        solve_rows(self.preferences, self.factors, other, diagonal, model.alpha, pull)
        if len(self.weights):
            improve_ridge(self.weights, self.features, self.transposed, self.factors, 1 / model.content)


@dataclass(frozen=True, eq=False)
class Factors(Scorer):
    """A user's vector follows from the history and attributes alone, so it can be solved for when asked."""

    model: ALS
    factors: Annotated[Floats, "items factors"]  # NaN for an item that there is no opinion on
    diagonal: Annotated[Floats, "factors"]  # the trained items' Gram matrix plus the penalty
    trained: Annotated[Flags, "items"]
    item_weights: Annotated[Floats, "item_features factors"]
    user_pulls: Annotated[Floats, "user_features factors"]  # weights times the penalty
    solved: SolvedHistories | None = None  # spares that for histories that are as they were at training

    def profiles(self, queries: Queries) -> Floats:
        """Each query's vector; NaN where there is nothing to go by."""
        preferences = queries.weights(PREFERENCE)
        if self.solved is None:
            return blanked(self._solved(preferences, self._pull(queries)))
        profiles, found = self.solved.find(preferences)
        if not (count := np.count_nonzero(found)):
            return blanked(self._solved(preferences, None))
        if count < len(found):
            changed = np.flatnonzero(~found).astype(np.int32)
            profiles[changed] = self._solved(preferences.take(changed), None)
        return blanked(profiles)

    def keeping(self, preferences: Sparse) -> Self:
        return replace(self, solved=SolvedHistories.of(preferences, self._solved(preferences, None)))

    def _score(self, queries: Queries, items: Ints | None) -> Floats:
        return dot_rows(self.profiles(queries), self.factors, items)

    def best(self, queries: Queries, k: int) -> tuple[Ints, Floats]:
        return self._by_length.best(self.profiles(queries), *filters_of(queries), k)

    def explain(self, query: Queries, item: int) -> Explanation:
        """A score is `y' A⁻¹ b`, and b is a sum over the user's likes. Dislikes act through A."""
        preferences, pull = query.weights(PREFERENCE), self._pull(query)
        lens = self._solved(preferences, self.factors[item : item + 1].copy(), aim=0)
        sources, strengths = preferences.row(0)
        confidences = (1 + self.model.alpha * strengths) * (strengths > 0)
        amounts = confidences * np.nan_to_num(self.factors[sources] @ lens[0])
        parts = Explanation.of_items(self.model.name, "collaborative", sources, amounts)
        if pull is None or not pull.any():
            return parts
        return parts + Explanation.whole("user attributes", "content", pull[0] @ lens[0])

    def similar(self, queries: Queries) -> Floats:
        return cosines(sparse_times_dense(queries.weights(Weighting("seen")), self.factors), self.factors)

    def finished(self, data: Dataset) -> Self:
        """Ends training. An item that was only disliked is fitted to 0, which is not last, so it gets no opinion."""
        self.factors[like_totals(data) == 0] = np.nan
        return self.extend(data)

    def extend(self, data: Dataset) -> Self:
        """Items without training events stand where their features put them."""
        grown = super().extend(data)
        new = np.flatnonzero(~grown.trained).astype(np.int32)
        placed = blanked(_placed(data.catalogue.features.take(new), self.item_weights))
        if np.array_equal(placed, grown.factors[new], equal_nan=True):
            return grown
        factors = aligned_zeros(*grown.factors.shape)
        factors[:], factors[new] = grown.factors, placed
        return replace(grown, factors=factors)

    @cached_property
    def whitened(self) -> Floats:
        """As links, these give a user's solution to first order. That is linear, so any weighting can ask."""
        return np.divide(np.nan_to_num(self.factors), np.sqrt(self.diagonal), dtype=np.float32)

    @cached_property
    def _by_length(self) -> ByLength:
        return ByLength.of(self.factors)

    def _pull(self, queries: Queries) -> Floats | None:
        if queries.attributes is None or not len(self.user_pulls):
            return None
        return _placed(queries.attributes, self.user_pulls)

    def _solved(self, preferences: Sparse, pull: Floats | None, aim: float = 1) -> Floats:
        solved = np.zeros((len(preferences), len(self.diagonal)), np.float32)
        solve_rows(preferences, solved, self.factors, self.diagonal, self.model.alpha, pull, EXACT_STEPS, aim)
        return solved

    def is_sound(self) -> bool:
        width = len(self.diagonal)
        if self.solved is not None and self.solved.vectors.shape[1] != width:
            return False
        return width > 0 and width % LANES == 0 and bool((self.diagonal > 0).all())


def _placed(features: Sparse, weights: Floats) -> Floats:
    return sparse_times_dense(features.unit_rows().where(features.indices < len(weights)), weights)
