"""Content-based filtering: the cosine between an item and what the user has liked."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Literal, Self

import numpy as np

from recblend.arrays import Floats, Ints
from recblend.data.catalogue import Catalogue
from recblend.data.content.block import Block
from recblend.data.content.cells import spelled
from recblend.data.content.numbers import NumberBlock
from recblend.data.content.rows import side_by_side
from recblend.data.dataset import Dataset
from recblend.errors import SettingError
from recblend.kernels.closest import highest_of_all, highest_of_some
from recblend.kernels.products import dot_rows, sparse_times_sparse
from recblend.kernels.sparse import Sparse
from recblend.models.bias import Biases, usual_biases
from recblend.scoring.explanation import Explanation
from recblend.scoring.links import ChainLinks
from recblend.scoring.protocol import Model, Scorer, for_each_query
from recblend.scoring.queries import Queries, Values, Weighting
from recblend.scoring.settings import setting

SHRINKAGE = 0.5  # the similarity that a predicted rating imagines to an item rated just as the biases expect
MOST_NAMED = 10  # parts of an explanation that say what is shared


@dataclass(frozen=True)
class Content(Model):
    """Compares items with the user's `profile`, or takes the `highest` cosine to any one item of theirs."""

    name = "content"
    mode: Literal["profile", "highest"] = setting(
        "profile", "What items are compared with", search=("profile", "highest")
    )
    columns: tuple[str, ...] = setting((), "Columns to use, each as NAME, NAME:counts or NAME:tfidf; by default all")
    numbers: bool = setting(True, "Whether the default columns include numbers and dates", search=(True, False))
    balanced: bool = setting(True, "Whether each column has the same say, however long", search=(True, False))
    values: Values | None = setting(None, "What an event counts as; by default the preference, or seen for 'highest'")

    def __post_init__(self) -> None:
        columns = (self.columns,) if isinstance(self.columns, str) else self.columns
        if not isinstance(columns, tuple | list) or not all(isinstance(one, str) for one in columns):
            raise SettingError(f'content: columns must be a list such as ["genres", "tags:tfidf"], not {columns!r}.')
        object.__setattr__(self, "columns", tuple(columns))
        super().__post_init__()

    def fit(self, data: Dataset) -> Resemblance:
        if not data.catalogue.blocks:
            self.require_content(data)
        matrices = self.matrices(data.catalogue)
        is_weighed = self.balanced and self.mode == "profile"
        scales = tuple(_levelling(matrix) if is_weighed else 1.0 for matrix in matrices)
        biases = usual_biases(data) if data.feedback.has_ratings else None
        return Resemblance(self, data.catalogue, scales, _joined(matrices, scales), biases)

    def matrices(self, catalogue: Catalogue) -> list[Sparse]:
        matrices = [block.matrix(tfidf) for block, tfidf in self._chosen(catalogue.blocks)]
        return [matrix.unit_rows() for matrix in matrices] if self.balanced else matrices

    def _chosen(self, blocks: tuple[Block, ...]) -> list[tuple[Block, bool | None]]:
        if not self.columns:
            usual = [
                one for one in blocks if one.kind != "pairs" and (self.numbers or not isinstance(one, NumberBlock))
            ]
            return [(block, None) for block in usual or blocks]
        names, chosen = [block.name for block in blocks], []
        for column in self.columns:
            stem, _, ending = column.rpartition(":")
            tfidf = {"counts": False, "tfidf": True}.get(ending) if stem else None
            name = spelled(column if tfidf is None else stem, names)
            if name is None:
                raise SettingError(
                    f"content: there is no column {column!r}. Name one of {', '.join(names)}, perhaps followed by "
                    ":counts or :tfidf."
                )
            chosen.append((blocks[names.index(name)], tfidf))
        return chosen


@dataclass(frozen=True, eq=False)
class Resemblance(Scorer):
    """Has no opinion on an item without content, nor for a history without any."""

    model: Content
    catalogue: Catalogue
    scales: tuple[float, ...]  # of the columns
    vectors: Annotated[Sparse, "items terms"]  # of length 1
    biases: Biases | None

    def _score(self, queries: Queries, items: Ints | None) -> Floats:
        weights = self._weights(queries)
        if self.model.mode == "profile":
            scores = dot_rows(queries.kept(self, lambda: self._profiles(weights)[0]), self.vectors, items)
        elif items is None:
            scores = highest_of_all(weights, self.vectors, self._postings)
        else:
            scores = highest_of_some(weights, self.vectors, items)
        scores += for_each_query(self._silence, 1, items)
        scores[weights.lengths == 0] = np.nan
        return scores

    def _predict(self, queries: Queries, items: Ints | None) -> Floats:
        """The biases, plus how far the user strayed from them on similar items."""
        assert self.biases is not None
        strayed = self.biases.residuals(queries.histories)
        mass = self._links.spread(queries.weights(Weighting("seen")), items)
        ratings = self.biases.score(queries, items)
        ratings += self._links.spread(strayed, items) / (np.abs(mass) + SHRINKAGE)
        return ratings

    @property
    def predicts_ratings(self) -> bool:
        return self.biases is not None

    def explain(self, query: Queries, item: int) -> Explanation:
        weights = self._weights(query)
        amounts = weights.values * self._links.between(weights.indices, item, len(self.vectors))
        if self.model.mode == "profile":
            amounts /= self._profiles(weights)[1][0]
        elif len(amounts):
            amounts = np.maximum(amounts, 0) * (np.arange(len(amounts)) == amounts.argmax())
        parts = Explanation.of_items(self.model.name, "content", weights.indices, amounts)
        return with_shares(parts, self.catalogue, item) if parts.parts else Explanation.whole("content", "content", 0)

    def extend(self, data: Dataset) -> Self:
        """New words count too."""
        grown = self if self.biases is None else replace(self, biases=self.biases.extend(data))
        if data.catalogue is self.catalogue:
            return grown
        vectors = _joined(self.model.matrices(data.catalogue), self.scales)
        return replace(grown, catalogue=data.catalogue, vectors=vectors)

    def is_sound(self) -> bool:
        columns = self.model._chosen(self.catalogue.blocks)
        return len(self.catalogue) == len(self.vectors) and len(columns) == len(self.scales)

    def _weights(self, queries: Queries) -> Sparse:
        """Of the events that count, on items that have content."""
        highest = self.model.mode == "highest"
        weights = queries.weights(Weighting(self.model.values or ("seen" if highest else "preference")))
        counts = weights.values > 0 if highest else weights.values != 0
        if highest and not queries.feedback.has_ratings:
            counts &= queries.histories.values > 0  # To return a purchase is not to rate it.
        return weights.where(counts & (self.vectors.lengths[weights.indices] > 0))

    def _profiles(self, weights: Sparse) -> tuple[Floats, Floats]:
        """Of length 1, and the lengths that they had."""
        profiles = sparse_times_sparse(weights, self.vectors)
        lengths = np.maximum(np.sqrt(np.einsum("ij,ij->i", profiles, profiles)), np.float32(1e-3))
        profiles /= lengths[:, None]
        return profiles, lengths

    @cached_property
    def _links(self) -> ChainLinks:
        return ChainLinks(self.vectors, None, self.vectors)

    @cached_property
    def _postings(self) -> Sparse:
        return self.vectors.transposed()

    @cached_property
    def _silence(self) -> Floats:
        return np.where(self.vectors.lengths > 0, np.float32(0), np.float32(np.nan))


def _levelling(matrix: Sparse) -> float:
    """Gives every column's cosines one spread. Else a coarse category, where they are 0 or 1, drowns out text."""
    mass = matrix.with_values(matrix.values**2).column_sums().astype(np.float64)
    return float(np.sum((mass / mass.sum()) ** 2) ** -0.25) if mass.any() else 1.0


def _joined(matrices: list[Sparse], scales: tuple[float, ...]) -> Sparse:
    scaled = [matrix.with_values(scale * matrix.values) for matrix, scale in zip(matrices, scales, strict=True)]
    return side_by_side(scaled, len(matrices[0])).unit_rows()


def with_shares(explanation: Explanation, catalogue: Catalogue, item: int) -> Explanation:
    """The largest parts also say what their item has in common with this one."""
    parts = sorted(explanation.parts, key=lambda part: -abs(part.amount))
    named = [replace(part, shares=catalogue.shared(item, part.item)) for part in parts[:MOST_NAMED]]
    return Explanation((*named, *parts[MOST_NAMED:]))
