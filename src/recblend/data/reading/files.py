"""From a path to a table. A file's format is told from what it holds, since endings often lie."""

import glob
import io
import json
import os
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl

from recblend.data.reading.delimited import read_delimited
from recblend.data.reading.names import roles_among
from recblend.data.reading.options import Reading
from recblend.data.reading.table import SAMPLE_ROWS, Header, Table, listed
from recblend.errors import DataError, RecblendError
from recblend.memory import require_memory

COMPRESSED = (b"\x1f\x8b", b"BZh", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd")
ZIP, OLD_EXCEL = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
JSON_START = re.compile(rb'^\s*(\[\s*)?\{\s*"[^"]', re.MULTILINE)
CHECKED_FROM_BYTES = 1 << 28
MEMORY_PER_BYTE = 3
FORMATS = "CSV, TSV, JSON, JSON Lines, Parquet, Arrow and Excel"


def files_of(source: str | os.PathLike[str]) -> list[tuple[Path, str]]:
    """The files that a path or a pattern stands for, each with the sheet or archive member named after a `#`."""
    given = os.fspath(source)
    stem, _, part = given.rpartition("#")
    for pattern, inner in [(given, ""), (stem, part)] if stem else [(given, "")]:
        path = Path(os.path.expanduser(pattern))  # noqa: PTH111  Path's own raises for an unknown user.
        matches = [path] if os.path.exists(path) else sorted(map(Path, glob.glob(str(path), recursive=True)))  # noqa: PTH110, PTH207
        if matches and pattern:
            return [(match, inner) for match in matches if len(matches) == 1 or not match.is_dir()]
    raise DataError(f"No file matches {given}." if glob.has_magic(given) else f"There is no file {given}.")


def parts_of(folder: Path) -> list[Path]:
    """The files of a Parquet data set. Writers keep their own under names that start with a dot or an underscore."""
    found = sorted(path for path in folder.rglob("*.parquet") if path.is_file())
    parts = [path for path in found if not any(one.startswith((".", "_")) for one in path.relative_to(folder).parts)]
    if not parts:
        raise DataError(f"{folder} is a folder with no Parquet files. Name a file, or a pattern: '{folder}/*.csv'.")
    return parts


def read_file(path: Path, part: str, reading: Reading, wanted: Collection[str]) -> Table:
    """`wanted` are the roles by which to pick among a workbook's sheets."""
    name = f"{path}#{part}" if part else str(path)
    with _blaming(name):
        if path.is_dir():
            return Table(name, "Parquet", pl.read_parquet(parts_of(path), glob=False, hive_partitioning=True))
        data = _unwrapped(_contents(path), name, part)
        if (start := data[:8]).startswith((ZIP, OLD_EXCEL)):
            return _read_workbook(data, name, part, reading, wanted)
        if start.startswith(b"PAR1"):
            return Table(name, "Parquet", pl.read_parquet(data))
        if start.startswith(b"ARROW1"):
            return Table(name, "Arrow", pl.read_ipc(data))
    return _read_text(data, name, reading)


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


def _read_text(data: bytes, name: str, reading: Reading) -> Table:
    encoding = "utf-8"
    if not data.isascii():
        from bs4 import UnicodeDammit

        decoded = UnicodeDammit(data, user_encodings=["utf-8", reading.encoding or "cp1252"])
        if decoded.contains_replacement_characters:
            raise DataError(f"{name} is not text in a known encoding. Name it with --encoding, or save it as UTF-8.")
        data, encoding = (decoded.unicode_markup or "").encode(), decoded.original_encoding or encoding
    if data[:64].count(0) > 2:
        raise DataError(f"{name} is not a table. The formats read are {FORMATS}; text is best saved as UTF-8.")
    table = _read_json(data, name) if JSON_START.search(data[:500]) else read_delimited(data, name, reading)
    if encoding.startswith("utf") or encoding == (reading.encoding or "").lower():
        return table
    note = f"this is not UTF-8, and was read as {encoding}. If letters look wrong, name its encoding with --encoding"
    return replace(table, notes=(*table.notes, note))


def _read_json(text: bytes, name: str) -> Table:
    is_array = text[:100].lstrip().startswith(b"[")
    try:
        cells = (pl.read_json if is_array else pl.read_ndjson)(text, infer_schema_length=None)
    except pl.exceptions.PolarsError:
        with _blaming(name):
            cells = _read_irregular_json(text, name, is_array)
    if cells.shape == (1, 1) and cells.dtypes[0] == pl.List(pl.Struct):  # as in {"events": [...]}
        cells = cells.to_series()[0].struct.unnest()
    has_gaps = is_array or text.rstrip().count(b"\n") + 1 != len(cells)
    return Table(name, "JSON" if is_array else "JSON Lines", cells, unit="record" if has_gaps else "line")


def _read_irregular_json(text: bytes, name: str, is_array: bool) -> pl.DataFrame:
    """Slower, but it takes NaN, huge numbers and records spread over lines, and can tell the line of a fault."""
    whole, decoder = text.decode(), json.JSONDecoder(parse_int=lambda digits: digits if digits[18:] else int(digits))
    records: list[Any] = []
    place, filled = 0, re.compile(r"\S")
    try:
        while start := filled.search(whole, place):
            record, place = decoder.raw_decode(whole, start.start())
            records += record if is_array else [record]
    except json.JSONDecodeError as error:
        raise DataError(f"{name}, line {error.lineno}, column {error.colno}: this is not JSON ({error.msg}).") from None
    return pl.from_dicts(records, strict=False, infer_schema_length=None)


def _read_workbook(data: bytes, name: str, part: str, reading: Reading, wanted: Collection[str]) -> Table:
    from fastexcel import read_excel

    book = read_excel(data)
    if part and part not in book.sheet_names:
        raise DataError(f"{name}: there is no such sheet. The sheets are {listed(book.sheet_names, 10)}.")
    sheets = []
    for title in [part] if part else book.sheet_names:
        sheet = book.load_sheet(title, header_row=None, skip_rows=0, dtypes="string")
        grid = pl.DataFrame(sheet) if sheet.width else pl.DataFrame()
        header = Header.of(grid.head(SAMPLE_ROWS).fill_null("").rows(), reading)
        ids = roles_among(header.names or ()) & {"user", "item"}
        if header.width:
            fit = ids == set(wanted), ids >= set(wanted), header.known > 0, sheet.visible == "visible"
            sheets.append((fit, title, header, grid))
    if not sheets:
        raise DataError(f"{name} is empty.")
    best, title, header, grid = max(sheets, key=lambda sheet: sheet[0])
    if len(rivals := [sheet[1] for sheet in sheets if sheet[0] == best]) > 1:
        raise DataError(f"{name}: the sheets {listed(rivals)} all fit. Name each one to read as '{name}#{title}'.")
    cells = grid.slice(header.start).rename(dict(zip(grid.columns, header.columns, strict=True)))
    form = f"Excel, sheet {title!r}"
    return Table(name, form, cells, header.names is not None, True, first_line=header.start + 1, notes=header.notes)
