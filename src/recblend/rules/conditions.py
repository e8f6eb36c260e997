"""Works out a parsed condition for every item, with SQL's three-valued logic.

Each node's value is a Polars series: one value for each item, or a single value for all of them.
"""

import operator
import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import reduce
from typing import Any

import numpy as np
import polars as pl
from sqlglot import exp

from recblend.arrays import Flags
from recblend.errors import SettingError
from recblend.rules.parsing import Expression, mistake

COMPARISONS = {
    exp.EQ: operator.eq,
    exp.NEQ: operator.ne,
    exp.LT: operator.lt,
    exp.LTE: operator.le,
    exp.GT: operator.gt,
    exp.GTE: operator.ge,
}
ARITHMETIC = {exp.Add: operator.add, exp.Sub: operator.sub, exp.Mul: operator.mul, exp.Div: operator.truediv}
DAYS_IN = {"SECOND": 1 / 86_400, "MINUTE": 1 / 1_440, "HOUR": 1 / 24, "DAY": 1, "WEEK": 7, "MONTH": 30, "YEAR": 365}
TRUTHS = {"true": 1.0, "yes": 1.0, "1": 1.0, "false": 0.0, "no": 0.0, "0": 0.0}
TIME = pl.Datetime("us")
UNKNOWN = pl.Series([None], dtype=pl.Boolean)


def matches(expression: Expression, column: Callable[[str, str], pl.Series], count: int, now: float) -> Flags:
    """Where the condition is true. `column(scope, name)` gives values; the scope of the items' own columns is ""."""
    try:
        truth = _Evaluator(column, datetime.fromtimestamp(now, UTC).replace(tzinfo=None)).truth(expression.tree)
    except SettingError as error:
        raise mistake(expression.text, str(error)) from None
    except (pl.exceptions.PolarsError, OverflowError) as error:
        raise mistake(expression.text, f"this cannot be worked out: {str(error).splitlines()[0]}") from None
    return np.broadcast_to(truth.fill_null(False).to_numpy(), count).copy()


@dataclass(frozen=True)
class _Evaluator:
    column: Callable[[str, str], pl.Series]
    now: datetime

    def truth(self, node: exp.Expr) -> pl.Series:
        value = self.value(node)
        if _type_of(value) not in ("true or false", "numbers", "nothing"):
            raise SettingError(f"{node.sql()} holds {_type_of(value)}, so it must be compared with something.")
        return value.cast(pl.Boolean)

    def value(self, node: exp.Expr) -> pl.Series:
        """An operand is named by its text, for messages."""
        value = self._value(node)
        return value if isinstance(node, exp.Predicate | exp.Connector | exp.Not) else value.alias(node.sql())

    def _value(self, node: exp.Expr) -> pl.Series:
        match node:
            case exp.Paren():
                return self.value(node.this)
            case exp.Column() if isinstance(node.this, exp.Identifier):
                return self._column(node)
            case exp.And() | exp.Or():
                join = operator.and_ if isinstance(node, exp.And) else operator.or_
                return reduce(join, map(self.truth, node.flatten(unnest=False)))
            case exp.Not():
                return ~self.truth(node.this)
            case exp.EQ() | exp.NEQ() | exp.LT() | exp.LTE() | exp.GT() | exp.GTE():
                return _compared(self.value(node.this), COMPARISONS[type(node)], self.value(node.expression))
            case exp.NullSafeEQ() | exp.NullSafeNEQ():
                left, right = self.value(node.this), self.value(node.expression)
                same = _compared(left, operator.eq, right).fill_null(False) | (left.is_null() & right.is_null())
                return same if isinstance(node, exp.NullSafeEQ) else ~same
            case exp.Between() if not node.args.get("symmetric"):
                value, low, high = (self.value(node.args[part]) for part in ("this", "low", "high"))
                return _compared(value, operator.ge, low) & _compared(value, operator.le, high)
            case exp.In():
                return self._is_in(node)
            case exp.Is(expression=exp.Null()):
                return _negated_if_asked(node, self.value(node.this).is_null())
            case exp.Is(expression=exp.Boolean() as wanted):
                return _negated_if_asked(node, self.truth(node.this).eq_missing(wanted.this))
            case exp.Like() | exp.ILike():
                return self._is_like(node, escape="")
            case exp.Escape(this=exp.Like() | exp.ILike()):
                return self._is_like(node.this, escape=node.expression.name)
            case exp.Add() | exp.Sub() | exp.Mul() | exp.Div():
                return _calculated(self.value(node.this), ARITHMETIC[type(node)], self.value(node.expression))
            case exp.Neg() if not node.this.is_number:
                return _calculated(pl.Series([0]), operator.sub, self.value(node.this))
        return pl.Series([self._literal(node)])

    def _column(self, node: exp.Column) -> pl.Series:
        try:
            return _plain(self.column(node.table.lower(), node.name))
        except SettingError as error:
            may_be_text = node.arg_key in ("expression", "expressions") and isinstance(node.parent, exp.Predicate)
            raise SettingError(f"{error} Text goes in single quotes." if may_be_text else str(error)) from None

    def _literal(self, node: exp.Expr) -> Any:
        match node:
            case exp.Null():
                return None
            case exp.Boolean() | exp.Literal(is_string=True):
                return node.this
            case exp.Literal():
                return _number(node.name)
            case exp.Neg() if node.this.is_number:
                return -self._literal(node.this)
            case exp.CurrentTimestamp(this=None):
                return self.now
            case exp.CurrentDate(this=None):
                return datetime.combine(self.now.date(), datetime.min.time())
            case exp.Cast(this=exp.Literal(is_string=True)) if node.to.this in exp.DataType.TEMPORAL_TYPES:
                return _moment(node.this.name)
            case exp.Interval(this=exp.Literal()) if (unit := node.text("unit").upper().removesuffix("S")) in DAYS_IN:
                return timedelta(days=_number(node.this.name) * DAYS_IN[unit])
        raise SettingError(f"{node.sql()} is not supported. An expression holds only columns, values and operators.")

    def _is_in(self, node: exp.In) -> pl.Series:
        options = node.expressions or [node.args[part] for part in ("field", "query", "unnest") if node.args.get(part)]
        value, values = self.value(node.this), [self.value(option) for option in options]
        if all(len(one) == 1 and one.dtype != pl.List for one in values):
            return _is_among(value, values)
        return reduce(operator.or_, (_compared(value, operator.eq, one) for one in values))

    def _is_like(self, node: exp.Like | exp.ILike, escape: str) -> pl.Series:
        if not node.expression.is_string:
            raise SettingError(f"LIKE takes a pattern in single quotes, not {node.expression.sql()}.")
        pieces = re.findall(f"{re.escape(escape)}.|." if escape else ".", node.expression.name, re.DOTALL)
        pattern = "".join({"%": ".*", "_": "."}.get(piece) or pl.escape_regex(piece[-1]) for piece in pieces)
        flags = "si" if isinstance(node, exp.ILike) else "s"
        value = self.value(node.this)

        def is_like(texts: pl.Series, _: object = None) -> pl.Series:
            return texts.cast(pl.String).str.contains(f"(?{flags})^{pattern}$")

        return _negated_if_asked(node, _for_any_member(value, is_like) if value.dtype == pl.List else is_like(value))


def _negated_if_asked(node: exp.Expr, truth: pl.Series) -> pl.Series:
    return ~truth if node.args.get("negate") else truth


def _plain(values: pl.Series) -> pl.Series:
    """Dates and times in one type, in UTC, and NaN as missing."""
    if values.dtype in (pl.Date, pl.Datetime):
        return values.cast(TIME)
    return values.fill_nan(None) if values.dtype.is_float() else values


def _type_of(values: pl.Series) -> str:
    if values.dtype.is_numeric():
        return "numbers"
    names = {pl.Boolean: "true or false", pl.Datetime: "dates", pl.Duration: "intervals", pl.List: "lists"}
    return (names | {pl.Null: "nothing"}).get(values.dtype.base_type(), "text")


def _number(text: str) -> int | float:
    try:
        return int(text) if text.isdecimal() and int(text) < 2**63 else float(text)
    except ValueError:
        raise SettingError(f"{text} is not a number.") from None


def _moment(text: str) -> datetime:
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise SettingError(f"'{text}' is not a date such as '2024-03-31' or '2024-03-31 14:00'.") from None
    return moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment


def _compared(left: pl.Series, compare: Callable[[Any, Any], Any], right: pl.Series) -> pl.Series:
    if pl.List in (left.dtype, right.dtype):
        return _compared_lists(left, compare, right)
    if left.dtype == pl.Null or right.dtype == pl.Null:
        return UNKNOWN
    is_equality = compare in (operator.eq, operator.ne)
    left, right = _converted(left, right, is_equality), _converted(right, left, is_equality)
    if _type_of(left) != _type_of(right):
        types = f"{left.name} ({_type_of(left)}) cannot be compared with {right.name} ({_type_of(right)})."
        raise SettingError(types)
    return compare(left, right)


def _converted(value: pl.Series, other: pl.Series, is_equality: bool) -> pl.Series:
    """`value` in the type of `other`, where that is plainly what was meant."""
    is_single = len(value) == 1 and value[0] is not None
    match _type_of(value), _type_of(other):
        case "text", "dates":
            return pl.Series(value.name, [_moment(value[0])]) if is_single else _texts_as_dates(value)
        case "true or false", "numbers":
            return value.cast(pl.Int8)
        case "text", "true or false" if is_single and value[0].lower() in TRUTHS:
            return pl.Series(value.name, [TRUTHS[value[0].lower()]]).cast(pl.Boolean)
        case "text", "numbers" if is_single and len(other) > 1 and value.cast(pl.Float64, strict=False).count():
            whole = value.cast(pl.Int64, strict=False)
            return _converted(whole if whole.count() else value.cast(pl.Float64), other, is_equality)
        case "numbers", "text" if is_equality and value.dtype.is_integer() and len(value) <= len(other):
            return value.cast(pl.String)  # Ids and sizes are often digits among text.
        case "numbers", "numbers" if other.dtype == pl.Float32:
            return value.cast(pl.Float32)  # 4.99 in one precision is not 4.99 in the other.
    return value


def _texts_as_dates(texts: pl.Series) -> pl.Series:
    return texts.str.to_datetime(time_unit="us", time_zone="UTC", strict=False).cast(TIME)


def _compared_lists(left: pl.Series, compare: Callable[[Any, Any], Any], right: pl.Series) -> pl.Series:
    """A list equals a value that it holds, and another list with which it shares one."""
    if compare is operator.ne:
        return ~_compared_lists(left, operator.eq, right)
    lists, other = sorted((left, right), key=lambda side: (side.dtype != pl.List, -len(side)))
    if compare is not operator.eq:
        raise SettingError(f"{lists.name} holds lists, which have no order. Use =, <>, IN or LIKE.")
    if len(other) == 1:
        return _is_among(lists, _members(other))
    if len(lists) == 1:
        return _is_among(other, _members(lists))
    if other.dtype == pl.List:
        return lists.list.set_intersection(other).list.len() > 0
    return _for_any_member(lists, lambda members, rows: _compared(members, operator.eq, other.gather(rows)))


def _members(single: pl.Series) -> list[pl.Series]:
    values = single.explode() if single.dtype == pl.List else single
    return [values.slice(place, 1).alias(single.name) for place in range(len(values))]


def _is_among(value: pl.Series, options: list[pl.Series]) -> pl.Series:
    if value.dtype == pl.List:
        return _for_any_member(value, lambda members, _: _is_among(members, options))
    known = [option for option in options if not option.has_nulls()]
    if value.dtype == pl.String and all(option.dtype == pl.String and len(option) == 1 for option in known):
        found = value.is_in([option[0] for option in known])  # one pass, however many there are
        return found if len(known) == len(options) else found | UNKNOWN
    return reduce(operator.or_, (_compared(value, operator.eq, option) for option in options), pl.Series([False]))


def _for_any_member(lists: pl.Series, test: Callable[[pl.Series, pl.Series], pl.Series]) -> pl.Series:
    """`test` gets the members of all lists, and the row of each."""
    cells = lists.to_frame("member").with_row_index("row").explode("member").drop_nulls()
    found = np.broadcast_to(test(cells["member"].alias(lists.name), cells["row"]).cast(pl.Float32), len(cells))
    rows = cells["row"].to_numpy()
    is_true, is_unknown = (
        np.bincount(rows[marks], minlength=len(lists)) > 0 for marks in (found == 1, np.isnan(found))
    )
    return pl.Series(is_true) | ((lists.is_null() | pl.Series(is_unknown)) & UNKNOWN)


def _calculated(left: pl.Series, calculate: Callable[[Any, Any], Any], right: pl.Series) -> pl.Series:
    types = _type_of(left), _type_of(right)
    if "nothing" in types:
        return pl.Series([None])
    if types == ("numbers", "numbers"):
        result = calculate(left.cast(pl.Float64), right.cast(pl.Float64))
        return pl.select(pl.when(result.is_finite()).then(result)).to_series()  # Division by 0 gives NULL.
    if types in (("dates", "intervals"), ("intervals", "intervals")) and calculate in (operator.add, operator.sub):
        return calculate(left, right)
    advice = " Write CURRENT_DATE - INTERVAL '30 days'." if "dates" in types else ""
    raise SettingError(f"cannot calculate with {left.name} ({types[0]}) and {right.name} ({types[1]}).{advice}")
