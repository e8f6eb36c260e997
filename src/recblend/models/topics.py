"""Latent Dirichlet allocation over who liked what: a user is a document, and their items are its words."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from recblend.arrays import Floats, Ints, Longs
from recblend.data.dataset import Dataset
from recblend.kernels.jit import kernel
from recblend.kernels.pool import run_blocks, threads
from recblend.kernels.products import cosines, dot_rows, sparse_times_dense, without_zeros
from recblend.kernels.sparse import Sparse
from recblend.memory import require_memory
from recblend.progress import track
from recblend.scoring.explanation import Explanation
from recblend.scoring.protocol import Model, Scorer
from recblend.scoring.queries import Queries, Weighting
from recblend.scoring.settings import setting

LIKES = Weighting("positive")
SEED_USERS = 1000
SEED_SWEEPS = 8
FOLDING_STEPS = 20
ITEM_PRIOR = 0.05


@dataclass(frozen=True)
class Topics(Model):
    """A score is the chance that the user's next item is this one."""

    name = "topics"
    topics: int = setting(20, "Number of topics", 1, 1024, (5, 100), True)
    iterations: int = setting(25, "Sweeps over all users", 1, 10_000, (5, 50))
    smoothing: float = setting(10.0, "Likes imagined for each user, over all topics", 1e-3, 1e6, (1, 50), True)

    def fit(self, data: Dataset) -> Mixture:
        needed = 32 * self.topics * (data.n_users + data.n_items)
        require_memory(needed, f"topics with {self.topics} topics", "Ask for fewer.")
        likes = without_zeros(LIKES.matrix(data.histories, data.feedback))
        fans = likes.transposed()
        liked = (fans.lengths > 0)[:, None]
        if not liked.any():
            return Mixture(self, np.full((data.n_items, self.topics), np.nan, np.float32))
        with threads(None):
            mixture = self._mixture(self._first_counts(likes, data.rng()), liked)
            # scikit-learn visits users one by one in Python, so the sweeps over all of them are done here.
            for _ in track(range(self.iterations), "Fitting topics"):
                shares = mixture.shares(likes)
                expected = _dots(fans.indptr, fans.indices, mixture.chances, shares)
                counts = mixture.chances * sparse_times_dense(fans.with_values(fans.values / expected), shares)
                mixture = self._mixture(counts + ITEM_PRIOR, liked)
        return mixture

    def _first_counts(self, likes: Sparse, rng: np.random.Generator) -> Floats:
        from sklearn.decomposition import LatentDirichletAllocation

        sample = np.sort(rng.permutation(np.flatnonzero(likes.lengths))[:SEED_USERS]).astype(np.int32)
        allocation = LatentDirichletAllocation(
            self.topics,
            topic_word_prior=ITEM_PRIOR,
            max_iter=SEED_SWEEPS,
            max_doc_update_iter=FOLDING_STEPS,
            random_state=int(rng.integers(2**31)),
        )
        return allocation.fit(likes.take(sample).scipy()).components_.T

    def _mixture(self, counts: Floats, liked: np.ndarray) -> Mixture:
        counts = np.where(liked, counts, np.nan)
        return Mixture(self, np.ascontiguousarray(counts / np.nansum(counts, axis=0, dtype=float), np.float32))


@dataclass(frozen=True, eq=False)
class Mixture(Scorer):
    model: Topics
    chances: Annotated[Floats, "items topics"]  # of each item within each topic; NaN for an item that nobody liked

    def shares(self, likes: Sparse) -> Floats:
        """How much of each history belongs to each topic; NaN where it has no like of a known item."""
        shares = np.empty((len(likes), self.chances.shape[1]), np.float32)

        def fold(start: int, stop: int) -> None:
            _fold(*likes.arrays, self.chances, self.model.smoothing, shares, start, stop)

        run_blocks(fold, len(likes), 256)
        return shares

    def _score(self, queries: Queries, items: Ints | None) -> Floats:
        return dot_rows(self.shares(queries.weights(LIKES)), self.chances, items)

    def explain(self, query: Queries, item: int) -> Explanation:
        """Each like is divided among the topics, and lends the item its chance in those."""
        sources, weights = query.weights(LIKES).row(0)
        shares = self.shares(query.weights(LIKES))[0]
        known = ~np.isnan(self.chances[sources, 0])
        sources, weights = sources[known], weights[known]
        divided = self.chances[sources] * shares
        amounts = (
            weights * (divided @ self.chances[item]) / divided.sum(axis=1) / (weights.sum() + self.model.smoothing)
        )
        parts = Explanation.of_items(self.model.name, "collaborative", sources, amounts)
        return parts.adding_up_to(shares @ self.chances[item], "all topics")

    def similar(self, queries: Queries) -> Floats:
        return cosines(sparse_times_dense(queries.weights(Weighting("seen")), self.chances), self.chances)

    def is_sound(self) -> bool:
        return self.chances.shape[1] > 0


@kernel
def _fold(
    indptr: Longs, items: Ints, likes: Floats, chances: Floats, smoothing: float, out: Floats, start: int, stop: int
) -> None:
    """Expectation and maximisation with the topics held still."""
    topics = chances.shape[1]
    counts = np.empty(topics, np.float32)
    for row in range(start, stop):
        shares, mass = out[row], 0.0
        shares[:] = 1 / topics
        for _ in range(FOLDING_STEPS):
            counts[:], mass = 0, 0.0
            for entry in range(indptr[row], indptr[row + 1]):
                expected = _dot(chances[items[entry]], shares)
                if expected > 0:
                    mass += likes[entry]
                    for topic in range(topics):
                        counts[topic] += likes[entry] / expected * chances[items[entry], topic]
            for topic in range(topics):
                shares[topic] = (shares[topic] * counts[topic] + smoothing / topics) / (mass + smoothing)
        if mass == 0:
            shares[:] = np.nan


@kernel
def _dots(indptr: Longs, indices: Ints, left: Floats, right: Floats) -> Floats:
    """The cells of `left @ right.T` that a sparse matrix has."""
    cells = np.empty(len(indices), np.float32)
    for row in range(len(left)):
        for entry in range(indptr[row], indptr[row + 1]):
            cells[entry] = _dot(left[row], right[indices[entry]])
    return cells


@kernel
def _dot(left: Floats, right: Floats) -> np.float32:
    total = np.float32(0)
    for place in range(len(left)):
        total += left[place] * right[place]
    return total
