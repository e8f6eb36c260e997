"""Cells of text as the numbers, booleans, times and lists that they spell. Any other cell gives null."""

import polars as pl

NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
TRUE, FALSE = ("true", "t", "yes", "y", "1", "1.0"), ("false", "f", "no", "n", "0", "0.0")
ISO_TIME = r"^(\d{4}-\d\d-\d\d)(?:[T ](\d\d:\d\d)(:\d\d(?:\.\d+)?)? ?(Z|[+-]\d\d(?::?\d\d)?)?)?$"


def as_numbers(values: pl.Series) -> pl.Series:
    """An amount of money is a number."""
    if values.dtype == pl.String:
        amounts = values.str.replace_all(r"^\p{Sc}\s?|\s?[\p{Sc}%]$", "").str.replace_all(r",(\d{3})\b", "${1}")
        values = amounts.str.extract(f"^({NUMBER})$")
    return values.cast(pl.Float64, strict=False)


def whole_if_possible(numbers: pl.Series) -> pl.Series:
    """From floats, or from lists of them."""
    is_list = numbers.dtype == pl.List
    each = numbers.explode() if is_list else numbers
    if not ((each % 1 == 0) & (each.abs() < 2**53)).all():
        return numbers
    return numbers.cast(pl.List(pl.Int64) if is_list else pl.Int64)


def as_booleans(values: pl.Series) -> pl.Series:
    truths = dict.fromkeys(TRUE, True) | dict.fromkeys(FALSE, False)
    return values.cast(pl.String).str.to_lowercase().replace_strict(truths, default=None, return_dtype=pl.Boolean)


def as_moments(texts: pl.Series) -> pl.Series:
    """From ISO 8601: dates if no cell has a time of day, else times in UTC."""
    day, clock, seconds, zone = texts.str.extract_groups(ISO_TIME).struct.unnest()
    if not clock.count():
        return day.str.to_date("%Y-%m-%d", strict=False).alias(texts.name)
    whole = day + "T" + clock.fill_null("00:00") + seconds.fill_null(":00") + zone.fill_null("Z")
    moments = whole.str.to_datetime("%Y-%m-%dT%H:%M:%S%.f%#z", strict=False, time_unit="us")
    return moments.dt.replace_time_zone(None).alias(texts.name)


def members(text: pl.Expr, separator: str) -> pl.Expr:
    """Splits a list, which may be written as in JSON or Python. Members may be empty or padded."""
    unquoted = text.str.strip_chars("[]").str.replace_all(r"""^['"]|['"]$""", "")
    unbracketed = unquoted.str.replace_all(r"""['"]?\s*,\s*['"]|['"]\s*,""", "|")
    plain = pl.when(text.str.starts_with("[") & text.str.ends_with("]")).then(unbracketed).otherwise(text)
    return plain.str.replace_all(separator, "|", literal=True).str.split("|")


def as_lists(texts: pl.Series, separator: str) -> pl.Series:
    member = pl.element().str.strip_chars()
    lists = members(pl.first(), separator).list.eval(member.filter(member != ""))
    return texts.to_frame("value").select(lists).to_series().alias(texts.name)
