"""What tends to come next: items that lie close together in histories, asked with the user's latest events."""

from dataclasses import dataclass

import numpy as np

from recblend.data.dataset import Dataset
from recblend.errors import DataError
from recblend.kernels.events import events_near
from recblend.kernels.neighbours import strongest_products
from recblend.kernels.pool import run_each
from recblend.kernels.sparse import Sparse, bounds_of
from recblend.scoring.links import LinkScorer, SparseLinks
from recblend.scoring.protocol import Model
from recblend.scoring.queries import Values, Weighting
from recblend.scoring.settings import setting

PAIRS_A_BLOCK = 2**20


@dataclass(frozen=True)
class Sequence(Model):
    """A link counts how often, and how closely, one item followed another, divided by their popularity."""

    name = "sequence"
    window: int = setting(10, "How many places apart two events may be", 1, 200, (1, 40), True)
    backward: float = setting(0.5, "Weight of an item that came before, against one that came after", 0, 1, (0, 1))
    half_life: float = setting(4.0, "Events after which one counts half; 0 for never", 0, 1e9, (0.5, 50), True)
    beta: float = setting(0.3, "Power of popularity that divides a score", 0, 2, (0.0, 0.8))
    neighbours: int = setting(200, "Links kept for each item", 1, 100_000, (20, 1000), True)
    values: Values = setting("positive", "What an event counts as", search=("positive", "seen"))

    def fit(self, data: Dataset) -> LinkScorer:
        histories, times = data.histories, data.histories.times
        if times is None:
            raise DataError("The model 'sequence' needs times, and the data has none. Try 'item-knn'.")
        likes = np.maximum(Weighting(self.values).matrix(histories, data.feedback).values, 0)
        popularity, users = histories.matrix(likes).column_sums(), histories.users
        by_item, bounds = np.argsort(histories.items, kind="stable"), bounds_of(histories.item_counts)
        penalties, width = popularity**self.beta, 2 * self.window

        def link(items: range) -> Sparse:
            own = bounds[items.start : items.stop + 1]
            arrays = users, histories.indptr, histories.items, times, likes
            near = events_near(by_item[own[0] : own[-1]], *arrays, self.window, self.backward)
            return strongest_products(
                Sparse.identity(len(items)),
                Sparse((own - own[0]) * width, *near, data.n_items),
                self.neighbours,
                row_norms=np.sqrt(popularity[items.start : items.stop]),
                column_norms=penalties,
                first_row=items.start,
            )

        edges = [*np.unique(bounds[:-1] * width // PAIRS_A_BLOCK, return_index=True)[1].tolist(), data.n_items]
        links = Sparse.stacked(run_each(link, list(map(range, edges, edges[1:]))))
        weighting = Weighting("seen" if self.values == "seen" else "preference", self.half_life)
        return LinkScorer(self.name, "collaborative", SparseLinks(links), weighting, popularity > 0)
