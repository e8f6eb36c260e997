"""A truncated singular value decomposition of the rating matrix (PureSVD; Cremonesi et al., 2010)."""

from dataclasses import dataclass

import numpy as np

from recblend.arrays import Floats, Ints
from recblend.data.dataset import Dataset
from recblend.kernels.linalg import right_singular_vectors
from recblend.kernels.products import cosines, without_zeros
from recblend.memory import require_memory
from recblend.models.bias import Biases
from recblend.models.similarity import biases_of
from recblend.scoring.links import FactorLinks, LinkScorer
from recblend.scoring.protocol import Model
from recblend.scoring.queries import Queries, Weighting
from recblend.scoring.settings import setting


@dataclass(frozen=True)
class SVD(Model):
    """A score is a cell of the matrix as rebuilt from its strongest directions, with unrated items taken as 0."""

    name = "svd"
    factors: int = setting(20, "Singular vectors kept", 1, 4096, (4, 200), True)

    def fit(self, data: Dataset) -> Projection:
        needed = 16 * min(self.factors, data.n_items) * (data.n_users + data.n_items)
        require_memory(needed, f"svd with {self.factors} factors", "Ask for fewer.")
        preferences = without_zeros(Weighting().matrix(data.histories, data.feedback))
        known = np.bincount(preferences.indices, minlength=data.n_items) > 0
        links = FactorLinks(right_singular_vectors(preferences, self.factors, data.rng()))
        return Projection(self.name, "collaborative", links, Weighting(), known, biases_of(data))


@dataclass(frozen=True, eq=False)
class Projection(LinkScorer):
    """Its scores are mostly far below any rating, so a prediction projects what the biases leave unexplained."""

    links: FactorLinks
    biases: Biases | None

    @property
    def predicts_ratings(self) -> bool:
        return self.biases is not None

    def _predict(self, queries: Queries, items: Ints | None) -> Floats:
        assert self.biases is not None
        tastes = self.links.spread(self.biases.residuals(queries.histories), items)
        return self.biases.score(queries, items) + np.nan_to_num(tastes)

    def similar(self, queries: Queries) -> Floats:
        alike = cosines(self.links.profiles(queries.weights(Weighting("seen"))), self.links.factors)
        return np.where(self.known, alike, np.float32(np.nan))
