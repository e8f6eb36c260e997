"""What each row says of its user's taste: a rating, or a strength that is below 0 for a rejection."""

import re

import polars as pl

from recblend.data.event_types import EventType, event_types_of
from recblend.data.ids import id_text
from recblend.data.reading.names import PATTERNS, key
from recblend.data.reading.numbers import extremes, is_missing, numbers_in
from recblend.data.reading.options import Reading
from recblend.data.reading.rows import Rows
from recblend.data.reading.table import counted, holds_words, listed
from recblend.errors import DataError

YES = "true|t|yes|y|liked?|up|thumbs?.?up|positive|good|recommended"
NO = "false|f|no|n|disliked?|down|thumbs?.?down|negative|bad|not.?recommended"
LARGEST = 1e18  # Sums of these still fit single precision.


def read_feedback(rows: Rows, reading: Reading) -> pl.Series | None:
    """Leaves out the rows that say nothing. Nameless numbers get their role here."""
    for role in ("rating", "value", "count", "returned"):
        if role in rows:
            verdicts = _verdicts(rows[role])
            rows[role] = _amounts(rows, role, reading) if verdicts is None else verdicts
            rows.has_verdicts |= role == "rating" and verdicts is not None
    if "value" in rows:
        role = "count" if looks_like_counts(rows["value"]) or are_mostly_ones(rows["value"]) else "rating"
        rows.roles[role] = rows.roles.pop("value")
    if "rating" in rows:
        if reading.unrated is not None:
            rows.leave_out(rows["rating"] == reading.unrated, f"with the rating {reading.unrated:g}, which means none")
        rows.leave_out(rows["rating"].is_null(), f"with no rating in {rows.roles['rating']!r}")
        return rows["rating"]
    if "event" in rows:
        return _weighted_events(rows, reading)
    if "count" in rows:
        rows.leave_out(rows["count"].is_null(), f"with no count in {rows.roles['count']!r}")
    if "returned" in rows:
        counts = rows["count"] if "count" in rows else pl.ones(len(rows), eager=True)
        return (-counts.abs()).zip_with(rows["returned"].fill_null(0) > 0, counts)
    return rows.get("count")


def looks_like_counts(values: pl.Series) -> bool:
    """A scale is used up to its top, while counts have a long tail."""
    top = extremes(values)[1] if values.count() else 0
    return top > 10 and 2 * (values <= top / 5).sum() > values.count()


def are_mostly_ones(values: pl.Series) -> bool:
    return 2 * (values == 1).sum() > values.count() and (values >= 1).all() and values.n_unique() > 2


def _verdicts(cells: pl.Series) -> pl.Series | None:
    """1 and 0, for a column of yes and no."""
    if cells.dtype == pl.Boolean:
        return cells.cast(pl.Float32)
    is_named_so = re.fullmatch(PATTERNS["rating"][-1], key(cells.name)) is not None
    if not holds_words(cells) and not (is_named_so and cells.dtype.is_numeric()):
        return None
    words = cells.unique().drop_nulls()
    words = words.filter(~is_missing(words.cast(pl.String)))
    figures = {"1": 1.0, "0": 0.0} if is_named_so else {}
    verdicts = [figures.get(id_text(word), _verdict(str(word))) for word in words.head(20)]
    if len(verdicts) < len(words) or None in verdicts:
        return None
    return cells.replace_strict(words, verdicts, default=None, return_dtype=pl.Float32)


def _amounts(rows: Rows, role: str, reading: Reading) -> pl.Series:
    cells = rows[role]
    fix = f"Correct or empty the cell, or ignore the column with --column {'rating' if role == 'value' else role}=."
    numbers = numbers_in(rows, cells, reading, fix).cast(pl.Float32)
    if numbers.count() and max(map(abs, extremes(numbers))) > LARGEST:
        rows.refuse(cells, numbers.abs() > LARGEST, f"is too large. {fix}")
    return numbers


def _verdict(word: str) -> float | None:
    return 1.0 if re.fullmatch(YES, key(word)) else 0.0 if re.fullmatch(NO, key(word)) else None


def _weighted_events(rows: Rows, reading: Reading) -> pl.Series:
    if rows["event"].dtype.is_nested():
        rows.refuse(rows["event"], rows["event"].is_not_null(), "is not a type of event.")
    rows["event"] = rows["event"].cast(pl.String).str.strip_chars().replace("", None)
    rows.leave_out(rows["event"].is_null(), f"with no type of event in {rows.roles['event']!r}")
    rows.event_types = _event_types(rows, reading)
    weights = {word: one.weight for word, one in rows.event_types.items()}
    idle = [word for word, weight in weights.items() if weight == 0]
    rows.leave_out(rows["event"].is_in(idle), f"with an event of weight 0: {listed(idle)}")
    signs = rows["event"].replace_strict(weights, default=None, return_dtype=pl.Float32)
    counts = rows["count"].replace(0, 1).fill_null(1) if "count" in rows else pl.ones(len(rows), eager=True)
    is_negative = (signs < 0) | (counts < 0)
    if "returned" in rows:
        is_negative |= rows["returned"].fill_null(0) > 0
    strengths = (signs * counts).abs()
    return (-strengths).zip_with(is_negative, strengths)


def _event_types(rows: Rows, reading: Reading) -> dict[str, EventType]:
    words = rows["event"].unique().sort().to_list()
    known = event_types_of(words, reading.event_weights)
    unknown = [word for word in words if word not in known]
    if unknown and (len(words) > 1 or reading.event_weights):
        raise DataError(
            f"{rows.name}, column {rows.roles['event']!r}: {counted(len(unknown), 'type')} of event with no weight: "
            f"{listed(unknown, 10)} ({rows.places(rows['event'].is_in(unknown))}). Give each one, as in --event-weight "
            f"'{unknown[0]}=2' (0 leaves it out, and below 0 is a dislike), or ignore the column with --column event=."
        )
    return known | {word: EventType(word, "", 1.0) for word in unknown}
