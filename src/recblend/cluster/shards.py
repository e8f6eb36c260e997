"""A data set whose histories lie on the workers, as runs of users."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields, replace
from itertools import pairwise
from operator import getitem
from typing import Any

import numpy as np
from distributed import Future

from recblend.arrays import Doubles, Floats, Longs
from recblend.cluster.tasks import Tasks
from recblend.data.bounds import length_limit, with_latest_items
from recblend.data.catalogue import Catalogue
from recblend.data.content.rows import side_by_side
from recblend.data.dataset import Dataset
from recblend.data.histories import Histories
from recblend.data.ids import Ids
from recblend.kernels.sparse import Sparse
from recblend.models.totals import item_totals

EVENTS_A_SHARD = 25_000_000
FEWEST_SHARDS = 4  # A task takes two at most.


@dataclass(frozen=True, eq=False, repr=False)
class Sharded(Dataset):
    """Work is done on `shards`. Its own events, which may be mapped from disk, are there to be saved."""

    tasks: Tasks = field(kw_only=True)
    shards: Sequence[Future] = field(kw_only=True)  # each a Dataset of some users, with no catalogues
    user_spans: Sequence[slice] = field(kw_only=True)

    @classmethod
    def of(cls, tasks: Tasks, data: Dataset, histories: Sequence[Future], spans: Sequence[slice]) -> Sharded:
        """`histories` has a future for each span of users."""
        common = tasks.share(blank_of(data)), length_limit(data.histories.lengths)
        shards = tasks.each(_shard, histories, [data.users.values[span] for span in spans], common=common)
        return cls(**_fields(data), tasks=tasks, shards=shards, user_spans=spans)

    @property
    def plain(self) -> Dataset:
        return Dataset(**_fields(self))

    @property
    def item_spans(self) -> list[slice]:
        return even_spans(self.histories.item_counts, len(self.shards))

    def by_item(self, matrices: Sequence[Future]) -> list[Future]:
        """From each shard's users by items, to each item span's items by all users."""
        cut = self.tasks.each(_cut_by_item, matrices, common=(self.item_spans,))
        return self.tasks.each(_joined, dealt(self.tasks, cut, len(self.item_spans)))


@item_totals.register
def _item_totals(data: Sharded, matrix_of: Callable[[Histories], Sparse]) -> Floats:
    return column_totals(data.tasks, data.tasks.each(_matrix, data.shards, common=(data.tasks.share(matrix_of),)))


def column_totals(tasks: Tasks, matrices: Sequence[Future]) -> Floats:
    """Rounded only once all are added, so that items which tie on one machine tie here."""
    return tasks.result(tasks.merged(sum, tasks.each(_exact_column_sums, matrices), 16)).astype(np.float32)


def shard_count(events: int, workers: int) -> int:
    """The same number for each worker."""
    return workers * -(-max(FEWEST_SHARDS, -(-events // EVENTS_A_SHARD)) // workers)


def even_spans(counts: Longs, parts: int) -> list[slice]:
    """Runs of positions, none empty, with about the same total count."""
    inner = np.searchsorted(np.cumsum(counts), np.arange(1, parts) * (counts.sum() / parts), "right")
    return [slice(*edges) for edges in pairwise(np.unique([0, *inner, len(counts)]).tolist())]


def dealt(tasks: Tasks, hands: Sequence[Future], count: int) -> list[list[Future]]:
    """For each place in these lists, what all have there. Each list is taken apart where it lies."""
    return [tasks.each(getitem, hands, common=(place,)) for place in range(count)]


def without_users(data: Dataset) -> Dataset:
    nobody, histories = Ids(data.users.values.clear()), data.histories.take(slice(0, 0))
    no_events: dict[str, Any] = dict.fromkeys(("log", "anonymous_log", "basket_keys", "session_keys"))
    return replace(data, users=nobody, histories=histories, attributes=Catalogue.of(nobody), **no_events)


def blank_of(data: Dataset) -> Dataset:
    """What all shards have in common."""
    return replace(without_users(data), catalogue=Catalogue.of(data.items))


def _fields(data: Dataset) -> dict[str, Any]:
    return {one.name: getattr(data, one.name) for one in fields(Dataset)}


def _shard(histories: Histories, ids: Any, blank: Dataset, limit: int) -> Dataset:
    shard = replace(blank, users=Ids(ids), histories=histories, attributes=Catalogue.of(Ids(ids)))
    return with_latest_items(shard, limit)


def _matrix(shard: Dataset, matrix_of: Callable[[Histories], Sparse]) -> Sparse:
    return matrix_of(shard.histories)


def _exact_column_sums(matrix: Sparse) -> Doubles:
    return np.bincount(matrix.indices, matrix.values, matrix.width).astype(np.float64)


def _cut_by_item(matrix: Sparse, spans: Sequence[slice]) -> list[Sparse]:
    by_item = matrix.transposed()
    return [by_item.take(span) for span in spans]


def _joined(parts: Sequence[Sparse]) -> Sparse:
    return side_by_side(parts, len(parts[0]))
