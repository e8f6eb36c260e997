"""From queries to shortlists, and to what the ranker knows of each item on them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated

import numpy as np

from recblend.arrays import Flags, Floats, Ints
from recblend.auto.traits import Label, Traits
from recblend.kernels.evidence import add_standardised, compress
from recblend.kernels.products import pick_columns
from recblend.scoring.explanation import Kind
from recblend.scoring.protocol import Learned, Scorer
from recblend.scoring.queries import Queries
from recblend.scoring.topk import best_eligible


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
    rough: Floats  # the scores that chose them, for the whole catalogue


@dataclass(frozen=True, eq=False)
class Evidence(Learned):
    """Signals are scaled by their size on items that no filter changes, so a filter changes no ranked score:
    the user's unfiltered shortlist or, where there is one, a fixed `reference`."""

    signals: tuple[Signal, ...]
    traits: Traits
    pool: Annotated[Flags, "items"]  # the items that this evidence is on
    length: int
    reference: Annotated[Ints | None, "reference -> items"] = None

    @cached_property
    def labels(self) -> tuple[Label, ...]:
        return (*((signal.name, signal.kind) for signal in self.signals), *self.traits.labels)

    @cached_property
    def timeless(self) -> "Evidence":
        return replace(self, signals=tuple(signal for signal in self.signals if not signal.timed))

    def shortlists(self, queries: Queries) -> Shortlists:
        allowed = self.pool if queries.allowed is None else self.pool & queries.allowed
        eligible = int(np.count_nonzero(allowed))
        rough, whole = np.zeros(queries.histories.shape, np.float32), {}
        if self.reference is None:
            whole = {signal: signal.scorer.score(queries) for signal in self._pulling}
            for signal, scores in whole.items():
                add_standardised(rough, scores, signal.pull)
        elif eligible > self.length:
            some = np.flatnonzero(allowed).astype(np.int32)
            totals = np.zeros((len(queries), eligible), np.float32)
            for signal in self._pulling:
                add_standardised(totals, signal.scorer.score(queries, some), signal.pull)
            rough[:, some] = totals
        asked = Queries(queries.histories, queries.feedback, None, allowed, queries.include_seen)
        items = best_eligible(rough, asked, max(1, min(self.length, eligible)))[0]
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

    def _reference(self, queries: Queries, rough: Floats, items: Ints) -> Ints:
        if self.reference is not None:
            return np.tile(self.reference, (len(queries), 1))
        if queries.allowed is None and not queries.include_seen:
            return items
        unfiltered = Queries(queries.histories, queries.feedback, None, self.pool)
        return best_eligible(rough, unfiltered, min(self.length, len(self.pool)))[0]

    @cached_property
    def _pulling(self) -> list[Signal]:
        return [signal for signal in self.signals if signal.pull]

    def is_sound(self) -> bool:
        return self.length > 0
