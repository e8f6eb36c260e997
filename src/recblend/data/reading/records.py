"""Tables in JSON and JSON Lines."""

import json
import re
from dataclasses import replace
from typing import Any

import polars as pl

from recblend.data.reading.frames import by_user, table_of
from recblend.data.reading.names import roles_among
from recblend.data.reading.table import Table
from recblend.errors import DataError

SECOND_RECORD = re.compile(rb"\}\s*\{\s*\"")
PYTHON_TOKEN = re.compile(r"""u?'((?:[^'\\]|\\.)*)'|u?"((?:[^"\\]|\\.)*)"|\b(True|False|None|nan)\b""")
PYTHON_WORDS = {"True": "true", "False": "false", "None": "null", "nan": "null"}


def from_python(text: str) -> str:
    """JSON, from dicts and lists as Python prints them. Nothing is evaluated."""

    def respelled(token: re.Match[str]) -> str:
        if token[3]:
            return PYTHON_WORDS[token[3]]
        escaped = token[1] if token[1] is not None else token[2]
        plain = escaped.encode("latin-1", "backslashreplace").decode("unicode_escape", "replace")
        return json.dumps(plain, ensure_ascii=False)

    return PYTHON_TOKEN.sub(respelled, text)


def read_json(text: bytes, name: str) -> Table:
    if re.match(rb"[\s\[]*\{u?'", text):
        text = from_python(text.decode()).encode(errors="replace")
    is_array = text[:100].lstrip().startswith(b"[")
    if not is_array and not SECOND_RECORD.search(text):
        return _read_object(text, name)
    try:
        cells = (pl.read_json if is_array else pl.read_ndjson)(text, infer_schema_length=None)
    except pl.exceptions.PolarsError:
        cells = table_of(_records(text, name) or {}).cells
    has_gaps = is_array or text.rstrip().count(b"\n") + 1 != len(cells)
    form, unit = "JSON" if is_array else "JSON Lines", "record" if has_gaps else "line"
    return Table(name, form, cells, unit=unit, may_spell_numbers=True)


def _read_object(text: bytes, name: str) -> Table:
    """One record; records under one key, as in `{"count": 3, "events": [...]}`; columns; or a key for each user."""
    records = _records(text, name)
    whole: Any = records[0] if len(records) == 1 else records
    if isinstance(whole, dict) and not by_user(whole):
        values = list(whole.values())
        wrapped = [one for one in values if isinstance(one, list) and one and isinstance(one[0], dict)]
        has_ids = roles_among([name for name in whole if not isinstance(whole[name], list)]) & {"user", "item", "id"}
        if len(wrapped) == 1 and not has_ids:
            whole = wrapped[0]
        elif all(isinstance(one, dict) and one.keys() == values[0].keys() for one in values):  # as pandas writes
            whole = {name: [cells[row] for row in values[0]] for name, cells in whole.items()}
    return replace(table_of(whole), name=name, form="JSON", unit="record", may_spell_numbers=True)


def _records(text: bytes, name: str) -> list[Any]:
    """Slower than Polars, but it takes NaN and records spread over lines, and can tell the line of a fault."""
    whole, decoder = text.decode(), json.JSONDecoder()
    records: list[Any] = []
    place, filled = 0, re.compile(r"\S")
    try:
        while start := filled.search(whole, place):
            record, place = decoder.raw_decode(whole, start.start())
            records += record if isinstance(record, list) else [record]
    except json.JSONDecodeError as error:
        raise DataError(f"{name}, line {error.lineno}, column {error.colno}: this is not JSON ({error.msg}).") from None
    return records
