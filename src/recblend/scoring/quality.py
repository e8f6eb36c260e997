"""How good lists are, user by user. The metrics, the evaluator and every model that validates itself count here."""

from dataclasses import dataclass

import numpy as np

from recblend.arrays import Doubles, Floats, Ints, Longs
from recblend.data.feedback import Feedback
from recblend.data.histories import Histories
from recblend.data.splits import Cut
from recblend.kernels.jit import kernel
from recblend.kernels.sparse import Sparse
from recblend.scoring.queries import Queries


def relevant_items(held_out: Histories, feedback: Feedback) -> Sparse:
    """The liked events, graded by their rating or strength. A scale that likes 0 or less is moved to start at 1."""
    shift = 1 - feedback.liked if feedback.has_ratings and feedback.liked <= 0 else 0
    return held_out.matrix(held_out.values + np.float32(shift)).where(feedback.is_liked(held_out.values))


@dataclass(frozen=True, eq=False)
class Questions:
    """The users of a cut who can be judged: each has a history to go by, and liked something that is held out."""

    users: Ints
    queries: Queries
    relevant: Sparse

    @classmethod
    def of(cls, cut: Cut, most: int | None = None) -> Questions:
        """All of them, or a seeded sample of `most`."""
        relevant = relevant_items(cut.held_out, cut.train.feedback)
        users = np.flatnonzero((relevant.lengths > 0) & (cut.known.lengths > 0)).astype(np.int32)
        if most is not None and len(users) > most:
            users = np.sort(cut.train.rng(most).choice(users, most, replace=False))
        return cls(users, Queries.of(cut.train, users, cut.known, cut.candidates), relevant.take(users))


@dataclass(frozen=True, eq=False)
class Hits:
    """Lists beside the truth. Each metric has a value for each list: NaN where nothing was relevant."""

    grades: Floats  # of each listed item; 0 where it is not relevant, or was listed before
    relevant: Sparse

    @classmethod
    def of(cls, lists: Ints, relevant: Sparse) -> Hits:
        """`lists` has a row of item positions, padded with -1, for each row of `relevant`, whose grades are above 0."""
        if len(lists) != len(relevant):
            raise ValueError(f"{len(lists)} lists for {len(relevant)} users")
        return cls(_listed_grades(np.ascontiguousarray(lists, np.int32), *relevant.arrays, relevant.width), relevant)

    def precision(self, k: int) -> Doubles:
        return self._judged(self._found(k).sum(axis=1) / k)

    def recall(self, k: int) -> Doubles:
        return self._judged(self._found(k).sum(axis=1), self.relevant.lengths)

    def hit_rate(self, k: int) -> Doubles:
        return self._judged(self._found(k).max(axis=1, initial=0))

    def reciprocal_rank(self, k: int) -> Doubles:
        found = self._found(k)
        return self._judged((found / _ranks(found.shape[1])).max(axis=1, initial=0))

    def average_precision(self, k: int) -> Doubles:
        found = self._found(k)
        return self._judged((found * found.cumsum(axis=1)) @ (1 / _ranks(found.shape[1])), self.relevant.lengths)

    def ndcg(self, k: int) -> Doubles:
        """Every relevant item gains 1."""
        found, wanted = self._found(k), np.minimum(self.relevant.lengths, k)
        ideal = np.append(0, _discounts(wanted.max(initial=0)).cumsum())[wanted]
        return np.minimum(self._judged(found @ _discounts(found.shape[1]), ideal), 1)

    def graded_ndcg(self, k: int) -> Doubles:
        """A relevant item gains its grade."""
        grades, discounts = self.grades[:, :k], _discounts(min(k, int(self.relevant.lengths.max(initial=0))))
        ideal = _ideal_gains(self.relevant.indptr, self.relevant.values, discounts)
        return np.minimum(self._judged(grades @ _discounts(grades.shape[1]), ideal), 1)

    def _found(self, k: int) -> Doubles:
        return (self.grades[:, :k] > 0).astype(np.float64)

    def _judged(self, amounts: np.ndarray, wholes: np.ndarray | int = 1) -> Doubles:
        return np.divide(amounts, wholes, out=np.full(len(amounts), np.nan), where=self.relevant.lengths > 0)


def _ranks(count: int) -> Doubles:
    return np.arange(1.0, count + 1)


def _discounts(count: int) -> Doubles:
    return 1 / np.log2(1 + _ranks(count))


@kernel
def _listed_grades(lists: Ints, indptr: Longs, items: Ints, grades: Floats, width: int) -> Floats:
    listed = np.zeros(lists.shape, np.float32)
    unclaimed = np.zeros(width, np.float32)
    for row in range(len(lists)):
        for entry in range(indptr[row], indptr[row + 1]):
            unclaimed[items[entry]] = grades[entry]
        for place in range(lists.shape[1]):
            item = lists[row, place]
            if 0 <= item < width:
                listed[row, place], unclaimed[item] = unclaimed[item], 0
        for entry in range(indptr[row], indptr[row + 1]):
            unclaimed[items[entry]] = 0
    return listed


@kernel
def _ideal_gains(indptr: Longs, grades: Floats, discounts: Doubles) -> Doubles:
    """Grades take few values, so each pass over a row places all of its next-best grade."""
    gains = np.zeros(len(indptr) - 1)
    for row in range(len(gains)):
        own = grades[indptr[row] : indptr[row + 1]]
        place, places, ceiling = 0, min(len(own), len(discounts)), np.float32(np.inf)
        while place < places:
            best, count = np.float32(0), 1
            for grade in own:
                if best <= grade < ceiling:
                    best, count = grade, count + 1 if grade == best else 1
            for _ in range(min(count, places - place)):
                gains[row] += best * discounts[place]
                place += 1
            ceiling = best
    return gains
