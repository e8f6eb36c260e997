"""A row for each user and a column for each item, or the other way round."""

import re
from dataclasses import replace

import numpy as np
import polars as pl

from recblend.arrays import Doubles, Flags
from recblend.data.content.cells import as_text
from recblend.data.content.values import as_booleans
from recblend.data.ids import as_numbers
from recblend.data.reading.names import doubt, key, roles_among
from recblend.data.reading.numbers import is_missing
from recblend.data.reading.options import Reading
from recblend.data.reading.scales import looks_like_ratings
from recblend.data.reading.table import SAMPLE_ROWS, Table, chosen_keys, counted, distinct_names, listed, nameless
from recblend.errors import DataError

NARROWEST, WIDE = 5, 8  # columns. A log may have as many small numbers as the first, but hardly as the second.
LONGEST_SCALE = 10
TOTALS = r"(?i)(grand )?totals?:?|sum|all|mean|average"


def from_matrix(table: Table, reading: Reading) -> Table | None:
    """None for a table of any other layout."""
    is_said = reading.layout == "matrix"
    if not is_said and (reading.layout or not _may_be_matrix(table, reading)):
        return None
    if table.cells.width < 2:
        raise DataError(f"{table.name} was read as one column, so it is no matrix. Check its separators and quotes.")
    table = _with_ids_as_header(table)
    label = _label_column(table, reading)
    table = _without_margins(table, label)
    body = table.cells.drop(label) if label else table.cells
    if not is_said and not _looks_like_matrix(table, label, body.head(SAMPLE_ROWS), reading):
        return None
    numbers, is_unread = _numbers(body)
    if is_unread.any():
        row, column = map(int, np.argwhere(is_unread)[0])
        raise DataError(
            f"{table.name}, {table.unit} {table.line_of(row)}, column {body.columns[column]!r}: {body[row, column]!r} "
            "is not a number, and the table was read as a matrix of users by items. Correct or empty the cell."
        )
    if not table.is_named and _starts_with_counts(numbers, reading):
        body, numbers = body[:, 1:], numbers[:, 1:]
    return _events(table, label, body.columns, numbers, reading)


def _events(table: Table, label: str | None, names: list[str], numbers: Doubles, reading: Reading) -> Table:
    gap = _gap(numbers, reading)
    rows, columns = np.nonzero(~np.isnan(numbers) & (numbers != gap))
    sides = table.cells[label] if label else pl.int_range(1, len(numbers) + 1, eager=True)
    tops = pl.Series(names) if table.is_named else pl.int_range(1, len(names) + 1, eager=True)
    if table.is_named and not as_numbers(tops).has_nulls():
        tops = as_numbers(tops)
    side, top = ("item", "user") if label and _is_item(label, reading) else ("user", "item")
    ids = {side: sides.gather(rows), top: tops.gather(columns)}
    # A label keeps its name, since an option may refer to it.
    own = {side: label} if label and table.is_named and reading.chosen(side) else {}
    cells = pl.DataFrame({own.get(role, role): ids[role] for role in ("user", "item")})
    values = pl.Series(numbers[rows, columns])
    if not (values == 1).all():
        cells = cells.with_columns(values.alias("rating" if looks_like_ratings(values) else "count"))
    note = f"read as a matrix of {counted(len(numbers), side)} by {counted(len(names), top)}"
    numbered = [f"{role}s" for role, is_given in ((side, label), (top, table.is_named)) if not is_given]
    note += f", with {' and '.join(numbered)} numbered from 1" if numbered else ""
    note += "" if np.isnan(gap) else f", where {gap:g} stands for none"
    return replace(
        table.rewritten(cells, pl.Series(rows), f"{note}. If it is not one, say --layout events"), is_named=True
    )


def _may_be_matrix(table: Table, reading: Reading) -> bool:
    """By the header and the options alone."""
    first, *others = table.cells.columns
    if not table.is_named:
        return len(others) >= NARROWEST - 1 and not chosen_keys(reading)
    chosen = chosen_keys(reading)
    if len(others) < 3 or chosen & {*map(key, others), *map(str, range(2, len(others) + 2))}:
        return False
    if _is_item(first, reading):  # Unlike a catalogue's columns, users' are named by ids, or all have gaps.
        have_gaps = all(column.null_count() > len(column) / 20 for column in table.cells.drop(first).head(SAMPLE_ROWS))
        return _are_ids(others) or (have_gaps and not roles_among(others))
    names_items = any(doubt(name, "item") in (0, 1, 2) for name in others)
    return not names_items and (len(others) >= WIDE or not roles_among(others) & {"item", "rating", "count"})


def _looks_like_matrix(table: Table, label: str | None, top: pl.DataFrame, reading: Reading) -> bool:
    """All columns are on one short scale and have gaps; or they hold counts, and even the first are often empty."""
    if label and table.cells[label].drop_nulls().n_unique() < 0.9 * table.cells[label].count():
        return False
    # A frame with no labels may have had them in its index.
    if top.width < 3 or len(top) < 3 or (not label and (top.width < NARROWEST or table.form == "a frame")):
        return False
    numbers, is_unread = _numbers(top)
    if is_unread.mean() > 0.01 or np.isnan(numbers).all():
        return False
    if not table.is_named and _starts_with_counts(numbers, reading):
        return True
    if label and table.is_named and _are_ids(top.columns):
        return True
    is_gap = np.isnan(numbers) | (numbers == _gap(numbers, reading))
    if np.abs(numbers[~is_gap]).max(initial=0) <= LONGEST_SCALE:
        return bool(top.width >= WIDE or is_gap.any(axis=0).mean() > 0.6)
    has_gaps_within = (is_gap[:, :-1] & ~is_gap[:, 1:]).any(axis=1).mean() > 0.3  # Padded lists have them at the end.
    return bool(is_gap.mean() >= 0.3 and (is_gap[:, :2].mean(axis=0) >= 0.1).all() and has_gaps_within)


def _with_ids_as_header(table: Table) -> Table:
    """A first row of numbers was taken for data. With no id in its corner, and no number twice, it is the header."""
    corner, *top = table.cells.row(0)
    if table.is_named or re.search(r"\d", str(corner)) or None in top or len(set(map(str, top))) < len(top):
        return table
    numbers = as_numbers(pl.Series(list(map(str, top))))
    if corner is not None and not numbers.has_nulls() and not numbers.is_sorted():
        return table
    names = distinct_names(["" if cell is None else str(cell) for cell in (corner, *top)])
    cells = table.cells.slice(1).rename(dict(zip(table.cells.columns, names, strict=True)))
    return replace(table.rewritten(cells, pl.int_range(1, len(table.cells), eager=True)), is_named=True)


def _without_margins(table: Table, label: str | None) -> Table:
    """Less a pivot table's totals, and the times and remarks that a survey has beside its answers."""
    if not label or not table.is_named:
        return table
    body = table.cells.drop(label).head(SAMPLE_ROWS)
    numbers, is_unread = _numbers(body)
    has_words = is_unread.sum(axis=0) > (~np.isnan(numbers)).sum(axis=0)
    wordy = [name for name, flag in zip(body.columns, has_words, strict=True) if flag]
    extra = [name for name in body.columns if doubt(name, "time") in (0, 1) or re.fullmatch(TOTALS, name)]
    extra = list(dict.fromkeys(extra + (wordy if 3 * len(wordy) < body.width else [])))
    cells = table.cells.drop(extra)
    if re.fullmatch(TOTALS, str(cells[label].drop_nulls().last()).strip()):
        cells = cells.head(cells[label].is_not_null().arg_true()[-1])
    note = f"passed over {listed(extra)}, as no items" if extra else ""
    return table.rewritten(cells, pl.int_range(len(cells), eager=True), note)


def _label_column(table: Table, reading: Reading) -> str | None:
    """The one that says whose each row is."""
    first = table.cells.to_series()
    if table.is_named:
        chosen = chosen_keys(reading, "user")
        named = [name for name in table.cells.columns if key(name) in chosen or doubt(name, "user") is not None]
        if _is_item(first.name, reading) or "1" in chosen:
            return first.name
        if (
            named
            or roles_among([first.name]) & {"basket", "session"}
            or key(first.name) in ("id", "unnamed0", key(nameless(1)))
        ):
            return named[0] if named else first.name
    if first.dtype.is_nested() or _numbers(first.head(SAMPLE_ROWS).to_frame())[1].mean() > 0.5:
        return first.name
    are_whole = as_text(first).str.contains(r"^\d+$").all()
    is_distinct = first.count() > 0.9 * len(first) and first.drop_nulls().is_unique().all()
    are_no_ratings = len(first) > LONGEST_SCALE + 1 or (len(first) > 2 and first.is_sorted())
    return first.name if are_whole and is_distinct and are_no_ratings and not table.is_named else None


def _are_ids(names: list[str]) -> bool:
    return all(re.fullmatch(r"(?i)(u|user)?[\W_]?\d+", name) for name in names)


def _is_item(name: str, reading: Reading) -> bool:
    return doubt(name, "item") is not None or key(name) in chosen_keys(reading, "item")


def _numbers(body: pl.DataFrame) -> tuple[Doubles, Flags]:
    """The cells, with NaN for the empty ones, and which of them are neither empty nor a number. A tick is 1."""
    if not body.width or any(dtype.is_nested() or dtype in (pl.Binary, pl.Duration) for dtype in body.dtypes):
        return np.full(body.shape, np.nan), np.ones(body.shape, np.bool_)
    texts = pl.concat(body.cast(pl.String).get_columns()).str.strip_chars()
    distinct = texts.unique().drop_nulls()
    read = distinct.str.normalize("NFKC").str.replace(r",(\d\d?)$", ".${1}").cast(pl.Float64, strict=False)
    read = read.fill_null(as_booleans(distinct.str.replace("^[xX✓]$", "1")).cast(pl.Float64))
    read = read.set(is_missing(distinct), np.nan)
    numbers = texts.replace_strict(distinct, read, default=np.nan, return_dtype=pl.Float64)
    is_unread = numbers.is_null() & texts.is_not_null()
    return numbers.to_numpy().reshape(body.width, -1).T, is_unread.to_numpy().reshape(body.width, -1).T


def _gap(numbers: Doubles, reading: Reading) -> float:
    """The number that stands for no rating: one far off the scale, such as 99, or else -1 or 0. NaN for none."""
    if reading.unrated is not None:
        return reading.unrated
    levels, counts = np.unique(numbers[~np.isnan(numbers)], return_counts=True)
    if len(levels) < 2 or np.isnan(numbers).mean() > 0.05:
        return np.nan
    for end, rest in ((-1, levels[:-1]), (0, levels[1:])):
        if abs(levels[end]) > 5 * max(np.abs(rest).max(), 1) and counts[end] >= 0.05 * counts.sum():
            return float(levels[end])
    if levels[0] == -1 and levels[-1] > 2 and levels[1] >= 0:
        return -1.0
    return 0.0 if 0 in levels and (levels[0] == 0 or counts[levels == 0] == counts.max()) else np.nan


def _starts_with_counts(numbers: Doubles, reading: Reading) -> bool:
    """Whether the first column says how many items each user rated."""
    rest = numbers[:, 1:]
    return bool((numbers[:, 0] == (~np.isnan(rest) & (rest != _gap(rest, reading))).sum(axis=1)).all())
