"""What each row says of its user's taste: a rating, or a strength that is below 0 for a rejection."""

import re

import polars as pl

from recblend.data.ids import id_text
from recblend.data.reading.names import PATTERNS, doubt, is_status, key
from recblend.data.reading.numbers import extremes, is_missing, numbers_in
from recblend.data.reading.options import Reading
from recblend.data.reading.rows import Rows
from recblend.data.reading.scales import looks_like_ratings, placeholder_of
from recblend.data.reading.table import holds_words
from recblend.data.reading.typed_events import mark_cancelled, tidy_types, type_values_of, typed_strengths

YES = "true|t|yes|y|liked?|up|thumbs?.?up|positive|good|recommended"
NO = "false|f|no|n|disliked?|down|thumbs?.?down|negative|bad|not.?recommended"
LARGEST = 1e18  # Sums of these still fit single precision.


def read_feedback(rows: Rows, reading: Reading) -> pl.Series | None:
    """Leaves out the rows that say nothing. A missing rating is null. A `value` column gets its meaning here."""
    if "event" in rows:
        tidy_types(rows)
    if "returned" in rows and (is_status(name := rows.roles["returned"]) or doubt(name, "returned") == 1):
        mark_cancelled(rows)
    for role in ("rating", "value", "count", "returned"):
        if role in rows:
            verdicts = _verdicts(rows[role])
            rows[role] = _amounts(rows, role, reading) if verdicts is None else verdicts
            rows.has_verdicts |= role == "rating" and verdicts is not None
    if "value" in rows:
        _settle_values(rows, reading)
    if "rating" in rows:
        return _ratings(rows, reading)
    if "event" in rows:
        return typed_strengths(rows, reading)
    if "count" in rows:
        rows.leave_out(rows["count"].is_null(), f"with no count in {rows.roles['count']!r}")
        rows.leave_out(rows["count"] == 0, f"with 0 in {rows.roles['count']!r}")
    if "returned" in rows:
        counts = rows["count"] if "count" in rows else pl.ones(len(rows), eager=True)
        return (-counts.abs()).zip_with(rows["returned"].fill_null(0) > 0, counts)
    return rows.get("count")


def _settle_values(rows: Rows, reading: Reading) -> None:
    values, earlier = rows["value"], reading.precedent
    if "event" not in rows:
        is_known = earlier.feedback is not None and (earlier.feedback.has_ratings or "count" in earlier.columns)
        are_ratings = earlier.feedback.has_ratings if earlier.feedback and is_known else looks_like_ratings(values)
        rows.roles["rating" if are_ratings else "count"] = rows.roles.pop("value")
        return
    meaning = type_values_of(rows, reading)
    are_all_rated = meaning.rated and rows["event"].is_in(meaning.rated).all()
    if are_all_rated and earlier.type_values is None and not reading.event_weights and reading.chosen("event") is None:
        rows.roles["rating"] = rows.roles.pop("value")
        del rows.roles["event"]
    elif meaning.rated or meaning.measured:
        rows.type_values = meaning
    else:
        del rows.roles["value"]


def _ratings(rows: Rows, reading: Reading) -> pl.Series:
    unrated, scale = reading.unrated, reading.precedent.feedback
    rows.keep_as_seen(rows["rating"].is_null(), f"with no rating in {rows.roles['rating']!r}")
    if unrated is None and scale is None and (unrated := placeholder_of(rows["rating"])) is not None:
        rows.settled["unrated"] = unrated
        rows.note(
            f"the rating {unrated:g} stands apart from the others, and is read as with --unrated {unrated:g}. If it "
            "is the lowest rating, say --unrated nan."
        )
    if unrated is not None:
        rows.keep_as_seen(rows["rating"] == unrated, f"with the rating {unrated:g}, which means none")
    if scale is not None and not rows.has_verdicts:
        are_placeholders = pl.Series(scale.are_placeholders(rows["rating"].to_numpy()))
        rows.leave_out(
            are_placeholders, f"with the rating 0, which is off the scale of {scale.low:g} to {scale.high:g}"
        )
    return rows["rating"]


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
    option = f"--column {'rating' if role == 'value' else role}="
    fix = f"Correct or empty the cell. If the column says nothing of preference, ignore it with {option}."
    numbers = numbers_in(rows, cells, reading, fix).cast(pl.Float32)
    if numbers.count() and max(map(abs, extremes(numbers))) > LARGEST:
        rows.refuse(cells, numbers.abs() > LARGEST, f"is too large. {fix}")
    return numbers


def _verdict(word: str) -> float | None:
    return 1.0 if re.fullmatch(YES, key(word)) else 0.0 if re.fullmatch(NO, key(word)) else None
