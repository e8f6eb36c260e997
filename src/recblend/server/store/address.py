"""Reads what `--store` is given."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import sqlalchemy as sql

from recblend.errors import SettingError, import_extra

ADVICE = "Give a file's path, sqlite:///PATH or postgresql://USER:PASSWORD@HOST/DATABASE."
KEYWORDS = re.compile(r"\s*[A-Za-z][A-Za-z_ ]*=")  # as in "host=db dbname=shop"
BROKEN_URL = re.compile(r"(?i)\s*(postgres|sqlite|mysql|jdbc)[\w+]*:|[^/]*:[^/]*@")
SEVERAL_HOSTS = re.compile(r"postgres[\w+]*(://([^/@]*@)?[^/?@]*,[^/?@]*([/?].*)?)")


@dataclass(frozen=True)
class Address:
    name: str  # for messages: it holds no password
    file: Path | None = None  # of SQLite
    arguments: dict[str, Any] = field(default_factory=dict, repr=False)  # of psycopg's `connect`

    @classmethod
    def of(cls, text: str) -> Address:
        """A mistyped address of a database is refused, since it would otherwise become the name of a file."""
        if "://" not in text and os.path.isfile(text):  # noqa: PTH113 (Path raises for a name that is too long)
            return _sqlite(text)
        if KEYWORDS.match(text):
            return _postgres(_read_by_libpq(text))
        if found := SEVERAL_HOSTS.fullmatch(text):
            return _postgres(_read_by_libpq(f"postgresql{found[1]}"))
        if "://" not in text and not BROKEN_URL.match(text):
            return _sqlite(text)
        try:
            return _of_url(sql.make_url(text))
        except sql.exc.ArgumentError, ValueError:
            raise SettingError(f"The store's address is not a URL. {ADVICE}") from None


def _of_url(url: sql.URL) -> Address:
    backend = url.get_backend_name()
    if backend == "sqlite":
        return _sqlite(url.database or "")
    if backend not in ("postgresql", "postgres"):
        raise SettingError(f"A store is SQLite or PostgreSQL, not {backend!r}. {ADVICE}")
    import_extra("psycopg", "server")
    url = url.set(drivername="postgresql+psycopg")
    return _postgres(dict(url.get_dialect()().create_connect_args(url)[1]))


def _sqlite(path: str) -> Address:
    if path in ("", ":memory:"):
        raise SettingError(f"A store in memory would lose every event. {ADVICE}")
    return Address(path, Path(path).resolve())


def _read_by_libpq(text: str) -> dict[str, Any]:
    psycopg = import_extra("psycopg", "server")
    try:
        return psycopg.conninfo.conninfo_to_dict(re.sub(r"(?<=[\s?&])prepare_threshold=\w*&?", "", text))
    except psycopg.Error:  # Its message may quote the password.
        raise SettingError(f"PostgreSQL cannot read the store's address. {ADVICE}") from None


def _postgres(arguments: dict[str, Any]) -> Address:
    user = f"{arguments['user']}@" if "user" in arguments else ""
    port = f":{arguments['port']}" if "port" in arguments else ""
    name = f"postgresql://{user}{arguments.get('host', '')}{port}/{arguments.get('dbname', '')}"
    return Address(name, arguments=arguments)
