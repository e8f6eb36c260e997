"""The names under which records and their fields are stored: one TOML file in this folder for each package.

    [popular-scorer]                     # the stored name; never changes once released
    class = "models.popular:Tally"       # where the class is today
    fields = ["model", "totals"]         # the stored names of its fields; never change once released
    attributes = { totals = "counts" }   # only for fields that the class calls something else

A class of a user's own has no entry. It is stored under its module and name, or its `saved_as`.
"""

import tomllib
from collections.abc import Iterator
from functools import cache
from importlib import import_module, resources
from typing import Any

from recblend.errors import RecblendError
from recblend.record import Record, layouts


@cache
def entries() -> dict[str, dict[str, Any]]:
    return {name: entry for table in tables() for name, entry in table.items()}


def tables() -> Iterator[dict[str, dict[str, Any]]]:
    for file in resources.files(__name__).iterdir():
        if file.name.endswith(".toml"):
            yield tomllib.loads(file.read_text("utf-8"))


def class_named(name: str) -> type[Record]:
    """Imports only the module that holds it."""
    module, _, kind = entries()[name]["class"].partition(":")
    return getattr(import_module(f"recblend.{module}"), kind)


def stored_name(kind: type) -> str | None:
    """None for a class with no entry."""
    return _names_by_class().get(f"{kind.__module__}:{kind.__qualname__}")


def stored_fields(kind: type[Record]) -> dict[str, str]:
    """The attribute behind each stored field. A user's class stores what it inherits as its base does."""
    attributes = layouts(kind)
    if kind.saved_as:
        bases = filter(None, map(stored_name, kind.__mro__))
        inherited = {attribute: field for field, attribute in _listed_fields(next(bases, None)).items()}
        return {inherited.get(attribute, attribute): attribute for attribute in attributes}
    name = stored_name(kind)
    fields = _listed_fields(name)
    if name is None or sorted(fields.values()) != sorted(attributes):
        raise RecblendError(
            f"{kind.__module__}.{kind.__qualname__} needs an entry in recblend/storage/schema that lists exactly its "
            f"fields: {', '.join(attributes) or 'none'}."
        )
    return fields


def _listed_fields(name: str | None) -> dict[str, str]:
    if name is None:
        return {}
    renamed = entries()[name].get("attributes", {})
    return {field: renamed.get(field, field) for field in entries()[name]["fields"]}


@cache
def _names_by_class() -> dict[str, str]:
    return {f"recblend.{entry['class']}": name for name, entry in entries().items()}
