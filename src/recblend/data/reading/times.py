"""Times, as seconds since 1970. One that names no zone is taken as UTC, wherever it is read."""

from collections.abc import Iterator

import polars as pl

from recblend.data.reading.numbers import extremes, finite, is_missing, numbers_in
from recblend.data.reading.options import Reading
from recblend.data.reading.rows import Rows
from recblend.data.reading.table import SAMPLE_ROWS, counted, on_all_cores
from recblend.errors import DataError

CLOCK = r"(?i)^\d{1,2}:\d\d(:\d\d([.,]\d+)?)? ?([ap]m)?$"
GROUPED = r"^\d{1,3}([\s,.]\d{3}){2,}$"
DATE_OR_EPOCH = (
    r"^[4-9]\d{8}(\.\d+)?$|^[12]\d{9}(\d{3})*(\.\d+)?$|^[4-9]\d{11}$|^(19|20)\d\d[01]\d[0-3]\d$"
    r"|^\d{1,4}[./ -]\w{1,9}[./ -]\d{2,4}(\b|T)|" + GROUPED
)
DAY_AND_MONTH = r"^(\d{1,2})([./-])(\d{1,2})[./-](?:\d\d|\d{4})\b"
FIX = "Write it as 2024-01-31 18:30:00 or as seconds since 1970, or ignore the column with --column time=."
ORDER_IN_DOUBT = "could have the day or the month first. Say which with --day-first or --month-first."
DAY = 86_400
SPREADSHEET_DAYS = 25_569, 73_051  # 1970 and 2100, counted as spreadsheets do
YEAR_1000 = -3.1e10
# What languages and databases write for no time. Days such as 1970-01-01 count only at their very start.
NO_TIME = (
    r"^\s*((000[01]|9999|1753)-\d\d-\d\d|00[./]00[./]0000|0?1/0?1/0001"
    r"|(1899-12-3[01]|1900-01-01|1970-01-01)([ T]00:00(:00([.]0+)?)?( ?(Z|UTC|[+]00:?(00)?))*)?\s*$)"
)
# From how programs print a time to a spelling that the formats know.
RESPELLINGS = (
    (r" m=[-+][\d.]+$", ""),  # Go's monotonic clock
    (r"([-+]\d\d:?\d\d) ?([A-Z]{2,5}|[-+]\d{2,4}|\(.*\)|\[.*\])$", "${1}"),  # a zone's name after its offset
    (r"(?i)^(mon|tue|wed|thu|fri|sat|sun)[a-z]*,? ", ""),
    (r"^([A-Za-z]+ \d+) (\d+:[\d:.]+(?: \S+)?) (\d{4})$", "${1} ${3} ${2}"),  # the year last, as C has it
    (r"^\[?(\d+/[A-Za-z]+/\d{4}):([^\]]*)\]?$", "${1} ${2}"),  # web servers' logs
    (r"^/Date\((\d+)([-+]\d{4})?\)/$", "${1}"),
    (r"(\d)(st|nd|rd|th)\b", "${1}"),
    (r"(:\d\d),(\d)", "${1}.${2}"),
    (r" ?(UTC|GMT)$|Z\[UTC\]$", "Z"),
    (r" ?(UTC|GMT)([+-])", "${2}"),
)


def read_times(rows: Rows, reading: Reading) -> None:
    """An event with no time is kept, as the oldest. A column with no times at all is dropped."""
    cells = without_placeholders(rows["time"])
    if "clock" in rows:
        day = cells.cast(pl.String).str.replace(r"[ T]00:00:00(\.0+)?$", "")
        cells = (day + " " + rows["clock"].cast(pl.String).fill_null("")).alias(cells.name)
    if cells.dtype in (pl.Date, pl.Datetime):
        seconds = _seconds(cells)
    elif cells.dtype.is_numeric() or cells.dtype == pl.Null:
        seconds = _from_numbers(numbers_in(rows, cells, reading, FIX))
    elif cells.dtype.is_nested() or cells.dtype in (pl.Duration, pl.Binary):
        rows.refuse(cells, cells.is_not_null(), f"is not a time. {FIX}")
    else:
        seconds = _from_texts(rows, cells.cast(pl.String), reading)
    if len(seconds) and not seconds.count():
        rows.note(f"the column {rows.roles.pop('time')!r} is empty, so there are no times.")
        return
    if seconds.has_nulls():
        places = rows.places(seconds.is_null())
        rows.note(f"kept {counted(seconds.null_count(), 'row')} with no time, as the oldest ({places}).")
        seconds = seconds.fill_null(strategy="min")
    rows["time"] = seconds


def without_placeholders(cells: pl.Series) -> pl.Series:
    """Null in place of what stands for no time: the year 1, the year 9999, or 0 among real times."""
    if cells.dtype in (pl.Date, pl.Datetime):
        year = cells.dt.year()
        is_none = (year <= 1900) | (year >= 9999) | (cells.dt.epoch("us") == 0)
    elif cells.dtype.is_numeric() or cells.dtype == pl.String:
        sample = cells.gather_every(len(cells) // SAMPLE_ROWS + 1).drop_nulls().cast(pl.Float64, strict=False)
        are_steps = sample.is_between(0, SPREADSHEET_DAYS[0], closed="right").any() or sample.eq_missing(0).all()
        zero = "" if are_steps else r"|^(0+|-1|-62135596800+)(\.0+)?$"
        if cells.dtype == pl.String:
            is_none = on_all_cores(cells, pl.first().str.contains(NO_TIME + zero))
        else:
            is_none = ((cells == 0) | (cells == -1) | (cells < YEAR_1000)) & bool(zero)
    else:
        return cells
    return cells.set(is_none.fill_null(False), None) if is_none.any() else cells


def dates_in(rows: Rows, texts: pl.Series, reading: Reading) -> pl.Series:
    """A catalogue's column as dates, or as times in UTC. It stays text unless every cell is one, beyond doubt."""
    try:
        seconds = _from_texts(rows, without_placeholders(texts), reading)
    except DataError as error:
        if ORDER_IN_DOUBT in str(error):
            rows.note(f"the column {texts.name!r} stays text, as its dates {ORDER_IN_DOUBT}")
        return texts
    moments = pl.from_epoch((seconds * 1e6).round().cast(pl.Int64), "us").alias(texts.name)
    return moments.dt.date() if (seconds % DAY == 0).all() else moments


def _seconds[Moments: (pl.Series, pl.Expr)](moments: Moments) -> Moments:
    return moments.dt.epoch("us") / 1e6


def _from_numbers(numbers: pl.Series) -> pl.Series:
    """The unit shows in the size. Small numbers are steps, and keep their order."""
    if not numbers.count():
        return numbers
    low, high = extremes(numbers)
    for scale, form in ((1e4, "%Y%m%d"), (1e10, "%Y%m%d%H%M%S")):
        if 1900 * scale < low and high < 2100 * scale:
            dates = numbers.cast(pl.Int64).cast(pl.String).str.to_datetime(form, strict=False)
            if dates.null_count() == numbers.null_count():
                return _seconds(dates)
    if SPREADSHEET_DAYS[0] < low and high < SPREADSHEET_DAYS[1]:
        return ((numbers.cast(pl.Float64) - SPREADSHEET_DAYS[0]) * DAY).round(3)
    while high > 1e11:  # The year 5138 in seconds, and 1973 in milliseconds.
        numbers, high = (numbers / 1000).zip_with(numbers > 1e11, numbers.cast(pl.Float64)), high / 1000
    return numbers


def _from_texts(rows: Rows, texts: pl.Series, reading: Reading) -> pl.Series:
    numbers = on_all_cores(texts, pl.first().cast(pl.Float64, strict=False))
    seconds = _from_numbers(finite(numbers))
    if numbers.null_count() == texts.null_count():
        return seconds
    seconds = seconds.fill_null(_parsed(texts, ["%Y-%m-%d"]))
    if seconds.null_count() == texts.null_count():
        return seconds
    # What is left is spelled in some local way, or is missing.
    texts = texts.zip_with(seconds.is_null() & ~is_missing(texts), texts.clear(1))
    given = texts.unique(maintain_order=True).drop_nulls()
    plain = _plain(given)
    local = ["%d/%m/"] if _is_day_first(rows, texts, given, plain, reading) else ["%m/%d/"]
    dates = [order + year for order in [*local, "%d/%B/", "%B/%d/"] for year in ("%Y", "%y")]
    # Spreadsheets write days as 45322,75 and seconds as 1,706,725,800.
    figures = plain.str.replace_all(r"[ ,.](\d{3})\b", "${1}").zip_with(plain.str.contains(GROUPED), plain)
    read = _from_numbers(figures.str.replace(",", ".").cast(pl.Float64, strict=False))
    read = read.fill_null(_parsed(_with_slashes(plain), ["%Y/%m/%d", *dates]))
    if read.has_nulls():
        rows.refuse(texts, texts.is_in(given.filter(read.is_null()).implode()), f"is not a time. {FIX}")
    return seconds.fill_null(texts.replace_strict(given, read, default=None, return_dtype=pl.Float64))


def _plain(texts: pl.Series) -> pl.Series:
    plain = texts.str.normalize("NFKC").str.strip_chars().str.replace_all(r"\s+", " ")
    for pattern, replacement in RESPELLINGS:
        plain = plain.str.replace(pattern, replacement)
    return plain


def _with_slashes(texts: pl.Series) -> pl.Series:
    """`31.01.2024`, `31 Jan 2024` and `Jan 31, 2024` get one separator, so that few formats need trying."""
    return texts.str.replace(r"^(\w+)[./ -]+(\w+)[./, -]+(\d+),?", "${1}/${2}/${3}")


def _is_day_first(rows: Rows, texts: pl.Series, given: pl.Series, plain: pl.Series, reading: Reading) -> bool:
    if reading.day_first is not None:
        return reading.day_first
    first, mark, second = plain.str.extract_groups(DAY_AND_MONTH).struct.unnest()
    first, second = first.cast(pl.Int32), second.cast(pl.Int32)
    days_first, days_second = int((first > 12).sum()), int((second > 12).sum())
    doubtful = (first != second) & (mark != ".")  # Nobody writes the month first with dots.
    if days_first or days_second:
        rows.settled["day_first"] = days_first >= days_second
    elif doubtful.any() and reading.precedent.day_first is not None:
        return reading.precedent.day_first
    elif doubtful.any():
        rows.refuse(texts, texts.is_in(given.filter(doubtful).implode()), ORDER_IN_DOUBT)
    return days_first >= days_second


def _parsed(texts: pl.Series, dates: list[str]) -> pl.Series:
    """Reads all that are spelled as the first unread one is, and so on, until one fits no format."""
    seconds = pl.Series(texts.name, dtype=pl.Float64).clear(len(texts))
    while (unread := seconds.is_null() & texts.is_not_null()).any():
        first = texts.slice(unread.arg_max() or 0, 1)
        form = next((form for form in _formats(dates) if _in_format(first, form).count()), None)
        if form is None:
            break
        seconds = seconds.fill_null(_in_format(texts, form))
    return seconds


def _formats(dates: list[str]) -> Iterator[str]:
    for date in dates:
        yield date
        for clock in ("%H:%M:%S", "%H:%M:%S%.f", "%H:%M", "%I:%M:%S %p", "%I:%M %p"):
            yield from (f"{date}{joint}{clock}{zone}" for zone in ("", "%#z") for joint in " T")


def _in_format(texts: pl.Series, form: str) -> pl.Series:
    seconds = _seconds(pl.first().str.to_datetime(form, strict=False, time_unit="us", cache=False))
    return on_all_cores(texts, pl.when(seconds >= YEAR_1000).then(seconds))  # %Y reads "24" as the year 24.
