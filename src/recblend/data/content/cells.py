"""Tables of facts, brought to one shape: for each column, a frame of `row`, `value` and perhaps `author`."""

import json
import re
import warnings
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from recblend.arrays import Ints
from recblend.data.content.values import NUMBER
from recblend.data.ids import Ids, tidy_ids
from recblend.errors import DataError, LimitError, RecblendWarning

MAX_TEXT = 1_000_000  # characters in one cell
SHORTEST_RUN = 4  # of numbered columns that make a vector
SURE_VECTOR = 8  # numbers in a list; shorter lists may be sizes or prices
WRITTEN_NUMBERS = rf"^([\[({{]\s*({NUMBER}[\s,;]+)*({NUMBER})?\s*[\])}}]|{NUMBER}([\s,;|]+{NUMBER}){{3,}})$"
NAME_IN_JSON = r"""["']name["']: ?("[^"]*"|'[^']*')"""  # in an object, or a list of them
PATTERN = re.compile(r"\*|\^.*\$", re.DOTALL)  # to Polars
TYPE_SUFFIX = re.compile(r"(?i):(token|float|int|long|double|string|boolean|date|datetime)(_seq|\[\])?$")  # in a header
VECTOR = pl.List(pl.Float32)


@dataclass(frozen=True, eq=False)
class Facts:
    """One table about items or users, as read: any number of rows for one id."""

    ids: pl.Series  # tidy, without nulls
    columns: pl.DataFrame  # everything but ids, authors and their times; numbers are typed as numbers
    authors: pl.Series | None = None  # the user who wrote each row, as in a table of tags


def cells_of(
    ids: Ids, facts: Sequence[Facts], kinds: Mapping[str, str], strict: bool = False
) -> dict[str, pl.DataFrame]:
    """Every column's cells in the order of rows, the empty ones too. `kinds` are those that are settled.

    A cell that does not suit a column of vectors is left out with a warning, or with `strict` kept, to be refused.
    """
    parts: dict[str, list[pl.DataFrame]] = defaultdict(list)
    for table in facts:
        for name in filter(PATTERN.fullmatch, table.columns.columns):
            raise DataError(f"A column cannot be named '{name}', which reads as a pattern of names. Rename it.")
        keys = pl.DataFrame({"row": ids.find(table.ids)})
        if table.authors is not None:
            keys = keys.with_columns(author=tidy_ids(table.authors).cast(pl.String))
        for column in _with_runs_as_vectors(table.columns, kinds):
            name = spelled(column.name, [*kinds, *parts]) or column.name
            values = _plain(column, kinds.get(name))
            _check_length(values, table.ids, kinds.get(name))
            parts[name].append(keys.with_columns(value=values).filter(pl.col("row") >= 0))
    for name, frames in parts.items():
        if any(frame["value"].dtype == VECTOR for frame in frames) and not (strict and name in kinds):
            parts[name] = _vectors_or_lists(name, frames, is_settled=name in kinds)
    return {name: _stacked(name, frames).sort("row") for name, frames in parts.items()}


def spelled(name: str, names: Sequence[str]) -> str | None:
    """The one of `names` that is meant, with letter case, stray spaces and a header's type forgiven."""
    if name in names:
        return name
    wanted = TYPE_SUFFIX.sub("", name.strip()).casefold()
    return next((one for one in names if TYPE_SUFFIX.sub("", one.strip()).casefold() == wanted), None)


def list_types(facts: Sequence[Facts], names: Sequence[str]) -> dict[str, pl.DataType]:
    """The types of those among `names` that every table with a value for them gave as lists."""
    types = defaultdict(list)
    for column in (column for table in facts for column in table.columns if column.count()):
        types[spelled(column.name, names) or column.name].append(column.dtype)
    return {name: found[0] for name, found in types.items() if all(one == pl.List for one in found)}


def rows_of(cells: pl.DataFrame) -> Ints:
    return np.unique(cells["row"].to_numpy())


def as_text(values: pl.Series) -> pl.Series:
    """Whole numbers have one spelling, whatever their type. A list is written with `|`."""
    if values.dtype == pl.List:
        texts = values.cast(pl.List(pl.String))
        is_float = values.dtype in (pl.List(pl.Float32), pl.List(pl.Float64))
        return (texts.list.eval(pl.element().str.strip_suffix(".0")) if is_float else texts).list.join("|")
    text = values.cast(pl.String)
    return text.str.strip_suffix(".0") if values.dtype.is_float() else text


def merged(cells: pl.DataFrame, height: int, kind: str) -> pl.Series:
    """One value for each row: the median number, the commonest title, or all of the values, commonest first."""
    cells = cells.drop_nulls("value").select("row", "value")
    if cells["row"].n_unique() < len(cells):
        counted = cells.group_by("row", "value").len().sort("row", "len", "value", descending=[False, True, False])
        if kind == "number" and cells["value"].dtype.is_numeric():
            cells = cells.group_by("row").agg(pl.col("value").sort().get(pl.len() // 2))
        elif kind in ("title", "date", "number", "flag", "ignore") or counted["row"].is_unique().all():
            cells = counted.unique("row", keep="first")
        else:
            texts = counted.with_columns(as_text(counted["value"]))
            cells = texts.group_by("row").agg(pl.col("value").str.join(" | " if kind == "text" else "|"))
    places = np.full(height, len(cells), np.uint32)
    places[cells["row"].to_numpy()] = np.arange(len(cells))
    return cells["value"].extend_constant(None, 1).gather(places)


def _with_runs_as_vectors(columns: pl.DataFrame, kinds: Mapping[str, str]) -> list[pl.Series]:
    """`emb_0`, `emb_1`, ... become `emb`. Columns of whole numbers, or numbered by year, stay as they are."""
    runs: dict[str, list[tuple[int, str]]] = defaultdict(list)
    for column in columns:
        numbered = re.fullmatch(r"(.*?)[ _.-]*(\d+)", column.name)
        if numbered and column.dtype.is_numeric() and column.name not in kinds:
            runs[numbered[1] or "vector"].append((int(numbered[2]), column.name))
    for stem, run in runs.items():
        names = [name for _, name in sorted(run)]
        floats = sum(columns.schema[name].is_float() for name in names)
        looks_like_one = len(names) >= SHORTEST_RUN and floats > 0.9 * len(names) and min(run)[0] < 100
        if stem not in columns.columns and (kinds[stem] == "vector" if stem in kinds else looks_like_one):
            vector = pl.concat_list(pl.col(names).cast(pl.Float32))
            columns = columns.with_columns(vector.alias(stem)).drop(names)
    return columns.get_columns()


def _plain(values: pl.Series, kind: str | None) -> pl.Series:
    """As numbers, flags, dates, text or vectors. A list of anything else is written with `|`."""
    if values.dtype == pl.Object:
        values = pl.Series(values.name, [None if one is None else str(one) for one in values], pl.String)
    if isinstance(values.dtype, pl.Array):
        values = values.arr.to_list()
    if isinstance(values.dtype, pl.List) and not values.dtype.inner.is_nested():
        if values.dtype.inner.is_numeric() and (kind == "vector" if kind else _are_vectors(values)):
            return values.cast(VECTOR)
        values = as_text(values)
    elif values.dtype.is_nested():
        dumps = [None if one is None else json.dumps(one, ensure_ascii=False, default=str) for one in values.to_list()]
        values = pl.Series(values.name, dumps, pl.String)
    if values.dtype.is_float() or values.dtype.is_decimal():
        values = values if values.dtype == pl.Float32 else values.cast(pl.Float64)
        return values.set(~values.is_finite().fill_null(True), None)
    if values.dtype.is_integer() or values.dtype in (pl.Boolean, pl.Date, pl.Datetime):
        return values
    if values.dtype == pl.Duration:
        return values.dt.total_seconds()
    if values.dtype == pl.Binary:
        return values.bin.encode("hex")
    texts = values.cast(pl.String).str.strip_chars().replace("", None)
    if texts.str.contains(r"^\[?\{|^\[\]$").all() and texts.str.contains(NAME_IN_JSON).any():
        names = texts.str.extract_all(NAME_IN_JSON).list.eval(pl.element().str.extract(NAME_IN_JSON))
        return names.list.eval(pl.element().str.strip_chars("\"'")).list.join("|").replace("", None)
    if kind == "vector" or (kind is None and texts.str.contains(WRITTEN_NUMBERS).all()):
        numbers = texts.str.extract_all(NUMBER).cast(pl.List(pl.Float64))
        if kind and not texts.str.contains(r"\d|^\[\s*\]$").all():
            return texts  # for the block to refuse
        if kind or _are_vectors(numbers):
            return numbers.cast(VECTOR)
    return texts


def _are_vectors(lists: pl.Series) -> bool:
    """Lists of whole numbers are of categories' ids, unless all have one length and some repeat a number."""
    lists = lists.filter(lists.list.len() > 0)
    numbers = lists.explode()
    if (numbers % 1 != 0).any():
        return (numbers < 1).any() or (lists.list.len() >= SURE_VECTOR).any()
    return lists.list.len().n_unique() == 1 and (lists.list.n_unique() < lists.list.len()).any()


def _vectors_or_lists(name: str, frames: list[pl.DataFrame], is_settled: bool) -> list[pl.DataFrame]:
    """Vectors, if most cells hold one of the same length. Else short lists of numbers, such as sizes."""
    read = [_as_vectors(frame["value"]) for frame in frames]
    lengths = pl.concat(read).list.len()
    lengths = lengths.filter(lengths > 0)
    if lengths.is_empty():
        return frames
    size = lengths.mode().sort()[-1]
    empty = sum(int((vectors.list.len() == 0).sum()) for vectors in read)
    filled = sum(frame["value"].count() for frame in frames) - empty
    odd = filled - int((lengths == size).sum())
    if not is_settled and odd > 0.1 * filled and (size < SURE_VECTOR or len(lengths) < filled / 2):
        return [frame.with_columns(_plain(frame["value"], "list")) for frame in frames]
    if odd:
        note = f"The column '{name}' holds vectors of {size} numbers. Its cells that do not are left out: {odd:,}."
        warnings.warn(note, RecblendWarning, stacklevel=2)
    fitting = pl.when(pl.col("value").list.len() == size).then("value")
    return [
        frame.with_columns(value=vectors).with_columns(fitting) for frame, vectors in zip(frames, read, strict=True)
    ]


def _as_vectors(values: pl.Series) -> pl.Series:
    if values.dtype == VECTOR:
        return values
    texts = values.cast(pl.String)
    texts = texts.set(~texts.str.contains(r"^[-+\d\s.,;|eE\[\](){}]*$").fill_null(False), None)
    return texts.str.extract_all(NUMBER).cast(VECTOR)


def _check_length(values: pl.Series, ids: pl.Series, kind: str | None) -> None:
    if values.dtype == pl.String and kind != "ignore" and (values.str.len_bytes() > MAX_TEXT).any():
        for place in (values.str.len_chars() > MAX_TEXT).arg_true().head(1):
            raise LimitError(
                f"The column '{values.name}' of {ids[place]} holds {len(values[place]):,} characters, and the limit "
                f"is {MAX_TEXT:,}. Shorten it, or give the column the kind 'ignore'."
            )


def _stacked(name: str, frames: list[pl.DataFrame]) -> pl.DataFrame:
    types = {frame["value"].dtype for frame in frames if frame["value"].count()}
    if len(types) > 1 and VECTOR in types:
        raise DataError(f"The column '{name}' holds vectors in one table and other values in another. Rename one.")
    if len(types) > 1 and not all(one.is_numeric() for one in types):
        frames = [frame.with_columns(as_text(frame["value"])) for frame in frames]
    elif len(types) == 1:
        frames = [frame.cast({"value": next(iter(types))}) for frame in frames]
    return pl.concat(frames, how="diagonal_relaxed")
