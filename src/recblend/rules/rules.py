"""The rules of one list, in the user's own ids and column names."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields
from functools import lru_cache
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any

from recblend.data.ids import id_text
from recblend.errors import LimitError, SettingError
from recblend.scoring.topk import MAX_K

if TYPE_CHECKING:
    from recblend.rules.parsing import Expression

MAX_BOOSTS, MAX_PINS, MAX_CAPS = 20, 1000, 10
MAX_FACTOR = 1e6

type Id = int | str


@dataclass(frozen=True)
class Rules:
    """Equal rules hash alike, so requests can be batched by them. `Rules.of` makes them from what users write."""

    filters: tuple[str, ...] = ()  # all must hold
    where: tuple[tuple[str, tuple[Id, ...]], ...] = ()
    only: tuple[tuple[Id, ...], ...] = ()  # an item must be in each
    exclude: tuple[Id, ...] = ()
    boosts: tuple[tuple[str, float], ...] = ()
    pins: tuple[tuple[str, int], ...] = ()  # by rank
    caps: tuple[tuple[str, int], ...] = ()
    diversity: float | None = None
    include_seen: bool | None = None  # None leaves it to the placement and the data
    seen: tuple[str, ...] | None = None  # the types of event that hide an item

    @classmethod
    def of(
        cls,
        *,
        filter: str | None = None,
        where: Mapping[str, Any] | None = None,
        only: Iterable[Any] | None = None,
        exclude: Iterable[Any] | None = None,
        boost: Mapping[str, float] | None = None,
        pin: Mapping[Any, int] | None = None,
        at_most: Mapping[str, int] | None = None,
        diversity: float | None = None,
        include_seen: bool | None = None,
        seen: Iterable[str] | None = None,
    ) -> Rules:
        if include_seen not in (None, True, False):
            raise SettingError(f"include_seen is true or false, not {include_seen!r}.")
        return cls(
            filters=() if filter is None or filter == "" else (_expression(filter, "filter"),),
            where=() if where is None else _where(where),
            only=() if only is None else (_values(only),),
            exclude=() if exclude is None else _values(exclude),
            boosts=() if boost is None else _boosts(boost),
            pins=() if pin is None else _pins(pin),
            caps=() if at_most is None else _caps(at_most),
            diversity=None if diversity is None else _diversity(diversity),
            include_seen=include_seen,
            seen=None if seen is None else tuple(map(str, _values(seen))),
        )

    def __add__(self, later: Rules) -> Rules:
        """Both sets of rules, so that a request can narrow a placement's filters and caps but never widen them."""
        if self == NO_RULES:
            return later
        joined: dict[str, Any] = {}
        for name in (field.name for field in fields(self)):
            first, second = getattr(self, name), getattr(later, name)
            is_setting = name in ("diversity", "include_seen", "seen")
            joined[name] = (first if second is None else second) if is_setting else first + second
        joined["pins"] = tuple(sorted(dict(joined["pins"]).items(), key=lambda pin: pin[1]))
        return Rules(**joined)

    @property
    def expressions(self) -> tuple[str, ...]:
        return self.filters + tuple(text for text, _ in self.boosts)

    @property
    def reorders(self) -> bool:
        return bool(self.boosts or self.pins or self.caps or self.diversity)


NO_RULES = Rules()


def listed(values: Any) -> list[Any]:
    """The members of a collection, or the one value."""
    return list(values) if isinstance(values, Iterable) and not isinstance(values, (str, bytes)) else [values]


def _values(values: Any) -> tuple[Id, ...]:
    return tuple(value if type(value) in (int, str) else id_text(value) for value in listed(values))


@lru_cache(1024)
def parsed(text: str) -> Expression:
    from recblend.rules.parsing import parse  # The parser takes 0.1 s to import.

    return parse(text)


def _expression(text: Any, option: str) -> str:
    if not isinstance(text, str):
        raise SettingError(f"{option} takes a condition as text, such as 'price < 5', not {text!r}.")
    return parsed(text).text


def _entries(mapping: Any, option: str, example: str, most: int) -> list[tuple[Any, Any]]:
    if not isinstance(mapping, Mapping):
        raise SettingError(f"{option} maps {example}. It cannot be {mapping!r}.")
    if len(mapping) > most:
        raise LimitError(f"{option} can have {most:,} entries at most, not {len(mapping):,}.")
    return list(mapping.items())


def _where(where: Any) -> tuple[tuple[str, tuple[Id, ...]], ...]:
    entries = _entries(where or {}, "where", "columns to values, as in {'genres': 'Comedy'}", 1000)
    return tuple((str(column), _values(wanted)) for column, wanted in entries)


def _boosts(boost: Any) -> tuple[tuple[str, float], ...]:
    entries = _entries(boost, "boost", "conditions to factors, as in {'margin > 0.4': 1.5}", MAX_BOOSTS)
    for text, factor in entries:
        if (
            not isinstance(factor, Real)
            or isinstance(factor, bool)
            or not 1 / MAX_FACTOR <= float(factor) <= MAX_FACTOR
        ):
            bounds = f"from {1 / MAX_FACTOR:f} to {MAX_FACTOR:,.0f}"
            raise SettingError(f"The factor of the boost {text!r} must be {bounds}, not {factor!r}.")
    return tuple((_expression(text, "boost"), float(factor)) for text, factor in entries)


def _pins(pin: Any) -> tuple[tuple[str, int], ...]:
    by_rank: dict[int, str] = {}
    entries = _entries(pin, "pin", "items to ranks, as in {'teapot': 1}", MAX_PINS)
    for item, given in {id_text(item): rank for item, rank in entries}.items():
        rank = _count(given, f"The rank of the pinned item {item!r}")
        if rank in by_rank:
            raise SettingError(f"The items {by_rank[rank]!r} and {item!r} are both pinned to rank {rank}.")
        by_rank[rank] = item
    return tuple((item, rank) for rank, item in sorted(by_rank.items()))


def _caps(at_most: Any) -> tuple[tuple[str, int], ...]:
    entries = _entries(at_most, "at_most", "columns to counts, as in {'brand': 2}", MAX_CAPS)
    return tuple((str(column), _count(count, f"at_most for {column!r}")) for column, count in entries)


def _count(value: Any, name: str) -> int:
    if not isinstance(value, Integral) or isinstance(value, bool) or not 1 <= int(value) <= MAX_K:
        raise SettingError(f"{name} must be a whole number from 1 to {MAX_K:,}, not {value!r}.")
    return int(value)


def _diversity(diversity: Any) -> float:
    if not isinstance(diversity, Real) or not 0 <= float(diversity) <= 1:
        raise SettingError(f"diversity must be from 0 to 1, not {diversity!r}.")
    return float(diversity)
