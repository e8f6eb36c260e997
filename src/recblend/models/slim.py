"""SLIM with feature selection (Ning and Karypis, 2011): a ridge regression of each item on its nearest neighbours."""

from dataclasses import dataclass

import numpy as np

from recblend.data.dataset import Dataset
from recblend.kernels.local_ridge import ridge_on_neighbours
from recblend.kernels.neighbours import strongest_products
from recblend.kernels.sparse import Sparse
from recblend.models.regression import Regression
from recblend.models.totals import like_totals
from recblend.scoring.links import LinkScorer, SparseLinks
from recblend.scoring.queries import Weighting
from recblend.scoring.settings import setting

SPECIFICITY = 0.75  # At 0.5, the neighbours that explain most alone are chosen, and those are the same few hits.
PAIRS_AN_ITEM, MOST_PAIRS = 2000, 100_000_000  # that features may add to the Gram matrix


@dataclass(frozen=True)
class SLIM(Regression):
    """Regresses each item on its neighbours. The links are sparse, so it covers a catalogue of any size."""

    name = "slim"
    neighbours: int = setting(50, "Links kept towards each item", 1, 5000, (10, 400), True)
    iterations: int = setting(4, "Sweeps over each item's neighbours", 1, 10_000)

    def fit(self, data: Dataset) -> LinkScorer:
        rows = self.rows(data)
        columns = rows.transposed()
        norms = (columns.with_values(columns.values**2).row_sums() + self.regularization) ** SPECIFICITY
        nearest = strongest_products(columns, rows, self.neighbours, column_norms=norms, label="Finding neighbours")
        links = ridge_on_neighbours(rows, columns, nearest, self.regularization, self.iterations).transposed()
        # An item that nobody liked would score 0, which is not last.
        known = like_totals(data) > 0
        return LinkScorer(self.name, "collaborative", SparseLinks(links), Weighting(self.values), known)

    def feature_rows(self, data: Dataset) -> Sparse:
        """The rarest, among items with events. One that n items share costs n² and, the larger n is, says the less."""
        features, has_events = super().feature_rows(data), data.histories.item_counts > 0
        features = features.where(has_events[features.indices])
        order = np.argsort(features.lengths, kind="stable").astype(np.int32)
        affordable = min(PAIRS_AN_ITEM * int(has_events.sum()), MOST_PAIRS)
        return features.take(order[np.cumsum(features.lengths[order] ** 2) <= affordable])
