"""EASE (Steck, 2019): a ridge regression of each item on all the others, solved in closed form."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from recblend.arrays import Flags, Floats, Ints
from recblend.data.dataset import Dataset
from recblend.errors import SettingError
from recblend.kernels.linalg import invert_in_place, lower_gram
from recblend.kernels.pool import run_blocks
from recblend.kernels.products import sparse_times_dense
from recblend.kernels.select import highest_columns
from recblend.kernels.sparse import Sparse, row_of_entries
from recblend.memory import require_memory
from recblend.models.regression import Regression
from recblend.models.totals import like_totals
from recblend.scoring.links import ChainLinks, DenseLinks, Links, LinkScorer, SparseLinks
from recblend.scoring.protocol import picked
from recblend.scoring.queries import Weighting
from recblend.scoring.settings import setting


@dataclass(frozen=True)
class EASE(Regression):
    """Regresses each item on all the others. The links are dense, unless `neighbours` prunes them."""

    name = "ease"
    head: int | None = setting(None, "Model only this many of the most liked items", 1)
    neighbours: int | None = setting(None, "Keep only this many of the largest links from each item", 1)

    def fit(self, data: Dataset) -> LinkScorer:
        columns = self.rows(data).transposed()
        head, slots = self.head_of(data, columns.lengths > 0)
        self.require_room(min(columns.width, len(head)))
        if columns.width < len(head):
            return self.scorer(self._through_users(columns.where(np.repeat(slots >= 0, columns.lengths))), slots)
        return self.scorer(self.among_items(lower_gram(columns.take(head)), slots), slots)

    def head_of(self, data: Dataset, has_rows: Flags) -> tuple[Ints, Ints]:
        """The items that are modelled, and each item's place among them."""
        likes = like_totals(data)
        head = np.argsort(-likes, kind="stable").astype(np.int32)
        head = head[has_rows[head]][: self.head]
        slots = np.full(data.n_items, -1, np.int32)
        slots[head] = np.arange(len(head))
        return head, slots

    def require_room(self, size: int, copies: int = 1) -> None:
        require_memory(
            4.2 * copies * size**2,
            f"EASE, with a matrix of {size:,} by {size:,},",
            "Set head = 10000 to model the most popular items alone, or use 'slim' or 'als'.",
        )

    def among_items(self, gram: Floats, slots: Ints) -> Links:
        """Overwrites `gram`."""
        links = self._ridge_inverse(gram)
        links *= -1 / links.diagonal()
        np.fill_diagonal(links, 0)
        return DenseLinks(links, slots) if self.neighbours is None else _pruned(links, slots, self.neighbours)

    def scorer(self, links: Links, slots: Ints) -> LinkScorer:
        return LinkScorer(self.name, "collaborative", links, Weighting(self.values), slots >= 0)

    def _through_users(self, columns: Sparse) -> Links:
        """By Woodbury's identity: with S = X'(XX' + λI)⁻¹X, the link from i to j is S[i, j] / (1 - S[j, j])."""
        middle = self._ridge_inverse(lower_gram(columns.transposed()))

        def leverages(start: int, stop: int) -> Floats:
            some = columns.take(slice(start, stop))
            solved = sparse_times_dense(some, middle)
            return some.with_values(some.values * solved[row_of_entries(some.indptr), some.indices]).row_sums()

        own = np.concatenate(run_blocks(leverages, len(columns), 256))
        scale = 1 / np.maximum(1 - own, np.float32(1e-6))
        return HollowLinks(ChainLinks(columns, middle, columns.scaled(rows=scale)), own * scale)

    def _ridge_inverse(self, gram: Floats) -> Floats:
        gram[np.diag_indices_from(gram)] += self.regularization
        try:
            invert_in_place(gram, "Solving EASE")
        except np.linalg.LinAlgError:
            raise SettingError(f"ease: regularization {self.regularization:g} is too low for this data.") from None
        return gram


def _pruned(links: Floats, slots: Ints, count: int) -> SparseLinks:
    """Links of either sign count by their size."""
    if not len(links):
        return SparseLinks(Sparse.empty(len(slots), len(slots)))
    head = np.argsort(slots)[-len(links) :].astype(np.int32)

    def largest(start: int, stop: int) -> Sparse:
        columns = highest_columns(np.abs(links[start:stop]), min(count, len(links)))[0]
        values = np.take_along_axis(links[start:stop], columns, axis=1)
        return Sparse.of_lists(head[columns], values, values != 0, len(slots))

    return SparseLinks(Sparse.stacked(run_blocks(largest, len(links), 256)).take(slots))


@dataclass(frozen=True, eq=False)
class HollowLinks(Links):
    """Other links, less their diagonal."""

    whole: ChainLinks
    diagonal: Annotated[Floats, "items"]

    def spread(self, weights: Sparse, items: Ints | None) -> Floats:
        own = weights.with_values(weights.values * np.nan_to_num(self.diagonal[weights.indices]))
        scores = self.whole.spread(weights, items)
        if items is not None:
            return scores - picked(own.dense(), items)
        scores[row_of_entries(own.indptr), own.indices] -= own.values
        return scores

    def between(self, sources: Ints, item: int, n_items: int) -> Floats:
        return self.whole.between(sources, item, n_items) * (sources != item)
