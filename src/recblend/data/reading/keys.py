"""Columns of ids."""

import re
from contextlib import suppress

import polars as pl

from recblend.data.ids import as_numbers, tidy_ids
from recblend.data.reading.numbers import finite, is_missing
from recblend.data.reading.rows import Rows
from recblend.data.reading.table import distinct_values, holds_words, listed

ROUNDED = r"^\d[.,]\d{2,16}[eE]\+[12]\d$"  # how a spreadsheet saves a long number: 9.78045E+12
NOBODY = r"(?i)^(null|none|nan|n/?a|#n/a|<na>|undefined)$"
# No name looks like these.
NO_ID = r"(?i)^([(\[<](null|none|nil|na|not set|blank|empty|unknown)[)\]>]|0{8}(-0{4}){3}-0{12}|\[object Object\])$"
GUEST = r"(?i)^(guest|anonymous|anon)$"
UUID = r"^(.{8})(.{4})(.{4})(.{4})(.{12})$"
KEPT_AS_TEXT = r"""^(?:="([^"]*)"|'(\d+))$"""  # how exporters stop a spreadsheet from dropping leading zeros
FEWEST_USERS = 10  # among whom one can stand out
ROWS_JUDGED = 200_000
FOOTER = r"(?i)^((grand |sub)?totals?|sum|summe|gesamt):?$|^```"


def tidy_keys(rows: Rows, roles: list[str], optional: tuple[str, ...] = (), is_whole_log: bool = False) -> None:
    """Brings the id columns to their one spelling, and leaves out the rows that lack an id.

    They end as whole numbers or text.
    """
    _drop_furniture(rows, roles)
    for role in [*roles, *optional]:
        rows[role] = _tidied(rows, rows[role])
        if role == "user" and is_whole_log:
            _blank_guests(rows)
        if role in roles and rows[role].has_nulls():
            texts = pl.selectors.string(include_categorical=True)
            blanks = texts.cast(pl.String).str.strip_chars().fill_null("") == "", (~texts).is_null()
            rows.drop(rows.cells.select(pl.all_horizontal(*blanks)).to_series())
            rows.leave_out(rows[role].is_null(), f"with no {role} in {rows.roles[role]!r}")


def _blank_guests(rows: Rows) -> None:
    """Shops file all guests' orders under the user 0 or -1, who is then far busier than anybody."""
    users = rows["user"]
    if users.dtype != pl.Int64 or users.min() not in (0, -1):
        return
    sample = users.drop_nulls().gather_every(len(users) // ROWS_JUDGED + 1).rename("id")
    ids, counts = sample.value_counts().sort("id")
    if len(ids) < FEWEST_USERS or ids[0] != users.min():
        return
    stands_apart = ids[0] < 0 or ids[1] > 100
    if counts[0] > (1 if stands_apart else 5) * counts[1:].sort()[-1]:
        rows.note(f"the user {ids[0]} has far more rows than anybody, and is taken to stand for guests.")
        rows["user"] = users.replace(ids[0], None)


def _drop_furniture(rows: Rows, roles: list[str]) -> None:
    """The header again, where files were joined, and a line of totals at the foot."""
    if not rows.tables[0].is_text or not all(holds_words(rows[role]) for role in roles):
        return
    repeats = rows.cells.select(pl.all_horizontal(pl.col(rows.roles[role]).eq(rows.roles[role]) for role in roles))
    rows.leave_out(repeats.to_series(), "where the header comes again")
    ids = rows[roles[0]]
    for last in ids.is_not_null().arg_true().tail(1) if ids.has_nulls() else range(len(ids))[-1:]:
        # An item may well be called "Total", but it then has a title or the like, and totals have only figures.
        words = [cell for cell in rows.cells.row(last) if isinstance(cell, str) and any(map(str.isalpha, cell))]
        if re.search(FOOTER, ids[last]) and len(words) <= 1 and ids.is_in([ids[last]]).sum() == 1:
            rows.leave_out(pl.int_range(len(ids), eager=True) == last, "below the table")


def _tidied(rows: Rows, cells: pl.Series) -> pl.Series:
    if cells.dtype.is_nested():
        rows.refuse(cells, cells.is_not_null(), "is not one id. Give each id a row of its own.")
    if cells.dtype.is_float():
        cells = finite(cells)
        if (inexact := cells.abs() > (2**24 if cells.dtype == pl.Float32 else 2**53)).any():
            rows.refuse(cells, inexact, "has lost digits as a floating-point number. Keep ids as integers or text.")
    if cells.dtype.is_numeric():
        return tidy_ids(cells)
    cells = _from_bytes(cells) if cells.dtype == pl.Binary else cells.cast(pl.String)
    given = distinct_values(cells)
    spelled = _spellings(rows, cells, given)
    if spelled.dtype == pl.Int64 and as_numbers(given).equals(spelled):
        return cells.cast(pl.Int64, strict=False)
    return cells if spelled.equals(given) else cells.replace_strict(given, spelled, default=None)


def _from_bytes(cells: pl.Series) -> pl.Series:
    """Some writers store text as bytes. Polars also reads UUIDs so, with nothing to tell them by but their length."""
    with suppress(pl.exceptions.PolarsError):
        if not (texts := cells.cast(pl.String)).str.contains(r"\p{Cc}").any():
            return texts
    digits = cells.bin.encode("hex")
    return digits.str.replace(UUID, "${1}-${2}-${3}-${4}-${5}") if (cells.bin.size() == 16).all() else digits


def _spellings(rows: Rows, cells: pl.Series, given: pl.Series) -> pl.Series:
    ids = tidy_ids(given)
    if rows.tables[0].is_text:
        ids = ids.str.strip_chars_end("\0").str.replace(KEPT_AS_TEXT, "${1}${2}")
        if rows.tables[0].separator != "," and (ids.str.contains(r"^\d+(,0+)?$") | is_missing(ids)).all():
            ids = ids.str.replace(r",0{1,2}$", "")  # a whole number, written with a decimal comma
    ids = _without_placeholders(ids.replace(["", r"\N"], None))
    if rows.tables[0].is_text and (rounded := given.filter(ids.str.contains(ROUNDED))).len():
        complaint = "is an id that a spreadsheet has rounded. Export the column again, formatted as text."
        rows.refuse(cells, cells.cast(pl.String).is_in(rounded.implode()), complaint)
    numbers = as_numbers(ids)
    words = ids.filter(numbers.is_null()).drop_nulls()
    # Among numbers, NA means none. Among words it may be a name, so there it stays.
    if rows.tables[0].is_text and (words.is_empty() or (numbers.count() > len(words) and is_missing(words).all())):
        return numbers
    if (doubtful := words.filter(words.str.contains(NOBODY)).sort()).len():
        rows.note(
            f"{listed(doubtful.to_list())} in {cells.name!r} is read as an id like any other. If it stands for none, "
            "leave those cells empty."
        )
    # One name typed on two systems, with its accents joined and apart, is one id.
    joined = ids.str.normalize("NFC")
    ids = joined.zip_with(joined.is_duplicated(), ids)
    _note_twins(rows, cells.name, ids.unique().drop_nulls())
    return ids


def _without_placeholders(ids: pl.Series) -> pl.Series:
    """Among codes, such as `u17` or e-mail addresses, a word such as `null` or `guest` stands for none."""
    is_word = is_missing(ids) | ids.str.contains(GUEST)
    others = ids.filter(~is_word)
    are_codes = len(others) > 1 and others.str.contains(r"[\d@]").sum() >= 0.9 * len(others)
    is_none = ids.str.contains(NO_ID) | (is_word & are_codes)
    return ids.set(is_none.fill_null(False), None)


def _note_twins(rows: Rows, column: str, ids: pl.Series) -> None:
    folded = pl.first().str.normalize("NFKC").str.to_lowercase()
    twins = ids.to_frame().filter(folded.is_duplicated()).sort(folded, pl.first()).to_series()
    if len(twins):
        examples = listed(twins.head(3).to_list(), 2)
        rows.note(
            f"{len(twins):,} ids in {column!r} differ only in letter case or width, and are kept apart: {examples}."
        )
