"""From queries to candidates, and to the features of each."""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, NamedTuple

import numpy as np

from recblend.arrays import Flags, Floats, Ints
from recblend.data.histories import Histories
from recblend.kernels.products import pick_columns
from recblend.kernels.ranking import compress, last_of_rows
from recblend.kernels.sparse import Sparse
from recblend.kernels.touched import Base
from recblend.models.popular import Tally
from recblend.ranking.candidates import DenseRetrieval, Filters, Retrieval, Source, SparseRetrieval, standardised_sum
from recblend.ranking.features import REQUEST_FEATURES, Candidates, Feature, ItemTable, Label, features_named
from recblend.scoring.protocol import Learned
from recblend.scoring.queries import Queries, side_by_side
from recblend.scoring.topk import MOST_ITEMS_FOR_DENSE_PASSES, filters_of

REFERENCE_LENGTH = 96


class Shortlists(NamedTuple):
    items: Ints  # a row for each query, with -1 in the places that it does not use
    features: Floats  # queries by features by items
    retrieval: Retrieval


@dataclass(frozen=True, eq=False)
class _Plan:
    """The sources that one scenario asks."""

    asked: list[tuple[int, Source]]  # each after its row in the features
    retrieving: list[Source]  # but for those that are the same for everybody
    common: Floats  # the retrieval scores of those

    @cached_property
    def base(self) -> Base:
        return Base.of(self.common[0])


@dataclass(frozen=True, eq=False)
class Pipeline(Learned):
    """A source's scores are scaled by their size on reference items that no filter changes, so a filter changes no
    candidate's score. Those are the start of the user's unfiltered shortlist, unless `reference` fixes them."""

    sources: tuple[Source, ...]
    table: ItemTable
    request_features: tuple[str, ...]
    pool: Annotated[Flags, "items"]  # the items that it may retrieve
    length: int  # of a shortlist
    reference: Annotated[Ints | None, "reference -> items"] = None

    @cached_property
    def labels(self) -> tuple[Label, ...]:
        """Of all features, in their order."""
        of_requests = ((name, feature.kind) for feature in self._request_features for name in feature.names)
        return (*((source.name, source.kind) for source in self.sources), *self.table.all_labels, *of_requests)

    def shortlists(self, queries: Queries, scenario: str) -> Shortlists:
        """The best unseen items of the pool that pass the filters and, where it may list them, a history's latest."""
        plan, histories = self._plan(scenario), queries.histories
        filters, is_filtered = self._filters(queries)
        if self.reference is not None:
            retrieval = self._retrieval_among(queries, plan, np.flatnonzero(filters[0]).astype(np.int32))
            items = _trimmed(retrieval.best(filters, self.length)[0])
            return Shortlists(items, self.features(queries, scenario, items), retrieval)
        retrieval, known = self._retrieval(queries, plan)
        items = retrieval.best(filters, self.length)[0]
        length = min(self.length, REFERENCE_LENGTH)
        if is_filtered:
            items = _trimmed(items)
            reference = retrieval.best((self.pool, histories.indptr, histories.items), length)[0]
        else:
            reference = items[:, :length].copy()
        if queries.lists_history:
            items = np.hstack([items, last_of_rows(histories.indptr, histories.items, self.length)])
        scored = np.hstack([reference, items]) if is_filtered else items
        return Shortlists(items, self._features(queries, plan, items, scored, reference, known), retrieval)

    def features(self, queries: Queries, scenario: str, items: Ints) -> Floats:
        """Of any items, for a pipeline with fixed reference items."""
        assert self.reference is not None
        reference = np.tile(self.reference, (len(queries), 1))
        return self._features(queries, self._plan(scenario), items, np.hstack([reference, items]), reference, {})

    def _filters(self, queries: Queries) -> tuple[Filters, bool]:
        """For retrieval, which passes over the history. Also whether they leave out any more of the pool than that."""
        histories = queries.histories
        if queries.allowed is None and queries.barred is None and queries.candidates is None:
            return (self.pool, histories.indptr, histories.items), False
        allowed, indptr, items = filters_of(queries)
        if queries.lists_history:
            barred = side_by_side(
                Histories(indptr, items, np.ones(len(items), np.float32), None, len(allowed)), histories
            )
            indptr, items = barred.indptr, barred.items
        return (allowed & self.pool, indptr, items), True

    def _retrieval(self, queries: Queries, plan: _Plan) -> tuple[Retrieval, dict[Source, Floats]]:
        """Also the sources' scores for the whole catalogue, where those were worked out."""
        if len(self.pool) > MOST_ITEMS_FOR_DENSE_PASSES:
            personal = [(one.scorer.sparse_score(one.asked(queries)), one.weight) for one in plan.retrieving]
            return SparseRetrieval.summed(personal, plan.base), {}
        known = {source: source.score(queries) for source in plan.retrieving}
        totals = plan.common.repeat(len(queries), axis=0)
        return DenseRetrieval(standardised_sum(((scores, one.weight) for one, scores in known.items()), totals)), known

    def _retrieval_among(self, queries: Queries, plan: _Plan, items: Ints) -> Retrieval:
        """Looks at these items alone. Where they all fit in a shortlist, no source need be asked."""
        rows = np.tile(items, (len(queries), 1))
        retrieving = plan.retrieving if len(items) > self.length else []
        totals = standardised_sum(((one.score(queries, rows), one.weight) for one in retrieving), plan.common[0, rows])
        bounds = np.arange(len(queries) + 1) * len(items)
        return SparseRetrieval(Sparse(bounds, rows.ravel(), totals.ravel(), len(self.pool)))

    def _features(
        self, queries: Queries, plan: _Plan, items: Ints, scored: Ints, reference: Ints, known: dict[Source, Floats]
    ) -> Floats:
        """`scored` starts with the reference items and ends with the items."""
        scored, items = np.maximum(scored, 0), np.maximum(items, 0)
        raw = np.zeros((len(queries), len(self.sources), scored.shape[1]), np.float32)
        for row, source in plan.asked:
            raw[:, row] = pick_columns(known[source], scored) if source in known else source.score(queries, scored)
        features = np.empty((len(queries), len(self.labels), items.shape[1]), np.float32)
        compress(raw, reference, self._are_raw, features)
        self.table.write(queries, items, features, len(self.sources))
        row, candidates = (
            len(self.sources) + len(self.table.all_labels),
            Candidates(queries, items, self.table.clock, self.table),
        )
        by_feature = features.transpose(1, 0, 2)
        for feature in self._request_features:
            values = feature.function(candidates)
            by_feature[row : row + len(feature.names)] = 0 if values is None else values
            row += len(feature.names)
        return features

    def _plan(self, scenario: str) -> _Plan:
        if scenario not in self._plans:
            asked = [(row, one) for row, one in enumerate(self.sources) if scenario in (one.scenarios or [scenario])]
            retrieving = [source for _, source in asked if source.weight]
            tallies = [(one.scorer.totals[None], one.weight) for one in retrieving if isinstance(one.scorer, Tally)]
            common = standardised_sum(tallies, np.zeros((1, len(self.pool)), np.float32))
            self._plans[scenario] = _Plan(
                asked, [one for one in retrieving if not isinstance(one.scorer, Tally)], common
            )
        return self._plans[scenario]

    @cached_property
    def _plans(self) -> dict[str, _Plan]:
        return {}

    @property
    def _request_features(self) -> list[Feature]:
        return features_named(self.request_features, REQUEST_FEATURES)

    @cached_property
    def _are_raw(self) -> Flags:
        return np.array([source.is_raw for source in self.sources], np.bool_)

    def is_sound(self) -> bool:
        return 0 < self.length <= np.iinfo(np.int32).max


def _trimmed(items: Ints) -> Ints:
    """Without the places at the end that no query uses, but for one."""
    if items[:, -1].max() >= 0:
        return items
    return np.ascontiguousarray(items[:, : max(1, int(np.count_nonzero(items.max(axis=0) >= 0)))])
