"""An experiment on one placement: its variants, and which of them each user gets."""

import json
import math
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from pathlib import Path
from typing import Any, Literal, get_args

import xxhash

from recblend.errors import SettingError

Goal = Literal["clicks", "purchases", "revenue"]
GOALS: tuple[Goal, ...] = get_args(Goal)
POPULAR = "popular"  # as a variant's `model`: the same popular items for everybody
VARIANT_KEYS = "share", "model"  # A variant's other keys take the place of the placement's.
MAX_VARIANTS, MAX_NAME = 10, 100
SHARE_TOLERANCE = 0.011  # Three shares of 0.33 will do.


@dataclass(frozen=True)
class Variant:
    name: str
    share: float
    model_file: Path | None = None


@dataclass(frozen=True)
class Experiment:
    """The first variant is the control, with which the others are compared."""

    key: int  # 63 bits. It changes with the variants' settings, which starts a new experiment.
    placement: str
    goal: Goal
    variants: tuple[Variant, ...]

    @classmethod
    def of(cls, placement: str, goal: Any, variants: Any, folder: Path) -> Experiment:
        """From the values in a config file that lies in `folder`."""
        if goal not in GOALS:
            raise SettingError(f"goal is one of {', '.join(GOALS)}, not {goal!r}.")
        if not isinstance(variants, Mapping) or not all(isinstance(one, Mapping) for one in variants.values()):
            raise SettingError(f"A variant begins with [placements.{placement}.variants.NAME].")
        if not 2 <= len(variants) <= MAX_VARIANTS:
            raise SettingError(
                f"An experiment has 2 to {MAX_VARIANTS} variants, not {len(variants)}. The first is the control, "
                f"which needs no settings: [placements.{placement}.variants.control]."
            )
        if not all(0 < len(name) <= MAX_NAME and name.isprintable() for name in variants):
            raise SettingError(f"A variant's name has 1 to {MAX_NAME} printable characters.")
        shares = _shares([settings.get("share") for settings in variants.values()])
        files = [_model_file(settings.get("model"), folder) for settings in variants.values()]
        definition = json.dumps([placement, list(variants.items())], sort_keys=True, default=str)
        key = xxhash.xxh3_64_intdigest(definition.encode()) >> 1
        return cls(key, placement, goal, tuple(map(Variant, variants, shares, files, strict=True)))

    def assign(self, user: str) -> int:
        """The number of a user's or session's variant. It follows from the id and the key alone."""
        return bisect_right(self._bounds, xxhash.xxh3_64_intdigest(user.encode(), self.key) / 2**64)

    @cached_property
    def _bounds(self) -> list[float]:
        return list(accumulate(variant.share for variant in self.variants[:-1]))


def _shares(given: Sequence[Any]) -> list[float]:
    """Variants without a share divide the rest equally."""
    stated = [share for share in given if share is not None]
    for share in stated:
        if type(share) is not float or not 0 < share < 1:
            raise SettingError(f"A variant's share is above 0 and below 1, such as 0.2, and not {share!r}.")
    total, others = math.fsum(stated), len(given) - len(stated)
    if others and total >= 1:
        raise SettingError(f"The shares add up to {total:g}, which leaves nothing for the variants without one.")
    if not others and abs(total - 1) > SHARE_TOLERANCE:
        raise SettingError(f"The shares add up to {total:g}. Make that 1, or leave one out to give it the rest.")
    if not others:
        return [share / total for share in stated]
    return [(1 - total) / others if share is None else share for share in given]


def _model_file(model: Any, folder: Path) -> Path | None:
    if model is None or model == POPULAR:
        return None
    if not isinstance(model, str) or not model:
        raise SettingError(f'A variant\'s model is the name of a model file, or "{POPULAR}", and not {model!r}.')
    return (folder / model).absolute()
