"""Sources and features for cold items, which had no events in training: their content, and how such content fared."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Annotated, Self

import numpy as np

from recblend.arrays import Flags, Floats, Ints
from recblend.auto import features
from recblend.auto.sources import PROFILE, SMALL_ALS, Fit
from recblend.data.dataset import Dataset
from recblend.kernels.neighbours import strongest_products
from recblend.kernels.products import dot_rows, sparse_times_dense, without_zeros
from recblend.kernels.sparse import Sparse
from recblend.models.als import Factors
from recblend.models.content import Content, Resemblance
from recblend.models.content_ridge import ContentRidge, Tastes
from recblend.ranking.candidates import Source
from recblend.ranking.features import ItemColumn, ItemStatistics, ItemTable
from recblend.ranking.pipeline import REFERENCE_LENGTH, Pipeline
from recblend.scoring.links import Links, LinkScorer, SparseLinks
from recblend.scoring.precision import with_half_floats
from recblend.scoring.protocol import Learned, Scorer
from recblend.scoring.queries import Weighting

SCENARIO = "cold items"
FITS = Fit(ContentRidge()), Fit(PROFILE), Fit(Content("highest", numbers=False)), Fit(SMALL_ALS)
REQUEST_FEATURES = ("the user, events", "the user, mean preference", "the user, time away")
REFERENCE_STREAM = 104
NEIGHBOURS, MOST_KNOWN_ITEMS, MOST_COLUMNS = 30, 30_000, 4
WORDY = ("title", "text", "pairs")  # kinds of content in which a sequel or a variant shows
OUTCOMES = ("its users' activity", "time", "events", "likes", "mean preference")
COMPARED_OUTCOMES = 2


@dataclass(frozen=True, eq=False)
class MappedLinks(Links):
    """From the factors of the user's items to those that content gives cold items."""

    als: Factors
    mapped: Annotated[Floats, "mapped factors"]  # The first row is 0, for all items that have none.
    slots: Annotated[Ints, "items -> mapped"]

    def spread(self, weights: Sparse, items: Ints | None) -> Floats:
        slots = np.tile(self.slots, (len(weights), 1)) if items is None else self.slots[items]
        return dot_rows(sparse_times_dense(weights, self.als.whitened), self.mapped, slots)

    def is_sound(self) -> bool:
        return self.mapped.shape[1] == len(self.als.diagonal)


@dataclass(frozen=True, eq=False)
class ContentMapping(Learned):
    """From content to factors and outcomes, by a regression and by the nearest known items."""

    known: Annotated[Flags, "items"]  # the items with events in training
    searched: Annotated[Flags, "items"]  # those of them among which neighbours are sought
    reference: Annotated[Ints, "reference -> items"]
    ridge: Tastes
    profile: Resemblance
    nearest: Resemblance
    als: Factors
    strengths: Annotated[Floats, "factors"]  # how much users' tastes vary along each
    outcomes: Annotated[Floats, "items outcomes"]  # how each known item fared
    coefficients: Annotated[Floats, "features targets"]  # of the regression of factors and outcomes on content

    @classmethod
    def of(cls, data: Dataset, scorers: Mapping[Fit, Scorer]) -> Self:
        ridge, profile, nearest, als = (scorers[fit] for fit in FITS)
        assert isinstance(ridge, Tastes) and isinstance(als, Factors)
        assert isinstance(profile, Resemblance) and isinstance(nearest, Resemblance)
        counts = data.histories.item_counts
        known, searched = counts > 0, np.zeros(len(counts), np.bool_)
        searched[np.argsort(-counts, kind="stable")[:MOST_KNOWN_ITEMS]] = True
        reference = data.rng(REFERENCE_STREAM).permutation(np.flatnonzero(known).astype(np.int32))[:REFERENCE_LENGTH]
        factors, outcomes = als.whitened * known[:, None], _outcomes(data, known)
        likes = without_zeros(Weighting().matrix(data.histories, data.feedback))
        strengths = np.linalg.norm(sparse_times_dense(likes, factors), axis=0)
        strengths /= max(float(strengths.max(initial=0)), 1e-12)
        targets = sparse_times_dense(ridge.features.transposed(), np.hstack([factors, outcomes * known[:, None]]))
        coefficients = np.ascontiguousarray(ridge.coefficients(np.ascontiguousarray(targets.T)).T)
        rounded = with_half_floats((outcomes, coefficients))
        return cls(known, searched & known, np.sort(reference), ridge, profile, nearest, als, strengths, *rounded)

    def pipeline(self, data: Dataset, length: int, pool: Flags) -> Pipeline:
        """For the items of the pool. Their feature `launch odds`, which comes last, is 0."""
        wanted = pool.copy()
        wanted[self.reference] = True
        by_content, closeness = self._neighbours(self.profile.vectors, wanted, shrinkage=0.02)
        wordy = [block for block in data.catalogue.blocks if block.kind in WORDY][:2]
        by_words = [self._neighbours(block.matrix(tfidf=True).unit_rows(), wanted, shrinkage=0.2) for block in wordy]
        sources = self._sources(data, wanted, by_content, by_words[0][0] if by_words else None)
        columns = self._columns(data, [(by_content, closeness), *by_words])
        table = ItemTable.of(columns, ItemStatistics(data, data.histories.item_counts).clock)
        return Pipeline(tuple(sources), table, REQUEST_FEATURES, pool, length, self.reference)

    def _sources(self, data: Dataset, wanted: Flags, by_content: Sparse, by_words: Sparse | None) -> Iterator[Source]:
        rows = np.append(-1, np.flatnonzero(wanted)).astype(np.int32)
        slots, everything = (np.cumsum(wanted) * wanted).astype(np.int32), np.ones(len(wanted), np.bool_)
        regressed = sparse_times_dense(self.ridge.features.take(rows), self.coefficients[:, : len(self.strengths)])

        def linked(name: str, links: Links, weight: float = 0.0) -> Source:
            return Source(name, "content", LinkScorer("content", "content", links, Weighting(), everything), weight)

        def mapped(name: str, factors: Floats, weight: float = 0.0) -> Source:
            return linked(
                f"content-to-factors, {name}", MappedLinks(self.als, with_half_floats(factors), slots), weight
            )

        yield Source("content-ridge", "content", self.ridge, weight=2.0)
        yield mapped("regression", regressed, weight=1.0)
        yield mapped("strongest factors", regressed * self.strengths**2)
        yield Source("content-to-factors, als", "content", self.als, weight=0.5)
        yield Source("content", "content", self.profile)
        yield Source("content, nearest item", "content", self.nearest)
        yield linked("content, neighbours", SparseLinks(by_content.transposed()))
        if by_words is not None:
            yield linked("content, shared words", SparseLinks(by_words.transposed()))
            yield mapped("shared words", sparse_times_dense(by_words.take(rows), self.als.whitened))
        if data.feedback.has_ratings:  # What somebody watches at all differs from what they like better than usual.
            for values in "seen", "centred":
                ridge = replace(self.ridge, weighting=Weighting(values), prior=0.0)
                yield Source(f"content-ridge, {values}", "content", ridge)

    def _columns(self, data: Dataset, neighbourhoods: list[tuple[Sparse, Floats]]) -> Iterator[ItemColumn]:
        statistics, outcomes = ItemStatistics(data, data.histories.item_counts), np.nan_to_num(self.outcomes)
        for place in range(min(len(data.catalogue.numbers), features.MOST_NUMBERS)):
            yield ItemColumn(f"its numbers, {place + 1}", "content", features.number(statistics, place), compared=True)
            yield ItemColumn(f"its numbers, rank of {place + 1}", "content", features.rank_of_number(statistics, place))
        expected = sparse_times_dense(self.ridge.features, self.coefficients[:, len(self.strengths) :])
        for place, (name, values) in enumerate(zip(OUTCOMES, expected.T, strict=True)):
            yield ItemColumn(f"how such content fares, {name}", "content", values, place < COMPARED_OUTCOMES)
        appeal = np.arcsinh(3 * np.nan_to_num(self.ridge.appeal) * np.count_nonzero(self.known))
        yield ItemColumn("how such content fares, appeal", "content", appeal)
        for number, (neighbours, closeness) in enumerate(neighbourhoods, 1):
            yield ItemColumn(f"how such content fares, closeness of neighbours {number}", "content", closeness)
            theirs = list(zip(OUTCOMES, sparse_times_dense(neighbours, outcomes).T, strict=True))
            for name, values in theirs[COMPARED_OUTCOMES if number > 1 else 0 :]:
                yield ItemColumn(f"how such content fares, {name} of neighbours {number}", "content", values)
        for number, block in enumerate(data.catalogue.blocks[:MOST_COLUMNS], 1):
            yield ItemColumn(f"how such content fares, terms {number}", "content", np.log1p(block.matrix().lengths))
        yield ItemColumn("launch odds", "popularity", np.zeros(data.n_items))

    def _neighbours(self, vectors: Sparse, wanted: Flags, shrinkage: float) -> tuple[Sparse, Floats]:
        """The weights of the known items most like each wanted one, and the log of how alike they are in all."""
        left, right = (vectors.where(np.repeat(rows, vectors.lengths)) for rows in (wanted, self.searched))
        cosines = strongest_products(left, right.transposed(), NEIGHBOURS)
        weights = cosines.with_values(cosines.values**3)
        mass = weights.row_sums() + shrinkage
        return weights.scaled(rows=1 / mass), np.log(mass)

    def is_sound(self) -> bool:
        widths = self.ridge.features.width, len(self.als.diagonal) + len(OUTCOMES)
        return self.coefficients.shape == widths and (len(self.strengths), self.outcomes.shape[1]) == (
            widths[1] - len(OUTCOMES),
            len(OUTCOMES),
        )


def _outcomes(data: Dataset, known: Flags) -> Floats:
    """Who had each item and when, how many they were, and how they liked it."""
    statistics, histories = ItemStatistics(data, data.histories.item_counts), data.histories
    moments = np.zeros(len(histories.items)) if statistics.clock is None else 1 - statistics.ages
    likes = Weighting().matrix(histories, data.feedback).column_sums()
    sizes = np.array([np.log1p(histories.item_counts), np.sqrt(np.maximum(likes, 0))])
    sizes = (sizes - sizes[:, known].mean(axis=1, keepdims=True)) / sizes[:, known].std(axis=1, keepdims=True).clip(
        1e-6
    )
    when, liking = 5 * statistics.means(moments, shrinkage=1), 3 * features.mean_preference(statistics)
    return np.vstack([features.activity_of_users(statistics), when, sizes, liking], dtype=np.float32).T.copy()
