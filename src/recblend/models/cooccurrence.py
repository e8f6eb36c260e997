"""Models that link each item to those that the same users had, in steps that shards of the users can take apart."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

from recblend.arrays import Floats
from recblend.data.dataset import Dataset
from recblend.kernels.neighbours import strongest_products
from recblend.kernels.sparse import Sparse
from recblend.scoring.protocol import Model, Scorer


class Sides(NamedTuple):
    """Users by items. A row depends on its own user alone."""

    left: Sparse
    right: Sparse
    mass: Sparse  # adds up to each item's total


class Cooccurrence(Model, ABC):
    """The links are the strongest cells of `left.T @ right`, each divided by what follows from two items' totals."""

    neighbours: int

    @abstractmethod
    def sides(self, data: Dataset) -> Sides: ...

    @abstractmethod
    def divisors(self, totals: Floats) -> dict[str, Any]:
        """The `row_norms`, `column_norms` and perhaps `shrinkage` of `strongest_products`."""

    @abstractmethod
    def scorer(self, links: Sparse, totals: Floats, data: Dataset) -> Scorer: ...

    def fit(self, data: Dataset) -> Scorer:
        left, right, mass = self.sides(data)
        totals = mass.column_sums()
        del mass
        links = strongest_products(
            left.transposed(), right, self.neighbours, **self.divisors(totals), label="Finding each item's neighbours"
        )
        return self.scorer(links, totals, data)
