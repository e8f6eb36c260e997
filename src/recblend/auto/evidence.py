"""From queries to shortlists, and to what the ranker knows of each item on them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated

import numpy as np

from recblend.arrays import Flags, Floats, Ints
from recblend.auto.rough import DenseRough, Rough, SparseRough, standardised_sum
from recblend.auto.traits import Label, Traits
from recblend.kernels.evidence import compress
from recblend.kernels.products import pick_columns
from recblend.kernels.sparse import Sparse
from recblend.kernels.touched import Base
from recblend.models.popular import Tally
from recblend.scoring.explanation import Kind
from recblend.scoring.protocol import Learned, Scorer
from recblend.scoring.queries import Queries


@dataclass(frozen=True, eq=False)
class Signal(Learned):
    name: str
    kind: Kind
    scorer: Scorer
    pull: float = 0.0  # its weight in choosing the shortlist; a signal without any scores the shortlist only
    timed: bool = False  # whether it needs the times of the history


@dataclass(frozen=True, eq=False)
class Shortlists:
    items: Ints  # a row for each query, padded with -1
    features: Floats  # queries by features by items
    rough: Rough  # the scores that chose them


@dataclass(frozen=True, eq=False)
class Evidence(Learned):
    """Signals are scaled by their size on items that no filter changes, so a filter changes no ranked score:
    the user's unfiltered shortlist or, where there is one, a fixed `reference`."""

    signals: tuple[Signal, ...]
    traits: Traits
    pool: Annotated[Flags, "items"]  # the items that this evidence is on
    length: int
    reference: Annotated[Ints | None, "reference -> items"] = None
    sparse: bool = False  # whether the shortlist is chosen without a pass over every item

    @cached_property
    def labels(self) -> tuple[Label, ...]:
        return (*((signal.name, signal.kind) for signal in self.signals), *self.traits.labels)

    @cached_property
    def timeless(self) -> Evidence:
        return replace(self, signals=tuple(signal for signal in self.signals if not signal.timed))

    def allowed(self, queries: Queries) -> Flags:
        """The items of the pool that pass the filters."""
        return self.pool if queries.allowed is None else self.pool & queries.allowed

    def shortlists(self, queries: Queries) -> Shortlists:
        allowed = self.allowed(queries)
        rough, whole = self._rough(queries, allowed)
        asked = Queries(queries.histories, queries.feedback, None, allowed, queries.include_seen)
        items = rough.best(asked, max(1, min(self.length, int(np.count_nonzero(allowed)))))[0]
        reference = self._reference(queries, rough, items)
        scored = np.maximum(items if reference is items else np.hstack([reference, items]), 0)
        raw = np.empty((len(queries), len(self.signals), scored.shape[1]), np.float32)
        for place, signal in enumerate(self.signals):
            raw[:, place] = (
                pick_columns(whole[signal], scored) if signal in whole else signal.scorer.score(queries, scored)
            )
        features = np.empty((len(queries), len(self.labels), items.shape[1]), np.float32)
        compress(raw, (reference >= 0).sum(axis=1), features)
        self.traits.write(queries, np.maximum(items, 0), features, len(self.signals))
        return Shortlists(items, features, rough)

    def _rough(self, queries: Queries, allowed: Flags) -> tuple[Rough, dict[Signal, Floats]]:
        """Also the signals' scores for the whole catalogue, where those were worked out."""
        pulling = [signal for signal in self.signals if signal.pull]
        if self.reference is not None:
            some = np.tile(np.flatnonzero(allowed).astype(np.int32), (len(queries), 1))
            pulling = pulling if some.shape[1] > self.length else []
            totals = standardised_sum(((one.scorer.score(queries, some), one.pull) for one in pulling), some.shape)
            bounds = np.arange(len(queries) + 1) * some.shape[1]
            return SparseRough(Sparse(bounds, some.ravel(), totals.ravel(), len(allowed))), {}
        if self.sparse:
            personal = [
                (one.scorer.sparse_score(queries), one.pull) for one in pulling if not isinstance(one.scorer, Tally)
            ]
            return SparseRough.summed(personal, self._common), {}
        whole = {signal: signal.scorer.score(queries) for signal in pulling}
        totals = standardised_sum(((scores, one.pull) for one, scores in whole.items()), queries.histories.shape)
        return DenseRough(totals), whole

    def _reference(self, queries: Queries, rough: Rough, items: Ints) -> Ints:
        if self.reference is not None:
            return np.tile(self.reference, (len(queries), 1))
        if queries.allowed is None and not queries.include_seen:
            return items
        unfiltered = Queries(queries.histories, queries.feedback, None, self.pool)
        return rough.best(unfiltered, min(self.length, len(self.pool)))[0]

    @cached_property
    def _common(self) -> Base:
        tallies = [(one.scorer.totals[None], one.pull) for one in self.signals if isinstance(one.scorer, Tally)]
        return Base.of(standardised_sum(tallies, (1, len(self.pool)))[0])

    def is_sound(self) -> bool:
        return self.length > 0
