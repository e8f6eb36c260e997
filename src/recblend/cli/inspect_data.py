"""What `recblend inspect` shows of a data file: how it was understood."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl

from recblend.cli.console import print_table, printable
from recblend.data.catalogue import Catalogue
from recblend.data.dataset import Dataset
from recblend.data.ids import Ids
from recblend.data.loading import Inputs, Reading
from recblend.data.reading.events import PAIR
from recblend.data.reading.facts import Subject, fact_rows, facts_of
from recblend.data.reading.roles import subject_of
from recblend.data.reading.rows import Rows
from recblend.data.reading.sources import tables_of
from recblend.data.reading.table import counted, listed

EXAMPLES = 3


def inspect_data(file: str, items: list[str], user_features: str | None, reading: Reading) -> None:
    tables = tables_of(file, reading, PAIR)
    subject = None if items or user_features else subject_of(tables[0], reading)
    if subject:
        _show_facts(fact_rows(tables, subject, reading), subject, reading)
        return
    inputs = Inputs.read(tables, items, user_features, reading)
    data, log = inputs.dataset, inputs.log
    print_table((), [*_counts(log), *_of_log(data, log)], log.name)
    roles = {name: role for role, name in log.given_roles.items()}
    described = dict.fromkeys(data.catalogue.table.columns, "describes the item")
    _show_columns(log, described | roles)
    for role, catalogue, parts in (
        ("item", data.catalogue, inputs.item_tables),
        ("user", data.attributes, inputs.user_tables),
    ):
        for rows in parts:
            print()
            print_table((), [*_counts(rows), *_overlap(log, rows, role)], rows.name)
            _show_notes(rows)
        _show_content(catalogue, role)


def _show_facts(rows: Rows, subject: Subject, reading: Reading) -> None:
    facts = facts_of(rows, subject, reading)
    ids = Ids.of(facts.ids)
    print_table((), [*_counts(rows), (f"{subject}s", f"{len(ids):,}, in {rows.roles[subject]!r}")], rows.name)
    _show_notes(rows)
    _show_content(Catalogue.of(ids, [facts], reading.kinds), subject)


def _counts(rows: Rows) -> Iterator[tuple[str, str]]:
    yield "format", ", ".join(dict.fromkeys(table.form for table in rows.tables))
    yield "rows used", f"{len(rows) - rows.unrated_count:,}"
    for reason, count in rows.left_out.items():
        yield "rows left out", f"{count:,} {reason}"


def _of_log(data: Dataset, log: Rows) -> Iterator[tuple[str, str]]:
    histories, scale = data.histories, data.feedback
    repeats = len(data.events.items) - log.unrated_count - len(histories.items)
    fate = "the latest rating counts" if scale.has_ratings else "they add up"
    yield "user-item pairs", f"{len(histories.items):,}" + f" ({counted(repeats, 'repeat')}: {fate})" * (repeats > 0)
    for name, counts in (("users", histories.lengths), ("items", histories.item_counts)):
        active = counts[counts > 0]
        yield (
            name,
            f"{len(active):,}, with {active.min():,} to {active.max():,} pairs each (median {np.median(active):g})",
        )
    liked = scale.is_liked(histories.values)
    if scale.has_ratings:
        spread = f"{scale.low:g} to {scale.high:g}, mean {histories.values.mean(dtype=np.float64):.2f}"
        yield "ratings", f"{spread}; liked from {scale.liked:g} ({liked.mean():.0%})"
    else:
        yield "ratings", f"none; strengths from {histories.values.min():g} to {histories.values.max():g}"
        if not liked.all():
            yield "not liked", f"{counted(int((~liked).sum()), 'pair')}, returned, rejected or at 0"
    if log.event_types:
        yield "event weights", ", ".join(f"{one.name}={one.weight:g}" for one in log.event_types.values())
    for name, keys in (("baskets", data.basket_keys), ("sessions", data.session_keys)):
        if keys is not None:
            yield name, f"{len(keys):,}"
    if len(data.anonymous):
        yield "rows with no user", f"{len(data.anonymous.items):,}, which show what goes together"
    times = histories.times
    yield "times", "none" if times is None else f"{_moment(times.min())} to {_moment(times.max())} UTC"


def _overlap(log: Rows, rows: Rows, subject: str) -> Iterator[tuple[str, str]]:
    logged, described = Ids.of(log[subject].unique()), Ids.of(rows[subject])
    yield f"{subject}s", f"{len(described):,}, in {rows.roles[subject]!r}"
    for label, own, other in (("missing from it", logged, described), ("with no events", described, logged)):
        absent = own.values.filter(other.find(own.values) < 0)
        examples = listed(absent.head(EXAMPLES + 1).to_list(), EXAMPLES)
        yield f"{subject}s {label}", f"{len(absent):,}: {examples}" if len(absent) else "none"


def _show_columns(rows: Rows, roles: dict[str, str]) -> None:
    given = rows.tables[0].cells
    print()
    print_table(
        ["column", "role", "examples"], [(one.name, roles.get(one.name, "not used"), _examples(one)) for one in given]
    )
    _show_notes(rows)


def _show_content(catalogue: Catalogue, subject: str) -> None:
    if columns := catalogue.describe():
        print()
        print_table([f"{subject} column", "read as", ""], columns)


def _show_notes(rows: Rows) -> None:
    for text in rows.notes:
        print(printable(f"Note: {text}"))


def _examples(column: pl.Series) -> str:
    values = dict.fromkeys(str(value).strip()[:30] for value in column.drop_nulls().head(50).to_list())
    return ", ".join(list(values)[:EXAMPLES])


def _moment(seconds: float) -> str:
    try:
        return f"{datetime.fromtimestamp(0, UTC) + timedelta(seconds=seconds):%Y-%m-%d %H:%M:%S}"
    except OverflowError:
        return f"{seconds:g}"
