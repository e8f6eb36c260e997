"""Parquet files in pieces of bounded size, each read by the rules that `load` has for a whole log."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from recblend.cluster.tasks import sized
from recblend.data.event_types import EventType
from recblend.data.reading.columnar import PARQUET_ENDINGS, parts_of, read_part, refuse_logged_tables, scan_part
from recblend.data.reading.events import PAIR, event_rows
from recblend.data.reading.layouts import reshaped
from recblend.data.reading.locations import files_of, is_location, server_of
from recblend.data.reading.options import GROUPS, Reading
from recblend.data.reading.roles import event_roles
from recblend.data.reading.sources import sources_in
from recblend.data.reading.table import Table
from recblend.data.reading.times import without_placeholders
from recblend.data.summary import Summary
from recblend.errors import DataError

ROWS_A_PIECE = 5_000_000
ROWS_JUDGED = 10_000
SAMPLES_AN_ITEM = 8  # rows whose other columns are kept, since they may describe the item
# Our own columns beside the user's.
UNDATED, AMOUNT, EVENTS, ROW = (f"recblend {name}" for name in ("undated", "amount", "tally", "place"))


class Stretch(NamedTuple):
    """Some rows of one file."""

    path: Path
    folder: Path | None  # the one that was named; below it, names such as day=2024-01-31 are columns
    start: int
    stop: int

    def table(self) -> Table:
        with _blaming(self.path):
            cells = read_part(self.path, self.folder, self.start, self.stop - self.start)
        return Table(str(self.path), "Parquet", cells, first_line=self.start + 1)


@sized
@dataclass(frozen=True, eq=False)
class Digest:
    """Stands in for a log: a row of each user, a few of each item, and those with the lowest and highest amount."""

    name: str
    roles: dict[str, str]
    cells: pl.DataFrame  # with EVENTS, which adds up to each user's rows in the log
    earliest: float  # infinite if there are no times
    notes: tuple[str, ...]
    left_out: Counter[str]
    unrated_count: int
    event_types: dict[str, EventType]
    summary: Summary  # of one piece


def parquet_files(interactions: Any, reading: Reading) -> list[Stretch] | None:
    """None unless every source is Parquet on disk, with one event in each row."""
    sources = sources_in(interactions)
    if not sources or not all(is_location(source) and not server_of(source) for source in sources):
        return None
    paths = [path for source in sources for path, _ in files_of(source)]
    if not paths or not all(path.is_dir() or path.suffix.lower() in PARQUET_ENDINGS for path in paths):
        return None
    if len(paths) > len(sources):
        refuse_logged_tables(paths)
    found = []
    for path in paths:
        for part in parts_of(path) if path.is_dir() else [path]:
            with _blaming(part):
                height = scan_part(part).select(pl.len()).collect().item()
            found.append(Stretch(part.absolute(), path.absolute() if path.is_dir() else None, 0, height))
    first = max(found, key=lambda file: file.stop)
    top = first._replace(stop=min(first.stop, ROWS_JUDGED)).table()
    # In other layouts a row depends on rows that may be in another piece.
    return found if reshaped(top, reading, PAIR).cells.equals(_as_events(top).cells) else None


def pieces_of(files: Sequence[Stretch], fewest: int) -> list[list[Stretch]]:
    """Large files are cut and small ones joined, in order."""
    total = sum(file.stop for file in files)
    size = max(min(ROWS_A_PIECE, -(-total // fewest)), 1)
    pieces: list[list[Stretch]] = [[] for _ in range(0, total, size)]
    before = 0
    for file in (file for file in files if file.stop):
        for number in range(before // size, (before + file.stop - 1) // size + 1):
            start = number * size - before
            pieces[number].append(file._replace(start=max(start, 0), stop=min(start + size, file.stop)))
        before += file.stop
    return pieces or [list(files)]


def read_piece(piece: Sequence[Stretch], reading: Reading) -> tuple[pl.DataFrame, Digest]:
    """The usable rows, in columns named by role. A missing time stays missing, as the earliest is not yet known."""
    rows, amounts = event_rows([_table(stretch, reading) for stretch in piece], reading)
    amounts = pl.ones(len(rows), eager=True) if amounts is None else amounts
    amounts = amounts.filter(rows["user"].is_not_null())  # No model that is trained in shards learns from baskets.
    rows.leave_out(rows["user"].is_null(), f"with no user in {rows.roles['user']!r}")
    if "time" in rows:
        rows["time"] = rows["time"].set(rows.cells[UNDATED], None)
    roles = {role: name for role, name in rows.roles.items() if role not in ("time", "clock", *GROUPS)}
    events = pl.DataFrame({role: rows[role] for role in PAIR} | {"amount": amounts.cast(pl.Float32)})
    events = events.with_columns(rows[role].alias(role) for role in ("event", *GROUPS) if role in rows)
    events = events.with_columns(time=rows["time"] if "time" in rows else pl.lit(None, pl.Float64))
    unused = [name for name in rows.others.columns if name != UNDATED and rows.cells[name].count()]
    cells = rows.cells.select(*roles.values(), *unused)
    cells = cells.with_columns(events["amount"].alias(AMOUNT), pl.lit(1, pl.Int64).alias(EVENTS))
    earliest = events.select(pl.col("time").min().fill_null(np.inf)).item()
    rows.cells = rows.cells.drop(UNDATED, strict=False)
    return events, Digest(
        name=rows.name,
        roles=roles,
        cells=_thinned(cells, roles),
        earliest=earliest,
        notes=tuple(rows.notes),
        left_out=rows.left_out,
        unrated_count=rows.unrated_count,
        event_types=rows.event_types,
        summary=Summary.of(rows, reading),
    )


def merged_digests(digests: Sequence[Digest]) -> Digest:
    first = next((digest for digest in digests if len(digest.cells)), digests[0])
    filled = [digest for digest in digests if len(digest.cells)] or [first]
    for other in filled:
        for role in sorted(other.roles.keys() ^ first.roles.keys()):
            raise DataError(
                f"{first.name} and {other.name} are read in different ways: only one has a {role} column. "
                f"Give them the same columns, or settle it with --column {role}=NAME."
            )
    frames = [one.cells.rename({name: first.roles[role] for role, name in one.roles.items()}) for one in filled]
    return replace(
        first,
        cells=_thinned(pl.concat(frames, how="diagonal_relaxed"), first.roles),
        earliest=min(digest.earliest for digest in digests),
        notes=tuple(note for digest in digests for note in digest.notes),
        left_out=sum((digest.left_out for digest in digests), Counter()),
        summary=max((one.summary for one in filled), key=lambda one: len(one.roles)),  # A piece may have no times.
        unrated_count=sum(digest.unrated_count for digest in digests),
        event_types={word: one for digest in digests for word, one in digest.event_types.items()},
    )


def _as_events(table: Table) -> Table:
    return reshaped(table, Reading(layout="events"), PAIR)


def _table(stretch: Stretch, reading: Reading) -> Table:
    table = _as_events(stretch.table())
    if (time := event_roles(table, reading, PAIR).get("time")) is None:
        return table
    is_undated = without_placeholders(table.cells[time]).is_null()
    return replace(table, cells=table.cells.with_columns(is_undated.alias(UNDATED)))


@contextmanager
def _blaming(path: Path) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError as error:
        raise DataError(f"A worker cannot find {path}. Put the data where all machines have that path.") from error
    except (OSError, pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        cause = str(error).partition("\n")[0][:200]
        raise DataError(f"{path} cannot be read as Parquet ({cause}). Export it again.") from error


def _thinned(cells: pl.DataFrame, roles: dict[str, str]) -> pl.DataFrame:
    if cells.is_empty():
        return cells
    others = [name for name in cells.columns if name not in (*roles.values(), AMOUNT, EVENTS)]
    numbered = cells.with_row_index(ROW)
    users = numbered.group_by(roles["user"]).agg(pl.col(ROW).min(), pl.col(EVENTS).sum())
    sampled = pl.col(ROW).head(SAMPLES_AN_ITEM) if others else pl.col(ROW).min()
    samples = numbered.group_by(roles["item"]).agg(sampled)[ROW]
    samples = samples.explode() if others else samples
    extremes = cells[AMOUNT].arg_min() or 0, cells[AMOUNT].arg_max() or 0
    kept = np.unique(np.concatenate([users[ROW], samples, np.array(extremes, np.uint32)]))
    events = np.zeros(len(kept), np.int64)
    events[np.searchsorted(kept, users[ROW])] = users[EVENTS]
    is_sample = pl.Series(np.isin(kept, samples))
    return cells[kept].with_columns(pl.Series(EVENTS, events), *(pl.when(is_sample).then(name) for name in others))
