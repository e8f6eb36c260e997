"""The features that `content-ridge` regresses on, and how strongly each is held back."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from recblend.arrays import Doubles, Floats, Ints
from recblend.data.content.rows import crossed, rows_per_column, side_by_side, with_columns
from recblend.data.dataset import Dataset
from recblend.kernels.pool import threads
from recblend.kernels.products import sparse_times_dense
from recblend.kernels.sparse import Sparse
from recblend.record import Record

CROSSED_CATEGORIES, CROSSED_BINS = 64, 16  # the commonest of each, whose combinations are features too
PROBED_CELLS = 2**18
LARGEST_VARIANCE = (0.01, 1.0)  # Little data can give any estimate.


@dataclass(frozen=True, eq=False)
class Design(Record):
    """From the catalogue's features to the regression's, which are scaled so that each has a penalty of 1."""

    width: int  # of the catalogue's features
    categories: Annotated[Ints, "categories"]
    bins: Annotated[Ints, "bins"]
    order: Annotated[Ints, "features"]  # from common to rare
    scales: Annotated[Floats, "features"]

    @classmethod
    def of(cls, data: Dataset, likes: Sparse) -> Design:
        catalogue = data.catalogue
        kinds = np.array([block.kind for block in catalogue.blocks])[catalogue.feature_blocks]
        categories = np.flatnonzero(np.isin(kinds, ["category", "list", "flag"]))[:CROSSED_CATEGORIES].astype(np.int32)
        bins = np.flatnonzero(np.isin(kinds, ["number", "date", "year"]))[:CROSSED_BINS].astype(np.int32)
        everything = _with_crosses(catalogue.features, categories, bins)
        counts = rows_per_column(everything)
        order = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)].astype(np.int32)
        groups = np.append(catalogue.feature_blocks, np.full(len(categories) * len(bins), len(catalogue.blocks)))
        active = np.flatnonzero(data.histories.item_counts).astype(np.int32)
        users = likes.scaled(rows=np.maximum(likes.lengths, 1) ** -0.5).transposed().take(active)
        found = group_variances(everything.take(active), groups, users, data.rng(0xC0))
        # The estimates are noisy, and miss what only a few pairs share, so each is drawn towards the largest.
        largest = np.clip(found.max(), *LARGEST_VARIANCE)
        variances = 0.7 * largest * np.clip(found / largest, 0.01, 1) ** 0.75
        return cls(catalogue.features.width, categories, bins, order, np.sqrt(variances[groups[order]], dtype="f4"))

    def applied(self, features: Sparse) -> Sparse:
        return with_columns(_with_crosses(features, self.categories, self.bins), self.order).scaled(columns=self.scales)

    def is_sound(self) -> bool:
        crosses = len(self.categories) * len(self.bins)
        limits = (self.categories, self.width), (self.bins, self.width), (self.order, self.width + crosses)
        return all(((columns >= 0) & (columns < limit)).all() for columns, limit in limits)


def group_variances(features: Sparse, groups: Ints, users: Sparse, rng: np.random.Generator) -> Doubles:
    """How much of users' behaviour each group of features accounts for, as a multiple of what none does.

    Both matrices have a row for each item. Two items' overlap in users is regressed on their overlap in each group
    (Haseman-Elston regression). Random probes stand in for the pairs, so that the time is linear.
    """
    from scipy.optimize import nnls

    n_groups, count = int(groups.max()) + 1, len(features)
    if count < 2:
        return np.ones(n_groups)
    probes = rng.standard_normal((count, int(np.clip(PROBED_CELLS // count, 4, 64))), np.float32)
    probes -= probes.mean(axis=0)

    def overlaps(rows: Sparse) -> tuple[Doubles, float]:
        own = rows.with_values(rows.values**2).row_sums()
        others = sparse_times_dense(rows, sparse_times_dense(rows.transposed(), probes)) - own[:, None] * probes
        return (others - others.mean(axis=0)).ravel().astype(np.float64), float(own.mean())

    of_entries = groups[features.indices]
    parts, sizes = zip(*(overlaps(features.where(of_entries == group)) for group in range(n_groups)), strict=True)
    target, total = overlaps(users)
    with threads(None):
        # A root of the Gram matrix has the same solution, with a row for each group and not for each probed cell.
        cells = np.array([*parts, target])
        strengths, turn = np.linalg.eigh(cells @ cells.T)
        root = (turn * np.sqrt(np.maximum(strengths, 0))).T
        found: Doubles = nnls(root[:, :-1], root[:, -1])[0]
    return found / max(total - float(found @ sizes), total / 5, 1e-12)


def _with_crosses(features: Sparse, categories: Ints, bins: Ints) -> Sparse:
    if not len(categories) * len(bins):
        return features
    crosses = crossed(with_columns(features, categories), with_columns(features, bins)).unit_rows()
    return side_by_side([features, crosses], len(features))
