"""What tends to come next: items that lie close together in histories, asked with the user's latest events."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise, starmap
from typing import NamedTuple

import numpy as np

from recblend.arrays import Doubles, Floats, Ints, Longs
from recblend.data.dataset import Dataset
from recblend.errors import DataError
from recblend.kernels.events import events_by_item, events_near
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
        around = self.surroundings(data)
        popularity, blocks = around.likes.column_sums(), around.bounds[:-1] * 2 * self.window // PAIRS_A_BLOCK
        edges, strongest = [*np.unique(blocks, return_index=True)[1].tolist(), data.n_items], self.pruning(popularity)
        links = run_each(lambda items: strongest(around.near(items), items), list(starmap(slice, pairwise(edges))))
        return self.scorer(Sparse.stacked(links), popularity)

    def surroundings(self, data: Dataset) -> Surroundings:
        histories = data.histories
        if histories.times is None:
            raise DataError("The model 'sequence' needs times, and the data has none. Try 'item-knn'.")
        likes = histories.matrix(np.maximum(Weighting(self.values).matrix(histories, data.feedback).values, 0))
        bounds = bounds_of(histories.item_counts)
        by_item = events_by_item(histories.items, bounds)
        return Surroundings(self, likes, histories.times, histories.users, by_item, bounds)

    def pruning(self, popularity: Floats) -> Callable[[Sparse, slice], Sparse]:
        """From what is near some items, to their links."""
        roots, penalties = np.sqrt(popularity), popularity**self.beta
        return lambda near, items: strongest_products(
            Sparse.identity(len(near)),
            near,
            self.neighbours,
            row_norms=roots[items],
            column_norms=penalties,
            first_row=items.start,
        )

    def scorer(self, links: Sparse, popularity: Floats) -> LinkScorer:
        weighting = Weighting("seen" if self.values == "seen" else "preference", self.half_life)
        return LinkScorer(self.name, "collaborative", SparseLinks(links), weighting, popularity > 0)


class Surroundings(NamedTuple):
    """Some users' events, with an index by item."""

    model: Sequence
    likes: Sparse
    times: Doubles
    users: Ints
    by_item: Longs
    bounds: Longs

    def near(self, items: slice) -> Sparse:
        """A row for each item, with an entry for each place near each of its events. So columns repeat."""
        own, window = self.bounds[items.start : items.stop + 1], self.model.window
        arrays = self.users, self.likes.indptr, self.likes.indices, self.times, self.likes.values
        near = events_near(self.by_item[own[0] : own[-1]], *arrays, window, self.model.backward)
        return Sparse((own - own[0]) * 2 * window, *near, self.likes.width)
