"""`als` on shards. A half-sweep solves each shard's rows where they lie, and only vectors travel."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from distributed import Future

from recblend.arrays import Doubles, Flags, Floats
from recblend.cluster.shards import Sharded
from recblend.cluster.tasks import Tasks
from recblend.data.dataset import Dataset
from recblend.kernels.lanes import aligned_zeros, padded
from recblend.kernels.least_squares import eigenbasis, gram_of, improve_ridge, rotate, solve_rows
from recblend.kernels.products import sparse_times_dense, without_zeros
from recblend.kernels.sparse import Sparse
from recblend.memory import require_memory
from recblend.models.als import ALS, PREFERENCE, Factors
from recblend.progress import track

Basis = tuple[Floats, Floats]  # a turn, and the diagonal that it leads to


def fit_factors(model: ALS, data: Sharded) -> Factors:
    tasks, penalty = data.tasks, model.penalty(int(data.histories.item_counts.max(initial=0)))
    needed = 8 * padded(model.factors) * (data.n_users + data.n_items)
    tasks.result(tasks.submit(require_memory, needed, f"Each worker, for {model.factors} factors,", "Ask for fewer."))
    by_user = tasks.each(_preferences, data.shards)
    users = _Side.of(tasks, model, penalty, by_user, data.user_spans, data.attributes.features)
    items = _Side.of(tasks, model, penalty, data.by_item(by_user), data.item_spans, data.catalogue.features)
    first = tasks.submit(model.first_factors, items.active, data.rng())
    items.blocks = tasks.each(_rows, data.item_spans, common=(first,))
    bases = []
    for solved, fixed in [(users, items), (items, users)] * model.iterations:
        bases.append(solved.align_with(fixed))
        solved.improve(fixed, bases[-1])
    bases.append(users.align_with(items))
    for basis in track(bases, "Fitting factors"):
        _, diagonal = tasks.result(basis)
    factors = _stacked([tasks.result(block) for block in items.blocks])
    trained, item_weights, user_weights = map(tasks.result, (items.active, items.weights, users.weights))
    return Factors(model, factors, diagonal, trained, item_weights, penalty * user_weights).finished(data)


@dataclass
class _Side:
    """The users or the items. Its steps only plan tasks, so the whole of training is handed to Dask at once."""

    tasks: Tasks
    model: ALS
    penalty: float
    preferences: Sequence[Future]
    spans: Sequence[slice]
    active: Future
    features: Future | None
    blocks: list[Future]
    weights: Future

    @classmethod
    def of(
        cls, tasks: Tasks, model: ALS, penalty: float, rows: Sequence[Future], spans: Sequence[slice], features: Sparse
    ) -> _Side:
        width, count = padded(model.factors), features.width if model.content else 0
        active = tasks.submit(np.concatenate, tasks.each(_active, rows))
        used = tasks.submit(_used_features, features, active) if count else None
        blocks = tasks.each(aligned_zeros, [span.stop - span.start for span in spans], common=(width,))
        return cls(tasks, model, penalty, rows, spans, active, used, blocks, tasks.submit(aligned_zeros, count, width))

    def align_with(self, fixed: _Side) -> Future:
        """This side's own vectors turn as they are solved."""
        tasks = self.tasks
        basis = tasks.submit(_basis, tasks.each(gram_of, fixed.blocks), self.model.factors, self.penalty)
        fixed.blocks = tasks.each(_turned, fixed.blocks, common=(basis,))
        for side in fixed, self:
            if side.features is not None:
                side.weights = tasks.submit(_turned, side.weights, basis)
        return basis

    def improve(self, fixed: _Side, basis: Future) -> None:
        tasks, common = self.tasks, (basis, self.model.alpha, self.features, self.weights, self.penalty)
        copies = tasks.each(_stacked, [fixed.blocks] * min(tasks.workers, len(self.blocks)))  # one for each worker
        others = [copies[place % len(copies)] for place in range(len(self.blocks))]
        self.blocks = tasks.each(_solved, self.preferences, self.blocks, self.spans, others, common=common)
        if self.features is not None:
            arguments = self.weights, self.features, self.blocks, 1 / self.model.content
            self.weights = tasks.submit(_regressed, *arguments)


def _preferences(shard: Dataset) -> Sparse:
    return without_zeros(PREFERENCE.matrix(shard.histories, shard.feedback))


def _active(preferences: Sparse) -> Flags:
    return preferences.lengths > 0


def _used_features(features: Sparse, active: Flags) -> Sparse:
    return features.unit_rows().where(np.repeat(active, features.lengths))


def _rows(span: slice, factors: Floats) -> Floats:
    return factors[span].copy()


def _stacked(blocks: Sequence[Floats]) -> Floats:
    return np.concatenate(blocks, out=aligned_zeros(sum(map(len, blocks)), blocks[0].shape[1]))


def _basis(grams: Sequence[Doubles], rank: int, penalty: float) -> Basis:
    return eigenbasis(np.sum(grams, axis=0), rank, penalty)


def _turned(block: Floats, basis: Basis) -> Floats:
    turned = _stacked([block])
    rotate(turned, basis[0])
    return turned


def _solved(
    preferences: Sparse,
    block: Floats,
    span: slice,
    others: Floats,
    basis: Basis,
    alpha: float,
    features: Sparse | None,
    weights: Floats,
    penalty: float,
) -> Floats:
    own = _turned(block, basis)
    pull = None if features is None else sparse_times_dense(features.take(span), penalty * weights)
    solve_rows(preferences, own, others, basis[1], alpha, pull)
    return own


def _regressed(weights: Floats, features: Sparse, blocks: Sequence[Floats], penalty: float) -> Floats:
    improved = weights.copy()
    improve_ridge(improved, features, features.transposed(), _stacked(blocks), penalty)
    return improved
