"""Numbers as people and spreadsheets write them."""

from typing import cast

import polars as pl

from recblend.data.reading.options import Reading
from recblend.data.reading.rows import Rows

MISSING = (
    r"(?i)^\s*([-\u{2013}\u{2014}]*|\?|\.|[-+]?(nan|inf|infinity)|nat|n[/.]?a\.?|<na>|null|none|nil|undefined|\\N"
    r"|#[a-z/0]+[!?]|#n/a|[(\[<]?(unknown|missing|blank|empty|null|none|nil|no (data|value)|tb[acd]"
    r"|not[ _](set|available|applicable|specified|rated))[)\]>]?)\s*$"
)
UNIT = r"\s*(?:%|\p{Sc}|/\s*\d+|\s\p{L}[\p{L}\d .]*)$"
EITHER_WAY = r"^[-+]?[1-9]\d{0,2}[.,]\d{3}$"  # 1,234 or 1.234
WITH_POINT = r"^[-+]?([1-9]\d{0,2}(,\d{2,3})*,\d{3}|\d*)(\.\d*)?([eE][-+]?\d+)?$"
WITH_COMMA = r"^[-+]?([1-9]\d{0,2}(\.\d{3})+|\d*)(,\d*)?([eE][-+]?\d+)?$"


def is_missing(texts: pl.Series) -> pl.Series:
    return texts.str.contains(MISSING).fill_null(True)


def finite(numbers: pl.Series) -> pl.Series:
    """Null in place of NaN and infinity."""
    is_finite = numbers.is_finite()
    return numbers if is_finite.all() else numbers.set(~is_finite.fill_null(True), None)


def extremes(numbers: pl.Series) -> tuple[float, float]:
    return cast(float, numbers.min()), cast(float, numbers.max())


def numbers_in(rows: Rows, cells: pl.Series, reading: Reading, fix: str) -> pl.Series:
    """Null where a cell is empty or not finite. Any other cell that is no number is refused."""
    if cells.dtype.is_integer():
        return cells
    if cells.dtype.is_nested() or cells.dtype.is_temporal():
        rows.refuse(cells, cells.is_not_null(), f"is not a number. {fix}")
    if cells.dtype.is_numeric() or cells.dtype in (pl.Boolean, pl.Null):
        numbers = cells if cells.dtype == pl.Float32 else cells.cast(pl.Float64)
    else:
        numbers = parsed_numbers(rows, cells.cast(pl.String), reading)
        if numbers.has_nulls() and (unread := numbers.is_null() & ~is_missing(cells.cast(pl.String))).any():
            rows.refuse(cells, unread, f"is not a number. {fix}")
    return finite(numbers)


def parsed_numbers(rows: Rows, texts: pl.Series, reading: Reading) -> pl.Series:
    """Null for each text that is no number."""
    numbers = texts.cast(pl.Float64, strict=False)
    is_likely = reading.precedent.decimal_comma or rows.tables[0].separator == ";"
    points_may_group = is_likely if reading.decimal_comma is None else reading.decimal_comma
    if numbers.null_count() == texts.null_count() and not points_may_group:
        return numbers
    given = texts.unique().drop_nulls()
    bare = _bare(given)
    if _has_decimal_comma(rows, texts, given, bare, reading):
        form, plain = WITH_COMMA, bare.str.replace_all(".", "", literal=True).str.replace(",", ".")
    else:
        form, plain = WITH_POINT, bare.str.replace_all(",", "")
    read = plain.zip_with(bare.str.contains(form) | ~bare.str.contains("[.,]"), bare.clear(1))
    return texts.replace_strict(given, read.cast(pl.Float64, strict=False), default=None, return_dtype=pl.Float64)


def _bare(texts: pl.Series) -> pl.Series:
    """Less signs of currency, a unit that all share, and spaces between digits; with any minus in front."""
    bare = texts.str.normalize("NFKC").str.strip_chars().str.replace("\N{MINUS SIGN}", "-")
    units = bare.filter(bare.str.contains(r"\d")).str.extract(UNIT, 0).str.strip_chars(" s").drop_nulls()
    if units.n_unique() == 1:
        bare = bare.str.replace(UNIT, "")
    bare = bare.str.replace_all(r"\p{Sc}\s*", "").str.replace_all(r"\b[ '\u{2019}](\d{3})\b", "${1}")
    return bare.str.replace(r"^\(([\d.,]+)\)$|^([\d.,]+)-$", "-${1}${2}")


def _has_decimal_comma(rows: Rows, texts: pl.Series, given: pl.Series, bare: pl.Series, reading: Reading) -> bool:
    if reading.decimal_comma is not None:
        return reading.decimal_comma
    point, comma = bare.str.contains(WITH_POINT), bare.str.contains(WITH_COMMA)
    for_point, for_comma = int((point & ~comma).sum()), int((comma & ~point).sum())
    doubtful = bare.str.contains(EITHER_WAY)
    if for_point or for_comma:
        rows.settled["decimal_comma"] = for_comma > for_point
    if for_point or for_comma or not doubtful.any():
        return for_comma > for_point
    if reading.precedent.decimal_comma is not None:
        return reading.precedent.decimal_comma
    separator = rows.tables[0].separator
    if separator == "," or (separator != ";" and not bare.filter(doubtful).str.contains(",").any()):
        return False
    if (point | comma | is_missing(given)).all():
        fix = "could have decimals or thousands. Say which with --decimal-comma or --decimal-point."
        rows.refuse(texts, texts.is_in(given.filter(doubtful).implode()), fix)
    return False  # The column is not one of numbers either way.
