"""Whether numbers are ratings or counts, and which ratings stand for none."""

import numpy as np
import polars as pl

from recblend.data.feedback import USUAL_TOPS
from recblend.data.reading.numbers import extremes
from recblend.data.reading.rows import Rows
from recblend.errors import DataError

STRAY_SHARE = 0.005
FEWEST_TO_JUDGE = 50  # ratings


def looks_like_ratings(values: pl.Series) -> bool:
    """They end at 10 or below, or near 20 or 100, and do not thin out as counts do."""
    top = extremes(values)[1] if values.count() else 0
    return (top <= 10 or top == 20 or 80 <= top <= 100) and not (_has_long_tail(values) or _are_mostly_ones(values))


def looks_like_stars(values: pl.Series) -> bool:
    """Whole or half steps, at least three, on a scale that ends at 5 or 10."""
    levels = values.drop_nulls().unique().cast(pl.Float64)
    if len(levels) < 3 or not ((2 * levels) % 1 == 0).all():
        return False
    low, top = extremes(levels)
    return low >= 0 and top in (5, 10) and looks_like_ratings(values)


def placeholder_of(ratings: pl.Series) -> float | None:
    """The 0 or -1 that some sites write for "not rated". It lies apart from the scale, or far outnumbers the rating
    next to it."""
    if not ratings.count() or extremes(ratings)[0] not in (0, -1):
        return None
    levels, counts = np.unique(ratings.drop_nulls().to_numpy(), return_counts=True)
    if len(levels) <= 4 or levels[1] <= 0:
        return None
    has_gap = counts[0] >= 10 and levels[1] - levels[0] >= 3 * np.diff(levels[1:]).max()
    is_apart = (levels[0] == -1 or has_gap) and levels[-1] >= 5
    is_spike = counts[0] >= max(counts.sum() / 20, 10) and counts[0] > 3 * counts[1]
    is_stepped = len(levels) <= 21 and levels[-1] >= 5  # Shares and percentages do pile up at 0.
    return float(levels[0]) if is_apart or (is_spike and is_stepped) else None


def check_ratings_are_given(rows: Rows) -> None:
    name = rows.roles["rating"]
    unrated = sum(count for reason, count in rows.left_out.items() if reason.startswith("with no rating"))
    rated = len(rows) - rows.unrated_count
    if unrated > rated:
        raise DataError(
            f"{rows.name}: {unrated:,} of {unrated + rated:,} rows have no rating in {name!r}. Learn from the rated "
            f"ones alone with --column 'rating={name}', or count every row as a like, however it was rated, with "
            "--column rating=."
        )


def check_scale(rows: Rows, ratings: pl.Series) -> None:
    """What counts as liked follows from the highest rating, so one stray value would leave nearly nothing liked."""
    as_counts = f"counts, such as plays, say --column 'count={ratings.name}'"
    high = extremes(ratings)[1]
    tops = [top for top in USUAL_TOPS if 1 < top < high and (ratings > top).sum() < STRAY_SHARE * ratings.count()]
    if tops or _has_long_tail(ratings):
        rows.refuse(
            ratings,
            ratings > tops[0] if tops else ratings == high,
            f"is far above the usual rating, {ratings.median()!s}. Correct it, or leave it out with --unrated. If "
            f"these are {as_counts}; if the scale is that long, give --liked.",
        )
    if ratings.count() > FEWEST_TO_JUDGE and _are_mostly_ones(ratings):
        rows.note(f"most ratings are 1, which is read as a dislike. If they are {as_counts}.")


def _has_long_tail(values: pl.Series) -> bool:
    """A scale is used up to its top, and counts are not."""
    top = extremes(values)[1] if values.count() else 0
    return top > 10 and 2 * (values <= top / 5).sum() > values.count()


def _are_mostly_ones(values: pl.Series) -> bool:
    return 2 * (values == 1).sum() > values.count() and (values >= 1).all() and values.drop_nulls().n_unique() > 2
