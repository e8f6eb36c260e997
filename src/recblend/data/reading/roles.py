"""Which column plays which part: as the user said, else by its name, else by its place and what it holds."""

import re
from collections.abc import Collection
from typing import Literal

import polars as pl

from recblend.data.event_types import UNDOES, event_kind
from recblend.data.reading.feedback import NO, YES
from recblend.data.reading.names import doubt, key, roles_among
from recblend.data.reading.numbers import is_missing
from recblend.data.reading.options import GROUPS, ROLES, Reading
from recblend.data.reading.table import Table, holds_words, listed, top_texts
from recblend.data.reading.times import CLOCK, DATE_OR_EPOCH
from recblend.errors import DataError

Roles = dict[str, str]  # role -> column

NUMBER = r"^[-+]?\d*[.,]?\d+([eE][-+]?\d+)?$"
FEEDBACK = rf"(?i)^\W*\d+([.,]\d+)*( |/|$)|^({YES}|{NO})$"
SURE_BELOW = {"rating": 2, "count": 1, "returned": 0}  # the doubt from which a name alone is not enough


def event_roles(table: Table, reading: Reading, needed: Collection[str], wanted: Collection[str] = ROLES) -> Roles:
    """Besides the roles that a user can name there are "clock", the time of day beside a date, and "value",
    nameless numbers that may be ratings or counts."""
    chosen = {role: _chosen(table, reading, role, must=True) for role in wanted if reading.chosen(role)}
    roles = {role: column for role, column in chosen.items() if column}
    if len(set(roles.values())) < len(roles):
        raise DataError(f"{table.name}: one column is named for two roles ({roles}). Give each role its own.")
    unsaid = [role for role in wanted if reading.chosen(role) is None]
    if reading.event_weights or roles.keys() & {"count", "event"}:
        unsaid = [role for role in unsaid if role != "rating"]
    if table.is_named:
        _add_by_name(table, reading, roles, unsaid)
    else:
        _add_by_place(table, roles, unsaid, needed)
    if "user" not in roles and reading.chosen("user") is None:
        roles |= _group_as_user(table, reading, roles, needed)
    for role in needed:
        if role not in roles:
            raise _no_column(table, role)
    if reading.event_weights and "event" in wanted and "event" not in roles:
        raise _no_column(table, "event")
    overruled = ("count", "event", "returned") if "rating" in roles else ()
    return {role: column for role, column in roles.items() if role not in overruled}


def _group_as_user(table: Table, reading: Reading, roles: Roles, needed: Collection[str]) -> Roles:
    """In a log with no users, each session stands for one, or else each basket."""
    if column := roles.get("session") or _named(table, "session", table.cells.columns):
        return {"user": column}
    return {"user": roles["basket"]} if "basket" in roles and "user" in needed else {}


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
        if level is not None and (level < SURE_BELOW[role] or _holds(table, name, FEEDBACK))
    ]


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


def _named(table: Table, role: str, free: list[str]) -> str | None:
    best = _surest(role, free)
    if role in ("user", "item") and len(best) == 2 and (longer := [one for one in best if key(one) == f"{role}id"]):
        best = longer if role in map(key, best) and len(longer) == 1 else best  # item_id, beside the item's name
    if len(best) > 1:
        raise DataError(
            f"{table.name}: each of the columns {listed(best)} could be the {role}. Say which, as in "
            f"--column {role}={_quoted(best[0])}."
        )
    return best[0] if best else None


def _add_by_name(table: Table, reading: Reading, roles: Roles, unsaid: list[str]) -> None:
    for role in unsaid:
        if role in ("count", "event", "returned") and "rating" in roles:
            continue
        free = [name for name in table.cells.columns if name not in roles.values()]
        if role in ("rating", "count", "returned"):
            free = feedback_columns(table, role, free)
        if role == "event" and not reading.event_weights:
            free = [name for name in free if doubt(name, role) == 0 or (doubt(name, role) and _are_events(table, name))]
        if role == "time":
            clocks = [name for name in free if doubt(name, role) is not None and _holds(table, name, CLOCK)]
            free = [name for name in free if name not in clocks]
        if role in GROUPS:  # Either of two such columns would do, so it is not worth a question.
            free = _surest(role, free)[:1]
        if column := _named(table, role, free):
            roles[role] = column
            if role == "time" and clocks:
                roles["clock"] = clocks[0]


def _add_by_place(table: Table, roles: Roles, unsaid: list[str], needed: Collection[str]) -> None:
    def take(role: str, candidates: list[str]) -> None:
        free = [name for name in candidates if name not in roles.values()]
        if free and role not in roles and (role in unsaid or role == "value"):
            roles[role] = free[0]

    columns = table.cells.columns
    timelike = [name for name in columns if _holds(table, name, DATE_OR_EPOCH)]
    take("time", [name for name in timelike if name in columns[2:] or not _holds(table, name, NUMBER)][::-1])
    if "user" in needed or len(columns) > 1:
        take("user", columns)
    take("item", columns)
    take("event", [name for name in columns[2:] if _are_events(table, name)])
    if "rating" in unsaid and "event" not in roles and "rating" not in roles:
        take("value", [name for name in columns if _holds(table, name, NUMBER)])


def _are_events(table: Table, column: str) -> bool:
    """A column such as `type` or `status` counts if all its words are known, or if one takes a purchase back."""
    if not holds_words(table.cells[column]):
        return False
    words = table.cells[column].cast(pl.String).unique().drop_nulls()
    kinds = [event_kind(word) for word in words] if len(words) < 50 else []
    return bool(kinds) and (all(kinds) or any(kind in UNDOES for kind in kinds))


def _holds(table: Table, column: str, pattern: str) -> bool:
    """Whether most cells at the top match."""
    texts = top_texts(table.cells[column])
    return 2 * texts.str.contains(pattern).sum() > (~is_missing(texts)).sum()


def _no_column(table: Table, role: str) -> DataError:
    if not table.cells.width:
        return DataError(f"{table.name} is empty.")
    may_be_data = table.is_text and table.is_named and not roles_among(table.cells.columns)
    return DataError(
        f"{table.name}: no column is known as the {role}. Name it with --column {role}=NAME (in Python, "
        f"columns={{'{role}': NAME}}). {_columns_of(table)}" + " If that line is data, add --no-header." * may_be_data
    )


def _columns_of(table: Table) -> str:
    if table.is_named:
        return f"The columns are {listed(table.cells.columns, 15)}."
    return f"It has no header, so columns go by number, from 1 to {table.cells.width}."


def _quoted(name: str) -> str:
    return name if re.fullmatch(r"\w+", name) else repr(name)
