"""How a log was read. A model keeps this, to say so and to read later events in the same way."""

import json
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property

from recblend.data.event_types import TypeValues
from recblend.data.reading.options import ROLES, Reading
from recblend.data.reading.rows import Rows
from recblend.errors import SettingError
from recblend.record import Record

MOST_NAMED = 60  # unused columns


@dataclass(frozen=True, eq=False)
class Summary(Record):
    """The defaults stand for data of which nothing is known, such as that of an older model file."""

    files: tuple[str, ...] = ()  # the log's tables, by name
    rows_used: int = 0
    left_out: tuple[tuple[str, int], ...] = ()  # each reason, and its number of rows
    roles: tuple[tuple[str, str], ...] = ()  # each role, and its column
    described: tuple[str, ...] = ()  # the log's columns that describe the item
    unused: tuple[str, ...] = ()
    options: str = "{}"  # as JSON: the fields of `Reading` that were given, or that the cells settled
    type_values: TypeValues | None = None
    other_files: tuple[str, ...] = ()  # the tables about items and users

    @classmethod
    def of(cls, log: Rows, reading: Reading) -> Summary:
        options = {name: value for name, value in (vars(reading) | log.settled).items() if value is not None}
        return cls(
            files=tuple(table.name for table in log.tables),
            rows_used=len(log) - log.unrated_count,
            left_out=tuple(log.left_out.items()),
            roles=tuple(log.given_roles.items()),
            unused=tuple(log.others.columns),
            options=json.dumps(options, default=_plain),
            type_values=log.type_values,
        )

    def describing(self, columns: Collection[str]) -> Summary:
        """With these columns of the log as describing the item."""
        unused = tuple(name for name in self.unused if name not in columns)
        return replace(self, described=tuple(columns), unused=unused)

    @cached_property
    def reading(self) -> Reading:
        """The options under which a later export of the same tables is read as this one was."""
        return Reading(**json.loads(self.options))

    @property
    def lines(self) -> list[str]:
        """Which column had which role, and which had none."""
        if not self.roles:
            return []
        roles = ", ".join(f"{role}={column!r}" for role, column in sorted(self.roles, key=_place))
        rest = [("About the item", self.described), ("Not used", self.unused)]
        others = " ".join(f"{label}: {_named(columns)}." for label, columns in rest if columns)
        return [f"Columns: {roles}.", others] if others else [f"Columns: {roles}. None went unused."]

    def is_sound(self) -> bool:
        try:
            return isinstance(self.reading, Reading)
        except ValueError, TypeError, SettingError:
            return False


def _place(role_and_column: tuple[str, str]) -> int:
    role = role_and_column[0]
    return ROLES.index(role) if role in ROLES else len(ROLES)


def _named(columns: tuple[str, ...]) -> str:
    more = len(columns) - MOST_NAMED
    return ", ".join(map(repr, columns[:MOST_NAMED])) + (f" and {more} more" if more > 0 else "")


def _plain(value: object) -> object:
    """For what JSON does not know: NumPy's numbers, other mappings and paths."""
    if hasattr(value, "item"):
        return value.item()
    return dict(value) if hasattr(value, "keys") else str(value)  # type: ignore[call-overload]
