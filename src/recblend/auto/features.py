"""The features that tell the ranker when to trust which source. To add one, add a function with its decorator."""

from functools import partial

import numpy as np

from recblend.arrays import Floats
from recblend.data.clock import TICKS
from recblend.kernels import repeats
from recblend.ranking.features import Candidates, ItemStatistics, item_feature, request_feature
from recblend.scoring.queries import Weighting

MOST_NUMBERS = 3
HITS = 100
TREND_HALF_LIVES = (0.005, 0.03, 0.15)  # in shares of the log
ORDER_HALF_LIVES = (0.015, 0.06, 0.3)
TICK = 1 / TICKS
TIMED = ("times",)
LIKES, LATEST = Weighting("positive"), Weighting("seen", 3.0)


def number(statistics: ItemStatistics, place: int) -> Floats:
    """One of the catalogue's numbers or dates, standardised."""
    return np.clip(np.nan_to_num(list(statistics.data.catalogue.numbers.values())[place]), -4, 4)


def rank_of_number(statistics: ItemStatistics, place: int) -> np.ndarray:
    """The log odds of the share of events on items with a lower one. It tells this year from last."""
    numbers, counts = number(statistics, place), statistics.data.histories.item_counts
    _, levels = np.unique(numbers, return_inverse=True)
    shares = np.bincount(levels, counts + 1) / (counts + 1).sum()
    below = (np.cumsum(shares) - shares / 2).clip(0.005, 0.995)
    return np.log(below / (1 - below))[levels]


for _place in range(MOST_NUMBERS):
    _needs = [f"{_place + 1} numbers"]
    item_feature(f"its numbers, {_place + 1}", needs=_needs, compared=True)(partial(number, place=_place))
    item_feature(f"its numbers, rank of {_place + 1}", needs=_needs)(partial(rank_of_number, place=_place))


@item_feature("popularity", "popularity", compared=True)
def popularity(statistics: ItemStatistics) -> np.ndarray:
    """For 100,000 events, so that folds of different sizes agree."""
    histories = statistics.data.histories
    return np.log(1e5 * (histories.item_counts + 1) / max(len(histories.items), 1))


@item_feature("popularity, against the hits", "popularity")
def popularity_against_hits(statistics: ItemStatistics) -> np.ndarray:
    """1 for a hit, and next to 0 for most items, between which it tells no difference."""
    counts = statistics.data.histories.item_counts
    return np.minimum(counts / (np.sort(counts)[-HITS:].mean() + 1), 1)


@item_feature("its users' activity", "collaborative")
def activity_of_users(statistics: ItemStatistics) -> Floats:
    lengths = statistics.data.histories.lengths
    return statistics.means(np.repeat(np.log(np.maximum(lengths, 1), dtype=np.float32), lengths), shrinkage=2)


@item_feature("how well it is liked", "popularity")
def mean_preference(statistics: ItemStatistics) -> Floats:
    data = statistics.data
    return statistics.means(data.feedback.preference(data.histories.values), shrinkage=3)


@item_feature("how well it is liked, share", "popularity", needs=["ratings"])
def share_of_likes(statistics: ItemStatistics) -> Floats:
    data = statistics.data
    return statistics.means(data.feedback.is_liked(data.histories.values), shrinkage=8)


@item_feature("its age", "popularity", TIMED, compared=True)
def age(statistics: ItemStatistics) -> Floats:
    return -3 * _oldest_ages(statistics)


@item_feature("its age, log", "popularity", TIMED)
def log_age(statistics: ItemStatistics) -> Floats:
    return np.log(_oldest_ages(statistics) + TICK)


@item_feature("its age, mean of events", "popularity", TIMED)
def mean_age(statistics: ItemStatistics) -> np.ndarray:
    """One event of any age is imagined for each item."""
    return 4 * (statistics.sums(statistics.ages) + 1 / 2) / (statistics.data.histories.item_counts + 1)


@item_feature("its age, spread of events", "popularity", TIMED)
def spread_of_ages(statistics: ItemStatistics) -> np.ndarray:
    histories = statistics.data.histories
    squares = (statistics.ages - mean_age(statistics)[histories.items] / 4) ** 2
    return np.log((statistics.sums(squares) + 1 / 12) / (histories.item_counts + 1)) / 2


@item_feature("trending, latest event", "popularity", TIMED)
def age_of_latest_event(statistics: ItemStatistics) -> Floats:
    newest = np.ones(statistics.data.n_items, np.float32)
    np.minimum.at(newest, statistics.data.histories.items, statistics.ages)
    return np.log(newest + TICK)


def trend(statistics: ItemStatistics, half_life: float) -> Floats:
    """Recent events against those that a steady item would have."""
    if_steady = statistics.data.histories.item_counts * half_life / np.log(2)
    return np.log((statistics.sums(np.exp2(-statistics.ages / half_life)) + 0.3) / (if_steady + 0.3))


for _half_life in TREND_HALF_LIVES:
    item_feature(f"trending, half-life {_half_life}", "popularity", TIMED)(partial(trend, half_life=_half_life))


@item_feature("trending, since training", "popularity", needs=["future"])
def share_since_training(statistics: ItemStatistics) -> np.ndarray:
    """How much of an item's record the fitted sources have not seen."""
    counts = statistics.data.histories.item_counts
    return np.maximum(counts - statistics.trained_counts, 0) / (counts + 1)


@item_feature("others have it again", "popularity", needs=["repeats"])
def repeat_rate(statistics: ItemStatistics) -> np.ndarray:
    """Against an average item's."""
    events, pairs = statistics.data.events, statistics.data.histories.item_counts
    again = np.maximum(np.bincount(events.items[events.values > 0], minlength=len(pairs)) - pairs, 0)
    return np.log((again + 2) / ((again.sum() + 1) / (pairs.sum() + 1) * pairs + 2))


@item_feature("its usual quantity", "popularity", needs=["repeats"])
def usual_quantity(statistics: ItemStatistics) -> np.ndarray:
    events = statistics.data.events
    sizes = np.bincount(events.items, np.log1p(np.abs(events.values)), events.n_items)
    return sizes / (events.item_counts + 1)


def share_of_orders(statistics: ItemStatistics, half_life: float) -> np.ndarray:
    """Among recent orders, those of no user too. A large order counts for little more than a small one."""
    items, ages, sizes = statistics.orders
    totals = np.bincount(items, np.exp2(-ages / half_life) / np.sqrt(sizes), statistics.data.n_items)
    return np.log(1e4 * totals / (totals.sum() + 1e-9) + 0.1)


for _half_life in ORDER_HALF_LIVES:
    _name = f"trending, in orders, half-life {_half_life}"
    item_feature(_name, "popularity", ["groups", "times"])(partial(share_of_orders, half_life=_half_life))


@item_feature("the size of its orders", "popularity", ["groups", "times"], compared=True)
def size_of_orders(statistics: ItemStatistics) -> np.ndarray:
    items, _, sizes = statistics.orders
    n_items, logs = statistics.data.n_items, np.log(sizes)
    return np.bincount(items, logs - logs.sum() / max(len(logs), 1), n_items) / (np.bincount(items, None, n_items) + 2)


def _oldest_ages(statistics: ItemStatistics) -> Floats:
    oldest = np.zeros(statistics.data.n_items, np.float32)
    np.maximum.at(oldest, statistics.data.histories.items, statistics.ages)
    return oldest


@request_feature("the user, events", kind="baseline")
def history_length(candidates: Candidates) -> np.ndarray:
    return np.log1p(candidates.queries.histories.lengths)[:, None]


@request_feature("the user, mean preference", kind="baseline")
def generosity(candidates: Candidates) -> np.ndarray:
    queries = candidates.queries
    return ((queries.weights(LIKES).row_sums() + 1) / (queries.histories.lengths + 1))[:, None]


@request_feature("the user, time away", "the user, time active", "the user, last basket", kind="baseline", needs=TIMED)
def timing(candidates: Candidates) -> np.ndarray | None:
    """In shares of the log. The last weight of a history is the lower, the more events share its moment."""
    histories, clock = candidates.queries.histories, candidates.clock
    if clock is None or histories.times is None or not len(histories.times):
        return None
    firsts, lasts = histories.indptr[:-1], histories.indptr[1:] - 1
    start, end = clock.read(histories.times.take(np.concatenate([firsts, lasts]), mode="clip")).reshape(2, -1)
    found = np.array([1 - end, abs(end - start), candidates.queries.weights(LATEST).values[lasts]])
    np.log(found[:2] + TICK, out=found[:2])
    return (found * (lasts >= firsts))[:, :, None]


@request_feature("the user, context", kind="baseline", needs=["groups"])
def context_length(candidates: Candidates) -> np.ndarray | None:
    context = candidates.queries.context
    return None if context is None else np.log1p(context.lengths)[:, None]


@request_feature("had before, preference", "had before, and rejected")
def own_preference(candidates: Candidates) -> tuple[np.ndarray, np.ndarray] | None:
    queries = candidates.queries
    if not queries.lists_history:
        return None
    preferences, rejected = queries.weights(Weighting()), queries.histories.matrix(queries.histories.values <= 0)
    rejections = rejected.picked(candidates.items) * (not queries.feedback.has_ratings)
    return preferences.picked(candidates.items), rejections


@request_feature(
    "had before",
    "had before, orders",
    "had before, quantity",
    "had before, time since",
    "had before, orders since",
    "had before, frequency",
    "had before, with the context",
    "had before, in small orders",
    "had before, just now",
    "had before, lately",
    "had before, long ago",
    "had before, others too",
    needs=["repeats"],
)
def repeat_purchases(candidates: Candidates) -> np.ndarray | None:
    queries, clock = candidates.queries, candidates.clock
    events = queries.histories if queries.events is None else queries.events
    if not queries.lists_history or clock is None or events.times is None:
        return None
    in_context = np.zeros(len(events.items), np.bool_) if queries.context is None else events.are_among(queries.context)
    log = events.indptr, events.items, events.values, events.times, 1 - clock.read(events.times), in_context
    found = repeats.repeat_statistics(*log, candidates.items, events.n_items)
    had = found[repeats.COUNT] > 0
    found[repeats.AGE] = np.log(found[repeats.AGE] + TICK) * had
    counts = [repeats.COUNT, repeats.QUANTITY, repeats.ORDERS_SINCE]
    found[counts] = np.log1p(found[counts])
    np.sqrt(found[repeats.FREQUENCY :], out=found[repeats.FREQUENCY :])
    return np.concatenate([[had], found, [had * candidates.table.column("others have it again")[candidates.items]]])
