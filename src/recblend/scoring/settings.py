"""A model's setting is declared once; checks, TOML, tuning and saving all read that declaration."""

import math
from dataclasses import dataclass, field, fields
from numbers import Integral, Real
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin

from recblend.errors import SettingError

LARGEST = 2**63  # that a kernel takes


@dataclass(frozen=True)
class Setting:
    doc: str
    low: float = -math.inf
    high: float = math.inf
    search: tuple[Any, ...] = ()  # for a number, the ends of the range that tuning tries; else the choices
    log: bool = False  # whether that range is searched on a log scale

    def checked(self, value: Any, hint: Any, label: str) -> Any:
        """The value as a plain int, float, bool or choice."""
        options = get_args(hint) if get_origin(hint) in (Union, UnionType) else (hint,)
        if value is None and NoneType in options:
            return None
        kind = options[0]
        if get_origin(kind) is Literal and value not in get_args(kind):
            raise SettingError(f"{label} must be one of {', '.join(get_args(kind))}, not {value!r}.")
        if kind in (bool, str) and not isinstance(value, kind):
            raise SettingError(f"{label} must be {'true or false' if kind is bool else 'text'}, not {value!r}.")
        if kind not in (int, float):
            return value
        is_number = isinstance(value, Integral if kind is int else Real) and not isinstance(value, bool)
        if not (is_number and self.low <= value <= self.high and abs(value) < LARGEST):
            wanted = "a whole number" if kind is int else "a number"
            bounds = f"of at least {self.low:g}" if self.high == math.inf else f"from {self.low:g} to {self.high:,.10g}"
            raise SettingError(f"{label} must be {wanted} {bounds}, not {value!r}.")
        return kind(value)


def setting(
    default: Any, doc: str, low: float = 0, high: float = math.inf, search: tuple[Any, ...] = (), log: bool = False
) -> Any:
    return field(default=default, metadata={"setting": Setting(doc, low, high, search, log)})


def settings_of(model: Any) -> dict[str, Setting]:
    return {one.name: one.metadata["setting"] for one in fields(model) if "setting" in one.metadata}
