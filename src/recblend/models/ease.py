"""EASE (Steck, 2019): a ridge regression of each item on all the others, solved in closed form."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from recblend.arrays import Floats, Ints
from recblend.data.dataset import Dataset
from recblend.errors import SettingError
from recblend.kernels.linalg import invert_in_place, lower_gram
from recblend.kernels.pool import run_blocks
from recblend.kernels.products import sparse_times_dense, without_zeros
from recblend.kernels.sparse import Sparse, row_of_entries
from recblend.memory import require_memory
from recblend.scoring.links import ChainLinks, DenseLinks, Links, LinkScorer
from recblend.scoring.protocol import Model, picked
from recblend.scoring.queries import Values, Weighting
from recblend.scoring.settings import setting


@dataclass(frozen=True)
class EASE(Model):
    """No item predicts itself, so a seen item's score is what the rest of the history says of it."""

    name = "ease"
    regularization: float = setting(100.0, "Ridge penalty on the links", 1e-3, 1e9, (5, 5000), True)
    values: Values = setting("preference", "What an event counts as", search=("preference", "positive", "seen"))
    damping: float = setting(0.0, "A user counts as their number of events to the power of minus this", 0, 2, (0, 1))
    content: float = setting(0.0, "Weight of item features, which join the users as extra rows", 0, 1e6, (0, 30))
    head: int | None = setting(None, "Model only this many of the most popular items", 1)

    def fit(self, data: Dataset) -> LinkScorer:
        weighting = Weighting(self.values)
        columns = self._rows(data, weighting).transposed()
        head = np.argsort(-data.histories.item_counts, kind="stable").astype(np.int32)
        head = head[columns.lengths[head] > 0][: self.head]
        slots = np.full(data.n_items, -1, np.int32)
        slots[head] = np.arange(len(head))
        if columns.width < len(head):
            links = self._through_users(columns.where(np.repeat(slots >= 0, columns.lengths)))
        else:
            links = self._among_items(columns.take(head), slots)
        return LinkScorer(self.name, "collaborative", links, weighting, slots >= 0)

    def _rows(self, data: Dataset, weighting: Weighting) -> Sparse:
        """Users, then features, less the empty ones."""
        rows = without_zeros(weighting.matrix(data.histories, data.feedback))
        if self.damping and len(rows.values):
            counts = np.maximum(rows.lengths, 1) ** -self.damping
            rows = rows.scaled(rows=np.sqrt(counts / np.average(counts, weights=rows.lengths)))
        if self.content and data.catalogue.has_content:
            features = data.catalogue.features.unit_rows().transposed()
            shared = features.take(np.flatnonzero(features.lengths > 1).astype(np.int32))
            rows = Sparse(
                np.append(rows.indptr[:-1], len(rows.values) + shared.indptr),
                np.append(rows.indices, shared.indices),
                np.append(rows.values, shared.values * self.content**0.5),
                rows.width,
            )
        return Sparse(np.unique(rows.indptr), rows.indices, rows.values, rows.width)

    def _among_items(self, columns: Sparse, slots: Ints) -> Links:
        links = self._ridge_inverse(columns)
        links *= -1 / links.diagonal()
        np.fill_diagonal(links, 0)
        return DenseLinks(links, slots)

    def _through_users(self, columns: Sparse) -> Links:
        """By Woodbury's identity: with S = X'(XX' + λI)⁻¹X, the link from i to j is S[i, j] / (1 - S[j, j])."""
        middle = self._ridge_inverse(columns.transposed())

        def leverages(start: int, stop: int) -> Floats:
            some = columns.take(slice(start, stop))
            solved = sparse_times_dense(some, middle)
            return some.with_values(some.values * solved[row_of_entries(some.indptr), some.indices]).row_sums()

        own = np.concatenate(run_blocks(leverages, len(columns), 256))
        scale = 1 / np.maximum(1 - own, np.float32(1e-6))
        return HollowLinks(ChainLinks(columns, middle, columns.scaled(rows=scale)), own * scale)

    def _ridge_inverse(self, rows: Sparse) -> Floats:
        require_memory(
            4.2 * len(rows) ** 2,
            f"EASE, with a matrix of {len(rows):,} by {len(rows):,},",
            "Set head = 10000 to model the most popular items alone, or use 'rp3' or 'als'.",
        )
        gram = lower_gram(rows)
        gram[np.diag_indices_from(gram)] += self.regularization
        try:
            invert_in_place(gram, "Solving EASE")
        except np.linalg.LinAlgError:
            raise SettingError(f"ease: regularization {self.regularization:g} is too low for this data.") from None
        return gram


@dataclass(frozen=True, eq=False)
class HollowLinks(Links):
    """Other links, less their diagonal."""

    whole: ChainLinks
    diagonal: Annotated[Floats, "items"]

    def spread(self, weights: Sparse, items: Ints | None) -> Floats:
        own = weights.with_values(weights.values * np.nan_to_num(self.diagonal[weights.indices]))
        return self.whole.spread(weights, items) - picked(own.dense(), items)

    def between(self, sources: Ints, item: int, n_items: int) -> Floats:
        return self.whole.between(sources, item, n_items) * (sources != item)
