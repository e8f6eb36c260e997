"""Corrects a factorisation's ratings with what it cannot see.

A user who rated an item above its prediction tends to do the same for its sequel, or for an item that people rate in
the same sitting. And ratings bend where a scale ends, and where evidence is thin.
"""

from dataclasses import dataclass
from typing import Annotated, Self

import numpy as np

from recblend.arrays import Floats, Ints, Longs
from recblend.data.dataset import Dataset
from recblend.data.histories import Histories
from recblend.kernels.neighbours import strongest_products
from recblend.kernels.pool import run_blocks
from recblend.kernels.sparse import Sparse, row_of_entries
from recblend.kernels.votes import linked_votes
from recblend.models.bias import RatingScorer, standardised
from recblend.models.sequence import Sequence
from recblend.models.similarity import norms_of
from recblend.models.tastes import Tastes
from recblend.scoring.explanation import Explanation, Kind
from recblend.scoring.links import SparseLinks
from recblend.scoring.protocol import Learned
from recblend.scoring.queries import Queries, Weighting
from recblend.scoring.topk import QUERIES_A_BLOCK

NEIGHBOURS = 24
BENDS = 8
RIDGE = 400.0  # held-out ratings imagined on which no correction helps
# Products of two entries that finding neighbours may cost: at least, and for each entry.
LEAST_WORK, WORK_AN_ENTRY = 1e8, 150


@dataclass(frozen=True, eq=False)
class Neighbourhood(Learned):
    """A row for each item, holding the items most like it in one respect."""

    signal: str
    kind: Kind
    links: Annotated[Sparse, "items items"]


@dataclass(frozen=True, eq=False)
class ResidualCorrection(RatingScorer):
    """Adds a weighted sum of terms to the factorisation's rating: one for each neighbourhood, then the bends."""

    base: Tastes
    neighbourhoods: tuple[Neighbourhood, ...]
    counts: Annotated[Ints, "items"]  # of ratings in training; -1 for an item added since
    deviation: float
    weights: Annotated[Floats, "terms"]

    @classmethod
    def of(cls, base: Tastes, data: Dataset) -> Self:
        """With no correction counting yet."""
        neighbourhoods, counts = _neighbourhoods(data), data.histories.item_counts.astype(np.int32)
        return cls(
            base, neighbourhoods, counts, standardised(data)[2], np.zeros(len(neighbourhoods) + BENDS, np.float32)
        )

    def best_weights(self, known: Queries, held_out: Histories) -> Floats:
        """A ridge regression of what the factorisation gets wrong."""
        users = np.flatnonzero(held_out.lengths).astype(np.int32)

        def examples(start: int, stop: int) -> Floats:
            queries, asked = known.take(users[start:stop]), held_out.take(users[start:stop])
            tastes, _, residuals = self.base.solved(queries)
            ratings = self.base.expected(tastes[asked.users], asked.items[:, None])[:, 0]
            terms = self._terms(queries, residuals, asked.indptr, asked.items, ratings)
            return np.vstack([terms, asked.values - ratings])

        table = np.hstack(run_blocks(examples, len(users), QUERIES_A_BLOCK)).astype(np.float64)
        products = table[:-1] @ table.T
        # The floor keeps a term that was hardly ever seen from getting a large weight.
        sizes = np.maximum(products.diagonal() / table.shape[1], (0.03 * self.deviation) ** 2)
        return np.linalg.solve(products[:, :-1] + np.diag(RIDGE * sizes), products[:, -1]).astype(np.float32)

    def _score(self, queries: Queries, items: Ints | None) -> Floats:
        tastes, _, residuals = self.base.solved(queries)
        ratings = self.base.expected(tastes, items)
        asked = np.tile(np.arange(len(self.counts), dtype=np.int32), len(queries)) if items is None else items.ravel()
        terms = self._terms(queries, residuals, np.arange(len(queries) + 1) * ratings.shape[1], asked, ratings.ravel())
        return ratings + (self.weights @ terms).reshape(ratings.shape)

    def _terms(self, queries: Queries, residuals: Sparse, firsts: Longs, asked: Ints, ratings: Floats) -> Floats:
        """A row for each term and a column for each pair, in the units of the ratings."""
        votes = [linked_votes(*residuals.arrays, *one.links.arrays, firsts, asked) for one in self.neighbourhoods]
        rows, lengths, counts = row_of_entries(firsts), residuals.lengths, self.counts[asked]
        height = (queries.feedback.clip(ratings) - np.float32(self.base.mean)) / np.float32(self.deviation)
        # Held to a few deviations, where the bend stays gentler than the rating's own slope.
        height = np.clip(height, -3, 3)
        unsteadiness = (norms_of(residuals) / np.sqrt(lengths + 2) / self.deviation)[rows]
        bends = np.ones_like(height), height, height**2, unsteadiness, unsteadiness * height
        thinness = 1 / (1 + lengths[rows]), 1 / (1 + np.maximum(counts, 0)), np.maximum(counts + 1, 1) ** -0.25
        return np.vstack([*votes, self.deviation * np.vstack([*bends, *thinness])], dtype=np.float32)

    def explain(self, query: Queries, item: int) -> Explanation:
        parts, (rated, residuals) = self.base.explain(query, item), self.base.solved(query).residuals.row(0)
        for neighbourhood, weight in zip(self.neighbourhoods, self.weights, strict=False):
            links = neighbourhood.links.take(slice(item, item + 1)).dense()[0, rated]
            amounts = weight * links * residuals / (links.sum() + 1)
            parts += Explanation.of_items(neighbourhood.signal, neighbourhood.kind, rated, amounts)
        return parts.adding_up_to(self.score(query, np.array([item], np.int32))[0, 0], "calibration")

    def similar(self, queries: Queries) -> Floats:
        return self.base.similar(queries)

    def is_sound(self) -> bool:
        return len(self.weights) == len(self.neighbourhoods) + BENDS and self.deviation > 0


def _neighbourhoods(data: Dataset) -> tuple[Neighbourhood, ...]:
    audiences = Weighting("seen").matrix(data.histories, data.feedback).transposed()
    found = [Neighbourhood("rated by the same people", "collaborative", _nearest(audiences))]
    if data.has_times:
        links = Sequence(5, 1.0, 0, 0.5, NEIGHBOURS, "seen").fit(data).links
        assert isinstance(links, SparseLinks)
        found.append(Neighbourhood("rated in one sitting", "collaborative", links.matrix))
    if data.catalogue.has_content:
        features = data.catalogue.features
        rarity = np.log((1 + len(features)) / np.bincount(features.indices, minlength=features.width).clip(1))
        found.append(Neighbourhood("similar content", "content", _nearest(features.scaled(columns=rarity**2))))
    return tuple(found)


def _nearest(vectors: Sparse) -> Sparse:
    """Squared cosines between rows. The commonest columns cost most and tell least, so they go where work is short."""
    costs = np.bincount(vectors.indices, minlength=vectors.width).astype(np.float64) ** 2
    order = np.argsort(costs, kind="stable")
    kept = np.empty(vectors.width, np.bool_)
    kept[order] = np.cumsum(costs[order]) <= LEAST_WORK + WORK_AN_ENTRY * len(vectors.indices)
    vectors = vectors.where(kept[vectors.indices]).unit_rows()
    links = strongest_products(vectors, vectors.transposed(), NEIGHBOURS, label="Finding items that are rated alike")
    return links.with_values(links.values**2)
