"""A ridge regression for each user, from the content of every item to how much they like it."""

from dataclasses import dataclass, replace
from functools import cached_property, reduce
from operator import iadd
from typing import Annotated, Self

import numpy as np

from recblend.arrays import Flags, Floats, Ints
from recblend.data.catalogue import Catalogue
from recblend.data.content.rows import changed_rows, with_rows
from recblend.data.dataset import Dataset
from recblend.errors import SettingError
from recblend.kernels.linalg import invert_in_place, lower_gram
from recblend.kernels.products import dot_rows, mostly_zero_times_dense, sparse_times_sparse
from recblend.kernels.sparse import Sparse
from recblend.memory import require_memory
from recblend.models.content import with_shares
from recblend.models.content_design import Design
from recblend.scoring.explanation import Explanation
from recblend.scoring.protocol import Model, Scorer, for_each_query, once_for
from recblend.scoring.queries import Queries, Values, Weighting
from recblend.scoring.settings import setting

ITEMS_A_SUM = 16_384
ROUNDING = 2e-3  # of a float32 sum over that many items; a smaller penalty could leave the matrix singular
ITEMS_A_PRIOR_EVENT = 50  # In a small catalogue, a few events already say much.


@dataclass(frozen=True)
class ContentRidge(Model):
    """Learns from the items that have events, and scores all that have content.

    Unlike a cosine, it learns what sets the user's items apart from the rest of the catalogue.
    """

    name = "content-ridge"
    regularization: float = setting(
        1.0, "Multiplies the penalties, which follow from the data", 1e-3, 1e6, (0.1, 10), True
    )
    prior: float = setting(40.0, "Average events that are added to each history", 0, 1e9, (0, 200))
    head: int = setting(1000, "The commonest features, which are solved together; the others go one by one", 1)
    values: Values = setting("preference", "What an event counts as", search=("preference", "positive", "seen"))

    def fit(self, data: Dataset) -> Tastes:
        self.require_content(data)
        weighting = Weighting(self.values)
        likes = weighting.matrix(data.histories, data.feedback)
        design = Design.of(data, likes)
        features = design.applied(data.catalogue.features)
        seen = features.where(np.repeat(data.histories.item_counts > 0, features.lengths))
        size = min(self.head, features.width)
        require_memory(8.4 * size**2, f"content-ridge, with a head of {size:,} features,", "Lower head.")
        shards = (seen.take(slice(start, start + ITEMS_A_SUM)) for start in range(0, len(seen), ITEMS_A_SUM))
        gram = reduce(iadd, (lower_gram(shard.transposed().take(slice(0, size))) for shard in shards))
        gram[np.diag_indices_from(gram)] += np.maximum(self.regularization, ROUNDING * gram.diagonal())
        try:
            invert_in_place(gram, "Learning from content")
        except np.linalg.LinAlgError:
            raise SettingError(
                f"{self.name}: regularization {self.regularization:g} is too low for this data."
            ) from None
        rest = 1 / (np.float32(self.regularization) + seen.with_values(seen.values**2).column_sums()[size:])
        fame = np.sqrt(np.maximum(likes.column_sums(), 0))  # Raw counts would be all about a few hits.
        average = features.scaled(rows=fame / max(fame.sum(), 1)).column_sums()
        prior = min(self.prior, np.count_nonzero(fame) / ITEMS_A_PRIOR_EVENT)
        return Tastes(weighting, float(prior), data.catalogue, design, features, gram, rest, average)


@dataclass(frozen=True, eq=False)
class Tastes(Scorer):
    """`history @ F @ (F'F + λI)⁻¹ @ F'`, with the inverse taken as diagonal past its head."""

    weighting: Weighting
    prior: float
    catalogue: Catalogue
    design: Design
    features: Annotated[Sparse, "items features"]
    head: Annotated[Floats, "head head"]
    rest: Annotated[Floats, "rest"]
    average: Annotated[Floats, "features"]  # the features of an average event

    def coefficients(self, totals: Floats) -> Floats:
        """Of the regression, for each row of summed features."""
        size = len(self.head)
        solved = np.empty(totals.shape, np.float32)
        solved[:, :size] = mostly_zero_times_dense(totals[:, :size], self.head)
        np.multiply(totals[:, size:], self.rest, out=solved[:, size:])
        return solved

    @cached_property
    def appeal(self) -> Floats:
        """How popular each item's content says it is, and NaN without content."""
        shares = dot_rows(self.coefficients(self.average[None]), self.features, None)[0]
        return np.where(self.features.lengths > 0, shares, np.float32(np.nan))

    def _score(self, queries: Queries, items: Ints | None) -> Floats:
        coefficients, is_blank = queries.kept((self.features, self.weighting), lambda: self._solved(queries))
        scores = dot_rows(coefficients, self.features, items)
        scores += for_each_query(self._start, 1, items)
        if np.count_nonzero(is_blank):
            scores[is_blank] = np.nan
        return scores

    def _solved(self, queries: Queries) -> tuple[Floats, Flags]:
        totals = sparse_times_sparse(queries.weights(self.weighting), self.features)
        return self.coefficients(totals), ~(totals != 0).any(axis=1)

    @cached_property
    def _start(self) -> Floats:
        """Each item's score before the history counts."""
        if self.prior:
            return np.float32(self.prior) * self.appeal
        return np.where(self.features.lengths > 0, np.float32(0), np.float32(np.nan))

    def similar(self, queries: Queries) -> Floats:
        return replace(self, prior=0.0).score(queries)

    def explain(self, query: Queries, item: int) -> Explanation:
        sources, weights = query.weights(self.weighting).row(0)
        target = self.coefficients(self.features.take(slice(item, item + 1)).dense())
        amounts = weights * dot_rows(target, self.features, sources[None])[0]
        own = with_shares(Explanation.of_items(ContentRidge.name, "content", sources, amounts), self.catalogue, item)
        return own + Explanation.whole("appeal of its content", "content", self.prior * self.appeal[item])

    def extend(self, data: Dataset) -> Self:
        if data.catalogue is self.catalogue:
            return self
        return replace(self, catalogue=data.catalogue, features=once_for(self.features, data, self._features_in))

    def _features_in(self, data: Dataset) -> Sparse:
        rows = changed_rows(self.catalogue.features, data.catalogue.features)
        return with_rows(self.features, data.n_items, rows, self.design.applied(data.catalogue.features.take(rows)))

    def is_sound(self) -> bool:
        fits = self.catalogue.features.shape == (len(self.features), self.design.width)
        return fits and len(self.head) + len(self.rest) == self.features.width == len(self.design.order)
