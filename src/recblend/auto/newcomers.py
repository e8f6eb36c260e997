"""Evidence on items that training never met: their content, and how items with such content have fared."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Annotated, Any, Self

import numpy as np

from recblend.arrays import Flags, Floats, Ints
from recblend.auto.evidence import Evidence, Signal
from recblend.auto.signals import Shared, resemblance, whitened
from recblend.auto.traits import Trait, Traits, audience_of, mean_by_item, number_traits
from recblend.data.clock import Clock
from recblend.data.dataset import Dataset
from recblend.kernels.neighbours import strongest_products
from recblend.kernels.products import dot_rows, sparse_times_dense, without_zeros
from recblend.kernels.sparse import Sparse
from recblend.models.als import ALS, Factors
from recblend.models.content import Content, Resemblance
from recblend.models.content_ridge import Tastes
from recblend.models.fm import Posterior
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
    borrowed: Annotated[Floats, "borrowers factors"]  # The first row is 0, for all items that borrow nothing.
    slots: Annotated[Ints, "items -> borrowers"]
    stress: Annotated[Floats, "factors"]

    def spread(self, weights: Sparse, items: Ints | None) -> Floats:
        slots = np.tile(self.slots, (len(weights), 1)) if items is None else self.slots[items]
        return dot_rows(sparse_times_dense(weights, self.own) * self.stress, self.borrowed, slots)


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
    predictor: Posterior | None
    factors: Annotated[Floats, "items factors"]  # of the known items
    strengths: Annotated[Floats, "factors"]
    fates: Annotated[Floats, "items fates"]  # how each known item fared
    coefficients: Annotated[Floats, "features targets"]  # of the regression of factors and fates on content
    clock: Clock | None

    @classmethod
    def of(cls, data: Dataset, shared: Shared) -> Self:
        assert shared.content is not None
        histories, rng = data.histories, data.rng(REFERENCE_STREAM)
        known, likes = histories.item_counts > 0, without_zeros(Weighting().matrix(histories, data.feedback))
        donors = np.zeros_like(known)
        donors[np.argsort(-histories.item_counts, kind="stable")[:MOST_DONORS]] = True
        reference = np.sort(rng.permutation(np.flatnonzero(known))[:REFERENCE_ITEMS]).astype(np.int32)
        als = ALS(FACTORS, 5).fit(data)
        factors = whitened(als) * known[:, None]
        strengths = np.linalg.norm(sparse_times_dense(likes, factors), axis=0)
        clock = None if histories.times is None else Clock.of(histories.times)
        fates, (ridge, profile) = _fates(data, known, clock), shared.content
        targets = sparse_times_dense(ridge.features.transposed(), np.hstack([factors, fates * known[:, None]]))
        coefficients = np.ascontiguousarray(ridge.coefficients(np.ascontiguousarray(targets.T)).T)
        predictor = shared.predictor if isinstance(shared.predictor, Posterior) else None
        scorers = ridge, profile, resemblance(Content("highest", numbers=False), data), als, predictor
        strengths /= max(float(strengths.max(initial=0)), 1e-12)
        return cls(known, donors & known, reference, *scorers, factors, strengths, fates, coefficients, clock)

    def evidence(self, data: Dataset, length: int, pool: Flags | None = None) -> Evidence:
        pool = ~self.known if pool is None else pool
        wanted = pool.copy()
        wanted[self.reference] = True
        kin, kinship = self._kin(self.profile.vectors, wanted, 0.02)
        wordy = [block for block in data.catalogue.blocks if block.kind in WORDY][:2]
        namesakes = [self._kin(block.matrix(tfidf=True).unit_rows(), wanted, 0.2) for block in wordy]
        fates, rank = np.nan_to_num(self.fates), len(self.strengths)
        expected = sparse_times_dense(self.ridge.features, self.coefficients[:, rank:])
        signals = self._signals(data, wanted, [kin, *(theirs for theirs, _ in namesakes[:1])])
        appeal = np.arcsinh(3 * np.nan_to_num(self.ridge.appeal) * np.count_nonzero(self.known))
        prospects = [*expected.T, *sparse_times_dense(kin, fates).T, kinship, appeal]
        traits = number_traits(data) + [
            Trait("prospects of such content", "content", values, compared=place < COMPARED_FATES)
            for place, values in enumerate(prospects)
        ]
        for theirs, closeness in namesakes:
            prospects = [*sparse_times_dense(theirs, fates).T[COMPARED_FATES:], closeness]
            traits += [Trait("prospects of such content", "content", values) for values in prospects]
        for block in data.catalogue.blocks[:MOST_BLOCKS]:
            traits.append(Trait("prospects of such content", "content", np.log1p(block.matrix().lengths)))
        return Evidence(tuple(signals), Traits.of(traits, self.clock), pool, length, self.reference)

    def _signals(self, data: Dataset, wanted: Flags, kinds_of_kin: list[Sparse]) -> Iterator[Signal]:
        rows, factors = np.append(-1, np.flatnonzero(wanted)).astype(np.int32), self.factors
        factors = np.nan_to_num(factors) if np.isnan(factors[:, 0]).any() else factors  # Else the file holds it twice.
        slots, even = (np.cumsum(wanted) * wanted).astype(np.int32), np.ones_like(self.strengths)
        regressed = sparse_times_dense(self.ridge.features.take(rows), self.coefficients[:, : len(even)])

        def by_tastes(borrowed: Floats, stress: Floats, pull: float = 0.0) -> Signal:
            links = BorrowedLinks(factors, borrowed, slots, stress)
            return Signal("content, by tastes", "content", self._asking(links), pull)

        yield Signal("content-ridge", "content", self.ridge, 2.0)
        yield by_tastes(regressed, even, 1.0)
        yield by_tastes(regressed, self.strengths**2)
        yield Signal("content, by tastes", "content", self.als, 0.5)
        yield Signal("content", "content", self.profile)
        yield Signal("content", "content", self.highest)
        for kin in kinds_of_kin:
            yield Signal("content", "content", self._asking(SparseLinks(kin.transposed())))
            yield by_tastes(sparse_times_dense(kin.take(rows), factors), even)
        if data.feedback.has_ratings:
            yield Signal("content-ridge", "content", replace(self.ridge, weighting=Weighting("seen")))
            yield Signal("content-ridge", "content", replace(self.ridge, weighting=Weighting("centred"), prior=0.0))
        if self.predictor is not None:
            yield Signal("predicted rating", "content", self.predictor)

    def _kin(self, vectors: Sparse, wanted: Flags, doubt: float) -> tuple[Sparse, Floats]:
        """The weights of the known items most like each wanted one, and the log of how alike they are in all."""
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
    standard = [(size - size[known].mean()) / max(float(size[known].std()), 1e-6) for size in sizes]
    fates: list[Any] = [audience_of(data), 5 * mean_by_item(data, moments, 1), *standard]
    fates.append(3 * mean_by_item(data, likes.values, 3))
    return np.column_stack(fates).astype(np.float32)
