"""Whatever a user passes as a table: paths, patterns, databases, frames, matrices, plain Python, or a list of those."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

from recblend.data.reading.columnar import parts_of, refuse_logged_tables
from recblend.data.reading.files import read_file
from recblend.data.reading.frames import PLAIN, table_of
from recblend.data.reading.layouts import reshaped
from recblend.data.reading.locations import Location, files_of, is_location, server_of
from recblend.data.reading.options import Reading
from recblend.data.reading.table import Table
from recblend.errors import DataError


def sources_in(given: Any) -> list[Any]:
    """A list of sources as it is, and one source, which may be a list of rows, as a list of one."""
    if given is None:
        return []
    return list(given) if isinstance(given, list | tuple) and not _are_rows(given) else [given]


def paths_in(given: Any) -> list[Path]:
    """Every file that reading these sources would open."""
    paths = [path for source in sources_in(given) if is_location(source) for path, _ in files_of(source)]
    return [file for path in paths for file in (parts_of(path) if path.is_dir() else [path])]


def tables_of(given: Any, reading: Reading, wanted: Collection[str]) -> list[Table]:
    tables = []
    for source in sources_in(given):
        if is_location(source):
            tables += [reshaped(table, reading, wanted) for table in _tables_at(source, reading, wanted)]
        elif isinstance(source, list | tuple) and not _are_rows(source):
            tables += tables_of(source, reading, wanted)
        else:
            tables.append(reshaped(table_of(source), reading, wanted))
    if not tables:
        raise DataError("No table was given.")
    return tables


def _tables_at(location: Location, reading: Reading, wanted: Collection[str]) -> list[Table]:
    if server := server_of(location):
        from recblend.data.reading.databases import read_server

        return [read_server(*server, reading, wanted)]
    files = files_of(location)
    if len(files) > 1:
        refuse_logged_tables([path for path, _ in files])
    return [read_file(path, part, reading, wanted) for path, part in files]


def _are_rows(given: Sequence[Any]) -> bool:
    """Dicts of single values, or tuples such as (user, item, rating)."""
    first = given[0] if given else None
    if isinstance(first, Mapping):
        return any(isinstance(value, PLAIN) for value in first.values())
    return isinstance(first, tuple) and bool(first) and isinstance(first[0], PLAIN)
