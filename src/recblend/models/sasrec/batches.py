"""Training batches of one shape: pieces of sequences side by side in rows, with negatives that they all share."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from recblend.arrays import Doubles, Flags, Ints, Longs
from recblend.data.event_log import EventLog
from recblend.kernels.jit import kernel
from recblend.models.sasrec.sequences import in_random_order_at_ties


class Batch(NamedTuple):
    items: Ints  # rows by places
    segments: Ints  # the same for all places of one piece, and negative in padding
    negatives: Ints
    is_negative: Flags  # rows by places by negatives: whether it counts against the item after that place


@dataclass(frozen=True, eq=False)
class Batches:
    sequences: EventLog
    chances: Doubles  # of each item to be a negative, on any scale
    rows: int
    places: int
    negatives: int
    has_repeats: bool  # If not, what a user had before is no negative either: lists never hold it.

    def epoch(self, rng: np.random.Generator) -> Iterator[Batch]:
        """Each epoch has its own cuts, and its own order among the events of one moment."""
        log = in_random_order_at_ties(self.sequences, rng)
        items, order = log.items, rng.permutation(np.flatnonzero(log.lengths > 1))
        entries = rng.permutation(_packed(log.indptr, order, self.places))
        entries = np.pad(entries, ((0, -len(entries) % self.rows), (0, 0)), constant_values=-1)
        for some in entries.reshape(-1, self.rows, self.places):
            segments = np.where(some >= 0, self._owners[some], -1).astype(np.int32)
            negatives = self._negatives(rng)
            is_negative = _negative_flags(some, segments, log.indptr, items, negatives, log.n_items, self.has_repeats)
            yield Batch(items[some], segments, negatives, is_negative)

    def _negatives(self, rng: np.random.Generator) -> Ints:
        """One from each equal share of the chances, which varies less than independent draws. They come sorted."""
        points = (np.arange(self.negatives) + rng.random(self.negatives)) / self.negatives
        return np.searchsorted(self._cumulative, points * self._cumulative[-1]).astype(np.int32)

    @cached_property
    def _cumulative(self) -> Doubles:
        return np.cumsum(self.chances)

    @cached_property
    def _owners(self) -> Ints:
        return self.sequences.users


@kernel
def _packed(indptr: Longs, order: Longs, places: int) -> Longs:
    """The positions of the sequences' events, end to end in rows; -1 is padding. A sequence that does not fit goes on
    in the next row from the same event, so every event but its first is a target once."""
    cells = np.full((indptr[-1] // (places - 1) + 1) * places, -1, np.int64)
    used = 0
    for row in order:
        for entry in range(indptr[row], indptr[row + 1]):
            if used % places == 0 and entry > indptr[row]:
                cells[used] = entry - 1
                used += 1
            cells[used] = entry
            used += 1
    return cells[: (used + places - 1) // places * places].reshape(-1, places)


@kernel
def _negative_flags(
    entries: Longs, segments: Ints, indptr: Longs, items: Ints, negatives: Ints, n_items: int, has_repeats: bool
) -> Flags:
    flags = np.ones((entries.shape[0], entries.shape[1], len(negatives)), np.bool_)
    slots = np.full(n_items, len(negatives), np.int32)
    for slot in range(len(negatives) - 1, -1, -1):
        slots[negatives[slot]] = slot
    for row in range(len(entries)):
        for place in range(entries.shape[1] - 1):
            segment, target = segments[row, place], entries[row, place + 1]
            if segment < 0 or segments[row, place + 1] != segment:
                continue
            own, first = flags[row, place], target
            if not has_repeats and place and segments[row, place - 1] == segment:
                for slot in range(len(own)):
                    own[slot] = flags[row, place - 1, slot]
            elif not has_repeats:
                first = indptr[segment]
            for item in items[first : target + 1]:
                slot = slots[item]
                while slot < len(own) and negatives[slot] == item:
                    own[slot] = False
                    slot += 1
    return flags
