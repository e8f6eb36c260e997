"""What `ease` and `slim` share: each item is regressed on others, over rows that are users or features."""

from abc import ABC
from dataclasses import dataclass

import numpy as np

from recblend.arrays import Longs
from recblend.data.dataset import Dataset
from recblend.kernels.products import without_zeros
from recblend.kernels.sparse import Sparse
from recblend.scoring.protocol import Model
from recblend.scoring.queries import Values, Weighting
from recblend.scoring.settings import setting


@dataclass(frozen=True)
class Regression(Model, ABC):
    """No item predicts itself, so a seen item's score is what the rest of the history says of it."""

    regularization: float = setting(100.0, "Ridge penalty on the links", 1e-3, 1e9, (5, 5000), True)
    values: Values = setting("preference", "What an event counts as", search=("preference", "positive", "seen"))
    damping: float = setting(0.0, "A user counts as their number of events to the power of minus this", 0, 2, (0, 1))
    content: float = setting(0.0, "Weight of item features, which join the users as extra rows", 0, 1e6, (0, 30))

    def rows(self, data: Dataset) -> Sparse:
        """Those that are not empty."""
        rows = self.user_rows(data)
        rows = self.damped(rows, self.usual_weight(rows.lengths))
        if len(features := self.feature_rows(data)):
            rows = Sparse.stacked([rows, features])
        return Sparse(np.unique(rows.indptr), rows.indices, rows.values, rows.width)

    def user_rows(self, data: Dataset) -> Sparse:
        return without_zeros(Weighting(self.values).matrix(data.histories, data.feedback))

    def usual_weight(self, lengths: Longs) -> float:
        """Of an event, under damping. Dividing by it leaves the penalty its meaning."""
        return float(np.average(np.maximum(lengths, 1) ** -self.damping, weights=lengths)) if lengths.any() else 1.0

    def damped(self, rows: Sparse, usual_weight: float) -> Sparse:
        if not self.damping:
            return rows
        return rows.scaled(rows=np.sqrt(np.maximum(rows.lengths, 1) ** -self.damping / usual_weight))

    def feature_rows(self, data: Dataset) -> Sparse:
        if not (self.content and data.catalogue.has_content):
            return Sparse.empty(0, data.n_items)
        features = data.catalogue.features.unit_rows().transposed()
        shared = features.take(np.flatnonzero(features.lengths > 1).astype(np.int32))
        return shared.with_values(shared.values * self.content**0.5)
