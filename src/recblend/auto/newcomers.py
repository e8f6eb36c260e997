"""Evidence on items that training never met: their content, and how items with such content have fared."""

from dataclasses import dataclass
from typing import Annotated, Self

import numpy as np

from recblend.arrays import Flags, Floats, Ints
from recblend.auto.clock import Clock
from recblend.auto.evidence import Evidence, Signal
from recblend.auto.signals import whitened
from recblend.auto.traits import Trait, Traits, audience_of, mean_by_item, number_traits
from recblend.data.dataset import Dataset
from recblend.kernels.neighbours import strongest_products
from recblend.kernels.products import dot_rows, sparse_times_dense, without_zeros
from recblend.kernels.sparse import Sparse
from recblend.models.als import ALS, Factors
from recblend.models.content import Content, Resemblance
from recblend.models.content_ridge import ContentRidge, Tastes
from recblend.scoring.links import Links, LinkScorer, SparseLinks
from recblend.scoring.protocol import Learned, Scorer
from recblend.scoring.queries import Weighting

REFERENCE_STREAM = 104
REFERENCE_ITEMS, FACTORS, KIN, MOST_DONORS, MOST_BLOCKS = 64, 48, 30, 30_000, 4
COMPARED_FATES = 2
WORDY = ("title", "text", "pairs")  # kinds of content in which a sequel or a variant shows


@dataclass(frozen=True, eq=False)
class BorrowedLinks(Links):
    """From the factors of the user's items to those that content lends to new ones."""

    own: Annotated[Floats, "items factors"]
    borrowed: Annotated[Floats, "items factors"]

    def spread(self, weights: Sparse, items: Ints | None) -> Floats:
        return dot_rows(sparse_times_dense(weights, self.own), self.borrowed, items)


@dataclass(frozen=True, eq=False)
class Teachers(Learned):
    """What the known items teach about any item with content."""

    known: Annotated[Flags, "items"]
    donors: Annotated[Flags, "items"]  # the known items among which an item's kin are sought
    reference: Annotated[Ints, "reference -> items"]
    ridge: Tastes
    profile: Resemblance
    highest: Resemblance
    als: Factors
    factors: Annotated[Floats, "items factors"]  # of the known items
    strengths: Annotated[Floats, "factors"]
    fates: Annotated[Floats, "items fates"]  # how each known item fared
    coefficients: Annotated[Floats, "features targets"]  # of the regression of factors and fates on content
    clock: Clock | None

    @classmethod
    def of(cls, data: Dataset) -> Self:
        histories, rng = data.histories, data.rng(REFERENCE_STREAM)
        known, likes = histories.item_counts > 0, without_zeros(Weighting().matrix(histories, data.feedback))
        donors = np.zeros_like(known)
        donors[np.argsort(-histories.item_counts, kind="stable")[:MOST_DONORS]] = True
        reference = np.sort(rng.permutation(np.flatnonzero(known))[:REFERENCE_ITEMS]).astype(np.int32)
        als = ALS(FACTORS, 5).fit(data)
        factors = whitened(als) * known[:, None]
        strengths = np.linalg.norm(sparse_times_dense(likes, factors), axis=0)
        clock = None if histories.times is None else Clock.of(histories.times)
        fates, ridge = _fates(data, known, clock), ContentRidge().fit(data)
        targets = sparse_times_dense(ridge.features.transposed(), np.hstack([factors, fates * known[:, None]]))
        coefficients = np.ascontiguousarray(ridge.coefficients(np.ascontiguousarray(targets.T)).T)
        scorers = ridge, Content().fit(data), Content("highest", numbers=False).fit(data), als
        strengths /= max(strengths.max(initial=0), 1e-12)
        return cls(known, donors & known, reference, *scorers, factors, strengths, fates, coefficients, clock)

    def evidence(self, data: Dataset, length: int, pool: Flags | None = None) -> Evidence:
        pool = ~self.known if pool is None else pool
        kin, kinship = self._kin(self.profile.vectors, pool, 0.02)
        factors, fates = np.nan_to_num(self.factors), np.nan_to_num(self.fates)
        predicted = sparse_times_dense(self.ridge.features, self.coefficients)
        borrowed, rank = np.ascontiguousarray(predicted[:, : len(self.strengths)]), len(self.strengths)
        signals = (
            Signal("content-ridge", "content", self.ridge, 2.0),
            Signal("content, by tastes", "content", self._asking(BorrowedLinks(factors, borrowed)), 1.0),
            Signal("content, by tastes", "content", self._asking(BorrowedLinks(factors * self.strengths**2, borrowed))),
            Signal("content, by tastes", "content", self.als, 0.5),
            Signal("content", "content", self._asking(SparseLinks(kin.transposed()))),
            Signal("content", "content", self.profile),
            Signal("content", "content", self.highest),
        )
        appeal = np.arcsinh(3 * np.nan_to_num(self.ridge.appeal) * np.count_nonzero(self.known))
        prospects = [*predicted[:, rank:].T, *sparse_times_dense(kin, fates).T, kinship, appeal]
        traits = number_traits(data) + [
            Trait("prospects of such content", "content", values, compared=place < COMPARED_FATES)
            for place, values in enumerate(prospects)
        ]
        for block in [block for block in data.catalogue.blocks if block.kind in WORDY][:2]:
            namesakes, closeness = self._kin(block.matrix(tfidf=True).unit_rows(), pool, 0.2)
            theirs = sparse_times_dense(namesakes, fates).T[COMPARED_FATES:]
            traits += [Trait("prospects of such content", "content", values) for values in (*theirs, closeness)]
        for block in data.catalogue.blocks[:MOST_BLOCKS]:
            traits.append(Trait("prospects of such content", "content", np.log1p(block.matrix().lengths)))
        return Evidence(signals, Traits.of(traits, self.clock), pool, length, self.reference)

    def _kin(self, vectors: Sparse, pool: Flags, doubt: float) -> tuple[Sparse, Floats]:
        """The weights of the known items most like each new one, and the log of how alike they are in all."""
        wanted = pool.copy()
        wanted[self.reference] = True
        left, right = (vectors.where(np.repeat(rows, vectors.lengths)) for rows in (wanted, self.donors))
        cosines = strongest_products(left, right.transposed(), KIN)
        kin = cosines.with_values(cosines.values**3)
        mass = kin.row_sums() + doubt
        return kin.scaled(rows=1 / mass), np.log(mass)

    def _asking(self, links: Links) -> Scorer:
        return LinkScorer("content", "content", links, Weighting(), np.ones(len(self.known), np.bool_))

    def is_sound(self) -> bool:
        return self.coefficients.shape == (self.ridge.features.width, self.factors.shape[1] + self.fates.shape[1])


def _fates(data: Dataset, known: Flags, clock: Clock | None) -> Floats:
    """Who had each item and when, how many they were, and how they liked it."""
    histories = data.histories
    likes = Weighting().matrix(histories, data.feedback)
    moments = np.zeros(len(likes.values)) if clock is None or histories.times is None else clock.read(histories.times)
    sizes = np.log1p(histories.item_counts), np.sqrt(np.maximum(likes.column_sums(), 0))
    standard = [(size - size[known].mean()) / max(size[known].std(), 1e-6) for size in sizes]
    fates = [audience_of(data), 5 * mean_by_item(data, moments, 1), *standard, 3 * mean_by_item(data, likes.values, 3)]
    return np.column_stack(fates).astype(np.float32)
