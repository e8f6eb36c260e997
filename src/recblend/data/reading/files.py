"""From a path to a table. A file's format is told from what it holds, since endings often lie."""

import io
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl

from recblend.data.reading.columnar import read_columnar, read_folder
from recblend.data.reading.delimited import read_delimited
from recblend.data.reading.locations import is_query
from recblend.data.reading.options import Reading
from recblend.data.reading.records import read_json
from recblend.data.reading.table import Table, listed
from recblend.errors import DataError, RecblendError
from recblend.memory import require_memory

COMPRESSED = (b"\x1f\x8b", b"BZh", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd")
ZIP, OLD_EXCEL, SQLITE = b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"SQLite format 3\0"
WORKBOOK_ENDINGS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")  # whose sheets may be named like a query
JSON_START = re.compile(rb"""^\s*(\[\s*)?\{(\s*"[^"]|u?'\w+':)""", re.MULTILINE)
CHECKED_FROM_BYTES = 1 << 28
MEMORY_PER_BYTE = 3
FORMATS = "CSV, TSV, JSON, JSON Lines, Parquet, Arrow, Excel and SQLite"


def read_file(path: Path, part: str, reading: Reading, wanted: Collection[str]) -> Table:
    """`wanted` are the roles by which to pick among a workbook's sheets or a database's tables."""
    name = f"{path}#{part}" if part else str(path)
    with _blaming(name):
        if path.is_dir():
            return Table(name, "Parquet", read_folder(path))
        if _is_sqlite(path):
            from recblend.data.reading.databases import read_sqlite

            return read_sqlite(path, part, reading, wanted)
        if is_query(part) and path.suffix.lower() not in WORKBOOK_ENDINGS:
            raise DataError(f"{path} is not an SQLite file, so it cannot answer a query.")
        data = _unwrapped(_contents(path), name, part)
        if data.startswith((ZIP, OLD_EXCEL)):
            from recblend.data.reading.workbooks import read_workbook

            return read_workbook(data, name, part, reading, wanted)
        if columnar := read_columnar(data):
            return Table(name, *columnar)
        if data.startswith(SQLITE):
            raise DataError(f"{name} holds an SQLite database. Unpack it to a file first.")
    return _read_text(data, name, reading, is_log=len(wanted) > 1)


@contextmanager
def _blaming(name: str) -> Iterator[None]:
    try:
        yield
    except RecblendError, MemoryError:
        raise
    except (Exception, pl.exceptions.PanicException) as error:  # Each format's library has errors of its own.
        if isinstance(error, OSError) and error.strerror:
            raise DataError(f"{name} cannot be read: {error.strerror}.") from error
        cause = str(error).partition("\n")[0][:200]
        raise DataError(f"{name} is damaged or cut short ({cause}). Export or download it again.") from error


def _is_sqlite(path: Path) -> bool:
    if not path.is_file():  # A pipe can be read only once.
        return False
    with path.open("rb") as file:
        return file.read(len(SQLITE)) == SQLITE


def _contents(path: Path) -> bytes:
    size = path.stat().st_size
    if size > CHECKED_FROM_BYTES:
        require_memory(MEMORY_PER_BYTE * size, f"Reading {path}", "Use fewer rows or columns.")
    return path.read_bytes()


def _unwrapped(data: bytes, name: str, part: str) -> bytes:
    if data[:8].startswith(COMPRESSED):
        from xopen import xopen

        with xopen(io.BytesIO(data), "rb", threads=0) as stream:
            data = _unpacked(stream, name)
    member = _archive_member(data, name, part) if data[:8].startswith(ZIP) else None
    return data if member is None else member


def _unpacked(stream: Any, name: str) -> bytes:
    """In pieces, since a small archive may hold more than fits in memory."""
    whole = io.BytesIO()
    while whole.write(stream.read(CHECKED_FROM_BYTES >> 4)):
        if whole.tell() > CHECKED_FROM_BYTES:
            require_memory((MEMORY_PER_BYTE - 1) * whole.tell(), f"Reading {name}", "Use fewer rows or columns.")
    return whole.getvalue()


def _archive_member(data: bytes, name: str, part: str) -> bytes | None:
    """None where the archive is a workbook."""
    from zipfile import ZipFile

    with ZipFile(io.BytesIO(data)) as archive:
        members = [one for one in archive.namelist() if not one.endswith("/") and not one.startswith("__MACOSX")]
        if {"[Content_Types].xml", "content.xml"} & set(members):
            return None
        matches = [one for one in members if not part or part in (one, one.rpartition("/")[2])]
        if len(matches) != 1:
            raise DataError(f"{name} holds {listed(members, 10)}. Name one as FILE#MEMBER.")
        with archive.open(matches[0]) as stream:
            return _unpacked(stream, name)


def _read_text(data: bytes, name: str, reading: Reading, is_log: bool) -> Table:
    encoding = "utf-8"
    if not data.isascii():
        from bs4 import UnicodeDammit

        decoded = UnicodeDammit(data, user_encodings=["utf-8", reading.encoding or "cp1252"])
        if decoded.contains_replacement_characters:
            raise DataError(f"{name} is not text in a known encoding. Name it with --encoding, or save it as UTF-8.")
        data, encoding = (decoded.unicode_markup or "").encode(), decoded.original_encoding or encoding
    if data[:64].count(0) > 2:
        raise DataError(f"{name} is not a table. The formats read are {FORMATS}; text is best saved as UTF-8.")
    if JSON_START.search(data[:500]):
        with _blaming(name):
            table = read_json(data, name)
    else:
        table = read_delimited(data, name, reading, is_log)
    if encoding.startswith("utf") or encoding == (reading.encoding or "").lower():
        return table
    note = f"this is not UTF-8, and was read as {encoding}. If letters look wrong, name its encoding with --encoding"
    return replace(table, notes=(*table.notes, note))
