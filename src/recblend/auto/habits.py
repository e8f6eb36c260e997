"""The trained default model, for a log with repeats: lists that include what was seen rank that too."""

from dataclasses import dataclass, replace

import numpy as np

from recblend.arrays import Floats, Ints
from recblend.auto.ranker import Ranker
from recblend.auto.repeats import OFTEN, Repeats
from recblend.auto.rough import SparseRough
from recblend.auto.scorer import Ranking
from recblend.auto.traits import by_label
from recblend.data.histories import Histories
from recblend.kernels.sparse import Sparse
from recblend.scoring.explanation import Explanation, Part
from recblend.scoring.protocol import Scorer, picked
from recblend.scoring.queries import Queries

REJECTED = -20.0  # for an item that was returned or disliked, which a log may hold too few of to learn from


@dataclass(frozen=True, eq=False)
class Habits(Scorer):
    unseen: Ranking
    repeats: Repeats
    ranker: Ranker

    @property
    def summary(self) -> tuple[str, ...]:
        return (*self.unseen.summary, "The log has repeats, so it has also learned what users come back for.")

    def _score(self, queries: Queries, items: Ints | None) -> Floats:
        if not _ranks_seen(queries):
            return self.unseen.score(queries, items)
        scores, histories = self.unseen.score(replace(queries, include_seen=False)), queries.histories
        scores[histories.users, histories.items] = self._own_scores(histories)
        return picked(scores, items)

    def best(self, queries: Queries, k: int) -> tuple[Ints, Floats] | None:
        if not _ranks_seen(queries):
            return self.unseen.best(queries, k)
        if (best := self.unseen.best(replace(queries, include_seen=False), k)) is None:
            return None
        own = queries.histories.matrix(self._own_scores(queries.histories))
        new = Sparse.of_lists(*best, best[0] >= 0, own.width)
        ends = np.repeat(own.indptr[1:], new.lengths)
        items, scores = np.insert(own.indices, ends, new.indices), np.insert(own.values, ends, new.values)
        return SparseRough(Sparse(own.indptr + new.indptr, items, scores, own.width)).best(queries, k)

    def _own_scores(self, histories: Histories) -> Floats:
        scores = self.ranker.score(self.repeats.features(histories, self.unseen.evidence.traits)[None])[0]
        return scores + np.float32(REJECTED) * (histories.values <= 0)

    def explain(self, query: Queries, item: int) -> Explanation:
        return self.explain_each(query, np.array([item], np.int32))[0]

    def explain_each(self, query: Queries, items: Ints) -> list[Explanation]:
        if not _ranks_seen(query):
            return self.unseen.explain_each(query, items)
        history, traits = query.histories, self.unseen.evidence.traits
        features, scores = self.repeats.features(history, traits), self._own_scores(history)
        explanations = self.unseen.explain_each(replace(query, include_seen=False), items)
        for place, event in zip(*np.nonzero(items[:, None] == history.items), strict=True):
            totals = by_label(self.repeats.labels(traits), self.ranker.credits(features[:, [event]])[:, 0].tolist())
            totals[OFTEN] += REJECTED * float(history.values[event] <= 0)
            parts = tuple(Part(*label, amount) for label, amount in totals.items() if amount)
            explanations[place] = Explanation(parts).adding_up_to(scores[event], "an average item")
        return explanations

    def similar(self, queries: Queries) -> Floats:
        return self.unseen.similar(queries)

    def is_sound(self) -> bool:
        traits = self.unseen.evidence.traits
        return traits.clock is not None and len(self.ranker.weights) == len(self.repeats.labels(traits))


def _ranks_seen(queries: Queries) -> bool:
    times = queries.histories.times
    return queries.include_seen and times is not None and len(times) > 0
