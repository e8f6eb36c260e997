"""Placements by name: the built-in ones, and those that a TOML file defines as a built-in one with rules."""

import inspect
import os
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, get_args

from recblend.data.dataset import Dataset
from recblend.data.histories import Histories
from recblend.errors import LimitError, SettingError
from recblend.rules.eligibility import check_rules
from recblend.rules.rules import NO_RULES, Rules
from recblend.scoring.queries import Placement
from recblend.scoring.topk import checked_k

DEFAULT_K = 10
BUILT_IN: tuple[Placement, ...] = get_args(Placement)
RULE_KEYS = tuple(inspect.signature(Rules.of).parameters)


@dataclass(frozen=True)
class PlacementSpec:
    """All of a request but who asks it. Requests with equal specs can be answered together."""

    name: str = "for-you"
    kind: Placement = "for-you"
    rules: Rules = NO_RULES
    k: int | None = None

    @property
    def needs_context(self) -> bool:
        return self.kind in ("similar", "bought-together", "basket", "rerank")

    def length(self, k: int | None, context: Histories | None) -> int:
        """Of a full list: the request's k or else the placement's, and for `rerank` else the number of items."""
        if k := k or self.k:
            return int(k)
        return int(context.lengths.max(initial=1)) if self.kind == "rerank" and context is not None else DEFAULT_K


@dataclass(frozen=True)
class Config:
    placements: Mapping[str, PlacementSpec] = field(default_factory=dict)

    @classmethod
    def read(cls, path: str | os.PathLike[str]) -> Config:
        try:
            table = tomllib.loads(Path(path).read_text("utf-8-sig"))
        except OSError as error:
            raise SettingError(f"Cannot read {path}: {error.strerror}.") from error
        except (tomllib.TOMLDecodeError, UnicodeDecodeError, RecursionError) as error:
            raise SettingError(f"{path} is not valid TOML in UTF-8: {error}.") from error
        with _errors_named(str(path)):
            return cls.of(table)

    @classmethod
    def of(cls, table: Mapping[str, Any]) -> Config:
        """From the tables of such a file."""
        if unknown := [key for key in table if key != "placements"]:
            raise SettingError(f"There is no section {unknown[0]!r}. A placement begins with [placements.NAME].")
        placements = table.get("placements", {})
        if not isinstance(placements, Mapping):
            raise SettingError("A placement begins with [placements.NAME].")
        return cls({name: _placement(name, settings) for name, settings in placements.items()})

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys([*BUILT_IN, *self.placements]))

    def placement(self, name: str | None = None, rules: Rules = NO_RULES) -> PlacementSpec:
        """The placement of this name, by default `for-you`, under a request's rules as well as its own."""
        name = "for-you" if name is None else name
        if isinstance(name, str) and (named := self.placements.get(name)):
            return PlacementSpec(name, named.kind, named.rules + rules, named.k)
        if name not in BUILT_IN:
            raise SettingError(f"There is no placement {name!r}. The placements are: {', '.join(self.names)}.")
        return PlacementSpec(name, name, rules)

    def check(self, data: Dataset) -> None:
        """Raises if a rule does not suit this data, as when it names a column that is not there."""
        for name, placement in self.placements.items():
            with _errors_named(f"placement {name!r}"):
                check_rules(placement.rules, data)


def _placement(name: str, settings: Any) -> PlacementSpec:
    with _errors_named(f"placement {name!r}"):
        if not isinstance(settings, Mapping):
            raise SettingError(f"Its settings follow a line [placements.{name}].")
        given = {key.replace("-", "_"): value for key, value in settings.items()}
        kind, k = given.pop("placement", name if name in BUILT_IN else "for-you"), given.pop("k", None)
        if kind not in BUILT_IN:
            raise SettingError(f"There is no built-in placement {kind!r}. They are: {', '.join(BUILT_IN)}.")
        if name in BUILT_IN and kind != name:
            raise SettingError(f"A built-in name can be given rules, but cannot stand for {kind!r}.")
        if unknown := [key for key in given if key not in RULE_KEYS]:
            raise SettingError(f"There is no setting {unknown[0]!r}. There are: placement, k, {', '.join(RULE_KEYS)}.")
        return PlacementSpec(name, kind, Rules.of(**given), None if k is None else checked_k(k))


@contextmanager
def _errors_named(place: str) -> Iterator[None]:
    try:
        yield
    except (SettingError, LimitError) as error:
        raise type(error)(f"{place}: {error}") from error
