"""Which column plays which part: as the user said, else by its name, else by its place and what it holds."""

import re
from collections.abc import Collection
from typing import Literal

import polars as pl

from recblend.data.reading.feedback import NO, YES
from recblend.data.reading.guesses import (
    FEWEST_ROWS,
    Roles,
    check_ids,
    counts_rows,
    event_column_score,
    holds_baskets,
    holds_few_words,
    is_fixed_by,
    is_property,
    repeating_ids,
    unread_preferences,
)
from recblend.data.reading.names import BASKETS, OPINIONS, RATED, VALUES, doubt, is_status, key, roles_among
from recblend.data.reading.numbers import is_missing
from recblend.data.reading.options import GROUPS, ROLES, Reading
from recblend.data.reading.table import Table, holds_words, listed, top_texts
from recblend.data.reading.times import CLOCK, DATE_OR_EPOCH
from recblend.errors import DataError

NUMBER = r"^[-+]?\d*[.,]?\d+([eE][-+]?\d+)?$"
FEEDBACK = rf"(?i)^\W*\d+([.,]\d+)*( |/|$)|^({YES}|{NO})$"
SURE_BELOW = {"rating": 2, "count": 2, "returned": 0}  # the doubt from which a name alone is not enough
PREFERENCES = ("rating", "value", "count", "event", "returned")
MOST_COLUMNS_NAMED = 200


def event_roles(table: Table, reading: Reading, needed: Collection[str], wanted: Collection[str] = ROLES) -> Roles:
    """Besides the roles that a user can name there are "clock", the time of day beside a date, and "value",
    numbers that may be ratings or counts."""
    chosen = {role: _chosen(table, reading, role, must=True) for role in wanted if reading.chosen(role)}
    roles = {role: column for role, column in chosen.items() if column}
    own = [column for role, column in roles.items() if role not in GROUPS]  # A session may also be the user.
    if len(set(own)) < len(own):
        raise DataError(f"{table.name}: one column is named for two roles ({roles}). Give each role its own.")
    unsaid = [role for role in wanted if reading.chosen(role) is None and role not in reading.precedent.ignored_roles]
    _add_as_before(table, reading, roles, unsaid)
    unsaid = [role for role in unsaid if role not in roles]
    guessed = [role for role in ("user", "item") if role in unsaid]
    may_have_values = "rating" in unsaid and reading.chosen("count") != []
    if reading.event_weights or roles.keys() & {"count", "event", "value"}:
        unsaid = [role for role in unsaid if role != "rating"]
    if table.is_named:
        _add_by_name(table, reading, roles, unsaid)
        _add_by_cells(table, reading, roles, unsaid, may_have_values)
    else:
        _add_by_place(table, roles, unsaid, needed, may_have_values)
    if "user" in unsaid and "user" not in roles:
        roles |= _unnamed_user(table, roles, is_needed="user" in needed)
    for role in needed:
        if role not in roles:
            raise _no_column(table, role, roles)
    if reading.event_weights and "event" in wanted and "event" not in roles:
        raise _no_column(table, "event", roles)
    check_ids(table, roles, [role for role in guessed if role in roles])
    overruled = ("count", "event", "returned", "value") if "rating" in roles else ()
    return {role: column for role, column in roles.items() if role not in overruled}


def tied_columns(table: Table, role: str) -> list[str]:
    """The columns whose names fit the role equally well, if there are several."""
    best = _best_named(role, table.cells.columns) if table.is_named else []
    return best if len(best) > 1 else []


def unread_preferences_of(table: Table, roles: Roles, reading: Reading) -> list[str]:
    """Unless the user has said which columns hold preferences, or that none does."""
    is_said = any(reading.chosen(role) is not None or role in reading.precedent.ignored_roles for role in PREFERENCES)
    return [] if is_said else unread_preferences(table, roles, _free(table, reading, roles))


def fact_roles(table: Table, reading: Reading, role: str, hint: str | None = None) -> Roles:
    """The ids of a table about items or users, and who wrote each row when. `hint` is the log's name for the ids."""
    columns = table.cells.columns
    if not table.is_named:
        is_log = role == "item" and len(columns) > 3 and _holds(table, columns[1], r"^\d+$")
        if is_log and _holds(table, columns[-1], DATE_OR_EPOCH):
            return {"user": columns[0], "item": columns[1], "time": columns[-1]}
        return {role: columns[0]}
    sure = next((name for name in columns if doubt(name, role) == 0), None)
    found = (
        _chosen(table, reading, role, must=False)
        or next(
            (name for name in columns if hint and key(name) == key(hint) and (doubt(name, role) == 0 or not sure)), None
        )
        or (None if sure else next((name for name in columns if key(name) == "id"), None))
        or _named(table, role, columns)
        or (columns[0] if len(columns) == 1 and not table.is_text and not _is_other_id(columns[0]) else None)
    )
    if found is None:
        raise _no_column(table, role)
    roles = {role: found}
    authors = (name for name in columns if name != found and doubt(name, "user") in (0, 1))
    if role == "item" and (author := _chosen(table, reading, "user", must=False) or next(authors, None)):
        roles["user"] = author
    return roles


def subject_of(table: Table, reading: Reading) -> Literal["item", "user"] | None:
    """Whom a table describes, when nobody has said what it is. None for a log."""
    if reading.chosen("user") and reading.chosen("item"):
        return None
    if not table.is_named:
        ids = table.cells.to_series().drop_nulls()
        is_log = ids.n_unique() < len(ids) or _holds(table, table.cells.columns[-1], DATE_OR_EPOCH)
        return None if is_log else "item"
    known = roles_among(table.cells.columns) | {role for role in ROLES if reading.chosen(role)}
    if "item" in known and known & {"user", *GROUPS}:
        return None
    if "user" in known and known & {"rating", "count", "event"}:
        return None
    return "user" if "user" in known else "item" if known & {"item", "id"} else None


def feedback_columns(table: Table, role: str, names: list[str]) -> list[str]:
    """A name such as `label` or `feedback` counts only above numbers, or above yes and no."""
    doubts = {name: doubt(name, role) for name in names}
    return [
        name
        for name, level in doubts.items()
        if level is not None and (level < SURE_BELOW[role] or _holds(table, name, _cells_of(role, level)))
    ]


def _cells_of(role: str, level: int) -> str:
    return DATE_OR_EPOCH if (role, level) == ("returned", 1) else FEEDBACK


def _is_other_id(name: str) -> bool:
    return doubt(name, "user") is not None or doubt(name, "item") is not None


def _chosen(table: Table, reading: Reading, role: str, must: bool) -> str | None:
    """Positions are those of the interactions, so they hold only where a column `must` be found."""
    columns, choices = table.cells.columns, [str(choice) for choice in reading.chosen(role) or ()]
    for choice in choices:
        alike = [name for name in columns if name == choice] or [name for name in columns if key(name) == key(choice)]
        if alike:
            return alike[0]
        if must and choice.isdecimal() and 1 <= int(choice) <= len(columns):
            return columns[int(choice) - 1]
    if must:
        raise DataError(f"{table.name} has no column {listed(choices)}, named as the {role}. {_columns_of(table)}")
    return None


def _surest(role: str, names: list[str]) -> list[str]:
    doubts = {name: level for name in names if (level := doubt(name, role)) is not None}
    return [name for name, level in doubts.items() if level == min(doubts.values())]


def _best_named(role: str, free: list[str]) -> list[str]:
    best = _surest(role, free)
    if role in ("user", "item") and len(best) == 2 and (longer := [one for one in best if key(one) == f"{role}id"]):
        return longer if role in map(key, best) and len(longer) == 1 else best  # item_id, beside the item's name
    return best


def _named(table: Table, role: str, free: list[str]) -> str | None:
    best = _best_named(role, free)
    if len(best) > 1:
        raise DataError(
            f"{table.name}: each of the columns {listed(best)} could be the {role}. Say which, with "
            + " or ".join(f"--column {role}={_quoted(name)}" for name in best[:5])
            + "."
        )
    return best[0] if best else None


def _free(table: Table, reading: Reading, roles: Roles) -> list[str]:
    """A column that the model's own log had no use for is not judged again, on what may be a handful of rows."""
    taken = {*roles.values(), *reading.precedent.unused_columns}
    return [name for name in table.cells.columns if name not in taken]


def _add_as_before(table: Table, reading: Reading, roles: Roles, unsaid: list[str]) -> None:
    earlier, spellings = reading.precedent.columns, {key(name): name for name in table.cells.columns}
    if not table.is_named and not set(earlier.values()) <= set(table.cells.columns):
        return
    taken, has_preference = set(roles.values()), roles.keys() & PREFERENCES
    for role, name in earlier.items():
        is_open = {"value": "rating", "clock": "time"}.get(role, role) in unsaid
        column = name if name in table.cells.columns else spellings.get(key(name))
        if column and is_open and column not in taken and not (has_preference and role in ("rating", "value")):
            roles[role] = column


def _add_by_name(table: Table, reading: Reading, roles: Roles, unsaid: list[str]) -> None:
    for role in unsaid:
        if role == "event" or (role in ("count", "returned") and "rating" in roles):
            continue
        free = [name for name in table.cells.columns if name not in roles.values()]
        if role in ("rating", "count", "returned"):
            free = feedback_columns(table, role, _free(table, reading, roles))
            free = [name for name in free if not (doubt(name, role) and _is_items_figure(table, name, roles))]
        if role == "time":
            clocks = [name for name in free if doubt(name, role) is not None and _holds(table, name, CLOCK)]
            free = [name for name in free if name not in clocks]
        if role in ("returned", *GROUPS):  # Either of two such columns would do, so it is not worth a question.
            free = _surest(role, free)[:1]
        if column := _named(table, role, free):
            roles[role] = column
            if role == "time" and clocks:
                roles["clock"] = clocks[0]


def _is_items_figure(table: Table, column: str, roles: Roles) -> bool:
    """As a product's `weight` or its average `score`, which are the same in all its rows."""
    levels = top_texts(table.cells[column]).n_unique()
    return levels > 5 and is_property(table, column, {role: roles[role] for role in roles.keys() & {"item"}})


def _add_by_cells(table: Table, reading: Reading, roles: Roles, unsaid: list[str], may_have_values: bool) -> None:
    """Finds the types of event, their values and the baskets, where names alone did not."""
    has_gaps = "rating" in roles and "rating" in unsaid and _is_mostly_empty(table, roles["rating"])
    if "event" in unsaid and ("rating" not in roles or has_gaps):
        _add_events(table, reading, roles)
    if has_gaps and "event" in roles:  # Only some of the events are ratings.
        roles["value"] = roles.pop("rating")
    if "returned" in unsaid and "event" in roles and "returned" not in roles:
        statuses = [name for name in _free(table, reading, roles) if is_status(name)]
        _take_first(roles, "returned", [name for name in statuses if event_column_score(table, name) == 2])
    if may_have_values and not roles.keys() & {"rating", "value"} and ("event" in roles or "count" not in roles):
        free = _free(table, reading, roles)
        values = [name for name in free if VALUES.fullmatch(key(name)) and _holds(table, name, NUMBER)]
        if "event" in roles:
            values += [name for name in feedback_columns(table, "rating", free) if _rates_some(table, name, roles)]
        _take_first(roles, "value", values)
    if "basket" in unsaid and "basket" not in roles:
        names = [name for name in _free(table, reading, roles) if key(name) in BASKETS]
        _take_first(roles, "basket", [name for name in names if holds_baskets(table, name, roles)])


def _take_first(roles: Roles, role: str, candidates: list[str]) -> None:
    if candidates:
        roles[role] = candidates[0]


def _add_events(table: Table, reading: Reading, roles: Roles) -> None:
    free = _free(table, reading, roles)
    if column := _named(table, "event", free):
        roles["event"] = column
        return
    vague = [name for name in free if key(name) == "type" or is_status(name)]
    if len(table.cells) >= FEWEST_ROWS:
        vague += [name for name in free if name not in vague and top_texts(table.cells[name]).n_unique() > 1]
    scores = {name: event_column_score(table, name) for name in vague}
    found = [name for name in vague if scores[name] and (is_status(name) or not is_property(table, name, roles))]
    if not found:
        found = [name for name in vague if re.fullmatch(OPINIONS, key(name)) and holds_few_words(table, name)]
    if reading.event_weights and not found:
        found = [name for name in vague if key(name) == "type" or is_status(name)]
    if found:
        roles["event"] = max(found, key=scores.__getitem__)


def _is_mostly_empty(table: Table, column: str) -> bool:
    cells = table.cells[column]
    empty = is_missing(cells.cast(pl.String)).sum() if holds_words(cells) else cells.null_count()
    return 2 * empty > len(cells)


def _rates_some(table: Table, column: str, roles: Roles) -> bool:
    """Whether this rating column belongs to some of the types of event."""
    words = table.cells[roles["event"]]
    is_rated = holds_words(words) and any(re.fullmatch(RATED, key(word)) for word in words.unique().drop_nulls())
    return is_rated or _is_mostly_empty(table, column)


def _add_by_place(
    table: Table, roles: Roles, unsaid: list[str], needed: Collection[str], may_have_values: bool
) -> None:
    def take(role: str, candidates: list[str]) -> None:
        free = [name for name in candidates if name not in roles.values()]
        if free and role not in roles and (role in unsaid or role == "value"):
            roles[role] = free[0]

    columns = table.cells.columns
    timelike = [name for name in columns if _holds(table, name, DATE_OR_EPOCH)]
    take("time", [name for name in timelike if name in columns[2:] or not _holds(table, name, NUMBER)][::-1])
    if len(columns) > 2:
        take("event", [name for name in [*columns[2:], *columns[:2]] if event_column_score(table, name)])
    if "user" in needed or len(columns) > 1:
        take("user", columns)
    take("item", columns)
    if may_have_values and not roles.keys() & {"rating", "count"}:
        numbers = [name for name in columns if _holds(table, name, NUMBER)]
        take("value", [name for name in numbers if not counts_rows(top_texts(table.cells[name]))])


def _unnamed_user(table: Table, roles: Roles, is_needed: bool) -> Roles:
    """With no column named as the user, each session stands for one. Failing that it is the one other id that comes
    again, or each basket where no such id could be its buyer."""
    if column := roles.get("session") or _named(table, "session", table.cells.columns):
        return {"user": column}
    if not is_needed or not table.is_named:
        return {}
    ids = repeating_ids(table, roles)
    if "basket" in roles:
        return {} if any(is_fixed_by(table, name, roles["basket"]) for name in ids) else {"user": roles["basket"]}
    return {"user": ids[0]} if len(ids) == 1 and len(table.cells) >= FEWEST_ROWS else {}


def _holds(table: Table, column: str, pattern: str) -> bool:
    """Whether most cells at the top match."""
    texts = top_texts(table.cells[column])
    return 2 * texts.str.contains(pattern).sum() > (~is_missing(texts)).sum()


def _no_column(table: Table, role: str, found: Roles | None = None) -> DataError:
    if not table.cells.width:
        return DataError(f"{table.name} is empty.")
    may_be_data = table.is_text and table.is_named and not roles_among(table.cells.columns)
    advice = " If that line is data, add --no-header." * may_be_data
    if role == "user" and found and "basket" in found:
        advice = f" If there are no users, name the basket's column: --column user={_quoted(found['basket'])}."
    return DataError(
        f"{table.name}: no column is known as the {role}. Name it with --column {role}=NAME (in Python, "
        f"columns={{'{role}': NAME}}). {_columns_of(table)}{advice}"
    )


def _columns_of(table: Table) -> str:
    if table.is_named:
        return f"The columns are {listed(table.cells.columns, MOST_COLUMNS_NAMED)}."
    return f"It has no header, so columns go by number, from 1 to {table.cells.width}."


def _quoted(name: str) -> str:
    return name if re.fullmatch(r"\w+", name) else repr(name)
