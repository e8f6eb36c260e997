"""Checks that need no evaluation: whether a new model's data can be the live model's data, a little later."""

from collections.abc import Iterable, Iterator
from typing import Any, Literal, NamedTuple, get_args

import numpy as np
import polars as pl

from recblend.arrays import Flags, Floats
from recblend.data.dataset import Dataset
from recblend.recommender.catching_up import places_in

Check = Literal["collapse", "ids", "scale", "quality"]
CHECKS: tuple[Check, ...] = get_args(Check)

LEAST_SIZE = 0.7  # of the live data; leaves room for a moving window that drops a busy season
MOST_LOST = 0.05  # of the live pairs; leaves room for cancelled orders and for users whom the export no longer has
MOST_UNDESCRIBED = 0.25  # of the items that had a row in the catalogue
LATEST_SHARE = 0.02  # of the live pairs, which an export that stops early loses first
FEW = 50  # pairs, or items: too few to tell anything
MOST = 0.5
LEAST_POPULARITY_CORRELATION = 0.35  # Chance gives up to 0.3 among FEW items, and two periods of one log far more.
WINDOW_START = 0.005  # the quantile of times that stands for the start, so that a few rows dated 1970 do not
MOST_STRETCH_OF_RATINGS, MOST_STRETCH_OF_STRENGTHS = 1.5, 10


class Problem(NamedTuple):
    check: Check
    message: str


def data_problems(live: Dataset, new: Dataset, deleted_users: Iterable[Any] = ()) -> list[Problem]:
    """Why `new` should not take the place of `live`. The deleted users' events are expected to be gone."""
    if len(deleted := list(deleted_users)):
        live = live.without_users(np.isin(np.arange(live.n_users), live.users.find(deleted)))
    places = places_in(new, live, live.histories.users, live.histories.items)
    is_kept = places >= 0
    problems = [*_lost_events(live, new, is_kept), *_catalogue_problems(live, new)]
    is_other_log = any(problem.check == "ids" for problem in problems)
    same_pairs = np.zeros_like(is_kept) if is_other_log else is_kept
    return [*problems, *_scale_problems(live, new, live.histories.values[same_pairs], places[same_pairs])]


def _lost_events(live: Dataset, new: Dataset, is_kept: Flags) -> Iterator[Problem]:
    size, live_size = len(new.histories.items), len(live.histories.items)
    is_expected = _are_in_window(live, new)
    expected, lost = np.count_nonzero(is_expected), np.count_nonzero(is_expected & ~is_kept)
    missing = f"{lost:,} of the live model's {expected:,} pairs of a user and an item are not in the new data"
    if size < LEAST_SIZE * live_size:
        shrunk = f"The data has shrunk from {live_size:,} to {size:,} pairs of a user and an item."
        yield Problem("collapse", f"{shrunk} Is the export cut off, or is it another log?")
    elif lost > MOST * expected:
        yield Problem("ids", f"{missing}. Have the ids changed, or is it another log?")
    elif lost > max(MOST_LOST * expected, FEW):
        yield Problem("collapse", f"{missing}. Is the export cut off, or have some ids changed?")
    elif _has_lost_the_latest(live, is_kept | ~is_expected):
        yield Problem("collapse", "Most of the live model's latest events are not in the new data. Is the export old?")
    elif expected < min(FEW, live_size) and not _has_the_same_favourites(live, new):
        yield Problem("ids", "The new data begins where the live model's ends, and other items are popular in it.")
    if live.has_times and not new.has_times:
        yield Problem("collapse", "The live model's events have times, and the new ones have none.")


def _are_in_window(live: Dataset, new: Dataset) -> Flags:
    """The live pairs that the new data should hold. An export of the last so many days drops the oldest."""
    if live.histories.times is None or new.histories.times is None or not len(new.histories.times):
        return np.ones(len(live.histories.items), np.bool_)
    return live.histories.times >= np.quantile(new.histories.times, WINDOW_START, method="lower")


def _has_lost_the_latest(live: Dataset, is_kept: Flags) -> bool:
    times = live.histories.times
    if times is None or not len(times):
        return False
    is_lost = ~is_kept[times >= np.quantile(times, 1 - LATEST_SHARE)]
    return bool(is_lost.sum() > max(MOST * len(is_lost), FEW))


def _has_the_same_favourites(live: Dataset, new: Dataset) -> bool:
    """For two logs that do not overlap in time, so that they have no event in common to go by."""
    positions = live.items.find(new.items.values)
    now, before = new.histories.item_counts[positions >= 0], live.histories.item_counts[positions[positions >= 0]]
    is_in_both = (now > 0) & (before > 0)
    now, before = now[is_in_both], before[is_in_both]
    if now.sum() < (1 - MOST) * len(new.histories.items):
        return False
    if len(now) < FEW or not (np.ptp(now) and np.ptp(before)):
        return True
    return bool(np.corrcoef(np.log(now), np.log(before))[0, 1] >= LEAST_POPULARITY_CORRELATION)


def _catalogue_problems(live: Dataset, new: Dataset) -> Iterator[Problem]:
    positions = new.items.find(live.items.values)
    rows, new_rows = np.flatnonzero(positions >= 0), positions[positions >= 0]
    was_described = _are_described(live)[rows]
    described, lost = np.count_nonzero(was_described), np.count_nonzero(was_described & ~_are_described(new)[new_rows])
    if lost > MOST_UNDESCRIBED * described:
        yield Problem("collapse", f"{lost:,} of {described:,} items have lost their row in the catalogue.")
    title = live.catalogue.title_column
    if title in live.catalogue.table.columns and title in new.catalogue.table.columns:
        is_same = _plain(live.catalogue.table[title].gather(rows)) == _plain(
            new.catalogue.table[title].gather(new_rows)
        )
        if (changed := (~is_same).sum()) > MOST * is_same.count():
            yield Problem("ids", f"{changed:,} of {is_same.count():,} items have another {title!r} under the same id.")


def _plain(titles: pl.Series) -> pl.Series:
    return titles.cast(pl.String).str.to_lowercase().str.replace_all(r"\W", "")


def _are_described(data: Dataset) -> Flags:
    table = data.catalogue.table
    if not table.width:
        return np.zeros(data.n_items, np.bool_)
    return table.select(pl.any_horizontal(pl.all().is_not_null())).to_series().to_numpy()


def _scale_problems(live: Dataset, new: Dataset, values: Floats, places: np.ndarray) -> Iterator[Problem]:
    """`values` are those that the live model has for the pairs at these places of the new histories."""
    before, after, new_values = live.feedback, new.feedback, new.histories.values[places]
    if before.has_ratings != after.has_ratings:
        having, lacking = ("live model's", "new") if before.has_ratings else ("new", "live model's")
        yield Problem("scale", f"The {having} data has ratings, and the {lacking} data has none.")
    elif before.has_ratings:
        if _stretch(abs(before.high), abs(after.high)) >= MOST_STRETCH_OF_RATINGS:
            scales = f"{before.low:g} to {before.high:g}, and now run from {after.low:g} to {after.high:g}"
            yield Problem("scale", f"The ratings ran from {scales}.")
        elif (changed := np.count_nonzero(values != new_values)) > max(MOST * len(values), FEW):
            yield Problem("scale", f"{changed:,} of the live model's {len(values):,} ratings have another value now.")
    elif len(values) > FEW:
        usual, new_usual = float(np.median(np.abs(values))), float(np.median(np.abs(new_values)))
        if _stretch(usual, new_usual) >= MOST_STRETCH_OF_STRENGTHS:
            yield Problem("scale", f"The usual strength of the same events went from {usual:g} to {new_usual:g}.")


def _stretch(one: float, other: float) -> float:
    return max(one, other) / max(min(one, other), 1e-9)
