"""Whether the ids of a log and of the tables about its items or users are the same ids."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from recblend.arrays import Flags
from recblend.data.ids import Ids, as_numbers, tidy_ids
from recblend.data.reading.facts import Subject, each_table, fact_rows
from recblend.data.reading.names import doubt, is_id
from recblend.data.reading.options import Reading
from recblend.data.reading.roles import tied_columns
from recblend.data.reading.rows import Rows
from recblend.data.reading.sources import sources_in, tables_of
from recblend.data.reading.table import Table, counted, distinct_values, listed
from recblend.errors import DataError

NEARLY_ALL, FEW = 0.9, 0.5  # shares of ids that match
RECENT_SHARE = 0.1  # of a log's events
NO_ID = r"\s|^\d{4}-\d\d-\d\d|^\d+\.\d+$"  # text, a date or an amount


def settled_by_tables(log: Table, reading: Reading, role: Subject, sources: Any) -> Reading:
    """Where several columns of the log could be the item, or the user, it is the one whose ids these tables have."""
    tied = tied_columns(log, role) if reading.chosen(role) is None and sources_in(sources) else []
    if not tied:
        return reading
    described = [ids for table in tables_of(sources, reading, [role]) for _, ids in _id_columns(table.cells)]
    logged = {name: ids for name, ids in _id_columns(log.cells, tied) if name in tied}
    shares = {name: max((_share(ids, other) for other in described), default=0) for name, ids in logged.items()}
    best = [name for name, share in shares.items() if share == max(shares.values()) > FEW]
    return replace(reading, columns={**(reading.columns or {}), role: best[0]}) if len(best) == 1 else reading


def matched_tables(log: Rows, sources: Any, role: Subject, reading: Reading) -> list[Rows]:
    """The tables about items or users, each keyed by the log's ids as far as it can be."""
    tables = each_table(sources, role, reading, log.roles[role])
    logged = Ids.of(distinct_values(log[role])) if tables else Ids.of([])
    for rows in tables:
        if not len(rows):
            raise DataError(" ".join([f"{rows.name} has no usable rows.", *rows.notes]))
        _leave_out_broken_rows(rows, role, logged)
    tables = [_by_better_column(rows, log, role, logged, reading) for rows in tables]
    for rows in tables:
        _translate(rows, [other for other in tables if other is not rows], log, role, logged)
        own = Ids.of(rows[role])
        if not _share(logged, own):
            raise _nothing_in_common(rows, log, role, own, logged)
        note_near_misses(rows, role, logged, log.name)
    return tables


def note_near_misses(rows: Rows, role: Subject, known: Ids, known_from: str) -> None:
    """Ids that differ from known ones only in spelling, as after a trip through a spreadsheet."""
    own = Ids.of(distinct_values(rows[role]))
    unknown = own.values.filter(known.find(own.values) < 0)
    if unknown.is_empty():
        return
    missed = known.values.filter(own.find(known.values) < 0)
    if near := _loosely(unknown).is_in(_loosely(missed).implode()).sum():
        rows.note(
            f"{counted(int(near), role)} would match {known_from} but for leading zeros or letter case, and count as "
            f"other {role}s. Spell the ids alike."
        )


def catalogue_among(tables: Sequence[Rows], log: Rows) -> list[Rows]:
    """The tables that say which items exist: the first with a title, or else the first, among those that cover
    most of the log, together with any that have the same columns. Tables of what users wrote are never one."""
    parts: dict[frozenset[str], list[Rows]] = {}
    for rows in tables:
        if "user" not in rows:
            parts.setdefault(frozenset(rows.others.columns), []).append(rows)
    if not parts:
        return []
    logged = Ids.of(distinct_values(log["item"]))
    positions, covering = logged.find(log["item"]), []
    for group in parts.values():
        has = np.logical_or.reduce([Ids.of(rows["item"]).find(logged.values) >= 0 for rows in group])
        if _covers(has[positions], log):
            covering.append((group, has))
        else:
            group[0].note(
                f"only {int(has.sum()):,} of {len(logged):,} ids in {log.name} are in it. Check that its "
                f"{group[0].roles['item']!r} is the same kind of id as {log.roles['item']!r}. All items can be listed."
            )
    if not covering:
        return []
    group, has = next((one for one in covering if _has_title(one[0][0])), covering[0])
    if not has.all():
        missing = logged.values.filter(~has)
        group[0].note(
            f"lacks {len(missing):,} of {len(logged):,} ids in {log.name}: {listed(missing.head(4).to_list(), 3)}. "
            "Their events count, but they are not listed."
        )
    return group


def _covers(is_described: Flags, log: Rows) -> bool:
    """Most events, or most recent ones: a shop's range of today may be a small part of all that it ever sold."""
    if is_described.mean() > FEW or "time" not in log:
        return bool(is_described.mean() > FEW)
    times = log["time"].to_numpy()
    return bool(is_described[times >= np.quantile(times, 1 - RECENT_SHARE)].mean() > NEARLY_ALL - RECENT_SHARE)


def _has_title(rows: Rows) -> bool:
    return any(word in name.lower() for name in rows.others.columns for word in ("title", "name"))


def _leave_out_broken_rows(rows: Rows, role: Subject, logged: Ids) -> None:
    """A row that broke in two has some other cell where its id should be."""
    ids = rows[role]
    if ids.dtype == pl.String and logged.values.dtype == pl.Int64 and as_numbers(ids).count() > NEARLY_ALL * len(ids):
        rows.leave_out(ids.str.contains(NO_ID), f"with no id in {rows.roles[role]!r}, but text, a date or an amount")
        numbers = as_numbers(rows[role])
        rows[role] = rows[role] if numbers.has_nulls() else numbers


def _by_better_column(rows: Rows, log: Rows, role: Subject, logged: Ids, reading: Reading) -> Rows:
    """A catalogue may have several ids, such as its own and an SKU."""
    if len(rows.roles) > 1 or _share(logged, Ids.of(rows[role])) > FEW:
        return rows
    if rows.roles[role] in map(str, reading.chosen(role) or ()) and rows.roles[role] != log.roles[role]:
        return rows
    for name, ids in _id_columns(rows.others):
        if len(ids) == rows.cells[name].count() and _share(logged, ids) >= NEARLY_ALL:
            better = fact_rows(list(rows.tables), role, replace(reading, columns={role: name}))
            better.note(f"its {role}s are taken from {name!r}, which matches {log.name}, and not {rows.roles[role]!r}.")
            return better
    return rows


def _translate(rows: Rows, others: Sequence[Rows], log: Rows, role: Subject, logged: Ids) -> None:
    """Where a table has ids of another kind, and another table pairs those with the log's, that one translates."""
    own = Ids.of(rows[role])
    if (direct := _share(logged, own)) > NEARLY_ALL:
        return
    for bridge in others:
        for name, ids in _id_columns(bridge.others):
            pairs = pl.DataFrame({"theirs": _tidy(bridge.cells[name]), "ours": bridge[role]}).drop_nulls()
            is_one_to_one = len(ids) >= NEARLY_ALL * len(pairs)
            pairs = pairs.filter(own.find(pairs["theirs"]) >= 0).unique("theirs", keep="first", maintain_order=True)
            share = _share(logged, Ids.of(pairs["ours"]))
            if is_one_to_one and share >= NEARLY_ALL and share - direct > 1 - NEARLY_ALL:
                matched = "all" if share == 1 else f"{round(share * len(logged)):,}"
                rows.note(
                    f"only {round(direct * len(logged)):,} of {len(logged):,} ids in {log.name} are in "
                    f"{rows.roles[role]!r}, while {name!r} of {bridge.name} matches {matched}. The ids were translated "
                    "through that column."
                )
                places = pl.Series(Ids(pairs["theirs"]).find(rows[role])).replace(-1, None)
                rows[role] = pairs["ours"].gather(places)
                rows.leave_out(rows[role].is_null(), f"whose id is not in {name!r} of {bridge.name}")
                return


def _nothing_in_common(rows: Rows, log: Rows, role: Subject, own: Ids, logged: Ids) -> DataError:
    theirs, ours = (listed(ids.values.head(4).to_list(), 3) for ids in (own, logged))
    fitting = next((name for name, ids in _id_columns(log.others) if _share(ids, own) > FEW), None)
    if fitting:
        fix = f"The log's column {fitting!r} has those ids: say --column '{role}={fitting}'."
    else:
        fix = f"Spell the ids alike, or name each table's column: --column {role}=NAME --column {role}=OTHER."
    return DataError(
        f"{rows.name} and {log.name} have no {role} in common. The first has {theirs} in {rows.roles[role]!r}, "
        f"and the second {ours} in {log.roles[role]!r}. {fix}"
    )


def _id_columns(cells: pl.DataFrame, also: Sequence[str] = ()) -> Iterator[tuple[str, Ids]]:
    for column in cells:
        is_named_so = is_id(column.name) or doubt(column.name, "item") in (0, 1) or column.name in also
        if is_named_so and not column.dtype.is_nested() and column.dtype != pl.Binary:
            yield column.name, Ids.of(_tidy(column.unique()))


def _tidy(cells: pl.Series) -> pl.Series:
    ids = tidy_ids(cells)
    return ids.replace("", None) if ids.dtype == pl.String else ids


def _share(ids: Ids, among: Ids) -> float:
    return float((among.find(ids.values) >= 0).mean()) if len(ids) and len(among) else 0.0


def _loosely(ids: pl.Series) -> pl.Series:
    return ids.cast(pl.String).str.to_lowercase().str.strip_chars_start("0")
