"""Answers from a trained transformer, with NumPy alone."""

from dataclasses import dataclass, replace
from typing import Annotated, Self

import numpy as np

from recblend.arrays import Flags, Floats, Ints
from recblend.data.dataset import Dataset
from recblend.data.event_log import EventLog
from recblend.kernels.pool import run_blocks
from recblend.kernels.products import cosines, dot_rows, sparse_times_dense
from recblend.kernels.sparse import Sparse, bounds_of, row_of_entries
from recblend.models.sasrec.sequences import sequences_of
from recblend.models.sasrec.transformer import Transformer
from recblend.scoring.explanation import Explanation, Kind
from recblend.scoring.protocol import Scorer
from recblend.scoring.queries import Queries, Values, Weighting

SIGNAL = "sasrec"
MOST_FEATURES = 16  # of one item
ROWS_A_BLOCK = 32


@dataclass(frozen=True, eq=False)
class NextItems(Scorer):
    """A score is the log of the chance that the item comes next, plus a constant for each history."""

    values: Values
    transformer: Transformer
    vectors: Annotated[Floats, "items factors"]  # an item's own, plus that of its content
    priors: Annotated[Floats, "items"]  # NaN for no opinion
    trained: Annotated[Flags, "items"]  # whether it has a vector of its own
    feature_vectors: Annotated[Floats, "features factors"]
    epochs: int

    def _score(self, queries: Queries, items: Ints | None) -> Floats:
        scores = dot_rows(self._states_of(queries), self.vectors, items)
        return scores + (self.priors if items is None else self.priors[items])

    def explain(self, query: Queries, item: int) -> Explanation:
        return self.explain_each(query, np.array([item], np.int32))[0]

    def explain_each(self, query: Queries, items: Ints) -> list[Explanation]:
        """An item of the history has the part by which the score falls without it. The rest is theirs together."""
        sequence = self._latest(query)
        if not len(sequence.items):
            return [Explanation() for _ in items]
        sources = np.unique(sequence.items)
        copies = sequence.take(np.zeros(len(sources), np.int32))
        without = np.nan_to_num(self.states(copies.where(copies.items != sources[copies.users])))
        wholes = self.vectors[items] @ self._states_of(query)[0]
        falls = wholes[:, None] - self.vectors[items] @ without.T

        def explained(item: int, whole: float, amounts: Floats) -> Explanation:
            kind: Kind = "collaborative" if self.trained[item] else "content"
            parts = Explanation.of_items(SIGNAL, kind, sources, amounts)
            together = Explanation.whole(SIGNAL, kind, whole - parts.total)
            return parts + together + Explanation.whole(SIGNAL, "popularity", self.priors[item])

        return list(map(explained, items.tolist(), wholes.tolist(), falls, strict=True))

    def similar(self, queries: Queries) -> Floats:
        alike = cosines(sparse_times_dense(queries.weights(Weighting("seen")), self.vectors), self.vectors)
        return np.where(np.isnan(self.priors), np.float32(np.nan), alike)

    def extend(self, data: Dataset) -> Self:
        """An item without a vector of its own gets that of its content, as it stands now."""
        added = data.n_items - len(self.priors)
        if not added and self.trained.all():
            return self
        trained, vectors = np.pad(self.trained, (0, added)), np.pad(self.vectors, ((0, added), (0, 0)))
        priors, others = np.pad(self.priors, (0, added)), np.flatnonzero(~trained).astype(np.int32)
        features = strongest_features(data.catalogue.features.take(others), len(self.feature_vectors))
        vectors[others] = sparse_times_dense(features, self.feature_vectors)
        is_described = vectors[others].any(axis=1) & ~_only_disliked(data, self.values)[others]
        priors[others] = np.where(is_described, np.nan_to_num(priors[others]), np.nan)
        return replace(self, vectors=vectors, priors=priors, trained=trained)

    @property
    def summary(self) -> tuple[str, ...]:
        blocks, positions = self.transformer.distance_bias.shape
        return (f"sasrec reads the latest {positions} events; blocks: {blocks}, epochs: {self.epochs}.",)

    def states(self, sequences: EventLog) -> Floats:
        """After each row's last event; NaN for an empty row. Rows of like lengths go together, to spare padding."""
        states = np.full((len(sequences), self.vectors.shape[1]), np.nan, np.float32)
        order = np.argsort(sequences.lengths, kind="stable")[np.count_nonzero(sequences.lengths == 0) :]

        def encode(start: int, stop: int) -> None:
            rows = order[start:stop]
            entries = sequences.indptr[rows + 1, None] - np.arange(sequences.lengths[rows[-1]], 0, -1)
            is_event = entries >= sequences.indptr[rows, None]
            vectors = self.vectors[sequences.items[entries.clip(0)]]
            states[rows] = self.transformer.states(vectors, is_event, last_only=True)[:, 0]

        run_blocks(encode, len(order), ROWS_A_BLOCK)
        return states

    def latest(self, sequences: EventLog) -> EventLog:
        """As many of each row's last events as it reads, among items that it knows."""
        known = sequences.where(~np.isnan(self.priors[sequences.items]))
        to_end = np.repeat(known.indptr[1:], known.lengths) - np.arange(len(known.items))
        return known.where(to_end <= self.transformer.positions)

    def _latest(self, queries: Queries) -> EventLog:
        return self.latest(sequences_of(queries.histories, queries.events, queries.feedback, self.values))

    def _states_of(self, queries: Queries) -> Floats:
        """Kept, since a pipeline asks first for all items and then for a shortlist."""
        return queries.kept(self, lambda: self.states(self._latest(queries)))

    def is_sound(self) -> bool:
        return self.vectors.shape[1] == len(self.transformer.gain)


def strongest_features(features: Sparse, width: int) -> Sparse:
    """Of each row, the largest few among the first `width` columns, scaled to length 1."""
    features = features.where(features.indices < width)
    rows = row_of_entries(features.indptr)
    order = np.lexsort((features.indices, -np.abs(features.values), rows))
    kept = order[np.arange(len(order)) - features.indptr[rows] < MOST_FEATURES]
    bounds = bounds_of(features.lengths.clip(max=MOST_FEATURES))
    return Sparse(bounds, features.indices[kept], features.values[kept], width).unit_rows()


def _only_disliked(data: Dataset, values: Values) -> Flags:
    likes = Weighting(values).matrix(data.histories, data.feedback)
    return (data.histories.item_counts > 0) & (likes.with_values(likes.values > 0).column_sums() == 0)
