"""What tuning may vary: the declared ranges of a model and, by path such as `members.1.factors`, of its members."""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import replace
from typing import Any, get_args

from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution

from recblend.hybrids.members import Team
from recblend.record import layouts
from recblend.scoring.protocol import Member, Model
from recblend.scoring.settings import settings_of


def rebuilt(model: Model, change: Callable[[Model, str], Model], path: str = "") -> Model:
    """With `change(model, path)` applied to every model inside, members first."""

    def inner(value: Any, at: str) -> Any:
        if isinstance(value, Member):
            return Member(inner(value.model, at), value.weight)
        if isinstance(value, tuple):
            return tuple(inner(one, f"{at}{place}.") for place, one in enumerate(value, 1))
        return rebuilt(value, change, at) if isinstance(value, Model) else value

    fields = {key: inner(getattr(model, key), f"{path}{key}.") for key in layouts(type(model))}
    return change(replace(model, **fields), path)


def parts_of(model: Model) -> dict[str, Model]:
    parts: dict[str, Model] = {}
    rebuilt(model, lambda part, path: parts.setdefault(path, part))
    return parts


def is_kept(path: str, kept: Collection[str]) -> bool:
    """A name such as `factors` keeps that setting in every member, and a path such as `members.2` a whole member."""
    return any(f".{one}." in f".{path}." for one in kept)


def search_space(model: Model) -> dict[str, BaseDistribution]:
    space: dict[str, BaseDistribution] = {}
    for path, part, key in _searchable(model):
        declared, hint = settings_of(part)[key], layouts(type(part))[key].type
        kind = next((one for one in (hint, *get_args(hint)) if one in (int, float)), None)
        if kind is None:
            space[path] = CategoricalDistribution(declared.search)
        else:
            low, high = declared.search
            space[path] = (IntDistribution if kind is int else FloatDistribution)(low, high, log=declared.log)
    return space


def starting_point(model: Model) -> dict[str, Any]:
    """The model's own settings, where they lie within their ranges."""
    found = {}
    for path, part, key in _searchable(model):
        value, search = getattr(part, key), settings_of(part)[key].search
        if value in search or (type(value) in (int, float) and search[0] <= value <= search[-1]):
            found[path] = value
    return found


def values_of(model: Model) -> dict[str, Any]:
    """Every setting that has a range, and every member's weight."""
    values = {path: getattr(part, key) for path, part, key in _searchable(model)}
    for path, part in parts_of(model).items():
        members = enumerate(part.members if isinstance(part, Team) else (), 1)
        values |= {f"{path}members.{place}.weight": member.weight for place, member in members}
    return dict(sorted(values.items()))


def with_settings(model: Model, values: Mapping[str, Any]) -> Model:
    def change(part: Model, path: str) -> Model:
        return replace(part, **{key: values[path + key] for key in settings_of(part) if path + key in values})

    return rebuilt(model, change)


def _searchable(model: Model) -> Iterator[tuple[str, Model, str]]:
    for path, part in parts_of(model).items():
        yield from ((path + key, part, key) for key, declared in settings_of(part).items() if declared.search)
