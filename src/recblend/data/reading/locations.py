"""Where a table is: a path, a pattern or a database's URL, and after a `#` a sheet, a member, a table or a query."""

import glob
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from recblend.errors import DataError, SettingError

URL = re.compile(r"[A-Za-z][\w+.:-]+://")
SQLITE_URL = re.compile(r"sqlite(\+\w+)?:///")
SQL = r"(?is:\s*(?:--[^\n]*\n\s*|/\*.*?\*/\s*|\(\s*)*(?:select[\s*(]|with\s))"
# Greedy, so that an @ or a # in the password is covered too. Path() turns // into /.
PASSWORD_IN_URL = re.compile(r"([A-Za-z][\w+.-]+:/{1,2}[^:/]*):(.*)@", re.DOTALL)
SECRET_OPTION = re.compile(r"(?i)\b(\w*(?:password|passwd|pwd|secret|token)|odbc_connect)\s*=\s*('[^']*'|[^&\s#]*)&?")


@dataclass(frozen=True, repr=False)
class Query:
    """A source that is the result of a SELECT, on an SQLite file or a database's SQLAlchemy URL."""

    database: str | os.PathLike[str]
    sql: str

    def __post_init__(self) -> None:
        if not isinstance(self.database, str | os.PathLike):
            raise SettingError("A query's database is an SQLite file or a URL, such as 'postgresql://host/shop'.")
        if not is_query(self.sql):
            raise SettingError("A query starts with SELECT or WITH. To read a whole table, give 'URL#table'.")

    def __repr__(self) -> str:
        return f"Query({without_password(os.fspath(self.database))!r}, {self.sql!r})"


type Location = str | os.PathLike[str] | Query


def is_location(source: Any) -> bool:
    return isinstance(source, str | os.PathLike | Query)


def is_query(part: str) -> bool:
    return isinstance(part, str) and re.match(SQL, part) is not None


def server_of(source: Location) -> tuple[str, str] | None:
    """The URL of a database that is not a file, and the table or query. None for any other location."""
    place, part = _split(_text(source))
    return (place, part) if URL.match(place) and not SQLITE_URL.match(place) else None


def files_of(source: Location) -> list[tuple[Path, str]]:
    """The files that a location stands for, each with the part that is named after a `#`."""
    if server_of(source):
        return []
    given = _text(source)
    place, part = _split(given)
    if SQLITE_URL.match(place):
        from sqlalchemy import make_url

        given = place = make_url(place).database or ""
    for pattern, inner in [(place, part)] if is_query(part) or given == place else [(given, ""), (place, part)]:
        path = Path(os.path.expanduser(pattern))  # noqa: PTH111  Path's own raises for an unknown user.
        matches = [path] if os.path.exists(path) else sorted(map(Path, glob.glob(str(path), recursive=True)))  # noqa: PTH110, PTH207
        if matches and pattern:
            return [(match, inner) for match in matches if len(matches) == 1 or not match.is_dir()]
    shown = without_password(place if is_query(part) else given)
    raise DataError(f"No file matches {shown}." if glob.has_magic(shown) else f"There is no file {shown}.")


def without_password(text: str) -> str:
    """A location less any password. A URL stays usable where the driver finds the password by itself."""
    place, mark, sql = _at_query(text)
    place, removed = SECRET_OPTION.subn("", _without_user_password(place))
    return (re.sub(r"[?&](?=#|$)", "", place) if removed else place) + mark + sql


def passwords_in(url: str) -> list[str]:
    found = [match[2].strip("'") for match in SECRET_OPTION.finditer(url)]
    return [one for one in [*found, *(match[2] for match in PASSWORD_IN_URL.finditer(url))] if one]


def recorded(source: Any) -> str | None:
    """A source as text that can be stored, and read again from any folder. None for a table in memory."""
    if not is_location(source):
        return None
    if server_of(source):
        return without_password(_text(source))
    place, part = _split(_text(source))
    if SQLITE_URL.match(place):
        place = str(files_of(source)[0][0])
    return str(Path(os.path.expanduser(place)).absolute()) + (f"#{part}" if part else "")  # noqa: PTH111


def _without_user_password(url: str) -> str:
    """An @ within an option such as `?password=a@b` does not end the user's part."""
    option = re.search(rf"[?&]{SECRET_OPTION.pattern.removeprefix('(?i)')}", url, re.IGNORECASE)
    end = option.start() if option else len(url)
    return PASSWORD_IN_URL.sub(r"\1@", url[:end]) + url[end:]


def _text(source: Location) -> str:
    return f"{os.fspath(source.database)}#{source.sql}" if isinstance(source, Query) else os.fspath(source)


def _at_query(text: str) -> tuple[str, str, str]:
    mark = re.search(f"#(?={SQL})", text)
    return (text[: mark.start()], "#", text[mark.end() :]) if mark else (text, "", "")


def _split(text: str) -> tuple[str, str]:
    """A query, or a URL's password, may itself hold a `#`."""
    place, mark, part = _at_query(text)
    if not mark:
        place, mark, part = text.rpartition("#")
        if not place or (URL.match(text) and "@" in part):
            return text, ""
    return place, part
