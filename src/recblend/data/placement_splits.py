"""Held-out examples for each placement: what it is asked, and what the right answer is.

    train, later = split_at(data, start, end)
    examples = examples_of("basket", train, later, rng)

Rows of `later` are the data's users, followed by its anonymous sessions and baskets.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import polars as pl

from recblend.arrays import Flags, Ints, Longs
from recblend.data.dataset import BROWSING, Dataset
from recblend.data.event_log import EventLog
from recblend.data.histories import Histories
from recblend.kernels.sparse import bounds_of

type Grouping = Literal["basket", "session", "day", "user"]

DAY = 86_400
GROUPED_SHARE = 0.2  # of events that must share a day with another, for days to serve as baskets
LARGEST_GROUP = 50  # items; a wholesale order says little about what goes together
MOST_IN_BASKET = 5  # items that are shown to `basket`
RERANK_RELEVANT, RERANK_OTHERS = 10, 40


@dataclass(frozen=True, eq=False)
class Examples:
    """One request in each row, oldest first. Context and relevant items have the value of a plain like."""

    owners: Ints  # rows of the held-out log
    users: Ints  # the same, with -1 for an anonymous one
    context: Histories  # on the page, in the basket or to be reordered; empty rows for other placements
    relevant: Histories

    def __len__(self) -> int:
        return len(self.owners)

    def take(self, rows: Ints) -> Examples:
        return Examples(self.owners[rows], self.users[rows], self.context.take(rows), self.relevant.take(rows))

    def first_of_each_owner(self) -> Examples:
        """Later ones would be asked with a history that is out of date."""
        return self.take(np.sort(np.unique(self.owners, return_index=True)[1]).astype(np.int32))


def all_events(data: Dataset) -> EventLog:
    return EventLog.stacked([data.events, data.anonymous])


def split_at(data: Dataset, start: float, end: float = np.inf) -> tuple[Dataset, EventLog]:
    """The data as it stood at `start`, and the events from then until `end`."""
    log = all_events(data)
    assert log.times is not None
    return data.until(start), log.where((log.times > start) & (log.times <= end))


def split_off(data: Dataset, hidden: Flags) -> tuple[Dataset, EventLog]:
    """The data without the marked entries of `all_events`, and those entries."""
    log = all_events(data)
    kept = log.where(~hidden)
    of_users, anonymous = kept.take(slice(0, data.n_users)), kept.take(slice(data.n_users, len(kept)))
    is_gone = ~data.histories.are_among(of_users.histories(data.feedback.has_ratings))
    return data.without(is_gone).with_events(of_users, anonymous), log.where(hidden)


def grouping_for(placement: str, data: Dataset) -> Grouping:
    """What holds items together: the placement's own kind of group, or the nearest that the data has."""
    for kind in ("session", "basket") if placement == "similar" else ("basket", "session"):
        if any(getattr(log, f"{kind}s") is not None for log in (data.events, data.anonymous)):
            return kind
    if not data.has_times:
        return "user"
    days = groups_of(data.events, "day")
    return "day" if np.count_nonzero(np.bincount(days)[days] > 1) > GROUPED_SHARE * len(days) else "user"


def groups_of(log: EventLog, grouping: Grouping) -> Longs:
    """Each event's group, numbered from 0. An event outside any basket or session goes with its user's day."""
    codes = {"basket": log.baskets, "session": log.sessions}.get(grouping)
    codes = np.full(len(log.items), -1) if codes is None else codes
    days = 0 if log.times is None or grouping == "user" else log.times // DAY
    keys = pl.DataFrame({"owner": log.users, "code": codes, "day": np.where(codes >= 0, 0, days)})
    return keys.select(pl.struct(pl.all()).rank("dense") - 1).to_series().to_numpy().astype(np.int64)


def examples_of(placement: str, train: Dataset, later: EventLog, rng: np.random.Generator) -> Examples:
    """One example for each held-out basket or session that suits the placement.

    similar, bought-together: one of its items is on the page, and the others are relevant.
    basket: half of its items, and 5 at most, are in the basket, and the others are relevant.
    buy-again: the items in it that its user had before are relevant.
    trending: all its items are relevant.
    rerank: some of its items are mixed with others, which are drawn by popularity.
    """
    lines = _lines(placement, train, later, rng)
    place, size = pl.col("place"), pl.len().over("group")
    if placement in ("similar", "bought-together"):
        lines = lines.filter(size.is_between(2, LARGEST_GROUP)).with_columns(given=place == 0, relevant=place > 0)
    elif placement == "basket":
        is_given = place < (size // 2).clip(upper_bound=MOST_IN_BASKET)
        lines = lines.filter(size >= 2).with_columns(given=is_given, relevant=~is_given)
    elif placement == "rerank":
        lines = _with_other_items(lines, train, rng)
    elif placement == "buy-again":
        before = _pairs(train.events.where(_are_choices(train, train.events, placement)))
        lines = lines.join(before, on=["owner", "item"], how="semi").with_columns(given=False, relevant=True)
    else:
        lines = lines.with_columns(given=False, relevant=True)
    return _examples(lines, train)


def audience_examples(train: Dataset, later: EventLog) -> Histories:
    """A row for each item, which holds the users known to training who chose it later."""
    pairs = _pairs(later.where(_are_choices(train, later, "audience")))
    known = np.flatnonzero(train.histories.lengths)
    pairs = pairs.filter(pl.col("owner").is_in(known)).unique().sort("item", "owner")
    return _rows(pairs["item"], pairs["owner"], (train.n_items, train.n_users), train.feedback.plain_like)


def _are_choices(data: Dataset, log: EventLog, placement: str) -> Flags:
    """Likes or purchases. In a shop, looking at an item counts only for `similar`."""
    is_liked = data.feedback.is_liked(log.values)
    return is_liked & ~log.are_of_kind(*BROWSING) if data.is_shop and placement != "similar" else is_liked


def _pairs(log: EventLog) -> pl.DataFrame:
    return pl.DataFrame({"owner": log.users, "item": log.items})


def _lines(placement: str, train: Dataset, later: EventLog, rng: np.random.Generator) -> pl.DataFrame:
    """Each item of each group once, with a random place in its group."""
    log = later.where(_are_choices(train, later, placement))
    times = np.zeros(len(log.items)) if log.times is None else log.times
    lines = _pairs(log).with_columns(group=groups_of(log, grouping_for(placement, train)), time=times)
    lines = lines.with_columns(pl.col("time").min().over("group")).unique().sort("group", "item")
    return lines[rng.permutation(len(lines))].with_columns(place=pl.int_range(pl.len()).over("group"))


def _with_other_items(lines: pl.DataFrame, train: Dataset, rng: np.random.Generator) -> pl.DataFrame:
    """Drawn by popularity, as search results are, so that popularity alone does not give the answer away."""
    groups = lines.filter(place=0).drop("item")
    others = groups[np.arange(len(groups)).repeat(RERANK_OTHERS)]
    others = others.with_columns(item=rng.choice(train.histories.items, len(others))).unique(maintain_order=True)
    others = others.join(lines, on=["group", "item"], how="anti", maintain_order="left").with_columns(relevant=False)
    chosen = lines.filter(pl.col("place") < RERANK_RELEVANT).with_columns(relevant=True)
    mixed = pl.concat([chosen, others], how="diagonal")
    return mixed.with_columns(given=True, place=rng.permutation(len(mixed)))


def _examples(lines: pl.DataFrame, train: Dataset) -> Examples:
    lines = lines.sort("time", "group", "place").with_columns(row=pl.col("group").rle_id())
    owners = lines.filter(pl.col("row").is_first_distinct())["owner"].to_numpy()

    def rows(column: str) -> Histories:
        kept = lines.filter(column)
        return _rows(kept["row"], kept["item"], (len(owners), train.n_items), train.feedback.plain_like)

    users = np.where(owners < train.n_users, owners, np.int32(-1))
    return Examples(owners, users, context=rows("given"), relevant=rows("relevant"))


def _rows(rows: pl.Series, columns: pl.Series, shape: tuple[int, int], value: float) -> Histories:
    """`rows` is sorted."""
    indptr = bounds_of(np.bincount(rows.to_numpy(), minlength=shape[0]))
    return Histories(indptr, columns.to_numpy(writable=True), np.full(len(columns), value, np.float32), None, shape[1])
