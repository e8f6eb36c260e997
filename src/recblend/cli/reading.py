"""The options that say which data to read, and how."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Annotated, Any

from typer import Argument, Option

from recblend.cli.options import assignments
from recblend.data.reading.options import LAYOUTS, ROLES, Reading
from recblend.errors import SettingError

__all__ = ["Interactions", "Items", "Liked", "Reading", "UserFeatures", "reads_data", "reads_events", "reads_ids"]

Command = Callable[..., None]

# Sources are text, since a Path would spoil the // of a URL.
Interactions = Annotated[
    list[str],
    Argument(
        metavar="INTERACTIONS...",
        help="Ratings, clicks or purchases: files, a glob, or a database's URL#table or 'URL#SELECT ...'.",
    ),
]
Items = Annotated[list[str] | None, Option("--items", metavar="FILE", help="A table about the items. Repeatable.")]
UserFeatures = Annotated[str | None, Option(metavar="FILE", help="A table about the users.")]
Liked = Annotated[
    float | None,
    Option(metavar="RATING", help="The lowest rating that counts as relevant. By default 4 of 5, 8 of 10."),
]


def _option(kind: Any, flag: str, text: str, metavar: str | None = None) -> Any:
    return Annotated[kind | None, Option(flag, metavar=metavar, help=text)]


# By the field of `Reading` that each one sets.
FOR_IDS = {
    "columns": _option(
        list[str],
        "--column",
        f"Which column is the {', '.join(ROLES[:-1])} or {ROLES[-1]}: a name, a number, or nothing for none.",
        "ROLE=COLUMN",
    ),
    "header": _option(bool, "--header/--no-header", "Whether a first row of unknown words holds names."),
    "encoding": _option(str, "--encoding", "Of text that is not UTF-8, UTF-16 or Windows-1252.", "NAME"),
}
FOR_EVENTS = FOR_IDS | {
    "event_weights": _option(list[str], "--event-weight", "What one type of event is worth.", "TYPE=WEIGHT"),
    "layout": _option(str, "--layout", f"What a row of the log is: {', '.join(LAYOUTS)}.", "LAYOUT"),
    "unrated": _option(float, "--unrated", "The rating that stands for none.", "RATING"),
    "day_first": _option(bool, "--day-first/--month-first", "How to read a date such as 01/02/2024."),
    "decimal_comma": _option(bool, "--decimal-comma/--decimal-point", "How to read a number such as 1,234."),
}
FOR_DATA = FOR_EVENTS | {
    "kinds": _option(list[str], "--kind", "What a column about items or users holds: zip=category.", "COLUMN=KIND"),
    "embed": _option(str, "--embed", "A sentence encoder for the items' text.", "MODEL"),
}


def _taking(options: dict[str, Any]) -> Callable[[Command], Command]:
    """Gives a command these options in place of its keyword `reading`, which then gets their values."""

    def decorate(command: Command) -> Command:
        @wraps(command)
        def run(**arguments: Any) -> None:
            reading = _reading_of({name: arguments.pop(name) for name in options})
            command(**arguments, reading=reading)

        own = [one for one in inspect.signature(command).parameters.values() if one.name != "reading"]
        keyword = inspect.Parameter.KEYWORD_ONLY
        added = [inspect.Parameter(name, keyword, default=None, annotation=kind) for name, kind in options.items()]
        run.__dict__["__signature__"] = inspect.Signature([*own, *added])
        run.__annotations__ = {one.name: one.annotation for one in [*own, *added]}
        return run

    return decorate


reads_ids, reads_events, reads_data = _taking(FOR_IDS), _taking(FOR_EVENTS), _taking(FOR_DATA)


def _reading_of(given: dict[str, Any]) -> Reading:
    columns: dict[str, list[str]] = {}
    for role, column in assignments(given["columns"], "--column"):
        columns.setdefault(role, []).append(column)
    try:
        weights = {name: float(weight) for name, weight in assignments(given.get("event_weights"), "--event-weight")}
    except ValueError as error:
        raise SettingError(f"--event-weight takes a type and a number, such as cart=3: {error}.") from error
    kinds = dict(assignments(given.get("kinds"), "--kind"))
    given.update(columns=columns or None, event_weights=weights or None, kinds=kinds or None)
    return Reading(**given)
