"""Which items pass the filters, and how far each is boosted. Results are kept with the catalogue that they are of."""

import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from recblend.arrays import Flags, Ints
from recblend.data.dataset import Dataset
from recblend.data.histories import Histories
from recblend.errors import SettingError
from recblend.rules.columns import item_column, item_groups, user_column
from recblend.rules.rules import Id, Rules, parsed
from recblend.scoring.cache import cached_for

if TYPE_CHECKING:
    from recblend.rules.parsing import Reference

CLOCK_STEP = 60  # seconds for which a condition on the time keeps its result


@dataclass(frozen=True, eq=False)
class BoundRules:
    """Rules with the values that their expressions refer to: of one page's item, one user and one moment."""

    rules: Rules
    data: Dataset
    user: int = -1
    page_item: int = -1
    time: float | None = None

    def allowed(self, available: Flags | None) -> Flags | None:
        """The available items that pass every filter; None for all. Do not write to it."""
        rules, data = self.rules, self.data
        conditions = [self.matching(text) for text in rules.filters]
        conditions += [data.catalogue.matching(column, values) for column, values in rules.where]
        conditions += [_named(data, ids) for ids in rules.only]
        conditions += [~_named(data, rules.exclude)] if rules.exclude else []
        allowed = available
        for condition in conditions:
            allowed = condition if allowed is None else allowed & condition
        return allowed

    def matching(self, text: str) -> Flags:
        return cached_for(self.data.catalogue, self._key(text), lambda: self._evaluated(text))

    def passes_unknown_items(self, ids: list[Id]) -> Flags:
        """For ids that the model does not know, whose every other column is missing."""
        from recblend.rules.conditions import matches

        def column(scope: str, name: str) -> pl.Series:
            if not scope and name.casefold() == "item":
                return pl.Series(map(str, ids), dtype=pl.String)
            return self._column(scope, name) if scope else item_column(self.data, name).clear(1)

        rules, texts = self.rules, [str(one) for one in ids]
        passes = np.full(len(ids), not rules.where) & ~np.isin(texts, [str(one) for one in rules.exclude])
        for wanted in rules.only:
            passes &= np.isin(texts, [str(one) for one in wanted])
        for text in rules.filters:
            passes &= matches(parsed(text), column, len(ids), self._now)
        return passes

    def _key(self, text: str) -> tuple[Any, ...]:
        expression = parsed(text)
        values = [_hashable(self._column(*reference).to_list()[0]) for reference in expression.references]
        return "matching", text, self._now if expression.uses_clock else None, *values

    def _evaluated(self, text: str) -> Flags:
        from recblend.rules.conditions import matches

        return matches(parsed(text), self._column, self.data.n_items, self._now)

    def _column(self, scope: str, name: str) -> pl.Series:
        values = _values(self.data, scope, name)
        if not scope:
            return values
        row = self.user if scope == "user" else self.page_item
        return values.slice(row, 1) if row >= 0 else values.clear(1)

    @property
    def _now(self) -> float:
        return (time.time() if self.time is None else self.time) // CLOCK_STEP * CLOCK_STEP


def bound_rules(
    rules: Rules, data: Dataset, users: Ints, context: Histories | None, now: float | None
) -> Iterator[tuple[Ints | None, BoundRules]]:
    """The rules for each group of rows in which expressions refer to the same values. None stands for all rows."""
    references = references_of(rules)
    if not references:
        yield None, BoundRules(rules, data, time=now)
        return
    page_items = np.full(len(users), -1, np.int32)
    if context is not None:
        page_items[context.lengths > 0] = context.items[context.indptr[1:][context.lengths > 0] - 1]
    groups: dict[Any, list[int]] = defaultdict(list)
    if len(users) > 1:
        columns = [_gathered(_values(data, *one), users if one.scope == "user" else page_items) for one in references]
        for row, values in enumerate(zip(*columns, strict=True)):
            groups[values].append(row)
    for rows in groups.values() or [[0]] * len(users):
        bound = BoundRules(rules, data, int(users[rows[0]]), int(page_items[rows[0]]), now)
        yield None if len(rows) == len(users) else np.array(rows, np.int32), bound


def references_of(rules: Rules) -> list[Reference]:
    return [reference for text in rules.expressions for reference in parsed(text).references]


def check_rules(rules: Rules, data: Dataset) -> None:
    """Raises what a request under these rules would."""
    bound = BoundRules(rules, data)
    bound.allowed(None)
    for text, _ in rules.boosts:
        bound.matching(text)
    for column, _ in rules.caps:
        item_groups(data, column)
    check_event_types(rules, data)


def check_event_types(rules: Rules, data: Dataset) -> None:
    if unknown := [word for word in rules.seen or () if data.event_type(word) is None]:
        raise SettingError(f"seen names types of event, such as view or purchase, and {unknown[0]!r} is none.")


def _values(data: Dataset, scope: str, name: str) -> pl.Series:
    return user_column(data, name) if scope == "user" else item_column(data, name)


def _gathered(values: pl.Series, rows: Ints) -> list[Any]:
    return [_hashable(value) for value in values.gather(pl.Series(rows).replace(-1, None)).to_list()]


def _hashable(value: Any) -> Any:
    return tuple(value) if isinstance(value, list) else value


def _named(data: Dataset, ids: tuple[Id, ...]) -> Flags:
    positions, named = data.items.find(ids), np.zeros(data.n_items, np.bool_)
    named[positions[positions >= 0]] = True
    return named
