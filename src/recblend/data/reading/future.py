"""Rows dated after they were written down: local time that was read as UTC, or a mistyped year."""

import time
from contextlib import suppress
from pathlib import Path

import polars as pl

from recblend.data.reading.numbers import extremes
from recblend.data.reading.options import Reading
from recblend.data.reading.rows import Rows
from recblend.data.reading.table import counted

WIDEST_ZONE = 15 * 3600  # Clocks are at most 14 hours ahead of UTC.
CLOCK_DRIFT = 300  # seconds ahead that are not worth a note


def move_future_times(rows: Rows, reading: Reading) -> None:
    """Afterwards no row is dated after its file was saved, so whatever happens later counts as later."""
    times, now = rows["time"], time.time()
    saved = min(_saved_time(rows) or now, now)
    if not len(times) or extremes(times)[1] <= saved:
        return
    times = times.cast(pl.Float64)
    is_far = times > now + WIDEST_ZONE
    if _has_own_calendar(is_far, now, reading):
        return
    others = times.filter(~is_far)
    latest = extremes(others)[1] if len(others) else now
    if latest > saved + WIDEST_ZONE:  # No time zone explains that, so it is the file's date that is wrong.
        saved = now
    if is_far.any():
        count, places = counted(int(is_far.sum()), "row"), rows.places(is_far)
        rows.note(f"kept {count} dated in the future, as the latest ({places}).")
        times = times.set(is_far, latest)
    if latest > saved + CLOCK_DRIFT:
        rows.note(
            f"times run {(latest - saved) / 3600:.1f} hours past the moment of export, and those were moved back "
            "before it. If they are local times, write them with their zone, as in 2024-01-31 18:30+08:00."
        )
    rows["time"] = _squeezed(times, saved, latest) if latest > saved else times


def _saved_time(rows: Rows) -> float | None:
    with suppress(OSError, ValueError):
        return max(Path(table.name).stat().st_mtime for table in rows.tables)
    return None


def _has_own_calendar(is_far: pl.Series, now: float, reading: Reading) -> bool:
    """A log that lies mostly in the future, as a simulated one may, is left as it is."""
    usual_time = reading.precedent.usual_time
    return 2 * is_far.sum() > len(is_far) if usual_time is None else usual_time > now + WIDEST_ZONE


def _squeezed(times: pl.Series, limit: float, latest: float) -> pl.Series:
    """Times past the limit keep their order, in the room that is left before it."""
    is_ahead = times > limit
    start = max([2 * limit - latest, *times.filter(~is_ahead).top_k(1)])
    return (start + (times - limit) * ((limit - start) / (latest - limit))).zip_with(is_ahead, times)
