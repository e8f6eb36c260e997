"""From Parquet files, or from a data set in memory, to shards of users on the workers."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from recblend.arrays import Longs
from recblend.cluster.pieces import AMOUNT, EVENTS, Digest, Stretch, merged_digests, pieces_of, read_piece
from recblend.cluster.shards import Sharded, dealt, even_spans, shard_count
from recblend.cluster.tasks import Tasks
from recblend.data.dataset import Dataset
from recblend.data.event_log import EventLog, coded_words
from recblend.data.event_types import EventType, event_types_of
from recblend.data.histories import Histories
from recblend.data.ids import Ids
from recblend.data.loading import Inputs, Reading
from recblend.data.reading.rows import Rows
from recblend.data.reading.table import Table, counted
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
    spans = even_spans(_events_of(outline.users, digest), count)
    ids = tasks.share((outline.users, outline.items))
    hands = dealt(tasks, tasks.each(_dealt_by_user, pieces, common=(ids, spans)), len(spans))
    common = outline.n_items, outline.feedback.has_ratings, digest.earliest, reading
    histories = tasks.each(_histories, hands, spans, common=common)
    del pieces, hands  # The workers keep whatever has a future here.
    return Sharded.of(tasks, outline, histories, spans).with_copy_in(scratch)


class _Sample(Rows):
    """Counts as the whole log where that is compared with the rows left out."""

    def __init__(self, digest: Digest) -> None:
        super().__init__([Table("a sample of the log", "Parquet", digest.cells.drop(AMOUNT, EVENTS))], [digest.roles])
        self.left_out, self.notes, self._length = digest.left_out, _shortened(digest), int(digest.cells[EVENTS].sum())

    def __len__(self) -> int:
        return self._length


def _outline(digest: Digest, items: Any, users: Any, reading: Reading, liked: float | None) -> Dataset:
    """All of the data set but its histories."""
    has_amounts = digest.roles.keys() - {"user", "item"}
    amounts = digest.cells[AMOUNT].alias(digest.roles.get("rating", AMOUNT)) if has_amounts else None
    inputs = Inputs.of(_Sample(digest), amounts, items, users, reading, liked)
    for rows in (inputs.log, *inputs.item_tables, *inputs.user_tables):
        rows.warn()
    return inputs.dataset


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


def _histories(
    hands: Sequence[pl.DataFrame], span: slice, n_items: int, has_ratings: bool, earliest: float, reading: Reading
) -> Histories:
    """Hands come in the order of the files, which decides between two ratings of one moment."""
    events = pl.concat(hands, how="diagonal_relaxed").with_columns(pl.col("user") - span.start)
    events = events.with_columns(pl.col("time").fill_null(earliest)) if np.isfinite(earliest) else events.drop("time")
    users, items, amounts = (events[name].to_numpy(writable=True) for name in ("user", "item", "amount"))
    times = events["time"].to_numpy(writable=True) if "time" in events else None
    log = EventLog(np.array([0, len(items)]), items, amounts, times, n_items)
    if "event" in events:  # A return undoes a purchase, and the two may have been in two pieces.
        words, types = coded_words(events["event"])
        known = event_types_of(words, reading.event_weights)
        log = replace(log, types=types, event_types=tuple(known.get(word, EventType(word, "", 1.0)) for word in words))
        return log.regrouped(users, span.stop - span.start).histories(has_ratings)
    return Histories.of_events(users, items, amounts, times, (span.stop - span.start, n_items), has_ratings)
