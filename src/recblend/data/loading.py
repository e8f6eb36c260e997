"""From files and frames to a `Dataset`."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import polars as pl

from recblend.arrays import Doubles, Floats
from recblend.data.catalogue import Catalogue, Facts
from recblend.data.dataset import Dataset
from recblend.data.feedback import Feedback
from recblend.data.histories import Histories
from recblend.data.ids import Ids, as_numbers, tidy_ids
from recblend.errors import DataError, RecblendWarning

NAMES = {
    "user": ("user", "userid", "customerid"),
    "item": ("item", "itemid", "movieid", "stockcode"),
    "rating": ("rating",),
    "count": ("count", "quantity"),
    "time": ("timestamp", "time"),
}


@dataclass(frozen=True)
class Reading:
    columns: Mapping[str, str] | None = None
    event_weights: Mapping[str, float] | None = None
    day_first: bool | None = None


@dataclass(frozen=True, eq=False)
class Events:
    users: pl.Series | None
    items: pl.Series
    values: Floats | None
    has_ratings: bool
    times: Doubles | None
    notes: tuple[str, ...] = ()


AS_IT_COMES = Reading()


def _table(source: Any) -> pl.DataFrame:
    if isinstance(source, pl.DataFrame):
        table = source
    elif hasattr(source, "columns"):
        table = pl.DataFrame(source)
    else:
        table = pl.read_csv(source, infer_schema=False)
        for column in table:
            numbers = as_numbers(column)
            if numbers.null_count() == column.null_count():
                table = table.with_columns(numbers.alias(column.name))
    roles = {name: role for role, names in NAMES.items() for name in names}
    return table.rename(lambda name: roles.get(name.lower().replace("_", ""), name))


def _ids(table: pl.DataFrame, role: str) -> pl.Series:
    if role not in table.columns:
        raise DataError(f"The table has no {role} column.")
    return tidy_ids(table[role])


def read_events(source: Any, reading: Reading = AS_IT_COMES, need_user: bool = True) -> Events:
    whole = _table(source)
    table = whole.drop_nulls([role for role in NAMES if role in whole.columns])
    if len(table) < len(whole):
        warnings.warn(f"Left out {len(whole) - len(table)} rows.", RecblendWarning, stacklevel=2)
    value = next((role for role in ("rating", "count") if role in table.columns), None)
    return Events(
        _ids(table, "user") if need_user or "user" in table.columns else None,
        _ids(table, "item"),
        None if value is None else table[value].cast(pl.Float32).to_numpy(writable=True),
        value == "rating",
        table["time"].cast(pl.Float64).to_numpy(writable=True) if "time" in table.columns else None,
    )


def read_facts(source: Any, role: Literal["item", "user"], reading: Reading = AS_IT_COMES) -> Facts:
    table = _table(source)
    authors = _ids(table, "user") if role == "item" and "user" in table.columns else None
    return Facts(_ids(table, role), table.drop("user", "item", "time", strict=False), authors)


def read_ids(source: Any, role: Literal["item", "user"], reading: Reading = AS_IT_COMES) -> pl.Series:
    return _ids(_table(source), role)


def read_pairs(source: Any, reading: Reading = AS_IT_COMES) -> tuple[pl.Series, pl.Series]:
    table = _table(source)
    return _ids(table, "user"), _ids(table, "item")


def load(
    interactions: Any,
    items: Any = None,
    user_features: Any = None,
    *,
    liked: float | None = None,
    columns: Mapping[str, str] | None = None,
    event_weights: Mapping[str, float] | None = None,
    day_first: bool | None = None,
) -> Dataset:
    reading = Reading(columns, event_weights, day_first)
    events = read_events(interactions, reading)
    assert events.users is not None
    item_facts = [read_facts(source, "item", reading) for source in _listed(items)]
    user_facts = [read_facts(source, "user", reading) for source in _listed(user_features)]
    users, known = _all_ids(events.users, user_facts), _all_ids(events.items, item_facts)
    values = np.ones(len(events.items), np.float32) if events.values is None else events.values
    shape = len(users), len(known)
    return Dataset(
        users,
        known,
        Histories.of_events(
            users.find(events.users), known.find(events.items), values, events.times, shape, events.has_ratings
        ),
        Feedback.of_ratings(values, liked) if events.has_ratings else Feedback().with_liked(liked),
        Catalogue.of(known, item_facts),
        Catalogue.of(users, user_facts),
    )


def _listed(sources: Any) -> list[Any]:
    return [] if sources is None else list(sources) if isinstance(sources, list | tuple) else [sources]


def _all_ids(logged: pl.Series, facts: list[Facts]) -> Ids:
    return Ids.of(
        pl.concat(
            [ids.alias("id").to_frame() for ids in [logged, *(one.ids for one in facts)]], how="vertical_relaxed"
        ).to_series()
    )
