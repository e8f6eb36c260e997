"""The co-occurrence models on shards."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from operator import attrgetter
from typing import Any

import numpy as np
from distributed import Future

from recblend.arrays import Floats, Ints
from recblend.cluster.shards import Sharded, column_totals, dealt, even_spans
from recblend.data.content.rows import side_by_side
from recblend.kernels.linalg import lower_gram
from recblend.kernels.neighbours import strongest_products
from recblend.kernels.sparse import Sparse
from recblend.models import sequence
from recblend.models.cooccurrence import Cooccurrence
from recblend.models.ease import EASE
from recblend.progress import track
from recblend.scoring.links import Links
from recblend.scoring.protocol import Scorer

PAIRS_A_TASK = 2**24


def fit_links(model: Cooccurrence, data: Sharded) -> Scorer:
    """A tile pairs the audiences of two spans of items. Its cells are whole, so the best of the tiles are exact."""
    tasks, spans = data.tasks, data.item_spans
    left, right, mass = dealt(tasks, tasks.each(model.sides, data.shards), 3)
    totals = column_totals(tasks, mass)
    rows, divisors = data.by_item(left), tasks.share(model.divisors(totals))
    columns = tasks.each(_by_user, data.by_item(right), spans, common=(data.n_items,))
    del left, right, mass
    best: Sequence[Any] = [None] * len(spans)
    rounds = []
    for turn in range(len(spans)):
        partners = [*columns[turn:], *columns[:turn]]
        best = tasks.each(_with_tile, best, rows, partners, spans, common=(model.neighbours, divisors))
        rounds += tasks.each(len, best)
    for tile in track(rounds, "Finding each item's neighbours"):
        tasks.result(tile)
    return model.scorer(Sparse.stacked([tasks.result(part) for part in best]), totals, data)


def fit_ease(model: EASE, data: Sharded) -> Scorer:
    """Each worker adds up the Gram matrices of its shards, and one inverts their sum."""
    tasks, features = data.tasks, model.feature_rows(data)
    rows = tasks.each(model.user_rows, data.shards)
    lengths = np.concatenate([tasks.result(part) for part in tasks.each(attrgetter("lengths"), rows)])
    has_rows = column_totals(tasks, tasks.each(_pattern, rows)) + _pattern(features).column_sums() > 0
    head, slots = model.head_of(data, has_rows)
    if np.count_nonzero(lengths) + len(features) < len(head):
        return model.fit(data)  # With so few users the model is solved among them, and itself holds every event.
    tasks.result(tasks.submit(model.require_room, len(head), 3))
    rows = tasks.each(model.damped, rows, common=(model.usual_weight(lengths),))
    rows += [tasks.share(features)] if len(features) else []
    grams: dict[int, Future] = {}
    for place, part in enumerate(rows):
        worker = place % tasks.workers
        grams[worker] = tasks.submit(_with_gram, grams.get(worker), part, head, on=worker)
    links = tasks.submit(_inverted, model, tasks.merged(sum, [grams.pop(worker) for worker in list(grams)], 2), slots)
    return model.scorer(tasks.result(links), slots)


def fit_sequence(model: sequence.Sequence, data: Sharded) -> Scorer:
    """For one run of items after another, every shard lists what is near them, and one task adds that up."""
    tasks, counts = data.tasks, data.histories.item_counts
    around = tasks.each(model.surroundings, data.shards)
    popularity = column_totals(tasks, tasks.each(attrgetter("likes"), around))
    runs = even_spans(counts, max(len(around), int(counts.sum()) * 2 * model.window // PAIRS_A_TASK))
    jobs = (
        (tasks.each(sequence.Surroundings.near, around, common=(items,)), items)
        for items in track(runs, "Counting what follows what")
    )
    links = tasks.in_order(_pruned, tasks.share(model.pruning(popularity)), jobs)
    return model.scorer(Sparse.stacked(list(links)), popularity)


def _pruned(strongest: Callable[[Sparse, slice], Sparse], job: tuple[Sequence[Sparse], slice]) -> Sparse:
    parts, items = job
    joined = side_by_side([replace(part, width=0) for part in parts], len(parts[0]))  # No column moves.
    return strongest(replace(joined, width=parts[0].width), items)


def _by_user(by_item: Sparse, span: slice, n_items: int) -> Sparse:
    """With each item in its own column of the whole, by which ties are broken."""
    by_user = by_item.transposed()
    return replace(by_user, indices=by_user.indices + np.int32(span.start), width=n_items)


def _with_tile(
    best: Sparse | None, left: Sparse, right: Sparse, span: slice, k: int, divisors: dict[str, Any]
) -> Sparse:
    own = divisors | {"row_norms": divisors["row_norms"][span]}
    tile = strongest_products(left, right, k, **own, first_row=span.start)
    if best is None:
        return tile
    both = side_by_side([Sparse.identity(len(tile))] * 2, len(tile))
    return strongest_products(both, Sparse.stacked([best, tile]), k, diagonal=True)


def _pattern(rows: Sparse) -> Sparse:
    return rows.with_values(np.ones_like(rows.values))


def _with_gram(so_far: Floats | None, rows: Sparse, head: Ints) -> Floats:
    gram = lower_gram(rows.transposed().take(head))
    return gram if so_far is None else np.add(gram, so_far, out=gram)


def _inverted(model: EASE, gram: Floats, slots: Ints) -> Links:
    return model.among_items(gram.copy(), slots)
