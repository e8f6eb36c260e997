"""From Parquet files, or from a data set in memory, to shards of users on the workers."""

from collections.abc import Sequence
from dataclasses import replace
from operator import attrgetter
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from recblend.arrays import Longs
from recblend.cluster.gathering import gathered
from recblend.cluster.pieces import AMOUNT, EVENTS, Digest, Stretch, merged_digests, pieces_of, read_piece
from recblend.cluster.shards import Sharded, blank_of, dealt, even_spans, shard_count
from recblend.cluster.tasks import Tasks
from recblend.data.dataset import Dataset
from recblend.data.event_types import EventType
from recblend.data.histories import Histories
from recblend.data.ids import Ids
from recblend.data.loading import Events, Inputs, Reading
from recblend.data.reading.rows import Rows
from recblend.data.reading.table import Table, counted
from recblend.data.updating import with_new_events
from recblend.progress import track

DIGESTS_AT_ONCE = 4
MOST_NOTES = 10


def sharded(tasks: Tasks, data: Dataset) -> Sharded:
    spans = even_spans(data.histories.lengths, shard_count(len(data.histories.items), tasks.workers))
    histories = [tasks.share(data.histories.take(span), on=place) for place, span in enumerate(spans)]
    return Sharded.of(tasks, data, histories, spans)


def read_shards(
    tasks: Tasks,
    files: Sequence[Stretch],
    scratch: Path | None,
    items: Any = None,
    user_features: Any = None,
    liked: float | None = None,
    **options: Any,
) -> Sharded:
    """Workers read pieces and deal their rows out by user. This process sees a digest, and gives out positions."""
    reading, count = Reading(**options), shard_count(sum(file.stop for file in files), tasks.workers)
    pieces, digests = dealt(tasks, tasks.each(read_piece, pieces_of(files, count), common=(reading,)), 2)
    whole = tasks.merged(merged_digests, digests, DIGESTS_AT_ONCE)
    read = tasks.each(len, pieces)
    del digests
    for piece in track(read, "Reading"):
        tasks.result(piece)
    digest = tasks.result(whole)
    outline = _outline(digest, items, user_features, reading, liked)
    event_types = tuple(digest.event_types.values())
    spans = even_spans(_events_of(outline.users, digest), count)
    ids = tasks.share((outline.users, outline.items))
    hands = dealt(tasks, tasks.each(_dealt_by_user, pieces, common=(ids, spans)), len(spans))
    parts = tasks.each(_part, hands, spans, common=(tasks.share(blank_of(outline)), digest.earliest, event_types))
    del pieces, hands  # The workers keep whatever has a future here.
    data = gathered(tasks, outline, parts, scratch)
    return Sharded.of(tasks, data, tasks.each(attrgetter("histories"), parts), spans)


class _Sample(Rows):
    """Counts as the whole log where that is compared with the rows left out."""

    def __init__(self, digest: Digest) -> None:
        super().__init__([Table("a sample of the log", "Parquet", digest.cells.drop(AMOUNT, EVENTS))], [digest.roles])
        self.left_out, self.notes, self._length = digest.left_out, _shortened(digest), int(digest.cells[EVENTS].sum())
        self.unrated_count, self.event_types = digest.unrated_count, digest.event_types

    def __len__(self) -> int:
        return self._length


def _outline(digest: Digest, items: Any, users: Any, reading: Reading, liked: float | None) -> Dataset:
    """All of the data set but its events."""
    has_amounts = digest.roles.keys() - {"user", "item"}
    amounts = digest.cells[AMOUNT].alias(digest.roles.get("rating", AMOUNT)) if has_amounts else None
    inputs = Inputs.of(_Sample(digest), amounts, items, users, reading, liked)
    for rows in (inputs.log, *inputs.item_tables, *inputs.user_tables):
        rows.warn()
    sampled = inputs.dataset.summary
    summary = replace(digest.summary, files=(digest.name,), rows_used=sampled.rows_used, left_out=sampled.left_out)
    return replace(inputs.dataset, summary=summary.describing(sampled.described))


def _shortened(digest: Digest) -> list[str]:
    """Each piece has notes of its own."""
    notes = list(dict.fromkeys(digest.notes))
    if len(notes) <= MOST_NOTES:
        return notes
    totals = [f"In all, left out {counted(count, 'row')} {reason}." for reason, count in digest.left_out.items()]
    return [*notes[:MOST_NOTES], f"Other parts have {counted(len(notes) - MOST_NOTES, 'more note')}.", *totals]


def _events_of(users: Ids, digest: Digest) -> Longs:
    rows = users.find(digest.cells[digest.roles["user"]])
    return np.bincount(rows, digest.cells[EVENTS].to_numpy(), len(users)).astype(np.int64)


def _dealt_by_user(events: pl.DataFrame, ids: tuple[Ids, Ids], spans: Sequence[slice]) -> list[pl.DataFrame]:
    users, items = ids[0].find(events["user"]), ids[1].find(events["item"])
    shards = np.repeat(np.arange(len(spans), dtype=np.int32), [span.stop - span.start for span in spans])
    events = events.with_columns(user=users, item=items, shard=shards[users])
    hands = events.partition_by("shard", as_dict=True, include_key=False)
    return [hands.get((shard,), events.drop("shard").clear()) for shard in range(len(spans))]


def _part(
    hands: Sequence[pl.DataFrame], span: slice, blank: Dataset, earliest: float, event_types: tuple[EventType, ...]
) -> Dataset:
    """The events of a run of users. Hands come in the order of the files, which decides between two ratings of one
    moment."""
    table = pl.concat(hands, how="diagonal_relaxed")
    events = Events(
        users=table["user"],
        items=table["item"],
        values=table["amount"].to_numpy(writable=True),
        has_ratings=blank.feedback.has_ratings,
        times=table["time"].fill_null(earliest).to_numpy(writable=True) if np.isfinite(earliest) else None,
        types=table.get_column("event", default=None),
        baskets=table.get_column("basket", default=None),
        sessions=table.get_column("session", default=None),
        event_types=event_types,
    )
    count = span.stop - span.start
    nothing = Histories.empty((count, blank.n_items), has_times=events.times is not None)
    data = replace(blank, users=Ids(pl.int_range(count, eager=True)), histories=nothing)
    rows, items = table["user"].to_numpy() - np.int32(span.start), table["item"].to_numpy(writable=True)
    return with_new_events(data, events, rows, items, first_user=span.start)
