"""Shortlists whose right answers are known."""

from dataclasses import dataclass, fields

import numpy as np

from recblend.arrays import Doubles, Flags, Floats, Ints, Longs
from recblend.auto.evidence import Evidence
from recblend.data.splits import Cut
from recblend.kernels.pool import run_blocks
from recblend.kernels.select import highest_columns
from recblend.kernels.sparse import Sparse
from recblend.models.popular import Popular
from recblend.scoring.quality import Hits, relevant_items
from recblend.scoring.queries import Queries, Weighting
from recblend.scoring.topk import block_size, top_k

CUTOFF, FOLDS = 10, 4


@dataclass(frozen=True, eq=False)
class Lesson:
    """A row for each list."""

    groups: Ints  # Lists that could give each other away share one: those of a user, or on the same new items.
    folds: Ints
    items: Ints  # padded with -1
    features: Floats  # lists by features by items
    liked: Flags  # of each shortlisted item
    met: Flags  # the same for any held-out event, liked or not
    events: Longs  # how many were held out for each list
    choices: Floats  # how many items each list was chosen from
    popular: Doubles  # the NDCG of popularity, in place of the shortlist
    relevant: Sparse

    @classmethod
    def of(cls, evidence: Evidence, cut: Cut, most: int, fold: int | None = None) -> Lesson | None:
        """Of at most `most` users; None where nobody can be judged. Unless given a fold, lists fold by user."""
        relevant = relevant_items(cut.held_out, cut.train.feedback)
        has_something = (cut.known.lengths > 0) | (cut.train.attributes.features.lengths > 0)
        users = np.flatnonzero((relevant.lengths > 0) & has_something).astype(np.int32)
        if not len(users):
            return None
        users = np.sort(cut.train.rng(most).permutation(users)[:most])
        queries, relevant = Queries.of(cut.train, users, cut.known, cut.candidates), relevant.take(users)

        def shortlist(start: int, stop: int) -> tuple[Ints, Floats]:
            found = evidence.shortlists(queries.take(slice(start, stop)))
            missing = (0, evidence.length - found.items.shape[1])
            items = np.pad(found.items, [(0, 0), missing], constant_values=-1)
            return items, np.pad(found.features, [(0, 0), (0, 0), missing]) if missing[1] else found.features

        blocks = run_blocks(shortlist, len(users), block_size(cut.train.n_items))
        items, features = (np.concatenate(parts) for parts in zip(*blocks, strict=True))
        choices = np.full(len(users), np.count_nonzero(evidence.pool), np.float32)
        popular = Hits.of(top_k(Popular().fit(cut.train), queries, CUTOFF).items, relevant).ndcg(CUTOFF)
        groups, folds = (users, users % FOLDS) if fold is None else np.full((2, len(users)), fold, np.int32)
        events = Weighting("seen").matrix(cut.held_out.take(users), cut.train.feedback)
        liked, met = (Hits.of(items, truth).grades > 0 for truth in (relevant, events))
        return cls(groups, folds, items, features, liked, met, events.lengths, choices, popular, relevant)

    @classmethod
    def joined(cls, lessons: list[Lesson | None]) -> Lesson | None:
        some = [lesson for lesson in lessons if lesson is not None]
        if not some:
            return None
        arrays = {one.name: np.concatenate([getattr(lesson, one.name) for lesson in some]) for one in fields(cls)[:-1]}
        return cls(relevant=Sparse.stacked([lesson.relevant for lesson in some]), **arrays)

    def ndcg(self, scores: Floats) -> Doubles:
        """Of each shortlist, in the order of these scores."""
        order = highest_columns(np.where(self.items >= 0, scores, np.float32(-np.inf)), CUTOFF)[0]
        return Hits.of(np.take_along_axis(self.items, order, axis=1), self.relevant).ndcg(CUTOFF)
