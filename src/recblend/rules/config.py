"""Placements by name: the built-in ones, and those that a TOML file defines as a built-in one with rules."""

import inspect
import os
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, get_args

from recblend.data.dataset import Dataset
from recblend.data.histories import Histories
from recblend.errors import LimitError, SettingError
from recblend.rules.eligibility import check_rules
from recblend.rules.experiment import POPULAR, VARIANT_KEYS, Experiment
from recblend.rules.measuring import Measuring
from recblend.rules.rules import NO_RULES, Rules
from recblend.scoring.queries import Placement
from recblend.scoring.topk import checked_k

DEFAULT_K = 10
BUILT_IN: tuple[Placement, ...] = get_args(Placement)
RULE_KEYS = tuple(inspect.signature(Rules.of).parameters)
OWN_KEYS = "placement", "k", "explore", "max_impressions", "variants", "goal"
MOST_EXPLORED = 0.5
USUAL_MAX_IMPRESSIONS = 5  # in a placement that explores


@dataclass(frozen=True)
class PlacementSpec:
    """All of a request but who asks it. Requests with equal specs can be answered together."""

    name: str = "for-you"
    kind: Placement = "for-you"
    rules: Rules = NO_RULES
    k: int | None = None
    explore: float = 0.0  # the share of places that go to little-known items
    max_impressions: int = 0  # after so many that were never taken, an item gives way; 0 for no limit
    variant: str = ""  # its name, in an experiment
    is_popular: bool = False  # whether the most popular items stand in for the model's

    @property
    def depends_on_length(self) -> bool:
        """Whether a short list may be other than the start of a long one."""
        return bool(self.rules.reorders or self.explore)

    @property
    def needs_context(self) -> bool:
        return self.kind in ("similar", "bought-together", "basket", "rerank")

    def under(self, rules: Rules) -> PlacementSpec:
        """With a request's rules as well as its own."""
        return self if rules == NO_RULES else replace(self, rules=self.rules + rules)

    def length(self, k: int | None, context: Histories | None) -> int:
        """Of a full list: the request's k or else the placement's, and for `rerank` else the number of items."""
        if k := k or self.k:
            return int(k)
        return int(context.lengths.max(initial=1)) if self.kind == "rerank" and context is not None else DEFAULT_K


@dataclass(frozen=True)
class Config:
    placements: Mapping[str, PlacementSpec] = field(default_factory=dict)
    experiments: Mapping[str, Experiment] = field(default_factory=dict)  # by placement, as are their variants
    variants: Mapping[str, tuple[PlacementSpec, ...]] = field(default_factory=dict)
    measuring: Measuring = Measuring()

    @classmethod
    def read(cls, path: str | os.PathLike[str]) -> Config:
        return cls.parse(config_bytes(path), path)

    @classmethod
    def parse(cls, content: bytes, path: str | os.PathLike[str]) -> Config:
        """From what the file at `path` holds, or once held."""
        try:
            table = tomllib.loads(content.decode("utf-8-sig"))
        except (tomllib.TOMLDecodeError, UnicodeDecodeError, RecursionError) as error:
            raise SettingError(f"{path} is not valid TOML in UTF-8: {error}.") from error
        with _errors_named(str(path)):
            return cls.of(table, Path(path).parent)

    @classmethod
    def of(cls, table: Mapping[str, Any], folder: Path = Path()) -> Config:
        """From the tables of such a file. The names of model files are relative to `folder`."""
        if unknown := [key for key in table if key not in ("placements", "measuring")]:
            raise SettingError(f"There is no section {unknown[0]!r}. A placement begins with [placements.NAME].")
        placements = table.get("placements", {})
        if not isinstance(placements, Mapping):
            raise SettingError("A placement begins with [placements.NAME].")
        specs, experiments, variants = {}, {}, {}
        for name, settings in placements.items():
            with _errors_named(f"placement {name!r}"):
                specs[name] = _placement(name, settings)
                if "variants" in settings or "goal" in settings:
                    goal, given = settings.get("goal", "clicks"), settings.get("variants", {})
                    experiments[name] = Experiment.of(name, goal, given, folder)
                    variants[name] = tuple(_variant(name, settings, *one) for one in given.items())
        with _errors_named("measuring"):
            return cls(specs, experiments, variants, Measuring.of(table.get("measuring", {})))

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys([*BUILT_IN, *self.placements]))

    def placement(self, name: str | None = None, rules: Rules = NO_RULES) -> PlacementSpec:
        """The placement of this name, by default `for-you`, under a request's rules as well as its own."""
        name = "for-you" if name is None else name
        if isinstance(name, str) and (named := self.placements.get(name)):
            return named.under(rules)
        if name not in BUILT_IN:
            raise SettingError(f"There is no placement {name!r}. The placements are: {', '.join(self.names)}.")
        return PlacementSpec(name, name, rules)

    def check(self, data: Dataset) -> None:
        """Raises if a rule does not suit this data, as when it names a column that is not there."""
        for name, placement in self.placements.items():
            with _errors_named(f"placement {name!r}"):
                check_rules(placement.rules, data)
                for variant in self.variants.get(name, ()):
                    with _errors_named(f"variant {variant.variant!r}"):
                        check_rules(variant.rules, data)
        with _errors_named("measuring"):
            self.measuring.check(data)


def config_bytes(path: str | os.PathLike[str]) -> bytes:
    try:
        return Path(path).read_bytes()
    except OSError as error:
        raise SettingError(f"Cannot read {path}: {error.strerror}.") from error


def _placement(name: str, settings: Any) -> PlacementSpec:
    if not isinstance(settings, Mapping):
        raise SettingError(f"Its settings follow a line [placements.{name}].")
    given = _underscored(settings)
    if unknown := [key for key in given if key not in OWN_KEYS + RULE_KEYS]:
        raise SettingError(f"There is no setting {unknown[0]!r}. There are: {', '.join(OWN_KEYS + RULE_KEYS)}.")
    kind, k = given.get("placement", name if name in BUILT_IN else "for-you"), given.get("k")
    if kind not in BUILT_IN:
        raise SettingError(f"There is no built-in placement {kind!r}. They are: {', '.join(BUILT_IN)}.")
    if name in BUILT_IN and kind != name:
        raise SettingError(f"A built-in name can be given rules, but cannot stand for {kind!r}.")
    explore = given.get("explore", 0)
    if type(explore) not in (int, float) or not 0 <= explore <= MOST_EXPLORED:
        raise SettingError(f"explore is a share of the places, from 0 to {MOST_EXPLORED}, and not {explore!r}.")
    max_impressions = given.get("max_impressions", USUAL_MAX_IMPRESSIONS if explore else 0)
    if type(max_impressions) is not int or not 0 <= max_impressions < 2**31:
        raise SettingError(f"max_impressions is a whole number, or 0 for no limit, and not {max_impressions!r}.")
    rules = Rules.of(**{key: value for key, value in given.items() if key in RULE_KEYS})
    return PlacementSpec(name, kind, rules, None if k is None else checked_k(k), explore, max_impressions)


def _variant(placement: str, shared: Mapping[str, Any], name: str, settings: Mapping[str, Any]) -> PlacementSpec:
    with _errors_named(f"variant {name!r}"):
        if "goal" in settings or "variants" in settings:
            raise SettingError(f"goal and variants belong to the placement, under [placements.{placement}].")
        own = {key: value for key, value in _underscored(settings).items() if key not in VARIANT_KEYS}
        spec = _placement(placement, _underscored(shared) | own)
        return replace(spec, variant=name, is_popular=settings.get("model") == POPULAR)


def _underscored(settings: Mapping[str, Any]) -> dict[str, Any]:
    return {key.replace("-", "_"): value for key, value in settings.items()}


@contextmanager
def _errors_named(place: str) -> Iterator[None]:
    try:
        yield
    except (SettingError, LimitError) as error:
        raise type(error)(f"{place}: {error}") from error
