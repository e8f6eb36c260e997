"""What a user can say about their tables. Nothing need be said of one that is not ambiguous."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Real
from typing import TYPE_CHECKING

from recblend.errors import SettingError

if TYPE_CHECKING:
    from recblend.data.event_types import TypeValues
    from recblend.data.feedback import Feedback

GROUPS = ("basket", "session")
ROLES = ("user", "item", "rating", "count", "event", "returned", "time", *GROUPS)
# What a row of a log is: one event, a user's value for each item, a user and their items, or items alone.
LAYOUTS = ("events", "matrix", "lists", "baskets")

# A name, a position from 1, several of those (each table uses the one that it has), or None for no column.
Choice = str | int | Sequence[str | int] | None


@dataclass(frozen=True)
class Precedent:
    """How a model's own log was read. Later tables are read likewise, as far as they have the same columns."""

    columns: Mapping[str, str] = field(default_factory=dict)  # by role
    ignored_roles: frozenset[str] = frozenset()
    unused_columns: frozenset[str] = frozenset()
    event_weights: Mapping[str, float] = field(default_factory=dict)
    day_first: bool | None = None  # for cells that leave it in doubt
    decimal_comma: bool | None = None
    feedback: Feedback | None = None
    type_values: TypeValues | None = None
    usual_time: float | None = None  # of its events


NO_PRECEDENT = Precedent()


@dataclass(frozen=True)
class Reading:
    """The options of `load`, for a later table that must be read otherwise than the model's own log was."""

    columns: Mapping[str, Choice] | None = None  # by role
    event_weights: Mapping[str, float] | None = None
    day_first: bool | None = None  # in 01/02/2024
    decimal_comma: bool | None = None  # in 1,234
    header: bool | None = None  # whether a first row in which no name is known holds names
    encoding: str | None = None
    unrated: float | None = None  # the rating that stands for none
    kinds: Mapping[str, str] | None = None  # of the columns about items and users
    embed: str | None = None  # a sentence encoder for the items' text
    layout: str | None = None  # one of LAYOUTS

    def __post_init__(self) -> None:
        for option in ("columns", "event_weights", "kinds"):
            if not isinstance(getattr(self, option), Mapping | None):
                raise SettingError(f"{option} must be a dict, not {getattr(self, option)!r}.")
        for role in self.columns or ():
            if role not in ROLES:
                raise SettingError(f"A column is named as ROLE=NAME, and {role!r} is no role: {', '.join(ROLES)}.")
        for event, weight in (self.event_weights or {}).items():
            if not isinstance(weight, Real) or not math.isfinite(weight):
                raise SettingError(f"The weight of the event {event!r} must be a finite number, not {weight!r}.")
        if self.layout not in (None, *LAYOUTS):
            raise SettingError(f"The layout must be one of {', '.join(LAYOUTS)}, not {self.layout!r}.")
        if self.encoding is not None:
            try:
                "".encode(self.encoding)
            except LookupError:
                raise SettingError(f"{self.encoding!r} is no encoding. Some are cp1251, cp932 and gb18030.") from None

    @property
    def precedent(self) -> Precedent:
        return NO_PRECEDENT

    def chosen(self, role: str) -> list[str | int] | None:
        """The columns named for a role: None where nothing was said, and empty where the role is switched off."""
        if not self.columns or role not in self.columns:
            return None
        choice = self.columns[role]
        choices = choice if isinstance(choice, Sequence) and not isinstance(choice, str) else [choice]
        return [one for one in choices if one is not None and one != ""]


@dataclass(frozen=True)
class LaterReading(Reading):
    """For tables that are given to a trained model."""

    earlier: Precedent = NO_PRECEDENT

    @property
    def precedent(self) -> Precedent:
        return self.earlier


AS_IT_COMES = Reading()
