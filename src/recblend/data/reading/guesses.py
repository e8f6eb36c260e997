"""What a column's cells say of its role, whatever its name: to find a role, or to doubt a guess."""

import re

import polars as pl

from recblend.data.event_types import KINDS, event_kind, status_kind
from recblend.data.reading.names import CIRCUMSTANCES, is_id, is_status, key
from recblend.data.reading.numbers import extremes, is_missing
from recblend.data.reading.scales import looks_like_stars
from recblend.data.reading.table import Table, holds_words, listed, top_texts
from recblend.errors import DataError

Roles = dict[str, str]  # role -> column

JUDGED_ROWS = 100_000
FEWEST_ROWS = 20  # below which cells prove nothing
MOST_TYPES, FEW_WORDS = 50, 8
YES_OR_NO = {"true": "1", "yes": "1", "y": "1", "t": "1", "false": "0", "no": "0", "n": "0", "f": "0"}
FRACTION = r"^[-+]?\d{0,3}[.,]\d*[1-9]\d*$|^-\d{1,2}([.,]0+)?$"
LIST = r"^\[.*,.*\]$|^[\w.-]+([|;][\w.-]+)+$|^\d+([ ,]+\d+){2,}$"


def event_column_score(table: Table, column: str) -> int:
    """2 for a column of types of event among which is a rejection, 1 for one of known types alone, else 0."""
    cells = table.cells[column]
    if not holds_words(cells) or top_texts(cells).n_unique() >= MOST_TYPES:
        return 0
    counts = cells.cast(pl.String).alias("word").drop_nulls().value_counts().filter(pl.col("word") != "")
    if not 0 < len(counts) < MOST_TYPES:
        return 0
    kind_of = status_kind if is_status(column) else event_kind
    kinds = [kind_of(word) for word in counts["word"]]
    known = counts["count"].filter(pl.Series([kind is not None for kind in kinds])).sum()
    has_rejection = any(KINDS[kind][0] < 0 for kind in kinds if kind)
    if has_rejection and (2 * known >= counts["count"].sum() or is_status(column) or key(column) == "type"):
        return 2
    return int(all(kinds))


def holds_few_words(table: Table, column: str) -> bool:
    """As types of event are, and free text is not."""
    texts = top_texts(table.cells[column])
    return texts.n_unique() <= FEW_WORDS and bool(texts.str.contains(r"^\D{1,30}$").all())


def is_fixed_by(table: Table, column: str, by: str) -> bool:
    """Whether rows that agree in `by` nearly always agree in the column. False where too few rows agree to tell."""
    if table.cells[column].dtype.is_nested() or table.cells[by].dtype.is_nested():
        return False
    cells = table.cells.head(JUDGED_ROWS).select(value=pl.nth(_place(table, column)), by=pl.nth(_place(table, by)))
    groups = cells.drop_nulls().group_by("by").agg(pl.len(), pl.col("value").n_unique()).filter(pl.col("len") > 1)
    return len(groups) >= 3 and (groups["value"] == 1).sum() >= 0.95 * len(groups)


def is_property(table: Table, column: str, roles: Roles) -> bool:
    """Whether it describes the item or the user, and not the event: a product's weight, or its average rating."""
    if len(table.cells) < FEWEST_ROWS or table.cells[column].head(JUDGED_ROWS).n_unique() == 1:
        return False
    return any(is_fixed_by(table, column, roles[role]) for role in ("item", "user") if role in roles)


def repeating_ids(table: Table, roles: Roles) -> list[str]:
    """The free columns that are named as ids, and whose values come again without following from the item."""
    free = [name for name in table.cells.columns if name not in roles.values() and is_id(name)]
    free = [name for name in free if "item" not in roles or not is_fixed_by(table, name, roles["item"])]
    heads = {name: table.cells[name].head(JUDGED_ROWS).drop_nulls() for name in free}
    return [name for name, cells in heads.items() if not cells.dtype.is_nested() and 1 < cells.n_unique() < len(cells)]


def holds_baskets(table: Table, column: str, roles: Roles) -> bool:
    """Each value has one user and one time, and some users have several."""
    if "user" not in roles or is_fixed_by(table, column, roles["user"]):
        return False
    return all(is_fixed_by(table, roles[role], column) for role in ("user", "time") if role in roles)


def check_ids(table: Table, roles: Roles, guessed: list[str]) -> None:
    """Refuses a guess at the user or the item whose cells cannot be ids, with the likely cause."""
    for role in guessed:
        column, texts = roles[role], top_texts(table.cells[roles[role]])
        start = f"{table.name}: {column!r} would be the {role}, but"
        shown, fix = listed(texts.unique(maintain_order=True).head(4).to_list(), 3), _naming(table)
        if (
            len(texts) >= FEWEST_ROWS
            and texts.n_unique() > 1
            and event_column_score(table, column)
            and _are_known(texts)
        ):
            raise DataError(f"{start} it holds types of event: {shown}. {fix}")
        if _are_lists(texts):
            raise DataError(
                f"{start} each cell holds a list: {shown}. If a row is a user and their items, say --layout lists. "
                f"If each cell is one id, say --column {role}={_choice(table, column)}."
            )
        if table.is_named or table.form == "SciPy":  # A sparse matrix's ids are its row and column numbers.
            continue
        if 2 * texts.str.contains(FRACTION).sum() > len(texts):
            raise DataError(
                f"{start} it holds numbers such as {shown}. If a row has a user's value for each item, say "
                f"--layout matrix. If not: {fix}"
            )
        if role == "user" and counts_rows(texts):
            raise DataError(
                f"{start} it numbers the rows. If a row has a user's value for each item, say --layout matrix. If "
                f"the user and the item come after it, say --column user=2 --column item=3."
            )


def unread_preferences(table: Table, roles: Roles, candidates: list[str]) -> list[str]:
    """The columns that seem to say how much each user liked each item: stars, votes, or the one column of the log that
    is not accounted for, if it has rows of 0 or less that would be taken for likes."""
    own = [name for name in candidates if not is_id(name) and not re.search(CIRCUMSTANCES, key(name))]
    own = [name for name in own if _numbers(table.cells[name]) is not None and not is_property(table, name, roles)]
    found = []
    for name in own:
        numbers = _numbers(table.cells[name])
        assert numbers is not None
        has_noes = len(own) == 1 and len(candidates) <= 3 and extremes(numbers)[0] <= 0
        if numbers.n_unique() > 1 and (has_noes or extremes(numbers) == (-1, 1) or looks_like_stars(numbers)):
            found.append(name)
    return found


def _numbers(cells: pl.Series) -> pl.Series | None:
    """The top of a column of numbers or of yes and no; None for any other."""
    if cells.dtype.is_nested() or cells.dtype.is_temporal() or cells.dtype in (pl.Binary, pl.Object):
        return None
    texts = cells.head(JUDGED_ROWS // 10).cast(pl.String).str.strip_chars().str.to_lowercase()
    texts = texts.filter(~is_missing(texts)).replace(YES_OR_NO).str.replace(",", ".")
    numbers = texts.cast(pl.Float64, strict=False)
    return numbers if len(numbers) and not numbers.has_nulls() else None


def _are_known(texts: pl.Series) -> bool:
    return all(map(event_kind, texts.unique()))


def _are_lists(texts: pl.Series) -> bool:
    """Most cells have several parts, and the parts come again in other company, as those of a compound id do not."""
    lists = texts.filter(texts.str.contains(LIST)).unique()
    if 2 * texts.str.contains(LIST).sum() <= len(texts) or len(lists) < 3:
        return False
    parts = lists.str.extract_all(r"[\w.-]+")
    first, last = parts.list.first(), parts.list.last()
    return bool(first.is_in(last.implode()).any()) and parts.list.len().n_unique() > 1


def counts_rows(texts: pl.Series) -> bool:
    numbers = texts.cast(pl.Int64, strict=False)
    return numbers.count() >= FEWEST_ROWS and numbers[0] in (0, 1) and bool((numbers.diff() == 1).all())


def _place(table: Table, column: str) -> int:
    """A name may look like a pattern to Polars."""
    return table.cells.get_column_index(column)


def _choice(table: Table, column: str) -> str:
    return repr(column) if table.is_named else str(_place(table, column) + 1)


def _naming(table: Table) -> str:
    unit = "NAME" if table.is_named else "NUMBER"
    return f"Name the right columns with --column user={unit} --column item={unit}."
