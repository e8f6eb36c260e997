"""Turns records into the manifest's list of objects, and back. Each object comes after those that it holds."""

import json
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import polars as pl
from xxhash import xxh3_128

from recblend.errors import RecblendError
from recblend.record import Record
from recblend.scoring.protocol import Member
from recblend.storage import packing, schema

Entry = dict[str, Any]
Append = Callable[[Iterable[bytes | memoryview]], list[int]]


class UnknownName(Exception):
    """A record or a field, such as a later release may add."""


class Encoder:
    """Lists equal objects once. `append` stores the bytes of an array or table, and says where."""

    def __init__(self, append: Append, compact: bool) -> None:
        self.entries: list[Entry] = []
        self._append, self._compact = append, compact
        self._by_identity: dict[int, tuple[int, Any]] = {}  # holds on to each object, or its id could be used again
        self._by_content: dict[str, int] = {}

    def encode(self, value: Any) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        if value is None or isinstance(value, bool | int | float | str):
            return value
        if isinstance(value, tuple) and not isinstance(value, Member):
            return [self.encode(one) for one in value]
        if id(value) not in self._by_identity:
            self._by_identity[id(value)] = self._number_of(value), value
        return {"object": self._by_identity[id(value)][0]}

    def _number_of(self, value: Any) -> int:
        if isinstance(value, np.ndarray):
            entry: Entry = {"array": packing.checked_type(value), "shape": value.shape}
            parts = packing.array_bytes(value, entry["array"])
            return self._listed(entry, parts, lambda: self._store_array(value))
        if isinstance(value, pl.Series | pl.DataFrame):
            table = [packing.table_bytes(value, compressed=self._compact)]
            return self._listed({"table": type(value).__name__}, table, lambda: {"bytes": self._append(table)})
        if isinstance(value, Member):
            return self._listed({"member": [self.encode(one) for one in value]})
        if not isinstance(value, Record):
            raise RecblendError(f"A model file cannot hold a {type(value).__name__}.")
        kind = type(value)
        fields = {field: self.encode(getattr(value, name)) for field, name in schema.stored_fields(kind).items()}
        named = {"class": kind.saved_as} if kind.saved_as else {"record": schema.stored_name(kind)}
        return self._listed(named | {"fields": fields})

    def _store_array(self, array: np.ndarray) -> Entry:
        stored = packing.narrowest_type(array) if self._compact else array.dtype.name
        return {"as": stored, "bytes": self._append(packing.array_bytes(array, stored))}

    def _listed(self, entry: Entry, content: Iterable[memoryview] = (), store: Callable[[], Entry] = dict) -> int:
        digest = xxh3_128(json.dumps(entry).encode())
        for part in content:
            digest.update(part)
        number = self._by_content.setdefault(digest.hexdigest(), len(self.entries))
        if number == len(self.entries):
            self.entries.append(entry | store())
        return number


def unpacked(entry: Entry, piece: Callable[[int, int], np.ndarray]) -> Any:
    """The array or table of an entry that has `bytes`."""
    content = piece(*entry["bytes"])
    if "array" in entry:
        return packing.array_from(content, entry["array"], entry.get("as") or entry["array"], entry["shape"])
    return packing.table_from(content, is_series=entry["table"] == "Series")


class Decoder:
    """Builds each object once, when it is first asked for. `check` sees each record that is built."""

    def __init__(self, entries: list[Entry], unpack: Callable[[int], Any], check: Callable[[Record], None]) -> None:
        self.entries = entries
        self.objects: dict[int, Any] = {}
        self._check = check
        self._unpack = unpack

    def root(self) -> Any:
        return self.object_at(len(self.entries) - 1)

    def decode(self, value: Any) -> Any:
        if isinstance(value, list):
            return tuple(self.decode(one) for one in value)
        return self.object_at(value["object"]) if isinstance(value, dict) else value

    def object_at(self, number: int) -> Any:
        if number not in self.objects:
            self.objects[number] = self._build(number)
        return self.objects[number]

    def _build(self, number: int) -> Any:
        entry = self.entries[number]
        if "bytes" in entry:
            return self._unpack(number)
        if "member" in entry:
            return Member(*self.decode(entry["member"]))
        name, kind = _class_of(entry)
        attributes = schema.stored_fields(kind)
        if unknown := entry["fields"].keys() - attributes:
            raise UnknownName(f"{name}.{min(unknown)}")
        # A field that an older file lacks takes its default.
        record = kind(**{attributes[field]: self.decode(value) for field, value in entry["fields"].items()})
        self._check(record)
        return record


def _class_of(entry: Entry) -> tuple[str, type[Record]]:
    name = entry["class"] if "class" in entry else entry["record"]
    if "class" in entry and name in Record.user_classes:
        return name, Record.user_classes[name]
    if "record" in entry and name in schema.entries():
        return name, schema.class_named(name)
    raise UnknownName(name)
