"""Tables about items or users, and what a log says of its items."""

import html
import re
from collections.abc import Collection, Sequence
from typing import Any, Literal

import polars as pl

from recblend.data.catalogue import Facts
from recblend.data.content.kinds import is_rule_name
from recblend.data.content.values import as_lists
from recblend.data.ids import as_numbers
from recblend.data.reading.events import Events
from recblend.data.reading.keys import KEPT_AS_TEXT, tidy_keys
from recblend.data.reading.names import DESCRIPTIONS, doubt, key
from recblend.data.reading.numbers import is_missing, parsed_numbers
from recblend.data.reading.options import AS_IT_COMES, ROLES, Reading
from recblend.data.reading.roles import fact_roles, feedback_columns
from recblend.data.reading.rows import Rows
from recblend.data.reading.sources import sources_in, tables_of
from recblend.data.reading.table import SAMPLE_ROWS, Table, nameless
from recblend.data.reading.times import dates_in

Subject = Literal["item", "user"]

# MovieLens 100K marks genres in 19 nameless columns, in this order.
OLD_GENRES = (
    *("unknown", "Action", "Adventure", "Animation", "Children's", "Comedy", "Crime", "Documentary", "Drama"),
    *("Fantasy", "Film-Noir", "Horror", "Musical", "Mystery", "Romance", "Sci-Fi", "Thriller", "War", "Western"),
)
ENTITY = r"&(amp;)*(#\d{1,7}|#[xX][0-9a-fA-F]{1,6}|[A-Za-z]\w{1,31});"
DAY = r"^(\d{4}[./-]\d\d?[./-]\d\d?|\d\d?[./ -](\d\d?|[A-Za-z]{3,9})[./ -]\d{4}|[A-Za-z]{3,9} \d\d?, \d{4})([ T]|$)"
DATE_NAMES = r"date|^(added|created|released|published|launched)(at|on)?$"
SPREADSHEET_DAY = r"^[345]\d{4}([.,]\d+)?$"  # 1982 to 2064
# "NA" and "None" are not among them, since they may be a region or a size.
NO_VALUE = [
    "",
    r"\N",
    "NULL",
    "null",
    "(null)",
    "[null]",
    "(not set)",
    "undefined",
    "N/A",
    "n/a",
    "#N/A",
    "<NA>",
    "NaN",
]
SQL_ARRAY = r"^\{[^:]*\}$"
FEWEST_FLAGS = 4
STEADY = 0.8  # of the way from chance to full agreement among an item's rows
JUDGED_ROWS, FEWEST_PAIRS = 200_000, 6


def read_facts(source: Any, role: Subject, reading: Reading = AS_IT_COMES) -> Facts:
    """Several files are parts of one table."""
    return _warned_facts(fact_rows(tables_of(source, reading, [role]), role, reading), role, reading)


def read_fact_tables(sources: Any, role: Subject, reading: Reading = AS_IT_COMES) -> list[Facts]:
    """Each table by itself. None gives none."""
    return [_warned_facts(rows, role, reading) for rows in each_table(sources, role, reading)]


def read_ids(source: Any, role: Subject, reading: Reading = AS_IT_COMES) -> pl.Series:
    """With their order and repeats."""
    tables = tables_of(source, reading, [role])
    rows = Rows(tables, [{role: fact_roles(table, reading, role)[role]} for table in tables])
    tidy_keys(rows, [role])
    rows.warn()
    return rows[role]


def each_table(sources: Any, role: Subject, reading: Reading, hint: str | None = None) -> list[Rows]:
    tables = tables_of(sources, reading, [role]) if sources_in(sources) else []
    return [_without_feedback(fact_rows([table], role, reading, hint), reading) for table in tables]


def fact_rows(tables: list[Table], role: Subject, reading: Reading, hint: str | None = None) -> Rows:
    rows = Rows(tables, [fact_roles(table, reading, role, hint) for table in tables])
    has_authors = role == "item" and "user" in rows
    tidy_keys(rows, [role], ("user",) if has_authors else ())
    if has_authors:  # When somebody wrote a remark says nothing of the item.
        rows.cells = rows.cells.drop(name for name in rows.others.columns if doubt(name, "time") in (0, 1, 2))
    return rows


def _without_feedback(rows: Rows, reading: Reading) -> Rows:
    """What each author made of the item is no content, and would carry held-out ratings into training."""
    if rows.roles.keys() >= {"user", "item"}:
        names = rows.others.columns
        chosen = [key(str(choice)) for role in ROLES for choice in reading.chosen(role) or ()]
        known = [name for role in ("rating", "count") for name in feedback_columns(rows.tables[0], role, names)]
        rows.cells = rows.cells.drop(name for name in names if name in known or key(name) in chosen)
    return rows


def facts_of(rows: Rows, role: Subject, reading: Reading) -> Facts:
    columns = [_typed(rows, column, reading) for column in rows.others if column.count() or not _is_nameless(column)]
    columns = [_without_sentinel(rows, column) for column in columns]
    if not rows.tables[0].is_named:
        columns = _with_names(columns, role, has_authors=len(rows.roles) > 1)
    elif columns and _is_row_number(columns[0]):
        columns = columns[1:]
    return Facts(rows[role], pl.DataFrame(columns), rows["user"] if role == "item" and "user" in rows else None)


def facts_in_log(events: Events, given: Sequence[Facts], names: Collection[str] | None = None) -> list[Facts]:
    """The columns of a log that describe the item and not the event, or else those in `names`, unless the `given`
    tables have them. Where an item's rows differ, the commonest value counts."""
    taken = {key(name) for facts in given for name in facts.columns.columns}
    found, items = [], events.items
    # Guests often pay other prices than account holders, so where most rows have a user, those rows decide.
    users = events.users
    has_guests = users is not None and 0 < users.null_count() < len(users) / 2
    decides = users.is_not_null() if users is not None and has_guests else pl.repeat(True, len(items), eager=True)
    for column in events.others:
        if key(column.name) in taken or column.dtype.is_nested() or not column.count():
            continue
        judged = items.filter(decides), column.filter(decides)
        if _describes_items(*judged) if names is None else key(column.name) in map(key, names):
            tallies = _tally(*judged), _tally(items.filter(~decides), column.filter(~decides))
            counts = pl.concat(one.sort("item", "len", "value", descending=[False, True, False]) for one in tallies)
            commonest = counts.unique("item", keep="first", maintain_order=True)
            values = commonest["value"].alias(column.name)
            rows = Rows([Table("the interactions", "", values.to_frame(), is_text=True, separator=",")], [{}])
            found.append(Facts(commonest["item"], _typed(rows, values, AS_IT_COMES).to_frame()))
    return found


def _warned_facts(rows: Rows, role: Subject, reading: Reading) -> Facts:
    facts = facts_of(rows, role, reading)
    rows.warn()
    return facts


def _typed(rows: Rows, column: pl.Series, reading: Reading) -> pl.Series:
    """Numbers or dates where every filled cell is one. Codes with leading zeros, and very long ones, stay text."""
    if column.dtype != pl.String:
        return column
    texts = _unescaped(column).str.replace_all("\N{NO-BREAK SPACE}", " ").str.strip_chars(" \t\r\n\0")
    texts = texts.str.normalize("NFC").str.replace(KEPT_AS_TEXT, "${1}${2}").replace(NO_VALUE, None)
    top = texts.drop_nulls().head(SAMPLE_ROWS)
    top = top.filter(~is_missing(top))
    if not (rows.tables[0].is_text or rows.tables[0].may_spell_numbers) or doubt(column.name, "item"):
        return texts
    if len(top) and top.str.contains(SQL_ARRAY).all() and top.str.contains(r"[^-+\d.,eE{} ]").any():
        return as_lists(texts.str.replace(r"^\{(.*)\}$", "[${1}]"), ",")
    if len(top) and top.str.contains(DAY).all():
        return dates_in(rows, texts, reading)
    if re.search(DATE_NAMES, key(column.name)) and len(top) and top.str.contains(SPREADSHEET_DAY).all():
        return dates_in(rows, texts, reading)
    if not top.str.contains(r"^\W*\d").all():
        return texts
    filled = texts.set(is_missing(texts), None)
    if not filled.count() or filled.str.contains(r"^(0\d|\d{19})").any():
        return texts
    for numbers in (as_numbers(filled), parsed_numbers(rows, filled, reading)):
        if numbers.count() == filled.count():
            return numbers.alias(column.name)
    return texts


def _without_sentinel(rows: Rows, column: pl.Series) -> pl.Series:
    """A -1 or -999 below numbers that are never negative stands for none, as does a 0 below years."""
    if not column.dtype.is_numeric() or is_rule_name(column.name) or column.min() not in (0, -1, -9, -99, -999, -9999):
        return column
    low, *rest = column.drop_nulls().unique().sort()
    are_years = len(rest) > 2 and 1000 < rest[0] < rest[-1] < 2200 and column.dtype.is_integer()
    if not (are_years or (low < 0 and len(rest) > 2 and rest[0] >= 0 and rest[-1] > 2)):
        return column
    rows.note(f"{low:g} in {column.name!r} is taken to mean that the number is missing.")
    return column.set((column == low).fill_null(False), None)


def _unescaped(texts: pl.Series) -> pl.Series:
    """`&#039;` becomes an apostrophe. A cell that is itself HTML stays as it is."""
    escaped = texts.filter(texts.str.contains(ENTITY) & ~texts.str.contains(r"</?[A-Za-z][^<>]*>")).unique()
    plain = [re.sub(ENTITY, lambda entity: html.unescape(f"&{entity[2]};"), text) for text in escaped]
    return texts.replace(escaped, plain) if plain else texts


def _is_nameless(column: pl.Series) -> bool:
    return column.name.startswith((nameless(0)[:-1], "Unnamed: "))


def _is_row_number(column: pl.Series) -> bool:
    """The index that pandas and R write in front."""
    return _is_nameless(column) and column.dtype.is_integer() and bool((column.diff() == 1).all())


def _with_names(columns: list[pl.Series], role: Subject, has_authors: bool) -> list[pl.Series]:
    """For a table with no header: its title and its lists get the usual names, and columns of 0 and 1 become a list."""
    if role == "user":
        return columns
    flags = [one for one in columns if one.dtype.is_integer() and one.is_in([0, 1]).all()]
    texts = [one for one in columns if one.dtype == pl.String]
    names = {one.name: "genres" for one in [one for one in texts if one.str.contains("|", literal=True).any()][:1]}
    if texts and texts[0].name not in names:
        names[texts[0].name] = "tag" if has_authors else "title"
    if len(flags) >= FEWEST_FLAGS:
        is_old_movielens = len(flags) == len(OLD_GENRES) and "genres" not in names.values()
        labels = OLD_GENRES if is_old_movielens else [one.name for one in flags]
        marked = [pl.when(one == 1).then(pl.lit(label)) for one, label in zip(flags, labels, strict=True)]
        joined = pl.select(pl.concat_str(marked, separator="|", ignore_nulls=True).replace("", None)).to_series()
        columns = [one for one in columns if not any(one is flag for flag in flags)]
        columns.append(joined.alias("genres" if is_old_movielens else "flags"))
    return [one.alias(names.get(one.name, one.name)) for one in columns]


def _tally(items: pl.Series, column: pl.Series) -> pl.DataFrame:
    return pl.DataFrame({"item": items, "value": column}).drop_nulls().group_by("item", "value").len()


def _describes_items(items: pl.Series, column: pl.Series) -> bool:
    """By its name, or because two rows of one item agree far more often than any two rows do."""
    if DESCRIPTIONS.fullmatch(key(column.name)):
        return True
    if len(items) > JUDGED_ROWS:  # Whole items are sampled, so the order of rows does not matter.
        judged = items.hash() % (len(items) // JUDGED_ROWS + 1) == 0
        items, column = items.filter(judged), column.filter(judged)
    counts = _tally(items, column).cast({"len": pl.Float64})
    rows = pl.col("len").sum()
    pairs = counts.group_by("item").agg(agreeing=(pl.col("len") * (pl.col("len") - 1)).sum(), all=rows * (rows - 1))
    agreement = pairs.filter(pl.col("all") > 0).select((pl.col("agreeing") / pl.col("all")).mean()).item()
    if pairs["all"].sum() < FEWEST_PAIRS:
        return False
    chance = counts.group_by("value").agg(rows).select(((pl.col("len") / rows) ** 2).sum()).item()
    return bool(chance < 1 and agreement - chance >= STEADY * (1 - chance))
