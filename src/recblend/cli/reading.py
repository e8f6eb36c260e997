"""The options that say which data to read, and how."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from recblend.cli.options import assignments
from recblend.errors import SettingError

if TYPE_CHECKING:
    from recblend.data.loading import Reading

Interactions = Annotated[
    list[Path], Argument(metavar="INTERACTIONS...", help="Ratings, clicks or purchases: files or a glob.")
]
Items = Annotated[list[Path] | None, Option("--items", metavar="FILE", help="A table about the items. Repeatable.")]
UserFeatures = Annotated[Path | None, Option(metavar="FILE", help="A table about the users.")]
Liked = Annotated[
    float | None,
    Option(metavar="RATING", help="The lowest rating that counts as relevant. By default 4 of 5, 8 of 10."),
]
Columns = Annotated[
    list[str] | None, Option("--column", metavar="ROLE=COLUMN", help="Name the user, item, rating or time column.")
]
EventWeights = Annotated[
    list[str] | None, Option("--event-weight", metavar="TYPE=WEIGHT", help="What one type of event is worth.")
]
DayFirst = Annotated[bool | None, Option("--day-first/--month-first", help="How to read a date such as 01/02/2024.")]


def reading_of(columns: list[str] | None, event_weights: list[str] | None, day_first: bool | None) -> "Reading":
    from recblend.data.loading import Reading

    try:
        weights = {name: float(weight) for name, weight in assignments(event_weights, "--event-weight")}
    except ValueError as error:
        raise SettingError(f"--event-weight takes a type and a number, such as cart=3: {error}.") from error
    return Reading(dict(assignments(columns, "--column")) or None, weights or None, day_first)
