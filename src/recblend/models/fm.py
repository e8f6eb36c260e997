"""A Bayesian factorisation machine (Freudenthaler et al., 2011) over ids, who rated what, time and features.

Each dimension of a user or an item is a sum over its features, plus a part of its own, and the rating is the product
of the two vectors. Every user and item has its own level of noise.
"""

from dataclasses import dataclass, replace
from functools import reduce
from typing import Annotated, Any, Self

import numpy as np

from recblend.arrays import Doubles, Flags, Floats, Ints, Longs
from recblend.data.catalogue import Catalogue
from recblend.data.content.rows import side_by_side
from recblend.data.dataset import Dataset
from recblend.data.ids import Ids
from recblend.kernels.bins import mean_bins
from recblend.kernels.lanes import padded
from recblend.kernels.pool import run_each, threads
from recblend.kernels.products import sparse_times_dense
from recblend.kernels.sparse import Sparse
from recblend.memory import require_memory
from recblend.models.bias import standardised
from recblend.models.fm_chain import ITEM_STEADINESS, USER_STEADINESS, Chain, Design
from recblend.models.fm_summary import Summary
from recblend.models.tastes import FIRST_FACTOR, Tastes
from recblend.progress import track
from recblend.scoring.protocol import Model
from recblend.scoring.queries import Queries, Weighting
from recblend.scoring.settings import setting

COUNT_KNOTS: Doubles = np.linspace(0, 8.8, 12)  # of the logarithm of a count
ERAS = 8
ACTIVITY_WIDTH = 1 + len(COUNT_KNOTS) + ERAS
ACTIVITY_GROUPS = np.repeat([1, 2, 3], [1, len(COUNT_KNOTS), ERAS])
BURN_IN, LONGEST_BURN_IN = 0.25, 15
THINNING = 2
FEW_RATED = 0.2  # Below this share of the items, the chains leave out the others, which would be most of their work.
RARE_SHARE = 0.25
SPARE_FACTORS = 4  # The draws together span more directions than any one does.
# A draw's variance holds all else fixed, which understates how far one rating moves an item.
BLUR_MARKUP = 1.5


@dataclass(frozen=True)
class FM(Model):
    """Averages the draws of Gibbs chains. Every prior is learned, so there is no penalty to tune."""

    name = "fm"
    factors: int = setting(20, "Length of each user's and item's vector", 1, 256, (8, 48), True)
    iterations: int = setting(100, "Sweeps of each chain", 1, 100_000, (40, 300), True)
    chains: int = setting(2, "Chains, which run side by side", 1, 64)

    def fit(self, data: Dataset) -> Posterior:
        self.require_ratings(data)
        rated = np.flatnonzero(data.histories.item_counts).astype(np.int32)
        if 0 < len(rated) < FEW_RATED * data.n_items:
            return self.fit(_of_items(data, rated)).spread_over(rated, data.n_items).extend(data)
        histories, width = data.histories, padded(FIRST_FACTOR + self.factors + SPARE_FACTORS)
        rows = data.n_users + 3 * data.n_items + data.catalogue.features.width + data.attributes.features.width
        needed = 64 * len(histories.items) + self.chains * (32 * len(histories.items) + 24 * width * rows)
        require_memory(needed, f"fm with {self.factors} factors", "Ask for fewer factors or chains, or try 'mf'.")
        ratings, mean, deviation = standardised(data)
        eras = np.zeros(0) if histories.times is None or not len(ratings) else _eras(histories.times)
        users, items = _designs(data, eras)
        typical = users.features.scaled(columns=users.counts / max(len(ratings), 1)).row_sums()
        listed, n_user_features = data.n_items, ACTIVITY_WIDTH + data.attributes.features.width
        with threads(None):
            summary = self._sample(data, users, items, ratings, typical, width)
            loadings = deviation * summary.mean_of(summary.loadings, width)
            pulls = summary.mean_of(summary.pulls, width)
            taste = typical @ pulls
            offsets = deviation * summary.verdicts / summary.draws - loadings @ taste
        placed, placing = np.vsplit(np.column_stack([offsets, loadings]), [listed])
        return Posterior(
            self.name,
            mean,
            offsets[:listed],
            loadings[:listed],
            summary.trust / np.float32(summary.draws),
            summary.blur * (BLUR_MARKUP * deviation**2 / summary.draws),
            taste,
            deviation**2 * summary.noise / summary.draws,
            USER_STEADINESS,
            eras,
            pulls[:n_user_features],
            pulls[n_user_features:],
            placing,
            _cold_item_offset(data, placed, placing),
            histories.item_counts > 0,
        ).extend(data)

    def _sample(
        self, data: Dataset, users: Design, items: Design, ratings: Floats, typical: Floats, width: int
    ) -> Summary:
        chains = [Chain(users, items, ratings, self.factors, data.rng(chain)) for chain in range(self.chains)]
        first_kept = min(int(BURN_IN * self.iterations), LONGEST_BURN_IN)
        kept = range(self.iterations - 1, first_kept - 1, -THINNING)
        summaries: list[Summary | None] = [None] * self.chains

        def joined(earlier: Summary | None, later: Summary) -> Summary:
            return earlier.joined(later, width, items.counts) if earlier else later

        def advance(task: tuple[Chain, Summary | None, bool]) -> Summary | None:
            chain, summary, keep = task
            chain.sweep()
            if not keep:
                return summary
            return joined(
                summary,
                Summary.of(chain, typical, slice(ACTIVITY_WIDTH, ACTIVITY_WIDTH + data.catalogue.features.width)),
            )

        for sweep in track(range(self.iterations), "Sampling factors"):
            summaries = run_each(advance, [(*pair, sweep in kept) for pair in zip(chains, summaries, strict=True)])
        return reduce(joined, filter(None, summaries))


@dataclass(frozen=True, eq=False)
class Posterior(Tastes):
    """What a user rated, how much, when, and their attributes set the prior mean of their taste."""

    eras: Annotated[Doubles, "eras"]
    feature_pulls: Annotated[Floats, "user_features width"]  # of activity, then of attributes
    item_pulls: Annotated[Floats, "items width"]
    placing: Annotated[Floats, "content placed"]  # from content to an offset and a loading
    cold_item_offset: Annotated[Floats, "placed"]  # and what is added to that
    rated: Annotated[Flags, "items"]

    def _priors(self, queries: Queries) -> Floats:
        histories = queries.histories
        priors = _activity_features(histories.indptr, histories.times, self.eras) @ self.feature_pulls[:ACTIVITY_WIDTH]
        priors += sparse_times_dense(queries.weights(Weighting("seen")).unit_rows(), self.item_pulls)
        if queries.attributes is not None:
            priors += _summed(queries.attributes, self.feature_pulls[ACTIVITY_WIDTH:])
        return priors

    def extend(self, data: Dataset) -> Self:
        """Places every item that had no ratings in training by its content."""
        grown = super().extend(data)
        unrated = np.flatnonzero(~grown.rated).astype(np.int32)
        placed = _summed(data.catalogue.features.take(unrated), self.placing) + self.cold_item_offset
        offsets, loadings, pulls = grown.offsets.copy(), grown.loadings.copy(), grown.item_pulls.copy()
        offsets[unrated], loadings[unrated], pulls[unrated] = placed[:, 0], placed[:, 1:], 0
        return replace(grown, offsets=offsets, loadings=loadings, item_pulls=pulls)

    def spread_over(self, positions: Ints, n_items: int) -> Self:
        """With its items at these positions among more, which `extend` has yet to place."""
        fillers = {
            "offsets": 0,
            "loadings": 0,
            "item_pulls": 0,
            "rated": False,
            "trust": 1,
            "blur": self.blur.max(axis=0),
        }
        spread: dict[str, Any] = {}
        for name, filler in fillers.items():
            own = getattr(self, name)
            spread[name] = np.full((n_items, *own.shape[1:]), filler, own.dtype)
            spread[name][positions] = own
        return replace(self, **spread)

    def is_sound(self) -> bool:
        fits = len(self.feature_pulls) >= ACTIVITY_WIDTH and len(self.cold_item_offset) == len(self.typical) + 1
        return super().is_sound() and fits and len(self.eras) <= ERAS


def _of_items(data: Dataset, kept: Ints) -> Dataset:
    """As much of the data as `fit` reads, for these items alone. They include all that have ratings."""
    items = np.searchsorted(kept, data.histories.items).astype(np.int32)
    return replace(
        data,
        items=Ids(data.items.values.gather(kept)),
        histories=replace(data.histories, items=items, n_items=len(kept)),
        catalogue=replace(data.catalogue, features=data.catalogue.features.take(kept)),
        log=None,
    )


def _cold_item_offset(data: Dataset, placed: Floats, placing: Floats) -> Floats:
    """An item that nobody has rated is taken to be like those that few have, but for its content."""
    counts = data.histories.item_counts
    rated = np.flatnonzero(counts >= min(int(counts.max()), 1)).astype(np.int32)
    rare = rated[counts[rated] <= np.quantile(counts[rated], RARE_SHARE)]
    return (placed[rare] - _summed(data.catalogue.features.take(rare), placing)).mean(axis=0)


def _eras(times: Doubles) -> Doubles:
    return np.unique(np.quantile(times, np.linspace(0, 1, ERAS)))


def _activity_features(indptr: Longs, times: Doubles | None, eras: Doubles) -> Floats:
    """For each row of events: a constant, how many there are, and their spread over the eras (even, if unknown)."""
    activity = np.zeros((len(indptr) - 1, ACTIVITY_WIDTH), np.float32)
    activity[:, 0] = 1
    counts = indptr[1:] - indptr[:-1]
    mean_bins(np.arange(len(indptr)), np.log(np.maximum(counts, 1)), COUNT_KNOTS, activity, 1)
    if len(eras) > 1:
        first = ACTIVITY_WIDTH - ERAS
        if times is None or np.count_nonzero(counts) < len(counts):
            activity[(counts == 0) | (times is None), first : first + len(eras)] = 1 / len(eras)
        if times is not None:
            mean_bins(indptr, times, eras, activity, first)
    return activity


def _designs(data: Dataset, eras: Doubles) -> tuple[Design, Design]:
    histories = data.histories
    seen = Weighting("seen").matrix(histories, data.feedback)
    audiences = seen.transposed()
    times = None if histories.times is None else histories.times[np.argsort(histories.items, kind="stable")]
    users = _features(_activity_features(seen.indptr, histories.times, eras), data.attributes, seen)
    items = _features(_activity_features(audiences.indptr, times, eras), data.catalogue, audiences)
    return (
        Design(histories.users, *users, USER_STEADINESS, scaled=True),
        Design(histories.items, *items, ITEM_STEADINESS, scaled=False),
    )


def _features(activity: Floats, catalogue: Catalogue, partners: Sparse) -> tuple[Sparse, Ints]:
    """Rows without ratings tell nothing, so the chain is spared their features."""
    features = side_by_side([Sparse.of(activity), catalogue.features, partners.unit_rows()], len(activity))
    features = features.where(np.repeat(partners.lengths > 0, features.lengths))
    of_partners = ACTIVITY_GROUPS[-1] + 1
    groups = [ACTIVITY_GROUPS, of_partners + 1 + catalogue.feature_blocks, np.full(partners.width, of_partners)]
    return features.transposed(), np.concatenate(groups).astype(np.int32)


def _summed(features: Sparse, effects: Floats) -> Floats:
    return sparse_times_dense(features.where(features.indices < len(effects)), effects)
