"""From a data set to a trained transformer: the settings that follow the data, the epochs, and when to stop."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np

from recblend.arrays import Doubles, Flags, Floats, Ints
from recblend.data.dataset import Dataset
from recblend.data.event_log import EventLog
from recblend.kernels.pool import run_blocks
from recblend.kernels.products import sparse_times_dense
from recblend.kernels.sparse import Sparse, row_of_entries
from recblend.memory import require_memory
from recblend.models.sasrec.batches import Batches
from recblend.models.sasrec.descent import Descent, Items, Weights
from recblend.models.sasrec.scorer import NextItems, strongest_features
from recblend.models.sasrec.sequences import in_random_order_at_ties, training_sequences
from recblend.models.sasrec.transformer import Transformer
from recblend.progress import bar, track

if TYPE_CHECKING:
    from recblend.models.sasrec.model import SASRec

LONG_SEQUENCES = 20  # events on average, from which a second block and more positions pay
WELL_KNOWN_ITEMS = 50  # events on average, from which little dropout is needed
EVENT_BUDGET, MOST_EPOCHS = 30_000_000, 40  # Unless `epochs` is set.
MOST_EVENTS_A_STEP, FEWEST_STEPS = 2048, 32  # Little data gets smaller batches, so that an epoch has steps enough.
ITEMS_A_NEGATIVE, USUAL_NEGATIVES = 12, (240, 1008)
FREQUENCY_POWER = 0.5  # An item is drawn as a negative in proportion to this power of its count.
FIRST_SPREAD = 0.02  # of vectors before training

HELD_OUT_SHARE, FEWEST_HELD_OUT, MOST_HELD_OUT = 0.02, 50, 4000  # of the events
PATIENCE = 3  # epochs without a better rank of those
WORST_RANK = 50  # Ranks far down get worse long before those that a list shows stop getting better.
LABEL = "Training sasrec"


@dataclass(frozen=True, eq=False)
class Task:
    model: SASRec
    data: Dataset
    sequences: EventLog
    slots: Ints  # of each item in the head; -1 for none
    features: Sparse

    @classmethod
    def of(cls, model: SASRec, data: Dataset) -> Self:
        sequences, features = training_sequences(data, model.values), data.catalogue.features
        counts, slots = sequences.item_counts, np.full(data.n_items, -1, np.int32)
        head = np.sort(np.argsort(-counts, kind="stable")[: min(model.head, np.count_nonzero(counts))])
        slots[head] = np.arange(len(head))
        features = strongest_features(features, features.width if model.content else 0)
        has_vector = (slots >= 0) | (features.lengths > 0)
        task = cls(model, data, sequences.where(has_vector[sequences.items]), slots, features)
        task.require_room()
        return task

    def fit(self) -> NextItems:
        """Stops once held-out events no longer rank better, and takes them in with one last epoch."""
        rng = self.data.rng()
        descent = Descent.start(self._first_weights(rng))
        shuffled = in_random_order_at_ties(self.sequences, rng)
        is_held_out = self._held_out(shuffled, rng)
        if not is_held_out.any():
            return self._scorer(self._after_epochs(descent, rng), self.epochs)
        known = shuffled.where(~is_held_out)
        asked, wanted = known.take(shuffled.users[is_held_out]), shuffled.items[is_held_out]
        best, best_rank, best_epoch = descent, np.inf, 0
        with bar(LABEL, self.epochs) as advance:
            for epoch in range(1, self.epochs):
                descent = self._after_epoch(descent, known, rng)
                rank = self._mean_log_rank(self._scorer(descent, epoch), asked, wanted)
                advance()
                if rank < best_rank:
                    best, best_rank, best_epoch = descent, rank, epoch
                elif epoch - best_epoch >= PATIENCE:
                    break
            return self._scorer(self._after_epoch(best, self.sequences, rng), best_epoch + 1)

    def fit_from(self, earlier: NextItems) -> NextItems:
        """Nothing is held out, since the earlier fit may have seen it."""
        rng = self.data.rng(earlier.epochs)
        features = self._first_weights(rng).features
        if len(earlier.feature_vectors) == self.features.width > 0:
            features = earlier.feature_vectors
        head = np.zeros((self._head_size, self.model.factors), np.float32)
        own = (earlier.vectors - sparse_times_dense(self.features, features))[self.slots >= 0]
        head[: len(own)] = own
        descent = Descent.start(Weights(earlier.transformer, head, features))
        return self._scorer(self._after_epochs(descent, rng), earlier.epochs + self.epochs)

    def require_room(self) -> None:
        factors = self.model.factors
        weights = (self._head_size + self.features.width + 6 * self.blocks * factors) * factors
        an_event = self.negatives + self.blocks * (self.positions + 8 * factors)
        needed = 48 * weights + 12 * self.data.n_items * factors + 24 * MOST_EVENTS_A_STEP * an_event
        require_memory(needed, f"sasrec with {factors} factors", "Ask for fewer, or for a smaller head.")

    @property
    def blocks(self) -> int:
        return self.model.blocks or (2 if self._has_long_sequences else 1)

    @property
    def positions(self) -> int:
        return self.model.positions or (64 if self._has_long_sequences else 32)

    @property
    def dropout(self) -> float:
        usual = 0.1 if self._n_events >= WELL_KNOWN_ITEMS * self._head_size else 0.4
        return usual if self.model.dropout is None else self.model.dropout

    @property
    def negatives(self) -> int:
        return self.model.negatives or int(np.clip(self._head_size // ITEMS_A_NEGATIVE, *USUAL_NEGATIVES))

    @property
    def epochs(self) -> int:
        return self.model.epochs or int(np.clip(EVENT_BUDGET // max(self._n_events, 1), 1, MOST_EPOCHS))

    @property
    def _n_events(self) -> int:
        return len(self.sequences.items)

    @property
    def _head_size(self) -> int:
        """JAX cannot index an empty table."""
        return max(int(self.slots.max()) + 1, 1)

    @cached_property
    def _has_long_sequences(self) -> bool:
        return bool(self._n_events >= LONG_SEQUENCES * np.count_nonzero(self.sequences.lengths))

    @cached_property
    def _has_repeats(self) -> bool:
        return len(self.sequences.histories(has_ratings=False).items) < self._n_events

    @cached_property
    def _frequencies(self) -> Doubles:
        return self.sequences.item_counts.astype(np.float64) ** FREQUENCY_POWER

    @cached_property
    def _items(self) -> Items:
        features, rows = self.features, row_of_entries(self.features.indptr)
        cells = rows, np.arange(len(rows)) - features.indptr[rows]
        columns = np.zeros((len(features), features.lengths.max()), np.int32)
        strengths = np.zeros(columns.shape, np.float32)
        columns[cells], strengths[cells] = features.indices, features.values
        draws = self.negatives * self._frequencies.clip(1) / max(self._frequencies.sum(), 1)
        return Items(self.slots, columns, strengths, np.log(draws).astype(np.float32))

    def _first_weights(self, rng: np.random.Generator) -> Weights:
        def vectors(count: int) -> Floats:
            return rng.standard_normal((count, self.model.factors), np.float32) * np.float32(FIRST_SPREAD)

        transformer = Transformer.untrained(self.blocks, self.model.factors, self.positions, rng)
        return Weights(transformer, vectors(self._head_size), vectors(max(self.features.width, 1)))

    def _held_out(self, sequences: EventLog, rng: np.random.Generator) -> Flags:
        """The last events of some sequences, or none where they would be too few to tell anything."""
        last = sequences.indptr[1:][sequences.lengths > 1] - 1
        chosen = rng.permutation(last)[: min(int(HELD_OUT_SHARE * self._n_events), MOST_HELD_OUT)]
        is_held_out = np.zeros(self._n_events, np.bool_)
        is_held_out[chosen] = len(chosen) >= FEWEST_HELD_OUT
        return is_held_out

    def _after_epochs(self, descent: Descent, rng: np.random.Generator) -> Descent:
        for _ in track(range(self.epochs), LABEL):
            descent = self._after_epoch(descent, self.sequences, rng)
        return descent

    def _after_epoch(self, descent: Descent, sequences: EventLog, rng: np.random.Generator) -> Descent:
        rows = max(min(self._n_events // FEWEST_STEPS, MOST_EVENTS_A_STEP) // self.positions, 2)
        batches = Batches(sequences, self._frequencies, rows, self.positions, self.negatives, self._has_repeats)
        return descent.after(batches.epoch(rng), self._items, self.model.learning_rate, self.dropout, rng)

    def _scorer(self, descent: Descent, epochs: int) -> NextItems:
        weights, trained = descent.result, self.slots >= 0
        vectors = weights.head[self.slots] * trained[:, None] + sparse_times_dense(self.features, weights.features)
        priors, features = np.log(self._frequencies.clip(1)).astype(np.float32), weights.features[: self.features.width]
        scorer = NextItems(self.model.values, weights.transformer, vectors, priors, trained, features, epochs)
        return scorer.extend(self.data)

    def _mean_log_rank(self, scorer: NextItems, asked: EventLog, wanted: Ints) -> float:
        """Among the items of the head. It is steadier than NDCG."""
        states = scorer.states(scorer.latest(asked))
        rivals = np.flatnonzero(scorer.trained)
        vectors, priors = scorer.vectors[rivals], scorer.priors[rivals]
        own = (states * scorer.vectors[wanted]).sum(axis=1) + scorer.priors[wanted]

        def log_ranks(start: int, stop: int) -> float:
            is_ahead = states[start:stop] @ vectors.T + priors > own[start:stop, None]
            had = asked.take(slice(start, stop) if not self._has_repeats else slice(0, 0))
            slots = self.slots[had.items]
            is_ahead[had.users[slots >= 0], slots[slots >= 0]] = False
            return float(np.log(1 + np.count_nonzero(is_ahead, axis=1).clip(max=WORST_RANK)).sum())

        return sum(run_blocks(log_ranks, len(wanted), 128)) / len(wanted)
