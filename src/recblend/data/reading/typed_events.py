"""The strength of each row of a log with types of event: its type's weight, times any count or value."""

import re

import numpy as np
import polars as pl

from recblend.data.event_types import CANCELLED, EventType, TypeValues, event_kind, event_types_of, status_kind
from recblend.data.feedback import Feedback
from recblend.data.reading.names import RATED, doubt, is_status, key
from recblend.data.reading.numbers import is_missing
from recblend.data.reading.options import Reading
from recblend.data.reading.rows import Rows
from recblend.data.reading.scales import looks_like_stars
from recblend.data.reading.table import counted, listed
from recblend.errors import DataError

SOUNDS_NEGATIVE = "(?i)-|dis|un|no"
MEASURED = ("view", "play", None)  # kinds whose value says how much was taken in; a purchase's is its price


def tidy_types(rows: Rows) -> None:
    if rows["event"].dtype.is_nested():
        rows.refuse(rows["event"], rows["event"].is_not_null(), "is not a type of event.")
    rows["event"] = rows["event"].cast(pl.String).str.strip_chars().replace("", None)
    rows.leave_out(rows["event"].is_null(), f"with no type of event in {rows.roles['event']!r}")


def mark_cancelled(rows: Rows) -> None:
    """For a `returned` column of statuses or dates, which tells how each row's order ended."""
    cells = rows["returned"].cast(pl.String)
    if is_status(cells.name):
        is_cancelled = cells.is_in([word for word in cells.unique().drop_nulls() if status_kind(word) == "cancelled"])
    else:
        is_cancelled = ~is_missing(cells)
    words = rows["event"] if "event" in rows else pl.lit("purchase")
    rows.cancelled_in = rows.roles.pop("returned")
    rows.roles.setdefault("event", rows.cancelled_in)
    rows["event"] = pl.select(pl.when(is_cancelled).then(pl.lit(CANCELLED)).otherwise(words)).to_series()


def type_values_of(rows: Rows, reading: Reading) -> TypeValues:
    """What the `value` column means for each type of event."""
    valued = pl.DataFrame({"word": rows["event"], "value": rows["value"]}).drop_nulls()
    if (earlier := reading.precedent.type_values) is not None:
        return _with_new_rated_types(earlier, valued)
    is_named_rating = doubt(rows.roles["value"], "rating") is not None
    rated, measured = [], []
    for (word,), (_, values) in sorted(valued.partition_by("word", as_dict=True).items()):
        is_measurable = event_kind(word) in MEASURED
        if is_named_rating or re.fullmatch(RATED, key(word)) or (is_measurable and looks_like_stars(values)):
            rated.append(word)
        elif is_measurable and values.n_unique() > 1:
            measured.append(word)
    ratings = valued.filter(pl.col("word").is_in(rated))["value"].to_numpy()
    return TypeValues(tuple(rated), tuple(measured), Feedback.of_ratings(ratings) if rated else None)


def _with_new_rated_types(earlier: TypeValues, valued: pl.DataFrame) -> TypeValues:
    """A few late ratings cannot show their scale, so it is taken to be a usual one."""
    new = [word for word in valued["word"].unique() if re.fullmatch(RATED, key(word)) and word not in earlier.rated]
    if not new:
        return earlier
    top = 5 if valued.filter(pl.col("word").is_in(new))["value"].le(5).all() else 10
    scale = earlier.scale or Feedback.of_ratings(np.array([1, top], np.float32))
    return TypeValues((*earlier.rated, *new), earlier.measured, scale)


def typed_strengths(rows: Rows, reading: Reading) -> pl.Series:
    """Leaves out the events of weight 0."""
    weights = {**reading.precedent.event_weights, **(reading.event_weights or {})}
    made = _types_of_ratings(rows, weights)
    rows.event_types = _event_types(rows, reading, weights, made)
    idle = [word for word, one in rows.event_types.items() if one.weight == 0]
    rows.leave_out(rows["event"].is_in(idle), f"with an event of weight 0: {listed(idle)}")
    if rows.type_values and rows.type_values.measured:
        is_empty = rows["event"].is_in(rows.type_values.measured) & (rows["value"] == 0)
        rows.leave_out(is_empty, f"with 0 in {rows.roles['value']!r}")
    by_word = {word: one.weight for word, one in rows.event_types.items()}
    signs = rows["event"].replace_strict(by_word, default=None, return_dtype=pl.Float32)
    counts = rows["count"].replace(0, 1).fill_null(1) if "count" in rows else pl.ones(len(rows), eager=True)
    if rows.type_values and rows.type_values.measured:
        is_measured = rows["event"].is_in(rows.type_values.measured) & rows["value"].is_not_null()
        counts = rows["value"].zip_with(is_measured, counts.cast(pl.Float32))
    is_negative = (signs < 0) | (counts < 0)
    if "returned" in rows:
        is_negative |= rows["returned"].fill_null(0) > 0
    strengths = (signs * counts).abs()
    return (-strengths).zip_with(is_negative, strengths)


def _types_of_ratings(rows: Rows, weights: dict[str, float]) -> dict[str, EventType]:
    """Gives each row with a rating the type that stands for it."""
    meaning = rows.type_values
    if meaning is None or not meaning.rated:
        return {}
    made = {word: EventType(word, "", 1.0) for word in meaning.rated if not event_kind(word)}  # with the rating missing
    ratings = rows["value"].round(1)
    for word in meaning.rated:
        own = ratings.set(rows["event"] != word, None)
        types = {rating: meaning.type_of(word, rating, weights) for rating in own.drop_nulls().unique()}
        names = own.replace_strict(
            {rating: one.name for rating, one in types.items()}, default=None, return_dtype=pl.String
        )
        rows["event"] = names.fill_null(rows["event"])
        made |= {one.name: one for one in types.values()}
    return made


def _event_types(
    rows: Rows, reading: Reading, weights: dict[str, float], made: dict[str, EventType]
) -> dict[str, EventType]:
    words, column = rows["event"].unique().sort().to_list(), rows.roles["event"]
    known = event_types_of(words, weights, are_statuses=is_status(column)) | made
    unknown = [word for word in words if word not in known]
    if unknown and (len(words) > 1 or weights or "event" in reading.precedent.columns):
        example = -2 if re.match(SOUNDS_NEGATIVE, unknown[0]) else 2
        raise DataError(
            f"{rows.name}, column {column!r}: {counted(len(unknown), 'type')} of event with no weight: "
            f"{listed(unknown, 10)} ({rows.places(rows['event'].is_in(unknown))}). Give each one, as in --event-weight "
            f"'{unknown[0]}={example}' (0 leaves it out, and below 0 is a dislike).{_advice_to_ignore(known)}"
        )
    return {word: known.get(word) or EventType(word, "", 1.0) for word in words}


def _advice_to_ignore(known: dict[str, EventType]) -> str:
    """Not where that would turn dislikes, returns or impressions into likes."""
    is_harmless = all(one.weight > 0 for one in known.values())
    return " Or count every row as a like, with --column event=." if is_harmless else ""
